"""The stage and its commit against a model: the same edits, made directly in a copy of the project."""

import itertools
import os
import random
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from safeinstall.core.stage.workspace import locked, open_workspace
from safeinstall.errors import StorageError
from tests.support.crash import signal_at
from tests.support.snapshot import clone, snapshot

NAMES = ("a", "b", "c", "@s", "odd \n name", "node_modules")


@pytest.fixture(params=["stage in the cache", "stage in node_modules", "stage on another mount"])
def project(request, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    with tempfile.TemporaryDirectory(dir=tmp_path if request.param == "stage in the cache" else "/dev/shm") as cache:
        monkeypatch.setenv("XDG_CACHE_HOME", cache)
        folder = tmp_path / "project"
        # The last is how a granted path, or the manifest beside a mounted node_modules, is committed.
        monkeypatch.setenv("ROOT_OF_INSTALL", cache if request.param == "stage on another mount" else str(folder))
        for name in ("package.json", "src/main.js", "node_modules/a/index.js", "node_modules/@s/b/index.js"):
            write(folder / name, "old")
        yield folder


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def erase(path):
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)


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


def install(project, work):
    """Stage the project as for one of its own scripts, and let `work` loose on the stage."""
    root, held = str(project), os.environ["ROOT_OF_INSTALL"]
    with locked([held], lambda _: None), open_workspace(held) as workspace:
        stage = workspace.stage
        stage.add_root(root)
        if modules := stage.add_modules(f"{root}/node_modules"):
            modules.fill(empty=False, private=False)
        stage.add(root)
        stage.make_private()
        work(Path(stage.path(root)))
        workspace.commit(stage.changes())


def upgrade(top):
    write(top / "package.json", "new")
    write(top / "made/deep/file", "new")
    write(top / "node_modules/a/index.js", "new")
    write(top / "node_modules/c/index.js", "new")
    erase(top / "node_modules/@s")
    erase(top / "src/main.js")


def recover():
    """What any install does first."""
    held = os.environ["ROOT_OF_INSTALL"]
    with locked([held], lambda _: None), open_workspace(held):
        pass


def dies(work, step, after="journals"):
    """Whether `work` was killed at that step."""
    if (pid := os.fork()) == 0:
        code = 1
        try:
            os.setsid()
            signal_at(step, after=after)
            work()
            code = 0
        finally:
            os._exit(code)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code != 0


def litter():
    state, cache = Path(os.environ["XDG_STATE_HOME"]), Path(os.environ["XDG_CACHE_HOME"])
    return [*state.glob("*/journals/*"), *cache.glob("*/work/*")]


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


def tear(project):
    """Die with every move made, just before the journal would go. Returns that step."""
    original = project.with_name("original")
    clone(project, original)
    for step in range(12, 100):
        assert dies(lambda: install(project, upgrade), step)
        if not (project / "src/main.js").exists():
            break
        recover()
        clone(original, project)
    return step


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
