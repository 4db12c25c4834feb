"""Fetches what tests need into .tools/, once, since tests have no network. No package's script runs here.

python -m tests.support.tools
"""

import fcntl
import hashlib
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import threading
import tomllib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

from safeinstall.files import write_atomically
from tests.honest.cases import Case, load_cases

CHECKOUT = Path(__file__).resolve().parents[2]
TOOLS = CHECKOUT / ".tools"
WORKLOADS = CHECKOUT / "tests/workloads"

NPM_VERSIONS = {10: "10.9.11", 11: "11.19.1", 12: "12.2.3"}
OLDEST_NPM = "10.6.0"  # The oldest that safeinstall works with.
TOO_OLD_NPM = "10.5.2"  # The release before it.
NODE_FOR_NPM_12 = "24"
# The other package managers, each as `name-major`. pnpm 11 needs that Node too.
MANAGERS = {
    "pnpm-10": "pnpm@10.34.10",
    "pnpm-11": "pnpm@11.29.1",
    "pnpm-12": "pnpm@12.31.0",
    "yarn-1": "yarn@1.22.22",
    "yarn-4": "@yarnpkg/cli-dist@4.19.0",
}
VERDACCIO = "6"
NEW_STRACE = "7.2"  # From 6.12 on, strace hides the loss of a call. Debian 12 has 6.1.
_CACHE_TURN = threading.Lock()  # Two npms that write one cache can lose each other's index entries.
# For `world.use_real_packages()`, besides the workloads and the quick part of the honest list.
REAL_PACKAGES = {
    "husky": "9.1.7",
    "patch-package": "8.0.1",
    "ms": "2.1.3",
    "left-pad": "1.3.0",
    "is-number": "7.0.0",
    "typescript": "5.9.3",
    "simple-git-hooks": "2.13.1",
    "puppeteer": "24.23.0",
    "electron": "33.4.11",
    "canvas": "3.2.0",
    "sqlite3": "5.1.7",
}


@dataclass(frozen=True)
class Toolchain:
    node: Path
    npm: Path
    manager: Path | None = None  # pnpm or Yarn.

    def program(self, name: str) -> Path:
        """The real `npm`, `npx`, `pnpm` or the like."""
        return (self.npm if name in ("npm", "npx") else self.manager).with_name(name)

    @property
    def path(self) -> str:
        folders = [self.manager.parent] if self.manager else []
        folders += [self.npm.parent, self.node.parent, "/usr/local/bin", "/usr/bin", "/bin"]
        return os.pathsep.join(dict.fromkeys(map(str, folders)))

    @property
    def headers(self) -> dict[str, str]:
        """The setting without which plain npm would download Node's headers to compile."""
        return {"npm_config_nodedir": str(self.node.parent.parent)}

    @property
    def npm_major(self) -> int:
        manifest = json.loads((self.npm.resolve().parents[1] / "package.json").read_text())
        return int(manifest["version"].partition(".")[0])


def need(name: str) -> Path:
    """A folder of .tools: `node`, `strace`, `verdaccio`, `wheels`, `npm-cache`, or an npm such as `npm-11`."""
    assert (TOOLS / name).exists(), f".tools/{name} is missing. Run `python -m tests.support.tools`."
    return TOOLS / name


@lru_cache
def toolchain(npm: int | str | None = None) -> Toolchain:
    """An npm with a Node that suits it: that major version, OLDEST_NPM, TOO_OLD_NPM, or else the machine's.

    For one of MANAGERS, it is that, with the npm that came with its Node.
    """
    if npm in MANAGERS:
        node = need("node") / "bin/node" if npm == "pnpm-11" else toolchain().node
        beside = node.with_name("npm") if npm == "pnpm-11" else toolchain().npm
        return Toolchain(node, beside, need(npm) / "bin" / npm.partition("-")[0])
    # Ask node itself, since what is on PATH may be a version manager's shim that needs the real home.
    node = need("node") / "bin/node" if npm == 12 else Path(_output("node", "-p", "process.execPath"))
    if npm:
        return Toolchain(node, need(f"npm-{npm}") / "bin/npm")
    beside = node.with_name("npm")
    return Toolchain(node, beside if beside.exists() else Path(shutil.which("npm")))


def verdaccio() -> Path:
    return need("verdaccio") / "bin/verdaccio"


def cached_registry() -> str:
    """npm files its cache by address, so an offline install must name the registry that filled it."""
    return (need("npm-cache") / "registry").read_text()


def _output(*command) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def _once(label: str, recipe: object, fetch: Callable[[], None]) -> None:
    """Call `fetch` unless it has already succeeded for this `recipe`."""
    stamp = TOOLS / "done" / hashlib.sha256(repr((label, recipe)).encode()).hexdigest()[:16]
    stamp.parent.mkdir(parents=True, exist_ok=True)
    with stamp.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists():
            sys.stderr.write(f"Fetching {label}\n")
            fetch()
            stamp.touch()


def _npm(*args, cwd=TOOLS) -> None:
    quiet = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"]
    subprocess.run(["npm", *args, *quiet, "--logs-max=0"], cwd=cwd, check=True, stdout=subprocess.DEVNULL)


def _fetch_program(name: str, spec: str) -> None:
    # Forced, since npm will not install a version of itself that wants a newer Node.
    _npm("install", "--global", "--force", f"--prefix={TOOLS / name}", spec)
    package = TOOLS / name / "lib/node_modules/pnpm"
    for binary in package.glob("node_modules/@pnpm/exe.*/pnpm"):  # pnpm 12's install script would put it in place.
        for program in ("pnpm", "pn", "pnpx", "pnx"):
            (package / program).unlink()
            (package / program).hardlink_to(binary)


def _from_conda_forge(target: Path, package: str) -> None:
    with tempfile.TemporaryDirectory(dir=TOOLS) as scratch:
        _output("micromamba", "create", "-qy", "-r", scratch, "-p", target, "-c", "conda-forge", package)


def _fetch_node() -> None:
    target = TOOLS / "node"
    shutil.rmtree(target, ignore_errors=True)
    if shutil.which("micromamba"):
        _from_conda_forge(target, f"nodejs={NODE_FOR_NPM_12}")
        return
    with tempfile.TemporaryDirectory(dir=TOOLS) as scratch:
        package = "node-linux-" + {"x86_64": "x64", "aarch64": "arm64"}[platform.machine()]
        _npm("install", "--no-bin-links", f"--prefix={scratch}", f"{package}@{NODE_FOR_NPM_12}")
        Path(scratch, "node_modules", package).rename(target)


def _fetch_strace() -> None:
    """A new strace where micromamba can fetch one, and otherwise the machine's."""
    target = TOOLS / "strace"
    shutil.rmtree(target, ignore_errors=True)
    if shutil.which("micromamba"):
        _from_conda_forge(target, f"strace={NEW_STRACE}")
        return
    (target / "bin").mkdir(parents=True)
    (target / "bin/strace").symlink_to(shutil.which("strace"))


def _fetch_wheels() -> None:
    """What it takes to build and install our own wheel."""
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    wanted = [*project["build-system"]["requires"], *project["project"]["dependencies"]]
    fetch = partial(_output, sys.executable, "-m", "pip", "wheel", "-qq", "-w", TOOLS / "wheels", *wanted)
    _once("wheels", (wanted, sys.version_info[:2]), fetch)


def _warm(label: str, files: dict[str, str]) -> None:
    """Cache all that installing a project of `files` takes."""
    cache = TOOLS / "npm-cache"
    flags = [f"--cache={cache}", "--prefer-offline", "--omit-lockfile-registry-resolved"]

    def fetch() -> None:
        with tempfile.TemporaryDirectory() as project:
            for name, text in files.items():
                Path(project, name).write_text(text)
            # Resolving a tree and following a lockfile ask for metadata in different forms.
            _npm("install", "--package-lock-only", *flags, cwd=project)
            _npm("ci", *flags, cwd=project)
        write_atomically(cache / "registry", _output("npm", "config", "get", "registry").encode())

    with _CACHE_TURN:
        _once(label, files, fetch)


def _warm_dependencies(label: str, dependencies: dict[str, str]) -> None:
    _warm(label, {"package.json": json.dumps({"dependencies": dependencies})})


def _run_all(jobs: list[Callable[[], None]]) -> None:
    os.umask(0o022)  # Some tests run as another user.
    with ThreadPoolExecutor(3) as pool:
        for future in [pool.submit(job) for job in jobs]:
            future.result()


def warm_cases(cases: list[Case]) -> None:
    _run_all([partial(_warm_dependencies, case.name, case.dependencies) for case in cases])


def fetch_all() -> None:
    jobs = [partial(_once, "node", NODE_FOR_NPM_12, _fetch_node), _fetch_wheels]
    jobs.append(partial(_once, "strace", NEW_STRACE, _fetch_strace))
    programs = {f"npm-{major}": f"npm@{version}" for major, version in NPM_VERSIONS.items()}
    programs |= {f"npm-{version}": f"npm@{version}" for version in (OLDEST_NPM, TOO_OLD_NPM)}
    programs |= MANAGERS
    programs["verdaccio"] = f"verdaccio@{VERDACCIO}"
    for name, spec in programs.items():
        jobs.append(partial(_once, name, spec, partial(_fetch_program, name, spec)))
    for workload in sorted(path.parent for path in WORKLOADS.glob("*/package.json")):
        files = {path.name: path.read_text() for path in sorted(workload.glob("*.json"))}
        jobs.append(partial(_warm, workload.name, files))
    jobs += [partial(_warm_dependencies, name, {name: version}) for name, version in REAL_PACKAGES.items()]
    _run_all(jobs)
    warm_cases([case for case in load_cases() if case.quick])


if __name__ == "__main__":
    fetch_all()
