from safeinstall.core.delivery.notable import NotableChange
from safeinstall.policy.findings import Package
from safeinstall.report.hooks import hook_lines
from safeinstall.scripts.results import ScriptRun


def test_hooks_are_named_folder_by_folder_with_those_that_git_now_runs():
    notable = (
        NotableChange("package.json", "manifest", "changed"),
        NotableChange(".husky/_/pre-commit", "hook", "added"),
        NotableChange(".husky/_/pre-push", "hook", "added"),
        NotableChange("\x1b[2J/update", "hook", "removed"),
        NotableChange(".git/config", "hooks-path", "changed", (".husky/pre-commit",)),
    )
    run = ScriptRun(Package("app", "1.0.0"), "prepare", "husky", exit_code=0, trace="", notable=notable)

    added, removed, turned_on = hook_lines(run)
    assert added == "  note app@1.0.0 prepare added 2 git hooks in .husky/_: pre-commit, pre-push"
    assert "removed 1 git hook" in removed and "\x1b" not in removed
    assert turned_on == "  note app@1.0.0 prepare changed core.hooksPath, so that git runs .husky/pre-commit"
