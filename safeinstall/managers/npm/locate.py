"""Finding the user's real npm and node, behind our shims and any version manager's.

Every command passes through here, so this loads nothing at import beyond `os`.
"""

from __future__ import annotations

import os

from safeinstall.errors import ManagerError
from safeinstall.launch import is_shim, on_path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

SUPPORTED_MAJORS = (10, 11, 12)
OLDEST_VERSION = "10.6.0"  # Older ones have no way to pause their spinner, which js/host/callbacks.js needs.
JS_DIR = os.path.join(os.path.dirname(os.path.abspath(__file__)), "js")

_MAIN_FILE = "/bin/npm-cli.js"
_WAITING_WRAPPERS = "SAFEINSTALL_LOCATING"  # The variable that lists the wrappers whose answer is awaited.
_BINARY_MARK = b"\x7fELF"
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


def find_npm(env: Mapping[str, str], *, from_outside: bool = False) -> Npm:
    """Return the npm that the command `npm` would start in `env`, were our shims not there.

    With `from_outside`, a version manager is asked what it picks in the home folder, and not in this one.
    """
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
            npm = Npm(real.removesuffix(_MAIN_FILE), _find_node(env), dict(env))
            if not from_outside or _came_together(npm):
                return npm
            npm = _ask_wrapper([npm.node, npm.cli()], env, from_outside=True)  # `node` alone may be a wrapper.
        else:
            npm = _ask_wrapper([candidate], env, from_outside=from_outside)
        if from_outside:
            _keep_node_first(npm)
        if first_shim is not None:
            _keep_shim_first(npm.env, first_shim)
        return npm
    raise ManagerError("There is no npm on PATH, other than our shim.", _GET_NODE)


def _find_node(env: Mapping[str, str]) -> str:
    node = _first_on_path("node", env)
    if node is None:
        raise ManagerError("There is no `node` on PATH.", _GET_NODE)
    return node


def _came_together(npm: Npm) -> bool:
    """Whether its node is the binary that it was installed with, and so no version manager's wrapper."""
    node = os.path.realpath(npm.node)
    folder, name = os.path.split(node)
    if name != "node" or os.path.realpath(f"{folder}/npm") != npm.cli() or not os.access(node, os.R_OK):
        return False
    with open(node, "rb") as file:
        return file.read(len(_BINARY_MARK)) == _BINARY_MARK


def _ask_wrapper(command: Sequence[str], env: Mapping[str, str], *, from_outside: bool) -> Npm:
    """Return the npm that a version manager's `npm` starts, with the node and environment that it would give it.

    Volta, asdf and mise choose by project. So we let the wrapper choose, and js/locate.js stops npm just as it loads.
    """
    import json
    import subprocess

    wrapper = command[0]
    our_variables = {
        "NODE_OPTIONS": "--require " + json.dumps(f"{JS_DIR}/locate.js", ensure_ascii=False),
        _WAITING_WRAPPERS: os.pathsep.join([wrapper, env.get(_WAITING_WRAPPERS, "")]),
    }
    folder = None
    if from_outside:
        folder = our_variables["PWD"] = _neutral_folder(env)
    try:
        finished = subprocess.run(
            [*command, "--version"],
            cwd=folder,
            env={**env, **our_variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            check=False,
        )
        choice = json.loads(finished.stdout.splitlines()[-1])
        npm = Npm(choice["root"], choice["node"], choice["env"])
    except (OSError, ValueError, LookupError, TypeError) as error:
        where = f"in {folder}: a project that is not trusted cannot choose the version" if folder else "here"
        raise ManagerError(
            f"{wrapper} did not start an npm that we recognise.", f"Check that `{wrapper} --version` works {where}."
        ) from error
    for name in our_variables:
        npm.env.pop(name, None)
        if name in env:
            npm.env[name] = env[name]
    return npm


def _neutral_folder(env: Mapping[str, str]) -> str:
    """Return a folder in which only the user's own choice of versions applies."""
    from safeinstall.checkout import checkout_around

    home = env.get("HOME", "")
    if not os.path.isabs(home) or not os.path.isdir(home):
        return "/"
    is_in_checkout = checkout_around(f"{home}/..") is not None  # Version managers search upwards.
    return "/" if is_in_checkout else home


def _keep_node_first(npm: Npm) -> None:
    """Put the chosen node's folder at the start of PATH, unless the first `node` there is that one already.

    Otherwise the program that npx starts would ask the version manager again, from inside the checkout.
    """
    first = _first_on_path("node", npm.env)
    if first is None or os.path.realpath(first) != os.path.realpath(npm.node):
        npm.env["PATH"] = os.pathsep.join([os.path.dirname(npm.node), npm.env.get("PATH", os.defpath)])


def prefixes_in(args: Sequence[str], also: Sequence[str] = ()) -> list[str]:
    """Return the folders that a command line plainly sends npm to, before npm itself can be asked.

    `also` are another manager's options that name one.
    """
    folders = []
    for before, word in zip(["", *args], args, strict=False):
        option, equals, value = word.partition("=")
        if _is_prefix_option(before) or before in also:
            folders.append(word)
        elif equals and (_is_prefix_option(option) or option in also):
            folders.append(value)
    return [_as_npm_reads_a_path(folder) for folder in folders]


def _as_npm_reads_a_path(written: str) -> str:
    """npm expands `~/` and `${NAME}` itself, and takes `..` away before it follows any link."""
    import re

    if written.startswith("~/"):
        written = os.path.expanduser(written)
    absolute = os.path.abspath(written).strip()
    filled_in = re.sub(r"\$\{(\w+)\??\}", lambda match: os.environ.get(match[1], ""), absolute)
    return os.path.normpath(filled_in)


def _is_prefix_option(word: str) -> bool:
    """npm takes any number of dashes, the one abbreviation that is unique, and `-C` after other letters."""
    name = word.lstrip("-")
    return word.startswith("-") and (name in ("prefix", "prefi") or name.endswith("C"))


def _keep_shim_first(env: dict[str, str], shim: str) -> None:
    """Put the shim's folder at the start of PATH, unless a shim is the first `npm` there already.

    A version manager that puts its own npm first would take a nested `npm install` past the shim.
    """
    first = _first_on_path("npm", env)
    if first is None or not is_shim(first):
        env["PATH"] = os.pathsep.join([os.path.dirname(shim), env.get("PATH", os.defpath)])
