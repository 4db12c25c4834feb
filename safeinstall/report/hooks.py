"""What the user reads of the git hooks that a script has set up."""

import posixpath
from collections.abc import Iterator

from safeinstall.core.delivery.notable import NotableChange
from safeinstall.report.terminal import counted, listed, paint, shown, wrapped
from safeinstall.scripts.results import ScriptRun

HOOK_KINDS = ("hook", "hooks-path")
_LONGEST_FOLDER = 200


def hook_text(change: NotableChange) -> str:
    """Return what one change of the HOOK_KINDS is, in safe words."""
    if change.kind == "hook":
        return f"the git hook {shown(change.path, _LONGEST_FOLDER)}"
    return f"core.hooksPath, so that git runs {listed(change.scripts, most=len(change.scripts))}"


def hook_lines(run: ScriptRun) -> Iterator[str]:
    """Yield the names of all the hooks that a script changed, folder by folder. An installer may write twenty."""
    groups: dict[tuple[str, str], list[str]] = {}
    for change in run.notable:
        if change.kind == "hook":
            folder, name = posixpath.split(change.path)
            groups.setdefault((change.how, folder), []).append(name)
    for (how, folder), names in groups.items():
        what = f"{counted(len(names), 'git hook')} in {shown(folder or '.', _LONGEST_FOLDER)}"
        yield from _note(run, f"{how} {what}: {listed(names, most=len(names))}")
    for change in run.notable:
        if change.kind == "hooks-path":
            yield from _note(run, f"{change.how} {hook_text(change)}")


def _note(run: ScriptRun, text: str) -> Iterator[str]:
    who = shown(f"{run.package} {run.event}", 100)
    first_line, *other_lines = wrapped("  ", f"note {who} {text}", "    ")
    yield first_line.replace("note", paint("note", "warn"), 1)
    yield from other_lines
