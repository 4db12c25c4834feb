"""Fetching a pinned release of a package manager, from the user's own registry and never from the project's."""

import hashlib
import json
import os
import subprocess
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from safeinstall.core.redactor import scrub
from safeinstall.dirs import data_dir
from safeinstall.errors import ManagerError
from safeinstall.managers.npm.locate import Npm
from safeinstall.managers.stubbed.release import ManagerProgram, ManagerRelease, program_in

_TARBALL = "release.tgz"


class Shipping(NamedTuple):
    """How one major version of a manager comes from the registry."""

    package: str
    entries: tuple[str, ...]  # The files that may start it. A fetched release has the first.
    binary_package: str | None = None  # The package with its program for this machine, if it does not run on Node.
    pin_is_of_entry: bool = False  # A project's hash may be of that one file, and not of the tarball.


def fetched_managers() -> Path:
    """They are trusted, so they are not kept in the cache, which CI jobs share."""
    return data_dir() / "managers"


def obtain(release: ManagerRelease, shipping: Shipping, npm: Callable[[], Npm]) -> ManagerProgram:
    """Return the user's copy of the release, or else ours, which is fetched if need be."""
    is_native = shipping.binary_package is not None
    users = program_in(release.folder, shipping.entries, is_native=is_native)
    if users:
        return users
    folder = fetched_managers() / f"{release.name}-{release.version}"
    if not folder.exists():
        _fetch(release, shipping, npm(), folder)
    _check_pin(release, shipping, folder)
    ours = program_in(os.path.realpath(folder / "package"), shipping.entries, is_native=is_native)
    if ours is None:
        raise ManagerError(f"{folder} does not hold a {release.name} that can start.", "Delete it, and try again.")
    return ours


def _fetch(release: ManagerRelease, shipping: Shipping, npm: Npm, folder: Path) -> None:
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch, "draft")
        _unpack(f"{shipping.package}@{release.version}", npm, draft)
        entry = draft / "package" / shipping.entries[0]
        if shipping.binary_package:
            binary = Path(scratch, "binary")
            _unpack(f"{shipping.binary_package}@{release.version}", npm, binary)
            (binary / "package" / entry.name).replace(entry)
        _check_pin(release, shipping, draft)
        if entry.is_file():
            entry.chmod(0o755)
        try:
            draft.rename(folder)
        except OSError:
            if not folder.exists():  # Otherwise another install has just fetched it.
                raise


def _unpack(spec: str, npm: Npm, folder: Path) -> None:
    """Download a release with npm, which checks it against the registry's hash, and unpack it into `folder`."""
    folder.mkdir()
    command = [npm.node, npm.cli(), "pack", spec, "--json", "--ignore-scripts", "--prefer-offline"]
    command += [f"--pack-destination={folder}", "--dry-run=false", "--workspaces=false"]
    env = {name: value for name, value in npm.env.items() if name != "NODE_OPTIONS"}
    ended = subprocess.run(command, cwd="/", env=env, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    tarballs = list(folder.glob("*.tgz"))
    if ended.returncode or len(tarballs) != 1:
        raise ManagerError(
            f"{spec}, which the project asks for, could not be fetched ({_reason(ended)}).",
            "It comes from the registry that npm uses outside the project. Check that, or install that version.",
        )
    tarball = tarballs[0].rename(folder / _TARBALL)
    try:
        with tarfile.open(tarball) as archive:
            for member in archive:
                if member.isfile():
                    _write_member(archive, member, folder / "package")
    except tarfile.TarError as error:
        raise ManagerError(f"The registry's {spec} is damaged ({error}).", "Pin another version.") from None


def _write_member(archive: tarfile.TarFile, member: tarfile.TarInfo, folder: Path) -> None:
    _, *names = member.name.split("/")
    content = archive.extractfile(member)
    if content is None or not names or ".." in names:
        raise tarfile.TarError("a file lies outside the package")
    target = folder.joinpath(*names)
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(content.read())
    target.chmod(0o755 if member.mode & 0o100 else 0o644)


def _reason(ended: subprocess.CompletedProcess[bytes]) -> str:
    try:
        return scrub(str(json.loads(ended.stdout)["error"]["code"]))
    except (ValueError, LookupError, TypeError):
        return f"npm ended with exit code {ended.returncode}"


def _check_pin(release: ManagerRelease, shipping: Shipping, folder: Path) -> None:
    """Raise unless what was fetched has the hash that the project gives, if it gives one."""
    if not release.digest:
        return
    algorithm, _, expected = release.digest.partition(".")
    files = [folder / _TARBALL]
    if shipping.pin_is_of_entry:
        files.append(folder / "package" / shipping.entries[0])
    for file in files:
        is_checkable = algorithm in hashlib.algorithms_guaranteed and file.is_file()
        if is_checkable and hashlib.new(algorithm, file.read_bytes()).hexdigest() == expected.lower():
            return
    raise ManagerError(
        f"The registry's {release.name} {release.version} does not have the hash that `packageManager` gives.",
        "Do not use it until you know why. If the hash is out of date, correct it in package.json.",
    )
