"""Finding the user's real npm and node, behind our shims and any version manager's.

Every command passes through here, so this loads nothing at import beyond `os`.
"""

from __future__ import annotations

import os

from safeinstall.errors import ManagerError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from pathlib import Path

    from safeinstall.core.sandbox.spec import Node

SHIM_MARK = b"# safeinstall shim"
SUPPORTED_MAJORS = (10, 11, 12)
_ASKED = "SAFEINSTALL_LOCATING"  # The wrappers that are waiting for an answer.
JS_DIR = os.path.join(os.path.dirname(os.path.abspath(__file__)), "js")


class Npm:
    """An npm installation, and how to start it."""

    def __init__(self, root: str, node: str, env: dict[str, str]) -> None:
        self.root = root
        self.node = node
        self.env = env  # The environment that it would have had.

    def cli(self, tool: str = "npm") -> str:
        return f"{self.root}/bin/{tool}-cli.js"

    def supported_version(self) -> str:
        import json

        try:
            with open(f"{self.root}/package.json", "rb") as manifest:
                version = str(json.load(manifest)["version"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ManagerError(f"The npm in {self.root} is damaged ({error}).", "Reinstall it.") from error
        if version.partition(".")[0] not in map(str, SUPPORTED_MAJORS):
            raise ManagerError(
                f"npm {version} is not supported: safeinstall knows how npm {SUPPORTED_MAJORS[0]} to "
                f"{SUPPORTED_MAJORS[-1]} run scripts, and cannot vouch for any other.",
                "Switch to one of those, or upgrade safeinstall.",
            )
        return version


def is_shim(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return SHIM_MARK in file.read(128)
    except OSError:
        return False


def on_path(name: str, env: Mapping[str, str]) -> Iterator[str]:
    for folder in env.get("PATH", os.defpath).split(os.pathsep):
        candidate = os.path.abspath(os.path.join(folder, name))
        if os.access(candidate, os.X_OK) and os.path.isfile(candidate):
            yield candidate


def find_npm(env: Mapping[str, str]) -> Npm:
    shims = []
    asked = env.get(_ASKED, "").split(os.pathsep)
    for candidate in on_path("npm", env):
        if is_shim(candidate):
            shims.append(os.path.dirname(candidate))
            continue
        if candidate in asked:  # It fell back on PATH's first npm, and so on our shim.
            continue
        real = os.path.realpath(candidate)
        if not real.endswith("/bin/npm-cli.js"):
            return _behind_wrapper(candidate, env, shims[:1])
        node = next(on_path("node", env), None)
        if node is None:
            raise ManagerError("There is no `node` on PATH.", "Install Node.js, or activate your version manager.")
        return Npm(real.removesuffix("/bin/npm-cli.js"), node, dict(env))
    raise ManagerError(
        "There is no npm on PATH, other than our shim.", "Install Node.js, or activate your version manager."
    )


def _behind_wrapper(wrapper: str, env: Mapping[str, str], shims: list[str]) -> Npm:
    """Volta, asdf and mise choose by project. Let theirs choose, and stop npm just as it loads."""
    import json
    import subprocess

    asking = {
        "NODE_OPTIONS": "--require " + json.dumps(f"{JS_DIR}/locate.js", ensure_ascii=False),
        _ASKED: os.pathsep.join([wrapper, env.get(_ASKED, "")]),
    }
    try:
        answer = subprocess.run(
            [wrapper, "--version"], env={**env, **asking}, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, check=False
        )
        found = json.loads(answer.stdout.splitlines()[-1])
        root, node, chosen = found["root"], found["node"], found["env"]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise ManagerError(
            f"{wrapper} did not start an npm that we recognise.", f"Check that `{wrapper} --version` works here."
        ) from error
    result = {name: value for name, value in chosen.items() if name not in asking}
    result |= {name: env[name] for name in asking if name in env}
    # A manager that puts its own npm first on PATH would take a nested `npm install` past the shim.
    if not is_shim(next(on_path("npm", result), "")):
        result["PATH"] = os.pathsep.join([*shims, result.get("PATH", os.defpath)])
    return Npm(root, node, result)


def describe_node() -> Node:
    from safeinstall.managers.npm.probe import Probe

    return Probe(find_npm(os.environ), []).answer().node


def project_root(folder: Path) -> Path:
    """The project that npm would work on from `folder`: for a workspace, its root."""
    from pathlib import Path

    from safeinstall.managers.npm.probe import Probe

    return Path(Probe(find_npm(os.environ), [], cwd=str(folder)).answer().root)
