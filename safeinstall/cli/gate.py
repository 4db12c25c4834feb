"""`safeinstall npm ...` and `safeinstall npx ...`: what installs goes through the sandbox, and the rest to npm."""

from __future__ import annotations

import json
import os
import sys

from safeinstall.cli.front import chosen_options, variable
from safeinstall.errors import ManagerError, SafeinstallError
from safeinstall.managers.npm.locate import find_npm
from safeinstall.managers.npm.passthrough import run_guarded
from safeinstall.managers.npm.probe import ConfigError, Probe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from safeinstall.managers.npm.locate import Npm

_PROGRAM_WORDS = ("exec", "x", "create", "init")
_INSTALL_WORDS = ("install", "i", "ci", "add", "update", "uninstall", "rebuild")


def gate(tool: str, args: list[str], env: dict[str, str], into: str | None) -> int:
    first = args[0] if args and args[0].replace("-", "").isalpha() else ""  # A flag's value may be a token.
    try:
        npm = find_npm(env)
        if not into and (tool == "npx" or first in _PROGRAM_WORDS):
            npm.supported_version()
            _run_program(npm, tool, args)
        probe = Probe(npm, args, into=json.loads(into) if into else None)
        if into or first in _INSTALL_WORDS:
            import safeinstall.cli.install  # noqa: F401  # It loads while npm is being asked.
        try:
            invocation = probe.answer()
        except ConfigError:
            if into or first in _INSTALL_WORDS:
                raise
            run_guarded(npm, tool, args, options=chosen_options())  # npm will fail too, in its own words.
        route = invocation.route()
    except SafeinstallError as error:
        from safeinstall.cli.install import refuse

        return refuse((tool, first), error)
    if route == "program":
        _run_program(npm, tool, args)
    if route == "host":
        run_guarded(npm, tool, args, options=chosen_options())
    from safeinstall.cli.install import run_install

    code = run_install(invocation)
    if code == 0 and invocation.runs_tests:
        run_guarded(npm, tool, args, options=chosen_options(), installed=True)
    return code


def _run_program(npm: Npm, tool: str, args: list[str]) -> NoReturn:
    if os.environ.get(variable("report")) or os.environ.get(variable("sarif")):
        from safeinstall.cli.install import report_nothing

        report_nothing(tool)
    run_guarded(npm, tool, args, options=chosen_options(), program=True)


def answer_guard() -> int:
    """What the policy says, for js/guard.js, which resolves an npx package on the host. It ends if we fail."""
    from safeinstall.cli.settings import policy_at

    question = json.load(sys.stdin)
    try:
        if question["op"] == "refuse":
            raise ManagerError(question["cause"], question["remedy"])
        policy = policy_at(question["root"])
    except SafeinstallError as error:
        from safeinstall.cli.install import refuse

        return refuse(("npm", question["command"]), error)
    if question["op"] == "distrust":
        json.dump(not policy.trust_project, sys.stdout)
    elif question["op"] == "screen":
        from safeinstall.cli.install import screen

        sys.stdout.write("null")
        return screen(("npm", question["command"]), question["folder"], policy)
    else:
        from safeinstall.install.releases import too_young

        json.dump(too_young(policy, question["name"], question["times"], ()), sys.stdout)
    return 0
