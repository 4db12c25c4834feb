"""Ways in which a release breaks with its package's habits, as hijacked releases have."""

from collections.abc import Mapping

from safeinstall.core.manifest import IMPLIED_BUILD, INSTALL_EVENTS, plain_command
from safeinstall.policy.findings import Action, Finding, Grant, Package
from safeinstall.releases.cooldown import DAY, describe_duration
from safeinstall.releases.history import History, Release

YOUNG = 7 * DAY  # A new dependency that was first published more recently than this is a signal.


def check_release(
    package: Package,
    history: History,
    *,
    tarball_scripts: Mapping[str, str] | None,
    tarball_gyp: bool,
    now: float,
) -> Finding | None:
    """Return a finding if the release is unusual. A new script with any other signal holds, and the rest warn.

    `tarball_scripts` is None if the package has not been unpacked. `tarball_gyp` says that it has a binding.gyp.
    """
    listed = _install_scripts(history.release.scripts)
    differing_events = []
    if tarball_scripts is None or not _registry_reports_scripts(history):
        scripts = _with_implied_build(listed, has_gyp=history.release.gypfile)
    else:
        packed = _install_scripts(tarball_scripts)
        if listed.get("install") == IMPLIED_BUILD and "install" not in packed:
            del listed["install"]  # npm adds it for a binding.gyp, even one that is left out of the tarball.
        differing_events = [event for event in INSTALL_EVENTS if listed.get(event) != packed.get(event)]
        scripts = listed | _with_implied_build(packed, has_gyp=tarball_gyp)

    new_scripts = {}
    other_signals = []
    if history.previous:
        new_scripts = _scripts_added_since(history.previous, scripts)
        other_signals += _publishing_signals(history, history.previous)
        other_signals += _dependency_signals(history, now)
    if differing_events:
        events = " and ".join(differing_events)
        other_signals.append(f"its {events} script differs between the registry and the tarball")
    if not new_scripts and not other_signals:
        return None
    return _anomaly_finding(package, history.previous, new_scripts, other_signals)


def _anomaly_finding(
    package: Package, previous: Release | None, new_scripts: Mapping[str, str], other_signals: list[str]
) -> Finding:
    """Return one finding that lists every signal, and names the first new script if there is one."""
    signals = []
    for event, command in new_scripts.items():
        signals.append(f"it adds {_describe_script(event, command)}")
    signals += other_signals

    headline = "is an unusual release"
    if previous:
        headline += f" after {previous.version}"
    action: Action = "warn"
    if new_scripts and other_signals:
        action = "hold"
    event, command = "", ""
    if new_scripts:
        event, command = next(iter(new_scripts.items()))
    return Finding(
        rule="release-anomaly",
        action=action,
        message=f"{headline}: {'; '.join(signals)}",
        package=package,
        event=event,
        command=command,
        grant=Grant("trust", "anomalies"),
        remedy="Check that the package's maintainers announced this release.",
    )


def _registry_reports_scripts(history: History) -> bool:
    """Whether the metadata's silence about a script means anything. Some registries keep next to nothing."""
    if history.publishers or _has_details(history.release):
        return True
    return history.previous is not None and _has_details(history.previous)


def _has_details(release: Release) -> bool:
    if release.provenance and release.published is not None:  # The short form of metadata has no times and no scripts.
        return True
    return any((release.scripts, release.gypfile, release.publisher))


def _install_scripts(scripts: Mapping[str, str]) -> dict[str, str]:
    """Return the commands that run at install, by event, spelled so that metadata and tarball can be compared."""
    commands = {}
    for event in INSTALL_EVENTS:
        command = plain_command(scripts.get(event, ""))
        if command:
            commands[event] = command
    return commands


def _with_implied_build(scripts: dict[str, str], *, has_gyp: bool) -> dict[str, str]:
    """Return the scripts that really run: a binding.gyp is built unless the package has its own way to install."""
    has_own_install = "install" in scripts or "preinstall" in scripts
    if has_gyp and not has_own_install:
        return scripts | {"install": IMPLIED_BUILD}
    return scripts


def _scripts_added_since(previous: Release, scripts: Mapping[str, str]) -> dict[str, str]:
    """Return the scripts that `previous` lacked. A command that only moved to another event is not new."""
    before = _with_implied_build(_install_scripts(previous.scripts), has_gyp=previous.gypfile)
    added = {}
    for event, command in scripts.items():
        if event not in before and command not in before.values():
            added[event] = command
    return added


def _describe_script(event: str, command: str) -> str:
    if command == IMPLIED_BUILD:
        return "a native build (binding.gyp), going by what the registry lists"
    if event == "install":
        return "an install script"
    return f"a {event} script"


def _publishing_signals(history: History, previous: Release) -> list[str]:
    """Return what has changed for the worse in how, and by whom, the package is published."""
    release = history.release
    signals = []
    if previous.provenance and not release.provenance:
        signals.append("it lost its provenance")
    if previous.trusted_publisher and not release.trusted_publisher:
        signals.append("it no longer comes from trusted publishing")
    if _has_new_publisher(history, previous):
        signals.append(f"it has a new publisher, {release.publisher}")
    return signals


def _has_new_publisher(history: History, previous: Release) -> bool:
    """Whether the release comes from an account that published no earlier one, as far as the registry says."""
    release = history.release
    if release.trusted_publisher or not release.publisher:
        return False
    earlier_publishers = {*history.publishers, previous.publisher}
    earlier_publishers.discard("")
    if not earlier_publishers:
        return False
    return release.publisher not in earlier_publishers


def _dependency_signals(history: History, now: float) -> list[str]:
    """Return a signal for each new dependency that is itself young."""
    signals = []
    for name, published in sorted(history.young_dependencies.items()):
        age = max(now - published, 0)
        if age < YOUNG:
            signals.append(f"it has a new dependency, {name}, first published {describe_duration(age)} ago")
    return signals
