"""`safeinstall npm ...` and its kin: what installs goes through the sandbox, and the rest to the package manager."""

from __future__ import annotations

import gc
import importlib
from itertools import pairwise
from typing import TYPE_CHECKING

from safeinstall.cli.trust import manager_for
from safeinstall.errors import SafeinstallError, UsageError

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from safeinstall.cli.options import GlobalOptions
    from safeinstall.managers.command import HostCommand


def run_tool(argv: Sequence[str], options: GlobalOptions, env: Mapping[str, str], handed_over: str | None) -> int:
    try:
        manager = manager_for(options, env, argv)
        install, on_host = manager.classify(argv, handed_over=handed_over, meanwhile=_load_installer)
        if install and not handed_over:
            _refuse_misplaced_strict(argv)
    except SafeinstallError as error:
        from safeinstall.cli.outcomes import refuse

        return refuse(_safe_to_show(argv), error, options)
    if install:
        from safeinstall.cli.install import run_install

        code = run_install(manager, install, options)
        if code:
            return code
    if on_host:
        return _run_on_host(on_host, argv, options)
    return 0


def _refuse_misplaced_strict(argv: Sequence[str]) -> None:
    """The manager would ignore the option, or install a package named `strict`, while the user felt protected."""
    if "--profile=strict" in argv or ("--profile", "strict") in pairwise(argv):
        raise UsageError(
            f"`--profile strict` stands after `{argv[0]}`, where it is not ours to read.",
            f"Put it first: safeinstall --profile strict {argv[0]} ...",
        )


def _run_on_host(on_host: HostCommand, argv: Sequence[str], options: GlobalOptions) -> int:
    """Replace this process with the command, or else return the exit code of its hold."""
    code = on_host.code()
    if code:
        from safeinstall.cli.outcomes import hold_unapproved

        exit_code = hold_unapproved(_safe_to_show(argv), code, on_host.root, options)
        if exit_code:
            return exit_code
    if on_host.may_install and options.wants_reports:
        from safeinstall.cli.outcomes import report_nothing

        report_nothing(argv[0], options)
    return on_host.run(options.as_flags())


def _load_installer() -> None:
    """Load the bulk of our code, which takes about as long as asking the package manager does."""
    gc.disable()  # Loading makes many objects and no garbage, so looking for any would only take time.
    importlib.import_module("safeinstall.cli.install")
    gc.freeze()
    gc.enable()


def _safe_to_show(argv: Sequence[str]) -> tuple[str, str]:
    """Return the tool and its first word, unless that could be a flag with a token in it."""
    first = argv[1] if len(argv) > 1 else ""
    is_plain_word = first.replace("-", "").isalpha()
    return argv[0], first if is_plain_word else ""
