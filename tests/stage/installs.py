"""Installs with no package manager, and ways to kill them."""

import os
import shutil
import signal
import time
from pathlib import Path

from safeinstall.core.stage.workspace import locked, open_workspace
from tests.support.crash import signal_at
from tests.support.snapshot import clone


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def erase(path):
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)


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
    """What any install does first. Returns what it tells the user."""
    held, said = os.environ["ROOT_OF_INSTALL"], []
    with locked([held], said.append), open_workspace(held):
        return " ".join(said)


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


def tear(project, work=upgrade):
    """Die with every move made, just before the journal would go. `work` removes src/main.js last. Returns the step."""
    original = project.with_name("original")
    clone(project, original)
    for step in range(12, 100):
        assert dies(lambda: install(project, work), step)
        if not (project / "src/main.js").exists():
            break
        recover()
        clone(original, project)
    let_the_clock_tick()
    return step


def let_the_clock_tick():
    """File times move in steps of up to 10 ms. No user is as quick as that."""
    time.sleep(0.02)
