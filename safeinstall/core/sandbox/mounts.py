"""The mounts of one sandbox: the backend's, the sandbox's own and the caller's, each with a place to land."""

import os
import pwd
import shutil
import stat
from collections.abc import Mapping
from pathlib import Path

from safeinstall.core.sandbox.backend import HOSTNAME, OWN_FILES, Backend
from safeinstall.core.sandbox.inside import launcher
from safeinstall.core.sandbox.spec import Mount, Spec
from safeinstall.errors import SandboxError
from safeinstall.files import is_within
from safeinstall.trace.builtin.tracer import CODE_FOLDER
from safeinstall.trace.links import ReadLink

_LAYERS = "/run/safeinstall/layers"


def launcher_folder(spec: Spec) -> Path:
    """Return the host folder that holds the launcher's control socket."""
    return spec.scratch / "own"


def private_folders(spec: Spec) -> dict[str, Path]:
    """Return the writable folders that the sandbox supplies, by target. They are on disk, so as to be metered."""
    return {"/tmp": spec.scratch / "tmp", "/dev/shm": spec.scratch / "shm"}


def prepare_mounts(backend: Backend, spec: Spec) -> dict[str, Mount]:
    """Make the sandbox's own files and every mount point. Return each mount by its target, parents first."""
    wanted = {}
    for mount in (*backend.mounts, *_make_own_files(backend, spec), *_layer_mounts(spec), *spec.mounts):
        target = os.path.normpath(mount.target)
        wanted[target] = Mount(mount.source.absolute(), target, mount.writable)  # The last for a target wins.
    placed: dict[str, Mount] = {}
    for target in sorted(wanted):
        _make_mount_point(wanted[target], placed, spec.scratch)
        placed[target] = wanted[target]
    return dict(sorted(placed.items()))


def _layer_mounts(spec: Spec) -> list[Mount]:
    """Return the mounts from which the launcher makes an overlay. It removes them before anything else runs."""
    if spec.layers is None:
        return []
    mounts = [Mount(Path(spec.layers.changes), f"{_LAYERS}/changes", writable=True)]
    for number, folder in enumerate(spec.layers.lower):
        mounts.append(Mount(Path(folder), f"{_LAYERS}/{number}"))
    return mounts


def overlay_job(spec: Spec, mounts: Mapping[str, Mount]) -> dict[str, object] | None:
    """Return the arguments of `lay` in inside/overlay.py, if the sandbox has layers."""
    layers = spec.layers
    if layers is None:
        return None
    changes, *lower = (mount.target for mount in _layer_mounts(spec))
    inner = [target for target in mounts if mount_above(target, mounts) is mounts[layers.target]]
    return {
        "target": os.fsencode(layers.target),
        "lower": [os.fsencode(folder) for folder in lower],
        "changes": os.fsencode(changes),
        "inner_mounts": [os.fsencode(target) for target in inner],
        "last_holds_others": is_within(layers.changes, layers.lower[-1]),
    }


def link_reader(backend: Backend, mounts: Mapping[str, Mount]) -> ReadLink:
    """Return a `readlink` for paths as the sandbox sees them."""

    def readlink(path: str) -> str | None:
        if path in mounts:
            return None
        mount = mount_above(path, mounts)
        if mount is None:
            return backend.readlink(path)
        try:
            return os.readlink(f"{mount.source}{path.removeprefix(mount.target)}")
        except (OSError, ValueError):
            return None

    return readlink


def mount_above(path: str, mounts: Mapping[str, Mount]) -> Mount | None:
    """Return the deepest mount that `path` lies below."""
    folder, _, _ = path.rpartition("/")
    while folder:
        if folder in mounts:
            return mounts[folder]
        folder, _, _ = folder.rpartition("/")
    return None


def _make_own_files(backend: Backend, spec: Spec) -> list[Mount]:
    """Make the launcher's folder, the private folders and the files of /etc. Return their mounts."""
    own = launcher_folder(spec)
    own.mkdir()
    own.chmod(0o755)
    mounts = [Mount(own, OWN_FILES), Mount(_launcher_code(backend, spec.scratch), f"{OWN_FILES}/inside")]
    if spec.traced:
        mounts.append(Mount(CODE_FOLDER, f"{OWN_FILES}/tracer"))

    for target, folder in private_folders(spec).items():
        folder.mkdir()
        mounts.append(Mount(folder, target, writable=True))

    etc = spec.scratch / "etc"
    etc.mkdir()
    uid, gid = backend.user
    for name, text in _etc_files(uid, gid, spec.home).items():
        file = etc / name
        file.write_bytes(os.fsencode(text))
        file.chmod(0o644)
        mounts.append(Mount(file, f"/etc/{name}"))
    return mounts


def _launcher_code(backend: Backend, scratch: Path) -> Path:
    """Return the folder of the launcher's code, which our import of it has given its bytecode too."""
    original = Path(launcher.__file__).parent
    if backend.starts_as_caller:
        return original
    copy = scratch / "inside"
    shutil.copytree(original, copy)
    for path in (copy, *copy.rglob("*")):
        path.chmod(0o755)
    return copy


def _etc_files(uid: int, gid: int, home: str) -> dict[str, str]:
    """Return the text of each made-up file in /etc. They know root, the caller and the loopback address."""
    try:
        name = pwd.getpwuid(uid).pw_name
    except KeyError:
        name = "user"
    if ":" in home or "\n" in home:
        home = "/"  # The format cannot hold it. Programs look at HOME first.
    # By id, so that a caller who is root has one line in each.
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
    """Make the file or folder that `mount` will cover, if it lies in another mount and is missing.

    Left to itself, an engine would make a missing mount point as root, and follow links on the way.
    """
    is_folder = stat.S_ISDIR(mount.source.stat().st_mode)
    parent = mount_above(mount.target, placed)
    if parent is None:
        return
    existing = _deepest_existing_part(parent, mount.target)
    if existing.target == mount.target:
        return

    folder = existing.source
    ours_to_change = parent.writable or is_within(str(folder), str(scratch.absolute()))
    if not ours_to_change:
        folder = _place_stand_in(existing, placed, scratch)
    point = folder / mount.target.removeprefix(f"{existing.target}/")
    point.parent.mkdir(parents=True, exist_ok=True)
    if is_folder:
        point.mkdir(exist_ok=True)
    else:
        os.close(os.open(point, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o644))


def _deepest_existing_part(parent: Mount, target: str) -> Mount:
    """Return the last place on the way to `target` that exists in `parent`. Raise SandboxError at a link."""
    reached = parent
    for name in target.removeprefix(f"{parent.target}/").split("/"):
        step = Mount(reached.source / name, f"{reached.target}/{name}")
        if not os.path.lexists(step.source):
            break
        if step.source.is_symlink():
            raise SandboxError(
                f"Nothing can be mounted at {target!r}, because {step.target!r} is a symbolic link.",
                "Replace the link with what it points to.",
            )
        reached = step
    return reached


def _place_stand_in(original: Mount, placed: dict[str, Mount], scratch: Path) -> Path:
    """Swap a folder that is not ours to change for one that is, with each of its entries mounted in it.

    Return the new folder.
    """
    folder = scratch.absolute() / f"stand-in-{len(os.listdir(scratch))}"
    folder.mkdir()
    placed[original.target] = Mount(folder, original.target)
    for entry in original.source.iterdir():
        if entry.is_symlink():
            (folder / entry.name).symlink_to(os.readlink(entry))
            continue
        target = f"{original.target}/{entry.name}"
        if target not in placed:
            placed[target] = Mount(entry, target)
        _make_mount_point(placed[target], placed, scratch)
    return folder
