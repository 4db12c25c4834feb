"""A throwaway home and project in which to run safeinstall, leaving the user's own alone."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from safeinstall.demo.registry import Registry
from safeinstall.dirs import home_dir

# Enough to find Node and a container engine. The user's npm settings, proxies and CI variables stay out.
_KEPT = ("PATH", "LANG", "LC_", "TERM", "NO_COLOR", "TMPDIR", "XDG_RUNTIME_DIR", "DOCKER_", "CONTAINER_")
_KEPT_OURS = ("SAFEINSTALL_BACKEND", "SAFEINSTALL_IMAGE", "SAFEINSTALL_BASE_IMAGE", "SAFEINSTALL_TRACER")


@dataclass(frozen=True, slots=True)
class DemoProject:
    """A throwaway project, the registry that it installs from, and the environment in which to run there."""

    registry: Registry
    project: Path
    env: dict[str, str]

    def depend_on(self, name: str) -> None:
        """Write a manifest with that one dependency."""
        # npm 12 runs a dependency's scripts only if `allowScripts` lists it.
        manifest = {"name": "demo", "dependencies": {name: "^1.0.0"}, "allowScripts": {name: True}}
        (self.project / "package.json").write_text(json.dumps(manifest, indent=2) + "\n")

    def safeinstall(self, *args: str, show: bool = False) -> subprocess.CompletedProcess[str]:
        """Run safeinstall here. Its output goes to the terminal with `show`, and else into the result's `stdout`."""
        return subprocess.run(
            [sys.executable, "-P", "-m", "safeinstall", *args],
            cwd=self.project,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=None if show else subprocess.PIPE,
            stderr=None if show else subprocess.STDOUT,
            errors="replace",
            check=False,
        )

    def files(self) -> dict[Path, bytes]:
        """Return the content of the project's files, apart from safeinstall's own."""
        contents = {}
        for path in self.project.rglob("*"):
            relative = path.relative_to(self.project)
            if path.is_file() and "/.safeinstall" not in str(relative):
                contents[relative] = path.read_bytes()
        return contents


@contextmanager
def demo_project() -> Iterator[DemoProject]:
    """Yield an empty project with a home and a registry of its own, and remove them all afterwards."""
    # safeinstall may still be deleting an old tree in the background when we do.
    with (
        tempfile.TemporaryDirectory(prefix="safeinstall-demo-", ignore_cleanup_errors=True) as root,
        Registry() as registry,
    ):
        home = Path(root, "home")
        project = Path(root, "project")
        home.mkdir()
        project.mkdir()
        (home / ".npmrc").write_text(
            f"registry={registry.url}\nprefix={home}/global\naudit=false\nfund=false\nupdate-notifier=false\n"
        )
        yield DemoProject(registry, project, _environment(home))


def _environment(home: Path) -> dict[str, str]:
    """Return the few of our own variables that an install needs, with `home` as its home."""
    env = {name: value for name, value in os.environ.items() if name.startswith(_KEPT + _KEPT_OURS)}
    env.setdefault("DOCKER_CONFIG", str(home_dir() / ".docker"))
    # We may be importable only through PYTHONPATH, or from `pip install --user` in the real home.
    env["PYTHONPATH"] = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
    env.setdefault("PATH", os.defpath)
    node_folder = _node_folder()
    if node_folder is not None:
        env["PATH"] = node_folder + os.pathsep + env["PATH"]
    env["HOME"] = str(home)
    return env


def _node_folder() -> str | None:
    """Return where Node really is. A version manager's shim would look for it under the throwaway home."""
    try:
        node = subprocess.check_output(["node", "-p", "process.execPath"], text=True)
    except (OSError, subprocess.CalledProcessError):
        return None  # safeinstall itself will say what is missing.
    return os.path.dirname(node.strip())
