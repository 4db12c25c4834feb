"""Recovery undoes a commit that was killed, and nothing that has been done since."""

import itertools
import json
import os
import shutil
from pathlib import Path

import pytest

from safeinstall.core.stage.recovery import set_aside_folder
from safeinstall.errors import StorageError
from tests.stage.installs import dies, erase, install, let_the_clock_tick, litter, recover, tear, upgrade, write
from tests.support.snapshot import clone, snapshot


def set_aside(project):
    """The text of each file that was set aside, by its path in the project."""
    files = [path for path in set_aside_folder().rglob("*") if path.is_file() and "partial" not in path.parts]
    return {str(path).partition(f"{project}/")[2]: path.read_text() for path in files}


def apart_from(entry, files):
    return {name: file for name, file in files.items() if not f"{name}/".startswith(f"{entry}/")}


def as_an_earlier_release_wrote_it():
    """Take the modes out of the journal's marks."""
    [path] = [path for path in litter() if path.suffix == ".json"]
    status, journal = path.stat(), json.loads(path.read_text())
    for move in journal["moves"]:
        move["mark"] = move["mark"] and move["mark"][:3]
    path.write_text(json.dumps(journal))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def rewrite_keeping_times(path):
    status = path.stat()
    path.write_text("wen")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def move_in(path):
    """Bring in a folder whose files are older than the crash."""
    Path(os.environ["XDG_STATE_HOME"]).with_name("earlier work").rename(path)


def save(path):
    write(path, "mine")


def make_private(path):
    path.chmod(0o600)


# What is done, where, the entry of the commit that this concerns, and what must be among the copies.
EDITS = {
    "a file saved in a new folder": (save, "made/deep/mine", "made", {}),
    "a file edited in a new folder": (save, "made/deep/file", "made", {}),
    "an edit that keeps size and times": (rewrite_keeping_times, "made/deep/file", "made", {}),
    "a folder moved in": (move_in, "made/deep/moved", "made", {}),
    "a file deleted from a new folder": (erase, "made/deep/file", "made", {}),
    "a mode changed in a new folder": (make_private, "made/deep/file", "made", {}),
    "a file saved in a package": (save, "node_modules/a/mine", "node_modules/a", {"node_modules/a/mine": "mine"}),
    "a package edited": (save, "node_modules/c/index.js", "node_modules/c", {"node_modules/c/index.js": "mine"}),
    "a package deleted": (erase, "node_modules/a", "node_modules/a", {}),
    "a manifest edited": (save, "package.json", "package.json", {"package.json.before": "old"}),
    "a manifest deleted": (erase, "package.json", "package.json", {"package.json.before": "old"}),
    "a removed file made anew": (save, "src/main.js", "src/main.js", {"src/main.js.before": "old"}),
    "the folder of a removed file deleted": (erase, "src", "src", {"src/main.js.before": "old"}),
}


@pytest.mark.parametrize("project", ["stage in the cache"], indirect=True)
@pytest.mark.parametrize("edit", EDITS)
def test_what_has_changed_since_the_crash_stays_and_the_rest_is_undone(project, tmp_path, edit):
    action, path, entry, copies = EDITS[edit]
    write(tmp_path / "earlier work/file", "mine")
    old = snapshot(project)
    tear(project)
    as_an_earlier_release_wrote_it()
    action(project / path)
    edited = snapshot(project)

    said = recover()

    changed = {name: file for name, file in edited.items() if name not in apart_from(entry, edited)}
    assert snapshot(project) == apart_from(entry, old) | changed
    assert set_aside(project).items() >= copies.items()
    assert (str(set_aside_folder()) in said) == bool(copies)
    assert litter() == []


def test_with_no_edit_nothing_is_set_aside(project):
    old = snapshot(project)
    tear(project)
    assert "set aside" not in recover()
    assert (snapshot(project), set_aside(project)) == (old, {})


def test_a_manifest_keeps_a_mode_that_it_was_given_since(project):
    tear(project)
    make_private(project / "package.json")
    recover()
    assert snapshot(project)["package.json"] == ("-rw-------", b"new")


def test_work_in_a_folder_that_the_commit_had_moved_away_is_set_aside(project):
    """A shell or an editor that was in that folder has moved with it."""
    folder = os.open(project / "node_modules/a", os.O_RDONLY)
    for step in itertools.count(3):
        assert dies(lambda: install(project, upgrade), step)
        if (project / "node_modules/c").exists():
            break
        recover()
    let_the_clock_tick()
    save(Path(f"/proc/self/fd/{folder}/mine"))
    os.close(folder)
    erase(project / "node_modules/a")
    recover()
    assert set_aside(project)["node_modules/a.before/mine"] == "mine"


def test_nothing_is_put_back_through_a_link_that_has_replaced_its_folder(project, tmp_path):
    tear(project)
    (project / "src").rename(tmp_path / "elsewhere")
    (project / "src").symlink_to(tmp_path / "elsewhere")
    recover()
    assert (snapshot(tmp_path / "elsewhere"), set_aside(project)) == ({}, {"src/main.js.before": "old"})


@pytest.mark.parametrize("project", ["stage in the cache", "stage in node_modules"], indirect=True)
@pytest.mark.parametrize(
    ("written", "is_left"), [(".package-lock.json", True), (".tsbuildinfo", False), (".tool-lock.json", False)]
)
def test_a_tree_that_the_manager_has_since_installed_is_left_whole(project, written, is_left):
    tear(project)
    write(project / "node_modules" / written, "{}")
    let_the_clock_tick()
    found = snapshot(project)
    recover()
    assert (snapshot(project) == found) == is_left
    # Either way the manager must not take its record on trust.
    assert (project / "node_modules").stat().st_mtime_ns > (project / "node_modules" / written).stat().st_mtime_ns
    assert litter() == []


def test_a_kill_at_every_step_of_a_recovery_after_edits_loses_nothing(project):
    original = project.with_name("unedited")
    clone(project, original)
    last = tear(project)
    results = []
    for step in itertools.count():
        for path in ("made/mine", "node_modules/a/mine", "package.json"):
            save(project / path)
        killed = dies(recover, step, after=str(project))
        recover()
        copies = set_aside(project)
        assert (copies["node_modules/a/mine"], copies["package.json.before"]) == ("mine", "old"), step
        assert litter() == []
        results.append(snapshot(project, ours=True))
        if not killed:
            break
        shutil.rmtree(set_aside_folder())
        clone(original, project)
        assert dies(lambda: install(project, upgrade), last)
        let_the_clock_tick()
    assert step > 8
    assert all(result == results[-1] for result in results)


def test_a_kill_at_every_step_of_the_recovery_loses_nothing(project):
    old = snapshot(project)
    last = tear(project)
    for step in itertools.count():
        killed = dies(recover, step, after="")
        assert (project / "package.json").exists()
        recover()
        assert snapshot(project, ours=True) == old, step
        assert litter() == []
        if not killed:
            break
        assert dies(lambda: install(project, upgrade), last)
    assert step > 8


def test_what_the_user_does_after_a_crash_is_kept(project):
    tear(project)
    write(project / "package.json", "by hand")
    erase(project / "node_modules")
    recover()
    assert (project / "package.json").read_text() == "by hand"
    assert not (project / "node_modules").exists()
    assert litter() == []


@pytest.mark.parametrize(("text", "complaint"), [('{"version": 2}', "newer safeinstall"), ("{", "damaged")])
def test_a_journal_that_cannot_be_read_is_refused(project, text, complaint):
    tear(project)
    next(path for path in litter() if path.suffix == ".json").write_text(text)
    with pytest.raises(StorageError, match=complaint):
        recover()


def test_no_kill_leaves_a_node_modules_that_was_made_only_to_hold_the_stage(project):
    erase(project / "node_modules")
    before = snapshot(project)
    step = 0
    while dies(recover, step, after="stage-"):
        recover()
        assert snapshot(project) == before, step
        step += 1
    assert step > 0

    (project / "node_modules").mkdir()  # The user's own stays, though it is empty.
    recover()
    assert (project / "node_modules").is_dir()
