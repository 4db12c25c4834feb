"""Which release of a package manager a project gets, and where that is. None is ever run to find out."""

import json
import os
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from safeinstall.core.bin_shims import shim_target
from safeinstall.core.manifest import MANIFEST, read_json, table
from safeinstall.dirs import home_dir
from safeinstall.errors import ManagerError
from safeinstall.files import is_within
from safeinstall.launch import is_shim, on_path

_VERSION = r"\d{1,9}\.\d{1,9}\.\d{1,9}(?:-[\w.-]+)?"
_PIN = re.compile(rf"(?P<name>[\w-]+)@(?P<version>{_VERSION})(?:\+(?P<digest>sha\d+\.[0-9a-fA-F]+))?", re.ASCII)
_BINARY_MARK = b"\x7fELF"
_DEEPEST_ENTRY = 3  # How far below its manifest a manager keeps the file that starts it.


class ManagerRelease(NamedTuple):
    """One version of a package manager."""

    name: str
    version: str
    digest: str = ""  # As a project pins it: `sha512.` or the like, then hexadecimal digits.
    folder: str | None = None  # Where the user has it.

    @property
    def numbers(self) -> tuple[int, ...]:
        return tuple(int(number) for number in self.version.partition("-")[0].split("."))

    @property
    def major(self) -> int:
        return self.numbers[0]


class ManagerProgram(NamedTuple):
    """A release that is on this machine."""

    folder: str
    entry: str  # The file that starts it, relative to that folder.
    is_native: bool

    @property
    def file(self) -> str:
        return f"{self.folder}/{self.entry}"


def is_version(text: object) -> bool:
    return isinstance(text, str) and re.fullmatch(_VERSION, text, re.ASCII) is not None


def program_in(folder: str | None, entries: Sequence[str], *, is_native: bool) -> ManagerProgram | None:
    """Return the manager in a folder, if one of these files is there to start it."""
    for entry in entries if folder else ():
        if folder and os.path.isfile(f"{folder}/{entry}"):
            with open(f"{folder}/{entry}", "rb") as file:
                if (file.read(len(_BINARY_MARK)) == _BINARY_MARK) == is_native:
                    return ManagerProgram(folder, entry, is_native)
    return None


def pinned_name(root: str) -> str | None:
    """Return the name of the manager that a project's manifest asks for."""
    manifest = read_json(f"{root}/{MANIFEST}")
    field = manifest.get("packageManager")
    if isinstance(field, str) and field:
        return field.partition("@")[0].lstrip("^")
    name = table(table(manifest, "devEngines"), "packageManager").get("name")
    return name if isinstance(name, str) else None


def pinned_release(name: str, root: str) -> ManagerRelease | None:
    """Return the exact release of this manager that the project's manifest asks for."""
    if pinned_name(root) != name:
        return None
    manifest = read_json(f"{root}/{MANIFEST}")
    field = manifest.get("packageManager")
    if not field:
        version = table(table(manifest, "devEngines"), "packageManager").get("version")
        pin = _PIN.fullmatch(f"{name}@{version}")  # A range is left to the user's own.
    else:
        pin = _PIN.fullmatch(str(field).strip())
        if pin is None:
            raise ManagerError(
                f"`packageManager` in {root}/{MANIFEST} does not name an exact release.",
                f"Write it as {name}@1.2.3, with or without a hash.",
            )
    return ManagerRelease(name, pin["version"], pin["digest"] or "") if pin else None


def users_command(name: str, env: Mapping[str, str], root: str) -> str | None:
    """Return the file that the command would start, were our shims not there. The project's own copy is not it."""
    for path in on_path(name, env):
        if not is_shim(path) and not is_within(path, f"{root}/node_modules"):
            return path
    return None


def users_release(name: str, packages: Collection[str], env: Mapping[str, str], root: str) -> ManagerRelease | None:
    """Return the release that the user's command starts, if its files tell. `packages` are those that ship it."""
    command = users_command(name, env, root)
    if command is None:
        return None
    real = os.path.realpath(command)
    folder = os.path.realpath(shim_target(real, real) or real)
    for _ in range(_DEEPEST_ENTRY):
        folder = os.path.dirname(folder)
        manifest = read_json(f"{folder}/{MANIFEST}")
        if manifest.get("name") in packages and is_version(manifest.get("version")):
            return ManagerRelease(name, manifest["version"], folder=folder)
        if manifest.get("name") == "corepack":
            version = str(read_json(f"{_corepack_home(env)}/lastKnownGood.json").get(name)).partition("+")[0]
            return _kept_by_corepack(ManagerRelease(name, version), env) if is_version(version) else None
    return None


def release_for(
    pinned: ManagerRelease | None, users: ManagerRelease | None, env: Mapping[str, str]
) -> ManagerRelease | None:
    """Return the pinned release, with the user's copy of it if there is one, or else the user's own."""
    if pinned is None:
        return users
    if users and users.version == pinned.version:
        return pinned._replace(folder=users.folder)
    return _kept_by_corepack(pinned, env)


def _kept_by_corepack(release: ManagerRelease, env: Mapping[str, str]) -> ManagerRelease:
    folder = f"{_corepack_home(env)}/v1/{release.name}/{release.version}"
    note = read_json(f"{folder}/.corepack")
    if not note or (release.digest and release.digest != note.get("hash")):
        return release
    return release._replace(folder=os.path.realpath(folder))


def _corepack_home(env: Mapping[str, str]) -> str:
    return env.get("COREPACK_HOME") or f"{users_folder(env, 'XDG_CACHE_HOME', '.cache')}/node/corepack"


def users_folder(env: Mapping[str, str], variable: str, default: str) -> str:
    """Return the folder that one of the XDG variables names, or else its default in the home folder."""
    return env.get(variable) or f"{home_dir()}/{default}"


def unsupported_release(release: ManagerRelease, supported: str) -> ManagerError:
    return ManagerError(
        f"{release.name} {release.version} is not supported: safeinstall knows how versions {supported} run scripts.",
        f"Name one of those in `packageManager` in {MANIFEST}, or upgrade safeinstall.",
    )


def no_release(name: str, env: Mapping[str, str], root: str) -> ManagerError:
    """Return the error for a project that pins no release, on a machine whose own cannot be told."""
    example = json.dumps({"packageManager": f"{name}@VERSION"})[1:-1]
    command = users_command(name, env, root)
    if command is None:
        return ManagerError(f"There is no {name} on PATH.", f"Install it, or put {example} in {MANIFEST}.")
    cause = f"safeinstall cannot tell which {name} {command} starts without running it, outside the sandbox."
    return ManagerError(cause, f"Put {example} in {MANIFEST}.")
