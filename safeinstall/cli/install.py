"""Running an install for the user: progress, the summary, the reports, and the offer to grant what was held."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from safeinstall.cli.settings import install_options, path_option, with_policy
from safeinstall.errors import EXIT_ERROR, SafeinstallError, StorageError
from safeinstall.files import is_within
from safeinstall.install.ledger import finding_for
from safeinstall.install.options import Options
from safeinstall.install.outcome import Outcome
from safeinstall.install.releases import forbidden
from safeinstall.install.run import install
from safeinstall.managers.npm.invocation import Invocation
from safeinstall.managers.npm.lockfile import locked_versions, read_lockfile
from safeinstall.policy.findings import Package
from safeinstall.policy.load import FILE_NAME, user_policy_path
from safeinstall.policy.model import Policy
from safeinstall.report.progress import open_progress
from safeinstall.report.publish import check_writable, publish
from safeinstall.report.summary import print_summary
from safeinstall.text import InertStream


def run_install(invocation: Invocation) -> int:
    while True:
        try:
            check_writable(path_option("report"), path_option("sarif"))
            options = install_options()
            trusted, policy = with_policy(invocation)
        except SafeinstallError as error:
            return refuse(("npm", invocation.word or ""), error, invocation.root)
        outcome = perform(trusted, policy, options)
        if outcome.verdict == "pass":
            stream = InertStream(colour=options.colour or invocation.settings["color"] == "always")
            _print(stream.feed(outcome.stdout) + stream.close())
        conclude(outcome, policy, silent=invocation.silent)
        if outcome.verdict != "held" or not _offer(outcome, policy, invocation):
            return outcome.exit_code


def perform(invocation: Invocation, policy: Policy, options: Options) -> Outcome:
    with open_progress(silent=invocation.silent) as progress:
        outcome = install(invocation, policy, options, progress)
    return replace(outcome, grants_file=grants_file(invocation, policy))


def grants_file(invocation: Invocation, policy: Policy) -> str:
    """The policy that this command heeds, unless a plain `safeinstall allow` here would edit just that."""
    if chosen := path_option("policy"):
        return str(chosen)
    if not policy.trust_project or invocation.is_global or invocation.into:
        return str(user_policy_path())
    return "" if is_within(invocation.cwd, invocation.root) else f"{invocation.root}/{FILE_NAME}"


def conclude(outcome: Outcome, policy: Policy, *, silent: bool = False) -> None:
    print_summary(outcome, silent=silent, suggestions=policy.suggestions_for)
    record(outcome, policy)


def record(outcome: Outcome, policy: Policy | None) -> None:
    publish(
        outcome, report=path_option("report"), sarif=path_option("sarif"), webhook=policy.webhook if policy else None
    )


def refuse(command: Sequence[str], error: SafeinstallError, project: str = "") -> int:
    """A refusal before any install is a verdict too, and gets its report."""
    exit_code = 0 if error.exit_code == EXIT_ERROR else error.exit_code
    outcome = Outcome(tuple(command), project, failure_exit=exit_code, findings=(finding_for(error),))
    print_summary(outcome, silent=False)
    record(outcome, None)
    return outcome.exit_code


def screen(command: Sequence[str], folder: str, policy: Policy) -> int:
    """Judge by name the packages that are installed in `folder` already."""
    packages = [Package(name, version) for name, version in locked_versions(read_lockfile(folder))]
    outcome = Outcome(tuple(command), folder, profile=policy.profile, grants_file=str(user_policy_path()))
    try:
        if not packages:
            raise StorageError(f"No lockfile says what npx has in {folder}.", "Delete that folder and try again.")
        outcome = replace(outcome, findings=tuple(forbidden(policy, packages)))
    except SafeinstallError as error:
        return refuse(command, error, folder)
    if outcome.findings:
        conclude(outcome, policy)
    return outcome.exit_code


def report_nothing(tool: str) -> None:
    """npx may find nothing to install. If it does install, that report takes this one's place."""
    check_writable(path_option("report"), path_option("sarif"))
    publish(Outcome((tool,)), report=path_option("report"), sarif=path_option("sarif"), webhook=None, record=False)


def _print(data: bytes) -> None:
    try:
        while data:
            data = data[os.write(1, data) :]
    except BlockingIOError:  # Node, as our parent, leaves a shared pipe non-blocking.
        os.set_blocking(1, True)
        _print(data)
    except OSError:
        pass  # Nobody is reading, which does not undo the install.


def _offer(outcome: Outcome, policy: Policy, invocation: Invocation) -> bool:
    """Whether the user settled every hold, so that the install is worth running again."""
    streams = (sys.stdin, sys.stderr)
    if not all(stream and stream.isatty() for stream in streams) or os.environ.get("CI") or invocation.silent:
        return False
    from safeinstall.cli.offer import offer

    return offer(outcome, policy, Path(outcome.grants_file or f"{invocation.root}/{FILE_NAME}"))
