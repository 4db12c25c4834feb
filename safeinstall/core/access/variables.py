"""The environment of a script. It starts empty."""

import re
from collections.abc import Mapping

from safeinstall.core.access.certificates import certificate_variables
from safeinstall.core.access.facts import MachineFacts, ProjectFacts
from safeinstall.core.access.tools import EXTRA_PROGRAMS_FOLDER, GRANTED_FOLDER, HELPERS_FOLDER
from safeinstall.core.decoys import Decoys
from safeinstall.core.gateway.service import PROXY_URL
from safeinstall.core.key import KEY_VARIABLE
from safeinstall.core.redactor import Redactor, scrub
from safeinstall.core.script import Script
from safeinstall.core.secret_values import may_hold_secret
from safeinstall.core.spellings import SHORTEST
from safeinstall.policy.knowledge import knowledge, matches
from safeinstall.policy.match import split_host
from safeinstall.policy.model import Deny, Grants

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
_PLAIN_COMMANDS = (
    "cat", "cd", "chmod", "cp", "echo", "env", "exit", "export", "ln", "mkdir", "mv", "printenv", "printf", "rm", "set",
    "test", "touch", "true",
)  # fmt: skip


def script_variables(
    script: Script, grants: Grants, deny: Deny, project: ProjectFacts, machine: MachineFacts, redactor: Redactor
) -> dict[str, str]:
    """Return all of a script's variables but the decoys. Each step overrides those before it."""
    inherited = _harmless_variables(script, machine, redactor)
    inherited |= _granted_variables(script, grants, machine, redactor)

    variables = {"JOBS": str(machine.jobs), **knowledge().fixed_variables}
    filled_in = _settings_with_denied_values(script, deny, machine)
    for name, value in inherited.items():
        if not matches(name, deny.env) and name not in filled_in and "\0" not in name + value:
            variables[name] = value
    variables |= machine.tool_variables
    variables["PATH"] = _search_path(script, grants, machine)
    variables["HOME"] = project.layout.home
    variables["NODE"] = machine.node
    if grants.hosts and machine.certificates:
        variables |= certificate_variables(machine.user_variables)
    if project.brings_manager:
        _preload(variables, machine.manager_preload)
    if _may_start_node(script.command) and not script.is_probe:  # A probe has nothing to move into place.
        _preload(variables, f"{HELPERS_FOLDER}/across-mounts.js")
    if any(_needs_proxy(host) for host in grants.hosts):
        variables |= dict.fromkeys(_PROXY_VARIABLES, PROXY_URL)
    return variables


def decoy_variables(script: Script, grants: Grants, machine: MachineFacts, decoys: Decoys) -> dict[str, str]:
    """Return the made-up secrets. A granted variable that the user has not set stays unset.

    The project's own scripts generate files from the environment, so they get a decoy only in place of a real secret.
    """
    spared = list(grants.env)
    if script.is_project:
        spared += [name for name in knowledge().decoy_variables if not machine.user_variables.get(name)]
    if grants.hosts:
        spared.append("GITHUB_TOKEN")  # Downloaders send it to GitHub, which would turn a made-up one away.
    return {name: value for name, value in decoys.variables().items() if not matches(name, spared)}


def _harmless_variables(script: Script, machine: MachineFacts, redactor: Redactor) -> dict[str, str]:
    """Return what a script gets of the user's and the manager's variables without a grant."""
    usually_harmless = _matching(machine.user_variables, knowledge().passed_variables)
    if script.is_project:  # A project may make up settings for its own scripts.
        usually_harmless |= script.variables.on_request
    candidates = {name: value for name, value in usually_harmless.items() if not is_withheld(name, value)}
    candidates |= script.variables.harmless
    variables = {}
    for name, offered in candidates.items():
        may_hold_login = "://" in offered and offered != script.command
        value = scrub(offered) if may_hold_login else offered
        if not redactor.without_plain_words.holds_secret(f"{name}={value}"):
            variables[name] = value
    if machine.node_options:
        variables["NODE_OPTIONS"] = redactor.without_plain_words.text(machine.node_options)
    return variables


def is_withheld(name: str, value: str) -> bool:
    """Whether a variable that is harmless as a rule needs a grant. The login in an address is just left out."""
    return may_hold_secret(name, scrub(value))


def _granted_variables(script: Script, grants: Grants, machine: MachineFacts, redactor: Redactor) -> dict[str, str]:
    """Return those that the grants name. No wildcard covers a secret of safeinstall's own, under any name."""
    variables = {}
    for name, value in _matching({**script.variables.on_request, **machine.user_variables}, grants.env).items():
        is_our_secret = name == KEY_VARIABLE or redactor.holds_own_secret(value)
        if name in grants.env or not is_our_secret:
            variables[name] = value
    return variables


def _settings_with_denied_values(script: Script, deny: Deny, machine: MachineFacts) -> set[str]:
    """Return the manager's settings that hold a denied variable's value. A project's own can be filled from any."""
    denied = [value for value in _matching(machine.user_variables, deny.env).values() if len(value) >= SHORTEST]
    names = set()
    for name, value in script.variables.on_request.items():
        if any(secret in value for secret in denied):
            names.add(name)
    return names


def _matching(variables: Mapping[str, str], patterns: list[str] | tuple[str, ...]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if matches(name, patterns)}


def _search_path(script: Script, grants: Grants, machine: MachineFacts) -> str:
    folders = list(script.variables.path)
    if grants.exec:
        folders.append(GRANTED_FOLDER)
    folders += [f"{EXTRA_PROGRAMS_FOLDER}/first", machine.system_path, f"{EXTRA_PROGRAMS_FOLDER}/last"]
    return ":".join(folders)


def _preload(variables: dict[str, str], file: str) -> None:
    others = variables.get("NODE_OPTIONS", "")
    variables["NODE_OPTIONS"] = f"--require {file} {others}".strip()


def _may_start_node(command: str) -> bool:
    """Whether any step of the command may. Node takes our option out again, but a shell would go on showing it."""
    if re.search(r"\bnode\b|\.[cm]?js\b", command):
        return True
    first_words = re.findall(r"(?:^|&&|\|\||;)\s*([^\s;]+)", command)
    return not all(word in _PLAIN_COMMANDS for word in first_words)


def _needs_proxy(pattern: str) -> bool:
    """Whether the grant is a bare address. The gateway catches only connections to names and to loopback."""
    host = split_host(pattern)[0]
    if ":" in host:
        return host != "::1"
    return re.fullmatch(r"[\d.]+", host) is not None and not host.startswith("127.")
