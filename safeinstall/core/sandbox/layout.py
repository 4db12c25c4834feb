"""The mounts of one sandbox: the backend's, the sandbox's own and the caller's, each with a place to land."""

import os
import pwd
import shutil
import stat
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from safeinstall.core.sandbox.backend import HOSTNAME, OWN, Backend
from safeinstall.core.sandbox.spec import Mount, Spec
from safeinstall.errors import SandboxError
from safeinstall.files import is_within


def own_folder(spec: Spec) -> Path:
    return spec.scratch / "own"


def private_folders(spec: Spec) -> dict[str, Path]:
    """The writable folders that the sandbox supplies. They are on disk, so that they can be metered."""
    return {"/tmp": spec.scratch / "tmp", "/dev/shm": spec.scratch / "shm"}


def lay_out(backend: Backend, spec: Spec) -> dict[str, Mount]:
    """Make the sandbox's own files, and return every mount by its target, parents first."""
    given = [*backend.mounts, *_own_mounts(backend, spec), *spec.mounts]
    wanted = {os.path.normpath(mount.target): mount for mount in given}
    placed: dict[str, Mount] = {}
    for target in sorted(wanted):
        mount = Mount(wanted[target].source.absolute(), target, wanted[target].writable)
        _make_mount_point(mount, placed, spec.scratch)
        placed[target] = mount
    return dict(sorted(placed.items()))


def link_reader(backend: Backend, mounts: Mapping[str, Mount]) -> Callable[[str], str | None]:
    """A `readlink` for paths as the sandbox sees them."""

    def readlink(path: str) -> str | None:
        if path in mounts:
            return None
        mount = _mount_above(path, mounts)
        if mount is None:
            return backend.readlink(path)
        try:
            return os.readlink(f"{mount.source}{path.removeprefix(mount.target)}")
        except (OSError, ValueError):
            return None

    return readlink


def _mount_above(path: str, mounts: Mapping[str, Mount]) -> Mount | None:
    while path := path.rpartition("/")[0]:
        if path in mounts:
            return mounts[path]
    return None


def _own_mounts(backend: Backend, spec: Spec) -> Iterable[Mount]:
    own = own_folder(spec)
    own.mkdir()
    own.chmod(0o755)
    shutil.copyfile(Path(__file__).with_name("launcher.py"), own / "launcher.py")
    (own / "launcher.py").chmod(0o644)
    yield Mount(own, OWN)
    for target, folder in private_folders(spec).items():
        folder.mkdir()
        yield Mount(folder, target, writable=True)
    etc = spec.scratch / "etc"
    etc.mkdir()
    for name, text in _etc_files(*backend.user, spec.home).items():
        (etc / name).write_bytes(os.fsencode(text))
        (etc / name).chmod(0o644)
        yield Mount(etc / name, f"/etc/{name}")


def _etc_files(uid: int, gid: int, home: str) -> dict[str, str]:
    try:
        name = pwd.getpwuid(uid).pw_name
    except KeyError:
        name = "user"
    if ":" in home or "\n" in home:
        home = "/"  # The format cannot hold it. Programs look at HOME first.
    users = {0: "root:x:0:0::/root:/bin/sh\n", uid: f"{name}:x:{uid}:{gid}::{home}:/bin/sh\n"}
    groups = {gid: f"{name}:x:{gid}:\n", 0: "root:x:0:\n"}
    return {
        "passwd": "".join(users.values()),
        "group": "".join(groups.values()),
        "hosts": f"127.0.0.1 {HOSTNAME}\n::1 {HOSTNAME}\n",
        "resolv.conf": "nameserver 127.0.0.1\n",
        "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    }


def _make_mount_point(mount: Mount, placed: dict[str, Mount], scratch: Path) -> None:
    """Left to itself, an engine would make a missing mount point as root, and follow links on the way."""
    is_folder = stat.S_ISDIR(mount.source.stat().st_mode)
    parent = _mount_above(mount.target, placed)
    if parent is None:
        return
    source, target = parent.source, parent.target
    names = mount.target.removeprefix(parent.target).split("/")[1:]
    while names and os.path.lexists(source / names[0]):
        source, target = source / names[0], f"{target}/{names.pop(0)}"
        if source.is_symlink():
            raise SandboxError(
                f"Nothing can be mounted at {mount.target!r}, because {target!r} is a symbolic link.",
                "Replace the link with what it points to.",
            )
    if not names:
        return
    if not parent.writable and not is_within(str(source), str(scratch.absolute())):
        source = _stand_in(source, target, placed, scratch)
    point = source.joinpath(*names)
    point.parent.mkdir(parents=True, exist_ok=True)
    if is_folder:
        point.mkdir(exist_ok=True)
    else:
        os.close(os.open(point, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o644))


def _stand_in(source: Path, target: str, placed: dict[str, Mount], scratch: Path) -> Path:
    """Swap a folder that is not ours to change for one that is, with each of its entries mounted in it."""
    folder = scratch.absolute() / f"stand-in-{len(os.listdir(scratch))}"
    folder.mkdir()
    placed[target] = Mount(folder, target)
    for entry in source.iterdir():
        if entry.is_symlink():
            (folder / entry.name).symlink_to(os.readlink(entry))
        else:
            child = placed.setdefault(f"{target}/{entry.name}", Mount(entry, f"{target}/{entry.name}"))
            _make_mount_point(child, placed, scratch)
    return folder
