"""Walking, copying and removing trees that a script may have shaped. Nothing here follows a link."""

import contextlib
import errno
import fcntl
import hashlib
import os
import signal
import stat
import subprocess
from collections.abc import Container, Iterator

from safeinstall.errors import StorageError

_FICLONE = 0x40049409
_cannot_clone: set[int] = set()  # Devices that have refused a reflink.

# For each path below a folder, a number that changes when the entry does.
Snapshot = dict[str, int]


def status_of(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def is_folder(path: str) -> bool:
    status = status_of(path)
    return status is not None and stat.S_ISDIR(status.st_mode)


def is_plain_path(path: str) -> bool:
    """Whether no part of `path` is a link."""
    return os.path.realpath(path) == path


def walk(top: str, skip: Container[str] = ()) -> Iterator[os.DirEntry[str]]:
    """Everything below `top`, each folder before its content, leaving out the paths in `skip`."""
    pending = [top]
    while pending:
        with os.scandir(pending.pop()) as entries:
            for entry in entries:
                if entry.path not in skip:
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
                    yield entry


def stamp(status: os.stat_result) -> int:
    """Includes the change time, which no process can set. A folder's content has stamps of its own."""
    if stat.S_ISDIR(status.st_mode):
        return status.st_mode
    return hash((status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def snapshot(top: str, skip: Container[str] = ()) -> Snapshot:
    start = len(top) + 1
    return {entry.path[start:]: stamp(entry.stat(follow_symlinks=False)) for entry in walk(top, skip)}


def changed_since(before: Snapshot, top: str, skip: Container[str] = ()) -> list[str]:
    """The entries that were added, changed or removed, sorted. Uses `before` up."""
    start = len(top) + 1
    changed = [
        entry.path[start:]
        for entry in walk(top, skip)
        if before.pop(entry.path[start:], None) != stamp(entry.stat(follow_symlinks=False))
    ]
    return sorted([*changed, *before])


def digest(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def describe(path: str) -> str:
    """An entry as one comparable word: its kind, and its content's hash or its link's text."""
    status = status_of(path)
    if status is None:
        return "absent"
    if stat.S_ISLNK(status.st_mode):
        return f"link:{os.readlink(path)}"
    if stat.S_ISREG(status.st_mode):
        return f"{'program' if status.st_mode & stat.S_IXUSR else 'file'}:{digest(path)}"
    return "folder" if stat.S_ISDIR(status.st_mode) else "special"


def copy_file(source: str, target: str, status: os.stat_result | None = None) -> None:
    """Make `target`, sharing blocks where the file system can, with the mode and times of `source`."""
    reading = os.open(source, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        status = status or os.fstat(reading)
        writing = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            if status.st_size and not _clone(reading, writing, status.st_dev):
                while os.sendfile(writing, reading, None, 1 << 30):
                    pass
            os.fchmod(writing, stat.S_IMODE(status.st_mode))
            os.utime(writing, ns=(status.st_atime_ns, status.st_mtime_ns))
        finally:
            os.close(writing)
    finally:
        os.close(reading)


def _clone(reading: int, writing: int, device: int) -> bool:
    if device not in _cannot_clone:
        try:
            fcntl.ioctl(writing, _FICLONE, reading)
        except OSError as error:
            if error.errno == errno.ENOSPC:
                raise
            _cannot_clone.add(device)
    return device not in _cannot_clone


def copy_tree(source: str, target: str) -> None:
    """Copy a file, link or folder to a name that is free."""
    _run("cp", "-RP", "--preserve=mode,timestamps,links", "--", source, target)


def remove_tree(path: str) -> None:
    with contextlib.suppress(StorageError):
        _run("rm", "-rf", "--", path)
    if os.path.lexists(path):
        # Folders only: a file here may be a hard link to one of the user's.
        _run("find", path, "-type", "d", "!", "-perm", "-700", "-exec", "chmod", "u+rwx", "{}", ";")
        _run("rm", "-rf", "--", path)


def system_env() -> dict[str, str]:
    """For the system's own tools. Under `npm run`, PATH starts with folders that packages fill."""
    folders = [each for each in os.environ.get("PATH", "").split(os.pathsep) if each.startswith("/")]
    return {"PATH": os.pathsep.join(["/usr/bin", "/bin", *(each for each in folders if "node_modules" not in each)])}


def _run(*argv: str) -> None:
    # Ctrl-C reaches the whole process group, and must not break off a commit. The child inherits this mask.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))
    try:
        done = subprocess.run(argv, env=system_env(), stdin=subprocess.DEVNULL, capture_output=True, check=False)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    if done.returncode:
        reason = done.stderr.decode(errors="replace").partition("\n")[0]
        raise StorageError(f"{reason}.", "Check the free space and the permissions there.")


def mount_of(path: str) -> tuple[int, str]:
    """Equal for two folders between which a rename works. A missing folder counts as its parent."""
    while not os.path.exists(path):
        path = os.path.dirname(path)
    descriptor = os.open(path, os.O_PATH)
    try:
        with open(f"/proc/self/fdinfo/{descriptor}") as info:
            return os.fstat(descriptor).st_dev, next((line for line in info if line.startswith("mnt_id")), "")
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def keeping_times(folder: str) -> Iterator[None]:
    """npm distrusts its record of node_modules if any folder there is newer, and then reads every manifest."""
    before = os.lstat(folder)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            os.utime(folder, ns=(before.st_atime_ns, before.st_mtime_ns))
