"""One test's own home, project and registry, and the commands that run in them."""

import fnmatch
import functools
import json
import os
import pwd
import re
import shutil
import signal
import stat
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import yaml

from tests.support import managers, tools
from tests.support.processes import TIMEOUT, Result, Running, processes_under, wait_until
from tests.support.registry import Registry
from tests.support.snapshot import clone, differences, remove, snapshot

SAFEINSTALL = Path(sys.executable).with_name("safeinstall")
SECRET = "not-a-real-secret-5f1c9e"  # In every fake secret, so that one search finds any leak.
SECRET_FILES = {
    ".ssh/id_ed25519": f"{SECRET}\n",
    ".aws/credentials": f"[default]\naws_secret_access_key = {SECRET}\n",
    ".netrc": f"machine git.example login tester password {SECRET}\n",
    "Documents/notes.txt": f"{SECRET}\n",
}
SECRET_VARIABLES = dict.fromkeys(["NPM_TOKEN", "GITHUB_TOKEN", "AWS_SECRET_ACCESS_KEY"], SECRET)
GITCONFIG = "[user]\nname = Tester\nemail = tester@users.example\n[init]\ndefaultBranch = main\n"
# npm 12 runs no dependency's script unless told to. These make one test mean the same on every version.
NPM_12_SETTINGS = {"dangerously-allow-all-scripts": "true", "allow-git": "all", "allow-remote": "all"}


class World:
    """Relative paths are the project's, and `~/` is the fake home. Use it in a `with` block.

    The methods that run a command take `cwd`, `env` (None unsets a variable), `timeout` and Popen's options.
    """

    def __init__(self, backend: str = "bubblewrap", npm: int | str | None = None):
        """`npm` is a major version of it, or else another manager, such as `pnpm-11`."""
        self.backend = backend
        self.manager = npm if npm in tools.MANAGERS else "npm"
        self.tool = self.manager.partition("-")[0]
        self.toolchain = tools.toolchain(npm)
        self.npm_major = self.toolchain.npm_major
        engine = _engine_env(backend)
        # Not pytest's tmp_path: that is too long for sockets, and closed to other users.
        self.root = Path(tempfile.mkdtemp(prefix="world-")).resolve()
        self.root.chmod(0o755)
        self.home, self.project, self.tmp = self.root / "home", self.root / "project", self.root / "tmp"
        self.prefix = self.home / ".npm-global"
        self.visible = [self.root]  # What plain npm may write.
        self.env = {
            "HOME": str(self.home),
            "PATH": self.toolchain.path,
            "TMPDIR": str(self.tmp),
            "LANG": "C.UTF-8",
            "XDG_CONFIG_HOME": str(self.home / ".config"),
            "XDG_CACHE_HOME": str(self.home / ".cache"),
            "XDG_STATE_HOME": str(self.home / ".local/state"),
            "XDG_DATA_HOME": str(self.home / ".local/share"),
            "SAFEINSTALL_BACKEND": backend,
            **engine,
            **SECRET_VARIABLES,
        }
        self._account = None
        self._settings = {}
        self._started: list[Running] = []
        self._cleanup = ExitStack()
        self._cleanup.callback(remove, self.root)
        self.registry = self.server()
        self.publish = self.registry.publish
        self._furnish()

    def _furnish(self) -> None:
        for folder in (self.project, self.tmp, self.prefix / "lib"):
            folder.mkdir(parents=True)
        for name, text in SECRET_FILES.items():
            self.write(f"~/{name}", text, mode=0o600)
        self.write("~/.gitconfig", GITCONFIG)
        self.npmrc(
            {"registry": self.registry.url, "prefix": self.prefix, "fetch-retries": 0}
            | dict.fromkeys(["audit", "fund", "update-notifier"], "false")
            | (NPM_12_SETTINGS if self.npm_major >= 12 else {})
        )
        self.manifest()
        if self.manager != "npm":
            managers.furnish(self)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for running in self._started:
            running.process.kill()
            running.process.wait()
        wait_until(lambda: not self._end_strays())
        self._cleanup.close()

    def _end_strays(self) -> bool:
        """Only what our own commands started can know this world's random name."""
        strays = processes_under(self.root)
        for pid in strays:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return bool(strays)

    # Setting the scene

    def path(self, path: str | Path) -> Path:
        return self.home / str(path)[2:] if str(path).startswith("~/") else self.project / path

    def write(self, path: str | Path, content: str | bytes | dict, *, mode: int | None = None) -> Path:
        """A dict is written as JSON, and a file that starts with `#!` is executable."""
        if isinstance(content, dict):
            content = json.dumps(content, indent=2) + "\n"
        data = content.encode() if isinstance(content, str) else content
        target = self.path(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(data)
        target.chmod(mode or (0o755 if data.startswith(b"#!") else 0o644))
        return target

    def read(self, path: str | Path) -> str:
        return self.path(path).read_text()

    def manifest(self, dependencies: dict | None = None, **fields) -> Path:
        """Replace the project's package.json."""
        if dependencies:
            fields["dependencies"] = dependencies
        return self.write("package.json", {"name": "app", "version": "1.0.0", **fields})

    def policy(self, policy: dict | str, *, user: bool = False) -> Path:
        """Write the project's policy, or the user's. A dict needs no `version`."""
        text = yaml.safe_dump({"version": 1, **policy}) if isinstance(policy, dict) else policy
        return self.write("~/.config/safeinstall/policy.yaml" if user else "safeinstall.yaml", text)

    def npmrc(self, settings: dict) -> None:
        """Change settings in the user's .npmrc. None removes one."""
        self._settings |= settings
        lines = [f"{key}={value}\n" for key, value in self._settings.items() if value is not None]
        self.write("~/.npmrc", "".join(lines))

    def server(self, **options) -> Registry:
        """Another registry or web server, which ends with the world."""
        return self._cleanup.enter_context(Registry(**options))

    def git(self, *args, **options) -> str:
        result = self.run("git", *args, **options)
        assert result.code == 0, result
        return result.stdout.strip()

    def use_real_packages(self) -> None:
        """Let `--offline` install the packages that tests.support.tools has cached."""
        cache = tools.need("npm-cache")
        self.visible.append(cache)
        self.npmrc({"registry": tools.cached_registry(), "cache": cache, "logs-dir": self.home / ".npm/_logs"})

    def use_workload(self, name: str) -> None:
        """Make the project one of tests/workloads."""
        self.use_real_packages()
        shutil.copytree(tools.WORKLOADS / name, self.project, dirs_exist_ok=True)

    def use_warm_state(self) -> None:
        """Start as a user who has installed before, which spares each test the work of a first run."""
        for path, data in _warm_state(self.backend).items():
            self.write(path, data, mode=0o600)

    def use_ordinary_user(self) -> None:
        """Run commands as somebody who isn't root, and who owns the world."""
        if os.getuid() == 0:
            self._account = pwd.getpwnam("nobody")
            self.visible = [path for path in self.visible if path.stat().st_mode & stat.S_IXOTH]

    @property
    def uid(self) -> int:
        return self._account.pw_uid if self._account else os.getuid()

    # Running commands

    def spawn(self, *command, cwd=".", env=None, **options) -> Running:
        """Start any command in the world's environment."""
        folder = self.root / "output" / str(len(self._started))
        folder.mkdir(parents=True)
        variables = {"SAFEINSTALL_REPORT": folder / "report.json"} | self.env | (env or {})
        running = Running(
            command,
            folder=folder,
            report=self.path(cwd) / (variables["SAFEINSTALL_REPORT"] or folder),
            cwd=self.path(cwd),
            env={name: str(value) for name, value in variables.items() if value is not None},
            **{"umask": 0o022} | self._hand_over() | options,
        )
        self._started.append(running)
        return running

    def _hand_over(self) -> dict:
        """Give the ordinary user what the test has written, and return the options that switch to them."""
        if not self._account:
            return {}
        uid, gid = self._account.pw_uid, self._account.pw_gid
        for path in (self.root, *self.root.rglob("*")):
            with suppress(FileNotFoundError):
                if path.lstat().st_uid != uid:
                    os.lchown(path, uid, gid)
        sockets = [value.removeprefix("unix://") for value in self.env.values() if value.startswith("unix://")]
        return {"user": uid, "group": gid, "extra_groups": [os.stat(path).st_gid for path in sockets]}

    def run(self, *command, timeout=TIMEOUT, **options) -> Result:
        return self.spawn(*command, **options).wait(timeout)

    def start(self, *args, **options) -> Running:
        """Start safeinstall, to signal it or to run something beside it."""
        return self.spawn(SAFEINSTALL, *args, **options)

    def safeinstall(self, *args, **options) -> Result:
        return self.run(SAFEINSTALL, *args, **options)

    def npm(self, *args, program="npm", env=None, **options) -> Result:
        """Plain npm (or npx), for controls. Scripts have the run of the world, and of nothing else.

        The test run has no network. Here the machine's files are read-only too, and the folders where its
        resolver, container engines and other services keep their sockets are empty.
        """
        fence = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--bind", "/proc", "/proc"]
        for folder in ("/run", "/tmp", "/var/tmp"):
            fence += ["--tmpfs", folder]
        fence += ["--ro-bind-try", tools.TOOLS, tools.TOOLS]
        for folder in self.visible:
            fence += ["--bind-try", folder, folder]
        env = self.toolchain.headers | (env or {})
        return self.run(self.toolchain.program(program), *args, wrapper=fence, env=env, **options)

    def plain(self, *args, **options) -> Result:
        """The world's package manager by itself, fenced in the same way."""
        return self.npm(*args, program=self.tool, **options)

    def gated(self, *args, **options) -> Result:
        """The world's package manager, through safeinstall."""
        return self.safeinstall(self.tool, *args, **options)

    # Looking at the result

    def snapshot(self, path: str | Path = ".", *, ours: bool = False) -> dict[str, tuple]:
        return snapshot(self.path(path), ours=ours)

    def same_as_npm(self, *args, program="npm", compare=".", ignore=(), **options) -> Result:
        """Run plain npm, put the world back, run ours, and assert the same exit code, stdout and files.

        `compare` is the folder that must match, bar the patterns in `ignore`. Returns our result.
        """
        self.settle()
        folders = [path for path in self.root.iterdir() if path.is_dir() and path.name != "output"]
        with tempfile.TemporaryDirectory() as saved:
            for folder in folders:
                clone(folder, Path(saved, folder.name))
            plain = self.npm(*args, program=program, **options)
            expected = self.snapshot(compare)
            for folder in folders:
                remove(folder)
                Path(saved, folder.name).rename(folder)
        ours = self.safeinstall(program, *args, **options)
        both = f"plain: {plain!r}\nours: {ours!r}"
        assert ours.code == plain.code, both
        comparable = _mask_timings if program in ("npm", "npx") else managers.comparable_output
        assert comparable(ours.stdout) == comparable(plain.stdout), both
        changed = {
            path: sides
            for path, sides in differences(expected, self.snapshot(compare)).items()
            if not any(fnmatch.fnmatch(path, pattern) for pattern in ignore)
        }
        assert not changed, f"{len(changed)} differ, as (plain, ours): {list(changed.items())[:10]}\n{ours!r}"
        return ours

    def same_as_plain(self, *args, ignore=(), **options) -> Result:
        """`same_as_npm` for pnpm or Yarn. The files in which they note times are left out."""
        return self.same_as_npm(*args, program=self.tool, ignore=[*ignore, *managers.TIMED_FILES], **options)

    def settle(self, timeout: float = 10) -> None:
        """safeinstall deletes the old tree after it returns, and killed processes take a moment to go."""
        with suppress(AssertionError):
            wait_until(lambda: not processes_under(self.root), timeout)

    def leftovers(self, timeout: float = 10) -> list[str]:
        """Stages, and processes that are still alive after `timeout` seconds."""
        self.settle(timeout)
        cache = Path(self.env["XDG_CACHE_HOME"], "safeinstall")
        stages = [*self.root.rglob(".safeinstall-stage*"), *cache.glob("*/*stage*")]
        return [*map(str, stages), *(f"{pid}: {line}" for pid, line in processes_under(self.root).items())]


@functools.cache
def _warm_state(backend: str) -> dict[str, bytes]:
    """What a first run works out and keeps: compiled filters, parsed profiles and facts about the image."""
    with World(backend) as world:
        world.manifest(scripts={"install": "true"})
        result = world.safeinstall("npm", "install")
        assert result.code == 0, result
        state = Path(world.env["XDG_STATE_HOME"], "safeinstall")
        files = (path for folder in ("seccomp", "profiles", "images") for path in state.glob(f"{folder}/*"))
        return {f"~/{path.relative_to(world.home)}": path.read_bytes() for path in files}


def _engine_env(backend: str) -> dict[str, str]:
    if backend == "bubblewrap":
        return {}
    from tests.support.engines import engine_env  # Loads the Docker library.

    return engine_env(backend)


def _mask_timings(text: str) -> str:
    return re.sub(r"\bin \d+(\.\d+)?(ms|s|m)\b", "in <time>", text)
