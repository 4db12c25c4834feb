"""`safeinstall allow --last`: follow the first advice for each package that the last install was held for."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from safeinstall.cli.grants_file import GrantsFile
from safeinstall.cli.options import GlobalOptions
from safeinstall.errors import UsageError
from safeinstall.install.outcome import Outcome
from safeinstall.policy.findings import Finding
from safeinstall.policy.load import FILE_NAME, user_policy_path
from safeinstall.report.history import last_run
from safeinstall.report.next_steps import again
from safeinstall.report.refusal import pasteable
from safeinstall.report.remedies import Choice, choices, grant_command
from safeinstall.report.terminal import distinct, sentence, shown, write_lines
from safeinstall.report.wanted import wanted_by_failed_project

_MOST_LISTED = 10
_NOT_HELD = {  # By ending: how the install ended, and what to do.
    "pass": ("was not held", "To grant something else, name it: safeinstall allow PACKAGE --host HOST."),
    "blocked": ("was blocked, and this command lifts no block", "See why: safeinstall explain"),
    "failed": ("failed, and was not held", "See which script failed, if one did: safeinstall explain"),
    "interrupted": ("was interrupted", "Run it again."),
    "error": ("ended in an error", "See which: safeinstall explain"),
}


def allow_last(root: Path, options: GlobalOptions, *, is_users: bool) -> None:
    """Add what the last install in the project at `root` asked for, if that is why it did not go through."""
    outcome = _last_run(root)
    wanted = wanted_by_failed_project(outcome)
    if wanted is None:
        _require_hold(outcome)
    target = _file_for(outcome, options, is_users=is_users)
    offered = choices(outcome, target.policy().suggestions_for)
    amendments = [choice.first_advice for choice in offered if choice.first_advice]
    if wanted:
        amendments.append(wanted)
    still_held = _still_held(outcome, offered)
    if not amendments:
        write_lines(_lines_for(still_held, offered))
        raise UsageError("Nothing was added, since no grant settles the last hold.", "See it all: safeinstall explain")

    is_heeded = target.add(amendments)
    write_lines(_kept_back(offered))
    if still_held:
        write_lines(_lines_for(still_held, offered))
    elif is_heeded:
        write_lines([f"Now {again(outcome)}." if outcome.is_trial else "Now run the install again."])


def _last_run(root: Path) -> Outcome:
    """Return our record of the project's last install."""
    try:
        outcome = last_run(str(root))
    except UsageError:
        outcome = None
    if outcome is None or outcome.project != str(root):  # It is another project's.
        cause = f"There is no hold to act on: no install has been recorded in {root}."
        raise UsageError(cause, "Run the install first, or run this in the project that was held.")
    return outcome


def _require_hold(outcome: Outcome) -> None:
    if outcome.verdict == "held":
        return
    ending, remedy = _NOT_HELD[outcome.ending]
    if outcome.verdict == "pass":
        write_lines(_warnings_with_grants(outcome))
    raise UsageError(f"There is no hold to act on: the last install here {ending}.", remedy)


def _file_for(outcome: Outcome, options: GlobalOptions, *, is_users: bool) -> GrantsFile:
    """Return the policy that the held install heeds, unless the user now names another."""
    root = Path(outcome.project)
    heeded = root / (outcome.grants_file or FILE_NAME)
    flags = {"profile": options.profile or outcome.profile}
    if options.policy_ref:
        flags["policy-ref"] = options.policy_ref
    elif outcome.policy_ref:
        flags["policy-ref"] = outcome.policy_ref.name
    if options.policy:
        flags["policy"] = str(options.policy)
    elif heeded == user_policy_path():
        is_users = True
    elif outcome.grants_file:
        flags["policy"] = str(heeded)
    return GrantsFile(root, GlobalOptions(flags, {}), is_users=is_users)


def _still_held(outcome: Outcome, offered: Sequence[Choice]) -> list[Finding]:
    answered: set[Finding] = set()
    for choice in offered:
        answered.update(set(choice.findings) - set(choice.unanswered))
    return [finding for finding in outcome.findings if finding.action == "hold" and finding not in answered]


def _lines_for(still_held: Sequence[Finding], offered: Sequence[Choice]) -> Iterator[str]:
    """Yield the holds that no grant settles, each with its own way out."""
    yield "No grant settles these:"
    for finding in still_held[:_MOST_LISTED]:
        yield f"  {shown(f'{finding.rule}: {sentence(finding)}', 300)}"
        if finding.remedy:
            yield f"    {shown(finding.remedy, 600)}"
        for choice in offered:
            if choice.skip and finding in choice.findings:
                yield f"    To leave its scripts out: {pasteable(choice.skip_command)}"
    if len(still_held) > _MOST_LISTED:
        yield f"  and {len(still_held) - _MOST_LISTED:,} more: safeinstall explain"


def _kept_back(offered: Sequence[Choice]) -> Iterator[str]:
    commands = [choice.reveal_command for choice in offered if choice.reveal]
    if commands:
        yield "Files that may hold tokens stay unread. Only if a script then fails, and you trust it with them:"
        yield from (f"  {pasteable(command)}" for command in commands)


def _warnings_with_grants(outcome: Outcome) -> Iterator[str]:
    """Yield the commands that a failed install's warnings offered. Nothing shows that it needs them all."""
    if not outcome.manager_exit:
        return
    commands = []
    for finding in outcome.findings:
        command = grant_command(outcome, finding)
        if command and finding.event:
            commands.append(command)
    if commands:
        yield "The last install failed with warnings. To allow what one of them names:"
        yield from (f"  {pasteable(command)}" for command in distinct(commands)[:_MOST_LISTED])
