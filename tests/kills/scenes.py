"""The installs that are killed, and what a user does to the project afterwards."""

import json
import random
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from tests.support.snapshot import clone, remove
from tests.support.world import World

GENERATE = "mkdir -p generated/deep && echo made > generated/deep/index.js && echo new > src/version.js"
OLD = {"moved": "1.0.0", "@scope/moved": "1.0.0", "kept": "1.0.0", "dropped": "1.0.0", "shared": "2.0.0"}
NEW = {"moved": "2.0.0", "@scope/moved": "2.0.0", "kept": "1.0.0", "built": "1.0.0", "shared": "2.0.0"}
COMMANDS = {
    "first install": ["install"],
    "update": ["install"],
    "ci": ["ci"],
    "add": ["install", "moved@2", "built"],
}


@dataclass(frozen=True)
class Scene:
    """One install: the project before it, and after it under plain npm."""

    command: list[str]
    saved: Path  # A copy of the project as it starts.
    old: dict
    new: dict
    seconds: float  # How long safeinstall takes over it.


def publish_packages(world: World) -> None:
    for version in ("1.0.0", "2.0.0"):
        world.publish("shared", version)
        world.publish("@scope/moved", version, files={"lib/deep/file.js": version})
        manifest = {"bin": "cli.js", "dependencies": {"shared": "1.0.0"}}  # That one is nested, and is kept.
        world.publish("moved", version, files={"cli.js": version, "lib/deep/file.js": version}, manifest=manifest)
    world.publish("kept")
    world.publish("dropped", files={"cli.js": ""}, manifest={"bin": "cli.js"})
    world.publish("built", scripts={"postinstall": "mkdir out && echo built > out/addon"})


def set_scene(world: World, name: str) -> Scene:
    """Build the project for one of COMMANDS, and see what plain npm and safeinstall make of it."""
    remove(world.project)
    world.write("src/version.js", "old\n")
    world.manifest(OLD)
    _require(world.npm("install"))
    if name != "add":
        modules = world.path("node_modules").rename(world.root / "modules")
        world.manifest(NEW, scripts={"prepare": GENERATE})
        _require(world.npm("install", "--package-lock-only", "--ignore-scripts"))
        remove(world.path("node_modules"))
        if name != "first install":
            modules.rename(world.path("node_modules"))
        remove(modules)
    saved = world.root / name
    clone(world.project, saved)
    old = world.snapshot()
    _require(world.npm(*COMMANDS[name]))
    new = world.snapshot()

    clone(saved, world.project)
    began = time.monotonic()
    _require(world.safeinstall("npm", *COMMANDS[name]))
    return Scene(COMMANDS[name], saved, old, new, time.monotonic() - began)


def _require(result) -> None:
    if result.code != 0:
        sys.exit(f"Could not set the scene: {result!r}")


@dataclass(frozen=True)
class Edit:
    """Something that the user did. `text` is what the file at `path` holds afterwards; None if it was deleted."""

    path: str
    text: str | None

    @property
    def entry(self) -> str:
        """The path that the commit moves as one, and that holds this edit."""
        parts = self.path.split("/")
        return "/".join(parts[: 2 if parts[0] in ("node_modules", "src") else 1])

    def is_in(self, project: Path) -> bool:
        path = project / self.path
        if self.text is None:
            return not path.exists()
        return path.is_file() and path.read_text() == self.text


def edit_project(world: World, chance: random.Random) -> Edit:
    """Make one edit, to whatever the kill has left."""
    words = f"work-{chance.getrandbits(48):x}"
    installed = world.snapshot()
    ours = [name for name in installed if name.startswith(("generated", "src")) or "moved" in name]
    folders = [name for name in ours if installed[name][0].startswith("d")]
    files = [name for name in ours if installed[name][0].startswith("-") and name.endswith(".js")]
    packages = [name for name in folders if name in ("node_modules/moved", "node_modules/@scope/moved")]
    action = chance.choice(["save", "save", "change", "change", "delete", "manifest"])
    if action == "manifest":
        text = json.dumps({**json.loads(world.read("package.json")), "description": words}, indent=2) + "\n"
        edit = Edit("package.json", text)
    elif action == "delete" and files:
        edit = Edit(chance.choice(files + packages), None)
    elif action == "change" and files:
        edit = Edit(chance.choice(files), f"// {words}\n")
    else:
        edit = Edit(f"{chance.choice(folders)}/{words}.js", f"// {words}\n")

    if edit.text is None:
        remove(world.path(edit.path))
    else:
        world.path(edit.path).write_text(edit.text)
    return edit
