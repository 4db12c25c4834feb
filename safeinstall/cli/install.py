"""Running an install for the user: progress, the summary, the reports, and the offer to grant what was held."""

import importlib
import os
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from safeinstall.cli.options import GlobalOptions
from safeinstall.cli.policies import grants_file, with_policy
from safeinstall.errors import SafeinstallError
from safeinstall.install.options import InstallOptions
from safeinstall.install.outcome import Outcome
from safeinstall.install.redaction import RedactedProgress, redacted_outcome, redactor_for
from safeinstall.install.run import install
from safeinstall.install.withheld import withheld_variables
from safeinstall.install.workable import with_workable_grant, without_closed_exemption
from safeinstall.managers.command import Command
from safeinstall.managers.interface import Manager
from safeinstall.policy.load import FILE_NAME
from safeinstall.policy.model import Policy
from safeinstall.report.progress import open_progress
from safeinstall.report.terminal import can_ask
from safeinstall.text import InertStream

_STDOUT = 1


def run_install(manager: Manager, command: Command, options: GlobalOptions) -> int:
    """Install, and again for as long as the user settles every hold. Returns the exit code."""
    while True:
        try:
            _check_reports(options)
            how = install_options(options)
            trusted, policy = with_policy(manager, command, options)
        except SafeinstallError as error:
            from safeinstall.cli.outcomes import refuse

            return refuse((manager.name, command.word or ""), error, options, command.root)
        outcome = perform(manager, trusted, policy, how, options)
        _show(outcome, policy, command, how, options)
        if outcome.verdict != "held" or not _offer(outcome, policy, command):
            return outcome.exit_code


def install_options(options: GlobalOptions) -> InstallOptions:
    return InstallOptions(
        backend=options.backend,
        use_cache=not options.no_cache,
        probe_imports=options.probe_imports,
        colour=_stdout_shows_colour(),
        while_idle=_load_reporting,
    )


def perform(manager: Manager, command: Command, policy: Policy, how: InstallOptions, options: GlobalOptions) -> Outcome:
    """Run one install, showing its progress. All that is shown or returned has passed the redactor."""
    redactor = redactor_for(command, policy)
    with open_progress(silent=command.is_silent) as shown, closing(RedactedProgress(shown, redactor)) as progress:
        outcome = install(manager, command, policy, how, progress, redactor)
    findings = (*outcome.findings, *withheld_variables(outcome, command, policy))
    findings = tuple(with_workable_grant(finding, command.root) for finding in findings)
    findings = tuple(without_closed_exemption(finding, policy) for finding in findings)
    outcome = replace(outcome, findings=findings, grants_file=grants_file(command, policy, options))
    return redacted_outcome(outcome, redactor)


def _check_reports(options: GlobalOptions) -> None:
    if options.wants_reports:
        from safeinstall.report.publish import check_writable

        check_writable(options.report, options.sarif)


def _load_reporting() -> None:
    """Load the code that reviews and tells of the outcome, which nothing needs before the manager has ended."""
    importlib.import_module("safeinstall.install.final_review")
    importlib.import_module("safeinstall.cli.outcomes")


def _show(outcome: Outcome, policy: Policy, command: Command, how: InstallOptions, options: GlobalOptions) -> None:
    from safeinstall.cli.outcomes import conclude

    if outcome.verdict == "pass":
        stream = InertStream(colour=how.colour or command.forces_colour)
        _print(stream.feed(outcome.stdout) + stream.close())
    conclude(outcome, policy, options, silent=command.is_silent)


def _stdout_shows_colour() -> bool:
    if sys.stdout is None or not sys.stdout.isatty():
        return False
    return not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def _print(data: bytes) -> None:
    while data:
        try:
            written = os.write(_STDOUT, data)
        except BlockingIOError:  # Node, as our parent, leaves a shared pipe non-blocking.
            os.set_blocking(_STDOUT, True)
        except OSError:
            return  # Nobody is reading, which does not undo the install.
        else:
            data = data[written:]


def _offer(outcome: Outcome, policy: Policy, command: Command) -> bool:
    """Ask about each hold, and return whether the user settled them all."""
    if command.is_silent or not can_ask():
        return False
    if policy.ref:
        return False  # The next run would not heed an edit of the working copy.
    from safeinstall.cli.offer import offer

    return offer(outcome, policy, Path(outcome.grants_file or f"{command.root}/{FILE_NAME}"))
