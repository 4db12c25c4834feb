"""Walking, copying and removing trees that a script may have shaped. Nothing here follows a link."""

import contextlib
import errno
import fcntl
import hashlib
import os
import re
import signal
import stat
import subprocess
from collections.abc import Callable, Container, Iterator

from safeinstall.errors import StorageError

MOST_LEVELS = 256  # Of folders within folders. The work for each path grows with the square of its depth.
MOST_ENTRIES = 2_000_000  # Files, links and folders in one tree.

_LEVELS_NAMED = 12
_STAGE = r".*stage-(alone-)?[0-9a-f]{12}"
# What comes before a path, as a sandbox sees it, in the name of its twin in a stage.
_STAGE_PREFIX = re.compile(_STAGE + r"/((box-\d+/)?fs|script-\d+)(?=/)")
# What comes before a path in the project, in the name of what an overlay has taken for it.
_OVERLAY_PREFIX = re.compile(_STAGE + r"/box-\d+/layers/upper/")
SET_ID_BITS = stat.S_ISUID | stat.S_ISGID
BLOCK_SIZE = 512  # The unit of st_blocks.

_LEAST_COST = 1024  # An empty file costs an inode and a name.
_FICLONE = 0x40049409
_BYTES_AT_ONCE = 1 << 30
_devices_without_reflinks: set[int] = set()  # Each has refused one.

# For each path below a folder, a number that changes when the entry does.
Snapshot = dict[str, int]


def without_stage(path: str) -> str:
    """Return a path in a stage as the user knows it, for a message. Any other path stays as it is.

    An overlay's name does not tell where the project is, so a path in one comes out relative to the project.
    """
    return _STAGE_PREFIX.sub("", _OVERLAY_PREFIX.sub("", path))


class TreeTooLarge(StorageError):
    """A tree is past one of the limits. `path` is the place at which that showed."""

    def __init__(self, path: str, problem: str) -> None:
        parts = without_stage(path).split("/")
        if len(parts) > _LEVELS_NAMED:
            parts[_LEVELS_NAMED:] = ["..."]
        super().__init__(
            f"{'/'.join(parts)} {problem}.",
            "If it is yours, delete it or move it out of the project. If a package made it, do without that package.",
        )


def too_deep(path: str) -> TreeTooLarge:
    return TreeTooLarge(path, f"is nested too deep: the limit is {MOST_LEVELS} levels of folders")


def too_many(top: str) -> TreeTooLarge:
    return TreeTooLarge(top, f"holds too many files and folders: the limit is {MOST_ENTRIES:,}")


def status_of(path: str) -> os.stat_result | None:
    """Return the status of the entry itself, even if it is a link, or None if there is no entry."""
    try:
        return os.lstat(path)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            raise
        return None


def is_folder(path: str) -> bool:
    """Whether `path` is a folder, and not just a link to one."""
    status = status_of(path)
    return status is not None and stat.S_ISDIR(status.st_mode)


def is_ours(status: os.stat_result) -> bool:
    """Whether an entry has our uid and our gid. A user namespace knows no others."""
    return status.st_uid == os.geteuid() and status.st_gid == os.getegid()


def disk_cost(status: os.stat_result) -> int:
    """Return the bytes that one entry of a folder accounts for. The hard links to a file share its size."""
    size = status.st_blocks * BLOCK_SIZE
    if not stat.S_ISDIR(status.st_mode):
        size //= max(status.st_nlink, 1)
    return max(size, _LEAST_COST)


def is_plain_path(path: str) -> bool:
    """Whether no part of `path` is a link."""
    return os.path.realpath(path) == path


def is_plain_folder(path: str) -> bool:
    """Whether `path` is a folder that is reached through no link."""
    return is_plain_path(path) and is_folder(path)


def is_plain_file(path: str) -> bool:
    """Whether `path` is an ordinary file that is reached through no link."""
    return is_plain_path(path) and os.path.isfile(path)


def walk(top: str, skip: Container[str] = ()) -> Iterator[os.DirEntry[str]]:
    """Yield everything below `top`, each folder before its content, leaving out the paths in `skip`.

    Like every walk here, it raises TreeTooLarge at the first entry that is past a limit.
    """
    return _walk(top, lambda entry: entry.path not in skip, passed_over=())


def walk_live(top: str, wanted: Callable[[os.DirEntry[str]], bool] | None = None) -> Iterator[os.DirEntry[str]]:
    """Walk a tree that others may be changing. A folder that has gone counts as empty."""
    return _walk(top, wanted, passed_over=(FileNotFoundError, NotADirectoryError))


def check_size(top: str, wanted: Callable[[os.DirEntry[str]], bool] | None = None) -> None:
    """Raise TreeTooLarge if what can be read below `top` is past a limit. That is far quicker than to copy it."""
    for _ in _walk(top, wanted, passed_over=(FileNotFoundError, NotADirectoryError, PermissionError)):
        pass


def _walk(
    top: str, wanted: Callable[[os.DirEntry[str]], bool] | None, passed_over: tuple[type[OSError], ...]
) -> Iterator[os.DirEntry[str]]:
    """Yield the wanted entries below `top`. `passed_over` are the errors that make a folder count as empty."""
    count = 0
    pending = [(top, 0)]
    while pending:
        folder, level = pending.pop()
        if level > MOST_LEVELS:
            raise too_deep(folder)
        with contextlib.suppress(*passed_over), os.scandir(folder) as entries:
            for entry in entries:
                if wanted and not wanted(entry):
                    continue
                count += 1
                if count > MOST_ENTRIES:
                    raise too_many(top)
                if entry.is_dir(follow_symlinks=False):
                    pending.append((entry.path, level + 1))
                yield entry


def stamp(status: os.stat_result) -> int:
    """Return a number that changes when the entry does.

    It includes the change time, which no process can set. A folder's content has stamps of its own.
    """
    if stat.S_ISDIR(status.st_mode):
        return status.st_mode
    return hash((status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def snapshot(top: str, skip: Container[str] = ()) -> Snapshot:
    """Return the stamp of everything below `top`, by its path relative to `top`."""
    start = len(top) + 1
    stamps = {}
    for entry in walk(top, skip):
        stamps[entry.path[start:]] = stamp(entry.stat(follow_symlinks=False))
    return stamps


def changed_since(before: Snapshot, top: str, skip: Container[str] = ()) -> list[str]:
    """Return the relative paths that were added, changed or removed, sorted. Uses `before` up."""
    start = len(top) + 1
    added_or_changed = []
    for entry in walk(top, skip):
        name = entry.path[start:]
        old_stamp = before.pop(name, None)
        if old_stamp != stamp(entry.stat(follow_symlinks=False)):
            added_or_changed.append(name)
    removed = list(before)
    return sorted(added_or_changed + removed)


def digest(path: str) -> str:
    """Return the SHA-256 of a file, in hexadecimal. The caller knows that it is a plain file."""
    with open(path, "rb", buffering=0) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def describe(path: str) -> str:
    """Return an entry as one comparable word: its kind, and its content's hash or its link's text."""
    status = status_of(path)
    if status is None:
        return "absent"
    if stat.S_ISLNK(status.st_mode):
        return f"link:{os.readlink(path)}"
    if stat.S_ISREG(status.st_mode):
        kind = "program" if status.st_mode & stat.S_IXUSR else "file"
        return f"{kind}:{digest(path)}"
    if stat.S_ISDIR(status.st_mode):
        return "folder"
    return "special"


def is_same_tree(first: str, second: str) -> bool:
    """Whether two files or trees have the same names, modes and content. If one cannot be read, they have not."""
    try:
        firsts, seconds = _statuses(first), _statuses(second)
        if _shapes(firsts) != _shapes(seconds):
            return False
        for ending, status in firsts.items():
            if not os.path.samestat(status, seconds[ending]) and describe(first + ending) != describe(second + ending):
                return False
    except OSError:
        return False
    return True


def _statuses(top: str) -> dict[str, os.stat_result]:
    """Return the status of `top` and of all below it, by what follows `top` in its path."""
    statuses = {"": os.lstat(top)}
    if stat.S_ISDIR(statuses[""].st_mode):
        for entry in walk(top):
            statuses[entry.path[len(top) :]] = entry.stat(follow_symlinks=False)
    return statuses


def _shapes(statuses: dict[str, os.stat_result]) -> dict[str, tuple[int, int]]:
    """Return each entry's mode and size. A folder's size says nothing of its content."""
    shapes = {}
    for ending, status in statuses.items():
        shapes[ending] = (status.st_mode, 0 if stat.S_ISDIR(status.st_mode) else status.st_size)
    return shapes


def copy_file(source: str, target: str, status: os.stat_result | None = None) -> None:
    """Copy a plain file, with its mode and times, to a name that is free.

    The two share blocks where the file system can. A caller that has the source's `status` saves a look at it.
    """
    reading = os.open(source, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        if status is None:
            status = os.fstat(reading)
        writing = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            if status.st_size and not _try_reflink(reading, writing, status.st_dev):
                _copy_content(reading, writing, status)
            os.fchmod(writing, stat.S_IMODE(status.st_mode))
            set_times(writing, status)
        except OSError as error:
            error.filename = target  # A call on a descriptor names no file, and a full disk must be named.
            raise
        finally:
            os.close(writing)
    finally:
        os.close(reading)


def _copy_content(reading: int, writing: int, status: os.stat_result) -> None:
    """Copy one open file to another. The holes of a sparse file stay holes."""
    if status.st_blocks * BLOCK_SIZE >= status.st_size:
        while os.sendfile(writing, reading, None, _BYTES_AT_ONCE):
            pass
        return
    position = 0
    while True:
        try:
            position = os.lseek(reading, position, os.SEEK_DATA)
        except OSError as error:
            if error.errno != errno.ENXIO:  # No data is left.
                raise
            break
        length = os.lseek(reading, position, os.SEEK_HOLE) - position
        os.lseek(writing, position, os.SEEK_SET)
        position += os.sendfile(writing, reading, position, min(length, _BYTES_AT_ONCE))
    os.ftruncate(writing, os.fstat(reading).st_size)


def _try_reflink(reading: int, writing: int, device: int) -> bool:
    """Let one open file share the blocks of another, and return whether the file system could."""
    if device in _devices_without_reflinks:
        return False
    try:
        fcntl.ioctl(writing, _FICLONE, reading)
    except OSError as error:
        if error.errno == errno.ENOSPC:
            raise
        _devices_without_reflinks.add(device)
        return False
    return True


def copy_tree(source: str, target: str) -> None:
    """Copy a file, link or folder to a name that is free."""
    _run("cp", "-RP", "--preserve=mode,timestamps,links", "--", source, target)


def remove_tree(path: str) -> None:
    """Remove a file, link or folder, if there is one, even if a folder in it denies its owner access."""
    with contextlib.suppress(StorageError):
        _run("rm", "-rf", "--", path)
    if os.path.lexists(path):
        # Folders only: a file here may be a hard link to one of the user's.
        _run("find", path, "-type", "d", "!", "-perm", "-700", "-exec", "chmod", "u+rwx", "{}", ";")
        _run("rm", "-rf", "--", path)


def system_env() -> dict[str, str]:
    """Return the environment in which to run the system's own tools.

    Under `npm run`, PATH starts with folders that packages fill, so those are left out.
    """
    folders = ["/usr/bin", "/bin"]
    for folder in os.environ.get("PATH", "").split(os.pathsep):
        if folder.startswith("/") and "node_modules" not in folder:
            folders.append(folder)
    return {"PATH": os.pathsep.join(folders)}


def _run(*argv: str) -> None:
    """Run one of the system's tools to its end, and raise StorageError if it fails."""
    # Ctrl-C reaches the whole process group, and must not break off a commit. The child inherits this mask.
    old_mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))
    try:
        done = subprocess.run(argv, env=system_env(), stdin=subprocess.DEVNULL, capture_output=True, check=False)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, old_mask)
    if done.returncode:
        reason = done.stderr.decode(errors="replace").partition("\n")[0]
        raise StorageError(f"{reason}.", "Check the free space and the permissions there.")


def mount_of(path: str) -> tuple[int, str]:
    """Return a value that is equal for two folders between which a rename works.

    A missing folder counts as its parent.
    """
    while not os.path.exists(path):
        path = os.path.dirname(path)
    descriptor = os.open(path, os.O_PATH)
    try:
        device = os.fstat(descriptor).st_dev
        with open(f"/proc/self/fdinfo/{descriptor}") as info:
            for line in info:
                if line.startswith("mnt_id"):  # Two mounts of one device allow no rename between them either.
                    return device, line
        return device, ""
    finally:
        os.close(descriptor)


def file_system_of(folder: str) -> str:
    """Return the type of a folder's file system, such as `ext4`."""
    _, label = mount_of(folder)
    with open("/proc/self/mountinfo", errors="replace") as mounts:
        for line in mounts:
            if line.split()[:1] == label.split()[1:]:
                return line.partition(" - ")[2].split()[0]
    return ""


def mount_point_of(path: str) -> str:
    """Return the outermost folder above `path`, or `path` itself, that is on the same mount."""
    folder = os.path.realpath(path)
    mount = mount_of(folder)
    while folder != "/" and mount_of(os.path.dirname(folder)) == mount:
        folder = os.path.dirname(folder)
    return folder


def set_times(target: str | int, status: os.stat_result) -> None:
    """Give a path or an open file the access and modification times in `status`."""
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))


@contextlib.contextmanager
def keeping_times(folder: str) -> Iterator[None]:
    """Give `folder` its present times back when the block ends.

    npm distrusts its record of node_modules if any folder there is newer, and then reads every manifest.
    """
    before = os.lstat(folder)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            set_times(folder, before)
