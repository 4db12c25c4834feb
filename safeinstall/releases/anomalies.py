"""Ways in which a release breaks with its package's habits, as hijacked releases have."""

import re
from collections.abc import Iterator, Mapping

from safeinstall.core.manifest import INSTALL_EVENTS
from safeinstall.policy.findings import Finding, Grant, Package
from safeinstall.releases.cooldown import DAY, describe_duration
from safeinstall.releases.history import History, Release

YOUNG = 7 * DAY
_GYP_BUILD = "node-gyp rebuild"
_BIN_PREFIX = re.compile(r"\A(\.[/\\])?node_modules[/\\]\.bin[/\\]")  # `npm publish` drops it from metadata.


def check_release(
    package: Package,
    history: History,
    *,
    tarball_scripts: Mapping[str, str] | None,
    tarball_gyp: bool,
    now: float,
) -> Finding | None:
    """One signal, or several, warn. A new script with any other holds. No `tarball_scripts`: not unpacked."""
    release, previous = history.release, history.previous
    listed = _normalised(release.scripts)
    differing: list[str] = []
    if tarball_scripts is None or not _describes_scripts(history):
        scripts = _with_build(listed, gyp=release.gypfile)
    else:
        packed = _normalised(tarball_scripts)
        if listed.get("install") == _GYP_BUILD and "install" not in packed:
            del listed["install"]  # npm adds it for a binding.gyp, even one that is left out of the tarball.
        differing = [event for event in INSTALL_EVENTS if listed.get(event) != packed.get(event)]
        scripts = listed | _with_build(packed, gyp=tarball_gyp)

    added = _added(scripts, previous) if previous else {}
    others = list(_changes(history, previous, now)) if previous else []
    if differing:
        others.append(f"its {' and '.join(differing)} script differs between the registry and the tarball")
    signals = [f"it adds {_describe(event, command)}" for event, command in added.items()] + others
    if not signals:
        return None
    event, command = next(iter(added.items()), ("", ""))
    after = f" after {previous.version}" if previous else ""
    return Finding(
        rule="release-anomaly",
        action="hold" if added and others else "warn",
        message=f"is an unusual release{after}: {'; '.join(signals)}",
        package=package,
        event=event,
        command=command,
        grant=Grant("trust", "anomalies"),
        remedy="Check that the package's maintainers announced this release.",
    )


def _describes_scripts(history: History) -> bool:
    """Whether the metadata's silence about a script means anything. Some registries keep next to nothing."""
    releases = filter(None, (history.release, history.previous))
    return bool(history.publishers) or any(
        release.scripts or release.gypfile or release.publisher or release.provenance for release in releases
    )


def _normalised(scripts: Mapping[str, str]) -> dict[str, str]:
    commands = {event: _BIN_PREFIX.sub("", scripts.get(event, "").strip()) for event in INSTALL_EVENTS}
    return {event: command for event, command in commands.items() if command}


def _with_build(scripts: dict[str, str], *, gyp: bool) -> dict[str, str]:
    """The scripts that npm runs: it builds a binding.gyp unless the package has its own way to install."""
    implied = gyp and "install" not in scripts and "preinstall" not in scripts
    return scripts | {"install": _GYP_BUILD} if implied else scripts


def _added(scripts: Mapping[str, str], previous: Release) -> dict[str, str]:
    before = _with_build(_normalised(previous.scripts), gyp=previous.gypfile)
    return {
        event: command for event, command in scripts.items() if event not in before and command not in before.values()
    }


def _describe(event: str, command: str) -> str:
    if command == _GYP_BUILD:
        return "a native build (binding.gyp)"
    return f"{'an' if event == 'install' else 'a'} {event} script"


def _changes(history: History, previous: Release, now: float) -> Iterator[str]:
    release = history.release
    if previous.provenance and not release.provenance:
        yield "it lost its provenance"
    if previous.trusted_publisher and not release.trusted_publisher:
        yield "it no longer comes from trusted publishing"
    known = (history.publishers | {previous.publisher}) - {""}
    if known and release.publisher and release.publisher not in known and not release.trusted_publisher:
        yield f"it has a new publisher, {release.publisher}"
    for name, published in sorted(history.young_dependencies.items()):
        if now - published < YOUNG:
            age = describe_duration(max(now - published, 0))
            yield f"it has a new dependency, {name}, first published {age} ago"
