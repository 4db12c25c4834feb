"""Finding the user's real npm and node, behind our shims and any version manager's.

Every command passes through here, so this loads nothing at import beyond `os`.
"""

from __future__ import annotations

import os

from safeinstall.errors import ManagerError
from safeinstall.launch import is_shim, on_path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

SUPPORTED_MAJORS = (10, 11, 12)
OLDEST_VERSION = "10.6.0"  # Older ones have no way to pause their spinner, which js/host/callbacks.js needs.
JS_DIR = os.path.join(os.path.dirname(os.path.abspath(__file__)), "js")

_MAIN_FILE = "/bin/npm-cli.js"
_WAITING_WRAPPERS = "SAFEINSTALL_LOCATING"  # The variable that lists the wrappers whose answer is awaited.
_GET_NODE = "Install Node.js, or activate your version manager."


class Npm:
    """An npm installation, and how to start it."""

    def __init__(self, root: str, node: str, env: dict[str, str]) -> None:
        self.root = root
        self.node = node
        self.env = env  # The environment that it would have had.

    def cli(self, tool: str = "npm") -> str:
        """Return the main file of `npm` or `npx`."""
        return f"{self.root}/bin/{tool}-cli.js"

    def supported_version(self) -> str:
        """Return this npm's version, or raise ManagerError if safeinstall cannot gate it."""
        version = self._read_version()
        if not _is_supported(version):
            raise ManagerError(
                f"npm {version} is not supported: safeinstall knows how npm {OLDEST_VERSION} to "
                f"{SUPPORTED_MAJORS[-1]}.x run scripts, and cannot vouch for any other.",
                "Switch to one of those, or upgrade safeinstall.",
            )
        return version

    def _read_version(self) -> str:
        import json

        try:
            with open(f"{self.root}/package.json", "rb") as manifest:
                return str(json.load(manifest)["version"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ManagerError(f"The npm in {self.root} is damaged ({error}).", "Reinstall it.") from error


def _is_supported(text: str) -> bool:
    from packaging.version import InvalidVersion, Version

    try:
        version = Version(text)
    except InvalidVersion:
        return False
    return version.major in SUPPORTED_MAJORS and version >= Version(OLDEST_VERSION)


def _first_on_path(name: str, env: Mapping[str, str]) -> str | None:
    for program in on_path(name, env):
        return program
    return None


def find_npm(env: Mapping[str, str]) -> Npm:
    """Return the npm that the command `npm` would start in `env`, were our shims not there."""
    first_shim = None
    waiting = env.get(_WAITING_WRAPPERS, "").split(os.pathsep)
    for candidate in on_path("npm", env):
        if is_shim(candidate):
            if first_shim is None:
                first_shim = candidate
            continue
        if candidate in waiting:  # It fell back on PATH's first npm, and so on our shim.
            continue
        real = os.path.realpath(candidate)
        if real.endswith(_MAIN_FILE):
            return Npm(real.removesuffix(_MAIN_FILE), _find_node(env), dict(env))
        npm = _ask_wrapper(candidate, env)
        if first_shim is not None:
            _keep_shim_first(npm.env, first_shim)
        return npm
    raise ManagerError("There is no npm on PATH, other than our shim.", _GET_NODE)


def _find_node(env: Mapping[str, str]) -> str:
    node = _first_on_path("node", env)
    if node is None:
        raise ManagerError("There is no `node` on PATH.", _GET_NODE)
    return node


def _ask_wrapper(wrapper: str, env: Mapping[str, str]) -> Npm:
    """Return the npm that a version manager's `npm` starts, with the node and environment that it would give it.

    Volta, asdf and mise choose by project. So we let the wrapper choose, and js/locate.js stops npm just as it loads.
    """
    import json
    import subprocess

    our_variables = {
        "NODE_OPTIONS": "--require " + json.dumps(f"{JS_DIR}/locate.js", ensure_ascii=False),
        _WAITING_WRAPPERS: os.pathsep.join([wrapper, env.get(_WAITING_WRAPPERS, "")]),
    }
    try:
        finished = subprocess.run(
            [wrapper, "--version"],
            env={**env, **our_variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            check=False,
        )
        choice = json.loads(finished.stdout.splitlines()[-1])
        npm = Npm(choice["root"], choice["node"], choice["env"])
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise ManagerError(
            f"{wrapper} did not start an npm that we recognise.", f"Check that `{wrapper} --version` works here."
        ) from error
    for name in our_variables:
        npm.env.pop(name, None)
        if name in env:
            npm.env[name] = env[name]
    return npm


def _keep_shim_first(env: dict[str, str], shim: str) -> None:
    """Put the shim's folder at the start of PATH, unless a shim is the first `npm` there already.

    A version manager that puts its own npm first would take a nested `npm install` past the shim.
    """
    first = _first_on_path("npm", env)
    if first is None or not is_shim(first):
        env["PATH"] = os.pathsep.join([os.path.dirname(shim), env.get("PATH", os.defpath)])
