"""The stage and its commit against a model: the same edits, made directly in a copy of the project."""

import itertools
import os
import random
from pathlib import Path

import pytest

from safeinstall.core.stage.changes import Change
from safeinstall.core.stage.commit import commit
from safeinstall.core.stage.workspace import locked, open_workspace
from safeinstall.errors import StorageError
from tests.stage.installs import dies, erase, install, litter, recover, upgrade, write
from tests.support.snapshot import clone, snapshot

NAMES = ("a", "b", "c", "@s", "odd \n name", "node_modules")


def scramble(top, seed, edits=8):
    """What a script might do. It depends only on the seed and on the names in the tree."""
    chance = random.Random(seed)
    for number in range(edits):
        entries = {name: mode for name, (mode, _) in sorted(snapshot(top).items())}
        folder = top / chance.choice([".", *(name for name, mode in entries.items() if mode[0] == "d")])
        path, other = folder / chance.choice(NAMES), top / chance.choice([*entries, "gone"])
        is_file = other.is_file() and not other.is_symlink()
        action = chance.choice(["file", "folder", "link", "erase", "append", "chmod", "move"])
        if action == "erase":
            erase(other)
        elif action == "append" and is_file:
            with other.open("a") as file:
                file.write("more")
        elif action == "chmod" and is_file:
            other.chmod(0o750)
        elif action == "move" and os.path.lexists(other) and not (os.path.lexists(path) or other in path.parents):
            other.rename(path)
        else:
            erase(path)
            if action == "link":
                path.symlink_to("nowhere")
            else:
                write(path / "inner" if action == "folder" else path, f"{seed} {number}")


def without_empty_modules(files):
    """A node_modules that holds the stage can only be emptied."""
    return files if any(name.startswith("node_modules/") for name in files) else files | {"node_modules": None}


def test_a_commit_delivers_exactly_what_was_done_to_the_stage(project, tmp_path):
    model, original = tmp_path / "model", tmp_path / "original"
    clone(project, original)
    for seed in range(25):
        clone(original, project)
        scramble(project / "node_modules", -seed, edits=4)
        clone(project, model)
        before = snapshot(project, ours=True)

        def work(staged, seed=seed, before=before):
            scramble(staged, seed)
            assert snapshot(project) == before

        scramble(model, seed)
        if os.path.lexists(model / "node_modules") and not (model / "node_modules").is_dir():
            continue  # Refused, when it holds the stage.
        install(project, work)
        assert without_empty_modules(snapshot(project, ours=True)) == without_empty_modules(snapshot(model)), seed
    assert litter() == []


def test_a_kill_at_every_step_of_the_commit_leaves_the_old_project_or_the_new(project, tmp_path):
    original = tmp_path / "original"
    clone(project, original)
    old = snapshot(project)
    upgrade(project)
    new, seen = snapshot(project), []
    for step in itertools.count():
        clone(original, project)
        if not dies(lambda: install(project, upgrade), step):
            break
        torn = snapshot(project) not in (old, new)
        assert (project / "package.json").read_text() in ("old", "new")
        recover()
        assert snapshot(project, ours=True) in (old, new), step
        assert litter() == []
        seen.append((torn, snapshot(project) == new))
    assert snapshot(project, ours=True) == new
    assert set(seen) >= {(False, False), (True, False), (False, True)}


@pytest.mark.parametrize("name", ["package.json", "src/main.js", "made", "node_modules/c", "node_modules/a/added"])
def test_an_edit_to_what_would_be_replaced_aborts_the_commit(project, name):
    edited = []

    def work(staged):
        upgrade(staged)
        write(project / name, "by hand")
        edited.append(snapshot(project))

    os.utime(project / "node_modules/a", (0, 0))
    with pytest.raises(StorageError, match="changed while the install ran"):
        install(project, work)
    assert [snapshot(project, ours=True)] == edited


def test_a_running_scripts_folder_is_left_alone_while_the_rest_is_made_private(project):
    write(project / "node_modules/a/node_modules/old/index.js", "old")
    root = str(project)
    with locked([root], print), open_workspace(root) as workspace:
        stage = workspace.stage
        stage.add_modules(f"{root}/node_modules").fill(empty=False, private=False)
        staged = Path(stage.path(root), "node_modules")
        write(staged / "a/built", "new")
        os.link(staged / "a/built", staged / "a/twin")
        earlier = [staged / "a/node_modules/old/index.js", staged / "@s/b/index.js"]
        assert [path.stat().st_nlink for path in earlier] == [2, 2]
        with stage.in_use(f"{root}/node_modules/a"):
            stage.make_private()
        assert [path.stat().st_nlink for path in earlier] == [1, 1]
        assert (staged / "a/twin").stat().st_nlink == 2


def test_our_own_folders_are_not_staged_from_inside_the_project(project, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(project / ".state"))
    write(project / ".state/safeinstall/key", "secret")
    write(project / ".state/other", "plain")
    staged = []
    install(project, lambda top: staged.extend(os.listdir(top / ".state")))
    assert staged == ["other"]


def test_the_sweep_removes_an_abandoned_stage_and_spares_a_live_one(project, tmp_path):
    other = str(tmp_path / "other")
    with locked([other], print), open_workspace(other) as live:
        abandoned = Path(live.scratch).with_name("stage-abandoned")
        abandoned.mkdir()
        recover()
        assert litter() == [Path(live.scratch)]
    assert litter() == []


def test_a_colleagues_file_keeps_the_group_that_shares_it(tmp_path, monkeypatch):
    team = 54400 if os.getuid() == 0 else [os.getgid(), *os.getgroups()][-1]
    file, new = tmp_path / "file", tmp_path / "stage/new"
    write(file, "old")
    write(new, "new")
    chown = os.chown
    chown(file, -1, team)

    def chown_as_a_member(path, uid, gid, **options):
        if uid != -1:
            raise PermissionError
        chown(path, uid, gid, **options)

    monkeypatch.setattr(os, "chown", chown_as_a_member)
    commit([Change(str(file), str(new))], root=str(tmp_path), stage=str(new.parent), journal=tmp_path / "journal")
    assert (file.read_text(), file.stat().st_gid) == ("new", team)
