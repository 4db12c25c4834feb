"""The throwaway `.git` that a script sees. Hook installers do nothing, and say nothing, if there is none."""

from collections.abc import Mapping

from safeinstall.core.access.facts import GitFacts, ProjectFacts
from safeinstall.core.access.plan import PathRule, PlanDraft, StandIn
from safeinstall.core.repository import Settings, harmless_settings, render_settings

_EMPTY_FOLDERS = ("hooks", "info", "objects", "refs")
# Staged files have their size and time, but are new inodes. `git diff-index` would call each of them changed.
_FOR_COPIES = [("core.checkstat", "minimal"), ("core.trustctime", "false")]
_EXCLUDES = "safeinstall-exclude"  # Not `info/exclude`, since a grant may put the real `info` in its place.
_UNTRACKED = "untracked-files-hidden-by-safeinstall"


def add_git_folder(draft: PlanDraft, project: ProjectFacts, *, with_history: bool, whole_config: bool) -> None:
    """Show the repository. Only the project's own scripts get its history, index and submodules."""
    git = project.git
    if git is None:
        return
    draft.add_throwaway(git.repository.top)
    draft.add_throwaway(git.repository.common)
    settings = git.settings if whole_config else harmless_settings(git.settings)
    settings = _with_changes(settings, project.git_changes)
    if not with_history:
        _add_skeleton(draft, git, settings)
        return
    excludes = f"{git.repository.common}/{_EXCLUDES}"
    for_status = [*_FOR_COPIES, ("core.excludesfile", excludes)]
    draft.stand_ins.append(StandIn(excludes, "file", git.status.excludes))
    _add_skeleton(draft, git, for_status + settings)
    _add_history(draft, git)
    _add_rest_of_working_tree(draft, git)
    for submodule in project.submodules:
        _add_skeleton(draft, submodule, for_status + harmless_settings(submodule.settings))
        _add_history(draft, submodule)


def _add_skeleton(draft: PlanDraft, git: GitFacts, settings: Settings) -> None:
    """Add just enough for git to recognise a repository."""
    repository = git.repository
    for name in _EMPTY_FOLDERS:
        draft.stand_ins.append(StandIn(f"{repository.common}/{name}", "folder"))
    draft.stand_ins.append(StandIn(repository.own, "folder"))
    for path in git.pointers:
        draft.stand_ins.append(StandIn(path, "copy", origin=path))
    draft.stand_ins.append(StandIn(repository.config, "file", render_settings(settings)))


def _add_history(draft: PlanDraft, git: GitFacts) -> None:
    if git.index and git.status.index is not None:
        draft.stand_ins.append(StandIn(git.index, "file", git.status.index))
    elif git.index:
        draft.stand_ins.append(StandIn(git.index, "copy", origin=git.index))
    for part in git.history:
        draft.add(PathRule(part.path, "readable", part.real))


def _add_rest_of_working_tree(draft: PlanDraft, git: GitFacts) -> None:
    """Add what git must find above a project in a subfolder. One file stands for all the untracked ones there."""
    for path in git.status.files_above:
        draft.stand_ins.append(StandIn(path, "copy", origin=path))
    if git.status.hides_untracked_files:
        draft.stand_ins.append(StandIn(f"{git.repository.top}/{_UNTRACKED}", "file"))


def _with_changes(settings: Settings, changes: Mapping[str, list[str]]) -> Settings:
    """Return the settings as earlier scripts of this install have left them."""
    result = [(key, value) for key, value in settings if key not in changes]
    for key, values in changes.items():
        for value in values:
            result.append((key, value))
    return result
