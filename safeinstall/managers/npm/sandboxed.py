"""Running npm in its sandbox, with the hook preloaded and its settings pinned."""

import json
import os

from safeinstall.core.access.manager import JOB_FOLDER, ManagerNeeds
from safeinstall.core.access.plan import PathRule
from safeinstall.core.access.tools import HOOK_FOLDER
from safeinstall.core.gateway.service import PROXY_URL
from safeinstall.core.redactor import Redactor
from safeinstall.core.stage.global_links import LINK_PREFIX
from safeinstall.errors import EXIT_ERROR, ManagerError
from safeinstall.managers.interface import Exit, Gate, StagedProject
from safeinstall.managers.line_server import LineServer
from safeinstall.managers.npm import environment
from safeinstall.managers.npm.broker import BROKER_PORT, Broker
from safeinstall.managers.npm.certificates import certificates_for_sandbox
from safeinstall.managers.npm.downloads import Downloads
from safeinstall.managers.npm.invocation import Invocation
from safeinstall.managers.npm.locate import JS_DIR
from safeinstall.managers.npm.logs import redacting_new_logs
from safeinstall.managers.npm.own_files import own_files

_USER_CACHE = "/run/safeinstall/cache/user"
_SHARED_CACHE = "/run/safeinstall/cache/shared"


def run_npm(invocation: Invocation, stage: StagedProject, gate: Gate) -> Exit:
    if invocation.workspaces_problem:
        cause = f"npm cannot load the project's workspaces: {invocation.workspaces_problem}"
        raise ManagerError(cause, "Correct that and try again.")
    argv = [
        stage.system.node,
        *node_flags_for(invocation),
        f"{HOOK_FOLDER}/start.js",
        "hook.js",
        own_files(invocation.npm, stage.layout).cli,
        *invocation.args,
    ]
    with Downloads(stage.layout.users_root, invocation.depth) as downloads:
        broker = Broker(invocation, stage, gate, downloads.temporary)
        needs = _needs(invocation, stage, downloads, gate.cooldown_cutoff())
        shown_over = [rule.path for rule in needs.rules if rule.source == rule.path]
        stage.start(shown_over=shown_over, may_do_nothing=_may_do_nothing(invocation))
        with (
            redacting_new_logs(f"{downloads.own}/_logs", stage.redactor),
            LineServer(broker.answer, gate.fail, stage.cancel) as server,
        ):
            code, stdout, _ = stage.run(argv, needs, server.serve)
    if not broker.was_greeted:
        _refuse_without_hook(invocation, code, stdout)
    # `audit fix` fails when problems remain, even though it has fixed others.
    has_fixed_some = invocation.command == "audit" and code == 1 and broker.has_reified
    return Exit(code, stdout, succeeded=code == 0 or has_fixed_some, skip_reason=_skip_reason(invocation))


def node_flags_for(invocation: Invocation) -> list[str]:
    """Return the options for a Node that fetches packages in the manager's sandbox."""
    return [
        "--max-semi-space-size=64",  # Unpacking makes much short-lived garbage.
        *(["--use-openssl-ca"] if invocation.authorities.store_is_default else []),  # A container's Node is another.
        *environment.node_flags(invocation.npm.env),
    ]


def _may_do_nothing(invocation: Invocation) -> bool:
    """Whether a sketch of node_modules is worth trying."""
    return invocation.installs_project and not invocation.positional


def _refuse_without_hook(invocation: Invocation, code: int, stdout: bytes) -> None:
    """Raise, unless npm simply failed before it got as far as its command."""
    if code == EXIT_ERROR:  # From js/start.js, which has listed the patches that it could not confirm.
        missing = ", ".join(stdout.decode(errors="replace").splitlines())
        raise ManagerError(
            f"npm {invocation.version} in {invocation.npm.root} is not laid out as safeinstall expects, "
            f"so it cannot be gated. These could not be patched: {missing}.",
            "Reinstall npm, switch to another version, or upgrade safeinstall.",
        )
    if code == 0:
        cause = "npm ran without safeinstall's hook, so nothing that it did can be vouched for."
        raise ManagerError(cause, "Please report this.")


def _skip_reason(invocation: Invocation) -> str | None:
    if invocation.settings["ignore-scripts"]:
        return "ignore-scripts"
    return "allowScripts" if invocation.knows_allow_scripts else None


def _needs(invocation: Invocation, stage: StagedProject, downloads: Downloads, cutoff: float | None) -> ManagerNeeds:
    certificates = certificates_for_sandbox(invocation)
    variables = environment.for_npm(invocation.npm.env) | certificates.variables
    variables["npm_config_prefix"] = invocation.global_prefix
    pins = _pins(invocation, downloads.own, wants_colour=stage.wants_colour) | certificates.settings
    files = dict(certificates.files)
    npmrc = invocation.config.npmrc_for({*stage.hosts.allow, *stage.hosts.trusted})
    files["npmrc"] = npmrc.encode(errors="surrogateescape")
    npm = own_files(invocation.npm, stage.layout)
    job = {
        "port": BROKER_PORT,
        "npm": npm.shown,
        "cli": npm.cli,
        "shell": invocation.settings["script-shell"] or "sh",
        "pins": pins,
        "caches": {"user": _USER_CACHE, "shared": _SHARED_CACHE},
        "cutoff": cutoff,
        "npxTarget": invocation.npx_target,
        "isNested": invocation.nested_in is not None,
        "monorepo": invocation.root if invocation.workspaces else None,
        "globalPrefix": invocation.global_prefix,
        "linkPrefix": LINK_PREFIX if stage.layout.global_lib else None,
    }
    files["job.json"] = json.dumps(job).encode()
    return ManagerNeeds(_rules(invocation, stage, downloads), files, variables, BROKER_PORT)


def _rules(invocation: Invocation, stage: StagedProject, downloads: Downloads) -> tuple[PathRule, ...]:
    """Return what npm sees besides the stage: itself, the hook, and the caches."""
    rules = [PathRule(HOOK_FOLDER, "readable", JS_DIR), PathRule(downloads.own, "writable", downloads.own)]
    npm = own_files(invocation.npm, stage.layout)
    rules.append(PathRule(npm.shown, "readable", npm.real))
    caches = {_USER_CACHE: f"{invocation.settings['cache']}/_cacache", _SHARED_CACHE: downloads.shared}
    for path, cache in caches.items():
        if os.access(cache, os.R_OK | os.X_OK):
            rules.append(PathRule(path, "readable", os.path.realpath(cache)))
    return tuple(rules)


def _pins(invocation: Invocation, cache: str, *, wants_colour: bool) -> dict[str, object]:
    """Return the settings that nothing may override. `environment` keeps them from scripts."""
    pins: dict[str, object] = {
        "script-shell": "/bin/false",  # The hook starts no shell. Should a script ever get past it, it fails.
        "git": "git",
        "userconfig": f"{JOB_FOLDER}/npmrc",
        "globalconfig": f"{JOB_FOLDER}/none",
        "cache": cache,
        "logs-dir": f"{cache}/_logs",
        "proxy": PROXY_URL,
        "https-proxy": PROXY_URL,
        "noproxy": "",
        "local-address": None,
        "update-notifier": False,
    }
    if invocation.npx_target:  # The project, and so any workspace, is the concern of the npm on the host.
        pins |= {"workspace": [], "workspaces": None}
    if invocation.settings["ignore-extension"] is not None:
        pins["ignore-extension"] = True
    if wants_colour and invocation.settings["color"] is True:
        pins["color"] = "always"
    if Redactor(invocation.secrets).command_line(invocation.args) != invocation.args:
        pins["logs-max"] = 0  # npm logs its command line at once, and a kill would leave that unredacted.
    return pins
