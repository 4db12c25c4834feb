"""One round: kill an install, carry on as a user would, and check what the next installs make of it."""

import json
import random
import re
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tests.kills.scenes import COMMANDS, Edit, Scene, edit_project, publish_packages, set_scene
from tests.support import crash
from tests.support.snapshot import clone, differences, remove
from tests.support.world import World

STEPS = range(3, 28)  # The journal is written in the first three, and no commit here takes more.
AFTERWARDS = {
    "nothing": [],
    "edits": ["edit"],
    "plain npm": ["npm"],
    "edits, plain npm": ["edit", "npm"],
    "plain npm, edits": ["npm", "edit"],
    "edits, a killed recovery": ["edit", "recovery"],
}
RECOVER = ["npm", "install", "--dry-run", "--ignore-scripts"]  # It commits nothing of its own.


@dataclass(frozen=True)
class Played:
    """What a round came to."""

    number: int
    in_commit: bool
    afterwards: str
    state: str = ""  # After recovery: "old", "new" or "npm's".
    set_aside: bool = False
    failure: str | None = None


class Player:
    """Plays rounds in one world, whose caches stay warm. Use it in a `with` block."""

    def __init__(self, seed: int):
        self._seed = seed
        self._stack = ExitStack()
        self._world = self._stack.enter_context(World())
        self._state = Path(self._world.env["XDG_STATE_HOME"], "safeinstall")
        # With the cache on another file system, the stage lies in node_modules.
        elsewhere = self._stack.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm"))
        self._caches = [self._world.env["XDG_CACHE_HOME"]] * 2 + [elsewhere]
        self._scenes: dict[str, Scene] = {}
        self._too_late_step: dict[tuple, int] = {}  # By scene and cache, a step that the commit does not reach.
        publish_packages(self._world)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()

    def play(self, number: int, *, in_commit: bool) -> Played:
        """Play one round. The seed and `number` decide all but the step that a timed kill happens to meet."""
        chance = random.Random(f"{self._seed} {number}")
        afterwards = chance.choice(list(AFTERWARDS))
        name = chance.choice(list(COMMANDS))
        if name not in self._scenes:
            self._scenes[name] = set_scene(self._world, name)
        self._world.env["XDG_CACHE_HOME"] = chance.choice(self._caches)
        try:
            state = self._play(self._scenes[name], AFTERWARDS[afterwards], chance, in_commit)
            return Played(number, in_commit, afterwards, state, (self._state / "set-aside").exists())
        except AssertionError as error:
            return Played(number, in_commit, afterwards, failure=f"{name}: {error}")
        finally:
            for folder in ("journals", "set-aside"):
                remove(self._state / folder)

    def _play(self, scene: Scene, steps: list[str], chance: random.Random, in_commit: bool) -> str:
        world = self._world
        if in_commit:
            self._kill_in_commit(scene, chance)
        else:
            self._kill_at_any_time(scene, chance.random())

        edits: list[Edit] = []
        is_repaired = False
        for step in steps:
            if step == "edit":
                edits += [edit_project(world, chance) for _ in range(chance.randint(1, 3))]
            elif step == "npm":
                is_repaired = world.npm(chance.choice(["install", "install", "ci"])).code == 0
        touched = {edit.entry for edit in edits}
        edits = [edit for edit in edits if edit.is_in(world.project)]  # The user, or npm, may have undone some.
        found = world.snapshot()
        said = ""
        if "recovery" in steps:  # It may get as far as to finish, and to name the copies.
            said = self._run_until(chance.randrange(8), "stage-", RECOVER).stderr

        recovered = world.safeinstall(*RECOVER)
        assert recovered.code == 0, f"the next run failed: {recovered!r}"
        lost = [edit for edit in edits if not edit.is_in(world.project)]
        assert not lost, f"recovery undid {lost}"
        if is_repaired:
            assert world.snapshot() == found, f"npm's work was undone: {differences(found, world.snapshot())}"
        state = "npm's" if is_repaired else self._whole_state(scene, touched)
        self._check_copies(said + recovered.stderr)
        self._check_next_install(edits)
        return state

    # Killing

    def _run_until(self, step: int, after: str, command: list[str]):
        return self._world.run(sys.executable, crash.__file__, step, after, int(signal.SIGKILL), *command)

    def _has_journal(self) -> bool:
        return any(self._state.glob("journals/*.json"))

    def _kill_in_commit(self, scene: Scene, chance: random.Random) -> None:
        """Kill at a step at which the journal exists. Each try that comes too late lowers the bound."""
        key = (scene.saved, self._world.env["XDG_CACHE_HOME"])
        for step in chance.sample(STEPS, len(STEPS)):
            if step < self._too_late_step.get(key, STEPS.stop):
                clone(scene.saved, self._world.project)
                result = self._run_until(step, "journals/", ["npm", *scene.command])
                if result.code == -signal.SIGKILL and self._has_journal():
                    return
                self._too_late_step[key] = step
        raise AssertionError("no step of the commit could be hit")

    def _kill_at_any_time(self, scene: Scene, share: float) -> None:
        """Kill safeinstall alone, when that share of its time has passed. Its sandboxes must die with it."""
        delay = share * scene.seconds
        while True:
            clone(scene.saved, self._world.project)
            running = self._world.start("npm", *scene.command)
            time.sleep(delay)
            running.send_signal(signal.SIGKILL)
            if running.wait().code == -signal.SIGKILL:
                return
            delay *= 0.85  # It had ended, which does not count.

    # Checking

    def _whole_state(self, scene: Scene, touched: set[str]) -> str:
        """Return whether the project is all old or all new, apart from the entries that the user has touched."""
        if "node_modules" not in scene.old and any(entry.startswith("node_modules/") for entry in touched):
            touched = touched | {"node_modules"}  # The commit brought that in as one.

        def untouched(files: dict) -> dict:
            below = tuple(f"{entry}/" for entry in touched)
            return {name: entry for name, entry in files.items() if not f"{name}/".startswith(below)}

        now = untouched(self._world.snapshot())
        if now == untouched(scene.old):
            return "old"
        assert now == untouched(scene.new), f"a mix; against the old: {differences(untouched(scene.old), now)}"
        return "new"

    def _check_copies(self, said: str) -> None:
        for folder in self._state.glob("set-aside/*"):
            assert str(folder) in said, f"the user was not told of {folder}"

    def _check_next_install(self, edits: list[Edit]) -> None:
        world = self._world
        twin = world.root / "twin"
        clone(world.project, twin)
        plain = world.npm("install", cwd=twin)
        ours = world.safeinstall("npm", "install")
        assert (plain.code, ours.code) == (0, 0), f"the next install failed: {plain!r} {ours!r}"
        unlike = differences(world.snapshot(twin), world.snapshot())
        assert not unlike, f"the next install is not plain npm's: {unlike}"
        # Both would believe a hidden lockfile that lied.
        for folder, locked in json.loads(world.read("package-lock.json"))["packages"].items():
            on_disk = json.loads(world.read(Path(folder, "package.json")))["version"]
            assert on_disk == locked["version"], f"{folder} is {on_disk}, and locked at {locked['version']}"
        for edit in edits:
            if re.fullmatch(r"(src|generated).*/work-\w+\.js", edit.path):  # No install touches these.
                assert edit.is_in(world.project), f"the next install lost {edit}"
        leftovers = [
            *world.leftovers(),
            *self._state.glob("journals/*"),
            *world.project.rglob(".safeinstall-[0-9a-f]*"),
        ]
        assert not leftovers, f"left over: {leftovers}"
