"""What is timed: each row is a project, and one command to run in it."""

import base64
import json
import random
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace

from tests.support import managers, tools
from tests.support.world import World

WEBAPP_WORKS = "require('esbuild').transformSync('let a'); require('@swc/core'); require('express')"
DIRECT_WORK = "require('@swc/core'); require('express'); require('webpack')"  # pnpm shows no other packages.
NATIVE_WORKS = "require('unix-dgram'); require('node-pty')"
# Ten times webapp's 571 packages, 13,846 files and 196 MB.
LARGE_PACKAGES, FILES_EACH, BYTES_EACH, LARGE_SCRIPTS = 5710, 24, 14_000, 50
SOURCE_FILES, IGNORED_BYTES, WORKSPACE_FILES = 100_000, 200_000_000, 100
SOURCES_WORK = "require('fs').accessSync('prepared')"
WORKSPACES_WORK = "require('fs').accessSync('node_modules/part-99/prepared')"
LARGE_WORKS = "require('fs').accessSync('node_modules/part-0/built')"


@dataclass(frozen=True)
class Row:
    title: str
    set_up: Callable[[World], None]  # Leaves the project as every timed run will find it.
    args: tuple[str, ...]  # The package manager's.
    smoke: str  # JavaScript that throws unless the run did its work.
    target: float | None = None
    options: tuple[str, ...] = ()  # safeinstall's.
    backend: str = "bubblewrap"
    manager: str | None = None  # In place of npm, such as `pnpm-11`.
    cold: bool = False  # Both caches are emptied before each run.
    shim: bool = False
    # If set, a run starts with these deleted, and not from a new copy of a project that is too large for that.
    made: tuple[str, ...] = ()


def succeed(result) -> None:
    if result.code != 0:
        raise SystemExit(f"A run failed, so its time would mean nothing: {result!r}")


def webapp(world: World) -> None:
    world.use_workload("webapp")


def native(world: World) -> None:
    world.use_workload("native")


def addon(world: World) -> None:
    world.use_workload("addon")


def installed(set_up: Callable[[World], None]) -> Callable[[World], None]:
    def install(world: World) -> None:
        set_up(world)
        succeed(world.safeinstall("npm", "install", "--offline", timeout=None))

    return install


def webapp_with_prepare(world: World) -> None:
    webapp(world)
    manifest = json.loads(world.read("package.json"))
    world.write("package.json", manifest | {"scripts": {"prepare": "node -e 0"}})


def many_sources(world: World) -> None:
    """A git checkout of 100,000 source files, with a root `prepare` and a large file that git ignores."""
    world.manifest(scripts={"prepare": "echo done > prepared"})
    for number in range(SOURCE_FILES):
        world.write(f"src/{number // 100}/{number}.js", f"module.exports = {number}\n")
    world.write(".gitignore", "/data\n/prepared\n")
    world.write("data/dump.bin", bytes(IGNORED_BYTES))
    world.git("init", "--quiet")
    world.git("add", ".")
    world.git("-c", "gc.auto=0", "commit", "--quiet", "--message", "Sources")


def workspaces(count: int) -> Callable[[World], None]:
    def set_up(world: World) -> None:
        world.manifest(workspaces=["packages/*"])
        for number in range(count):
            manifest = {"name": f"part-{number}", "version": "1.0.0", "scripts": {"prepare": "echo done > prepared"}}
            world.write(f"packages/{number}/package.json", manifest)
            for file in range(WORKSPACE_FILES):
                world.write(f"packages/{number}/src/{file}.js", f"module.exports = {file}\n")

    return set_up


def empty_script(world: World) -> None:
    world.manifest(scripts={"empty": ":"})


def webapp_on_loopback(world: World) -> None:
    """Serve webapp's real tarballs, taken from the warm cache."""
    shutil.copytree(tools.WORKLOADS / "webapp", world.project, dirs_exist_ok=True)
    content = tools.need("npm-cache") / "_cacache/content-v2/sha512"
    for path, entry in json.loads(world.read("package-lock.json"))["packages"].items():
        if not path:
            continue
        name = entry.get("name") or path.rpartition("node_modules/")[2]
        digest = base64.b64decode(entry["integrity"].partition("-")[2]).hex()
        tarball = content / digest[:2] / digest[2:4] / digest[4:]
        # Other platforms' optional packages are not in the cache. Only Yarn 1 fetches them, and gets empty ones.
        dist = {"dist": {"integrity": entry["integrity"]}} if tarball.exists() else {}
        release = world.publish(name, entry["version"], metadata=entry | dist)
        if tarball.exists():
            world.registry.serve(release.url.removeprefix(world.registry.origin), tarball.read_bytes())


def webapp_in_store(world: World) -> None:
    """webapp with the manager's own lockfile, and its packages in the user's store."""
    webapp_installed(world)
    managers.start_again(world)


def webapp_installed(world: World) -> None:
    webapp_on_loopback(world)
    world.path("package-lock.json").unlink()
    succeed(world.plain("install", timeout=None))


def rows_of(manager: str) -> dict[str, Row]:
    frozen = ("install", "--immutable" if manager == "yarn-4" else "--frozen-lockfile")
    name = manager.replace("-", " ").replace("yarn", "Yarn")
    target = {"pnpm-10": None, "pnpm-12": 2.5}.get(manager, 1.6)
    # A copy of the project would not be the tree that the manager has left, which has hard links and exact times.
    common = {"smoke": DIRECT_WORK, "manager": manager}
    return {
        manager: Row(f"{name}, frozen install", webapp_in_store, frozen, target=target, made=INSTALLED, **common),
        f"{manager}-no-op": Row(f"{name}, nothing to do", webapp_installed, ("install",), made=NOTHING, **common),
    }


def large(world: World) -> None:
    """A generated tree: every tenth package is a direct dependency, and needs the next nine."""
    filler = random.Random(0).randbytes(BYTES_EACH // 2).hex()
    files = {f"lib/{number}.js": f"// {filler}" for number in range(FILES_EACH - 2)}
    build = {"postinstall": "node -e \"require('fs').writeFileSync('built', '')\""}
    for number in range(LARGE_PACKAGES):
        needs = {} if number % 10 else {f"part-{number + step}": "1.0.0" for step in range(1, 10)}
        scripts = build if number < LARGE_SCRIPTS else None
        world.publish(f"part-{number}", scripts=scripts, files=files, manifest={"dependencies": needs})
    world.manifest({f"part-{number}": "1.0.0" for number in range(0, LARGE_PACKAGES, 10)})
    succeed(world.npm("install", "--ignore-scripts", timeout=None))
    shutil.rmtree(world.path("node_modules"))


CI, INSTALL, NO_CACHE = ("ci", "--offline"), ("install", "--offline"), ("--no-cache",)
BUILT = ("node_modules", "package-lock.json", "packages/*/prepared")
INSTALLED, NOTHING = ("node_modules", ".yarn/install-state.gz"), ("no-such-file",)
PROBES = ("--probe-imports",)
LANDLOCK = {"webapp": 1.25}  # Its targets.
_INSTALLS = {
    "webapp": Row("webapp, `npm ci`, `--no-cache`", webapp, CI, WEBAPP_WORKS, 1.00, NO_CACHE),
    "webapp-again": Row("webapp, `npm ci` again", webapp, CI, WEBAPP_WORKS, 1.00),
    "no-op": Row("webapp, `npm install` with nothing to do", installed(webapp), INSTALL, WEBAPP_WORKS, 1.25),
    "add": Row(
        "webapp, adding one small package",
        installed(webapp),
        (*INSTALL, "left-pad@1.3.0"),
        "require('left-pad')",
        1.50,
    ),
    "addon": Row("One addon, `npm ci`, `--no-cache`", addon, CI, "require('unix-dgram')", 1.40, NO_CACHE),
    "native": Row("native, `npm ci`, `--no-cache`", native, CI, NATIVE_WORKS, 0.90, NO_CACHE),
    "native-again": Row("native, `npm ci` again", native, CI, NATIVE_WORKS, 0.15),
    "prepare": Row(
        "webapp, nothing to do but a root `prepare`", installed(webapp_with_prepare), INSTALL, WEBAPP_WORKS, 1.60
    ),
    "sources": Row(
        "100,000 source files and a root `prepare`", many_sources, INSTALL, SOURCES_WORK, 3.0, made=("prepared",)
    ),
    "workspaces": Row(
        "100 workspaces, each with a `prepare`", workspaces(100), INSTALL, WORKSPACES_WORK, 8.0, made=BUILT
    ),
    "workspaces-400": Row(
        "400 workspaces, each with a `prepare`", workspaces(400), INSTALL, WORKSPACES_WORK, 8.0, made=BUILT
    ),
}
ROWS = {
    **_INSTALLS,
    "shim": Row("`npm run` of an empty script, through the shim", empty_script, ("run", "empty"), "", 1.15, shim=True),
    "cold": Row(
        "webapp, `npm ci`, cold caches, loopback registry",
        webapp_on_loopback,
        ("ci",),
        WEBAPP_WORKS,
        cold=True,
    ),
    "probes": Row(
        "webapp, `npm ci`, `--probe-imports`, `--no-cache`", webapp, CI, WEBAPP_WORKS, 5.0, (*PROBES, *NO_CACHE)
    ),
    "probes-again": Row("webapp, `npm ci`, `--probe-imports` again", webapp, CI, WEBAPP_WORKS, 1.5, PROBES),
    "large": Row("10x tree, `npm ci`, `--no-cache`", large, CI, LARGE_WORKS, 1.10, NO_CACHE),
    "large-again": Row("10x tree, `npm ci` again", large, CI, LARGE_WORKS, 1.00),
    "large-no-op": Row("10x tree, `npm install` with nothing to do", installed(large), INSTALL, LARGE_WORKS, 1.50),
    **{name: row for manager in tools.MANAGERS for name, row in rows_of(manager).items()},
    **{
        f"landlock-{name}": replace(row, title=f"Landlock: {row.title}", backend="landlock", target=LANDLOCK.get(name))
        for name, row in _INSTALLS.items()
    },
    **{
        f"docker-{name}": replace(row, title=f"Docker: {row.title}", backend="docker", target=None)
        for name, row in _INSTALLS.items()
    },
}
