"""Running npm itself: untraced, with the stage at the real paths, and no way out but the gateway."""

import contextlib
import json
import os
import socket
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from safeinstall.core.gateway.access import HostAccess
from safeinstall.core.gateway.service import PROXY_PORT, Gateway
from safeinstall.core.sandbox.run import run
from safeinstall.core.sandbox.spec import Mount, Spec
from safeinstall.errors import EXIT_ERROR, ManagerError
from safeinstall.files import is_within
from safeinstall.install.broker import BROKER_PORT, Broker
from safeinstall.install.context import Context
from safeinstall.install.git_sources import FORGES, MIRRORS, GitSources
from safeinstall.install.global_links import LINK_PREFIX
from safeinstall.install.layout import is_system
from safeinstall.install.script import Scripts
from safeinstall.install.toolchain import JS, Toolchain
from safeinstall.managers.npm import config, environment
from safeinstall.managers.npm.downloads import Downloads
from safeinstall.policy.findings import Finding, grant_for
from safeinstall.policy.match import host_denied, spell_host
from safeinstall.trace.events import Event

_JOB = "/run/safeinstall/job"
_PROXY = f"http://127.0.0.1:{PROXY_PORT}"
_FALLBACKS = {"user": "/run/safeinstall/cache/user", "shared": "/run/safeinstall/cache/shared"}


@dataclass(frozen=True)
class NpmResult:
    exit_code: int
    stdout: bytes
    succeeded: bool


def run_npm(context: Context, toolchain: Toolchain, scripts: Scripts, mounts: Sequence[Mount]) -> NpmResult:
    invocation, ledger = context.invocation, context.ledger
    downloads = Downloads(context.layout.root)
    git = GitSources(_made(context.scratch / "git"), invocation.npm.env, ledger.stop)
    access = _access(context)
    stdout = bytearray()

    def on_output(stream: int, data: bytes) -> None:
        if stream == 1:
            stdout.extend(data)
        elif ledger.passing:  # Otherwise npm is only complaining about our refusal.
            context.progress.manager_stderr(data)

    def on_sockets(sockets: list[socket.socket]) -> None:
        gateway.serve(sockets[:1])
        broker.serve(sockets[1])

    with (
        downloads,
        Broker(context, scripts, git, downloads.temporary) as broker,
        Gateway(access, lambda event: ledger.add([_check_fetch(context, event)])) as gateway,
        _stopping_on_error(context),
    ):
        shown = [*mounts, *toolchain.npm_mounts(), Mount(git.folder, MIRRORS)]
        spec = _spec(context, toolchain, downloads, access, shown)
        context.staging.make_room([*context.backend.mounts, *spec.mounts])
        result = run(context.backend, spec, on_output=on_output, on_sockets=on_sockets, cancel=ledger.stop)
    if result.exit_code == EXIT_ERROR and not broker.greeted:
        missing = ", ".join(stdout.decode(errors="replace").splitlines())
        raise ManagerError(
            f"The npm in {invocation.npm.root} is not built as safeinstall expects, so it cannot be gated. "
            f"These could not be patched: {missing}.",
            "Reinstall npm, switch to another version of it, or upgrade safeinstall.",
        )
    if result.exit_code == 0 and not broker.greeted:
        raise ManagerError(
            "npm ran without safeinstall's hook, so nothing that it did can be vouched for.", "Please report this."
        )
    code = 1 if result.exit_code is None else result.exit_code
    # `audit fix` fails when problems remain, even though it has fixed others.
    succeeded = code == 0 or (invocation.command == "audit" and broker.reified and code == 1)
    if succeeded and not broker.plan_checked:
        raise ManagerError(
            "npm never showed safeinstall what it meant to install, so that could not be checked.",
            "Reinstall npm, switch to another version of it, or upgrade safeinstall.",
        )
    return NpmResult(code, bytes(stdout), succeeded)


@contextlib.contextmanager
def _stopping_on_error(context: Context) -> Iterator[None]:
    try:
        yield
    except BaseException:
        context.ledger.stop.set()
        raise


def _made(folder: Path) -> Path:
    folder.mkdir()
    return folder


def _access(context: Context) -> HostAccess:
    invocation, fetch = context.invocation, context.policy.fetch
    places = [*(source.place for source in invocation.sources if source.type in ("git", "url")), *fetch.sources]
    forges = {FORGES[forge][1] for place in places if (forge := place.partition(":")[0]) in FORGES}
    urls = {config.endpoint(place) for place in places} - {""}
    return HostAccess(
        allow=(*fetch.hosts, *forges, *urls),
        deny=context.policy.deny.hosts,
        upstream=config.upstream(invocation),
        trusted=config.registry_endpoints(invocation),
    )


def _check_fetch(context: Context, event: Event) -> Finding | None:
    if event.result not in ("denied", "forbidden-address") or not event.host:
        return None
    host = spell_host(event.host, event.port)
    if host_denied(context.policy.deny.hosts, event.host, event.port):
        return Finding("denied", "block", f"npm was sent to {host}, which the policy denies", subject=host)
    if event.result == "forbidden-address":
        return Finding(
            "fetch-host", "hold", f"npm was sent to {host}, which leads to a local or link-local address", subject=host
        )
    message = f"npm was sent to {host}, by the lockfile, a registry's metadata or a redirect"
    return Finding("fetch-host", "hold", message, subject=host, grant=grant_for("fetch-host", host))


def _spec(
    context: Context, toolchain: Toolchain, downloads: Downloads, access: HostAccess, mounts: list[Mount]
) -> Spec:
    invocation, backend = context.invocation, context.backend
    job = _made(context.scratch / "job")
    env = environment.for_npm(invocation, home=context.layout.home, path=backend.path)
    env |= {"npm_config_prefix": invocation.global_prefix, "https_proxy": _PROXY, "http_proxy": _PROXY}
    pins = _pins(context, downloads.own)
    for number, (key, path) in enumerate(config.credential_files(invocation).items()):
        with contextlib.suppress(OSError):  # npm, too, does without one that it cannot read.
            (job / f"{number}.pem").write_bytes(Path(path).read_bytes())
        (env if key.isupper() else pins)[key] = f"{_JOB}/{number}.pem"
    (job / "npmrc").write_text(
        config.npmrc_for(invocation, frozenset((*access.allow, *access.trusted))), errors="surrogateescape"
    )
    settings = {
        "port": BROKER_PORT,
        "npm": invocation.npm.root,
        "cli": invocation.npm.cli(),
        "shell": invocation.settings["script-shell"] or "sh",
        "pins": pins,
        "caches": _FALLBACKS,
        "cutoff": time.time() - context.policy.cooldown
        if context.policy.cooldown and context.options.check_releases
        else None,
        "into": invocation.into,
        "monorepo": invocation.root if invocation.workspaces else None,
        "globalPrefix": invocation.global_prefix,
        "linkPrefix": LINK_PREFIX if context.layout.global_lib else None,
    }
    (job / "job.json").write_text(json.dumps(settings))
    mounts += [Mount(job, _JOB), Mount(Path(downloads.own), downloads.own, writable=True)]
    for name, source in (("user", f"{invocation.settings['cache']}/_cacache"), ("shared", downloads.shared)):
        if os.access(source, os.R_OK | os.X_OK):
            mounts.append(Mount(Path(os.path.realpath(source)), _FALLBACKS[name]))
    cwd = invocation.cwd
    if is_system(cwd):
        cwd = "/"
    elif not any(is_within(cwd, mount.target) or is_within(mount.target, cwd) for mount in mounts):
        mounts.append(Mount(_made(context.scratch / "cwd"), cwd, writable=True))
    return Spec(
        argv=(
            backend.node,
            "--max-semi-space-size=64",  # Unpacking makes much short-lived garbage.
            *environment.node_flags(invocation),
            f"{JS}/start.js",
            "hook.js",
            invocation.npm.cli(),
            *invocation.args,
        ),
        cwd=cwd,
        env=env,
        home=context.layout.home,
        scratch=_made(context.scratch / "npm"),
        mounts=tuple(mounts),
        tcp_ports=(PROXY_PORT, BROKER_PORT),
        traced=False,
    )


def _pins(context: Context, cache: str) -> dict[str, object]:
    """Settings that nothing may override. environment.OUR_SETTINGS keeps them from scripts."""
    invocation = context.invocation
    pins: dict[str, object] = {
        "script-shell": "/bin/false",  # The hook starts no shell. Should a script ever get past it, it fails.
        "git": "git",
        "userconfig": f"{_JOB}/npmrc",
        "globalconfig": f"{_JOB}/none",
        "cache": cache,
        "logs-dir": f"{cache}/_logs",
        "proxy": _PROXY,
        "https-proxy": _PROXY,
        "noproxy": "",
        "local-address": None,
        "update-notifier": False,
    }
    if invocation.into:  # The project, and so any workspace, is the concern of the npm on the host.
        pins |= {"workspace": [], "workspaces": None}
    if invocation.settings["ignore-extension"] is not None:
        pins["ignore-extension"] = True
    if context.options.colour and invocation.settings["color"] is True:
        pins["color"] = "always"
    if any(secret in word for secret in config.secrets(invocation) for word in invocation.args):
        pins["logs-max"] = 0  # npm logs its command line.
    return pins
