"""What to run next, in terms of the command that the user gave."""

import shlex
from collections.abc import Iterator

from safeinstall.install.outcome import Outcome
from safeinstall.report.terminal import listed, shown, wrapped

_MOST_UNDECIDED = 8


def again(outcome: Outcome) -> str:
    """Return the words that tell the user to repeat the run, as in "then install again"."""
    if outcome.is_trial:
        return f"run `{shown(shlex.join(outcome.command))}` again"
    return "install again"


def undecided_lines(outcome: Outcome) -> Iterator[str]:
    """Yield, for each project in which the package manager has warned of undecided scripts, the way to decide them."""
    for undecided in outcome.undecided:
        where = f" in {shown(undecided.folder)}" if undecided.folder else ""
        names = listed(undecided.packages, most=_MOST_UNDECIDED)
        yield from wrapped("  ", f"npm's allowScripts has not decided on {names}{where}", "    ")
        there = f", in {shown(undecided.folder)}" if undecided.folder else ""
        yield f"    to see what they do, and decide{there}: safeinstall review"
