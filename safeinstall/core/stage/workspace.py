"""One install's hold on a project: the lock, the recovery from a crash, and the stage's birth and removal."""

import contextlib
import fcntl
import hashlib
import os
import subprocess
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from safeinstall.core.stage import commit
from safeinstall.core.stage.modules import OUR_PREFIX
from safeinstall.core.stage.stage import Change, Stage
from safeinstall.core.stage.tree import is_folder, keeping_times, mount_of, remove_tree, status_of, system_env
from safeinstall.dirs import cache_dir, state_dir
from safeinstall.errors import StorageError

_INNER = f"{OUR_PREFIX}-stage-"
_INNER_ALONE = f"{_INNER}alone-"  # We made node_modules just to hold it.
_LARGE = 3000  # After a commit, a stage with more files is deleted once we have returned.


def short_hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


class Workspace:
    def __init__(self, stage: Stage, scratch: str, root: str) -> None:
        self.stage = stage
        self.scratch = scratch  # For sandboxes' own files. Never inside the project.
        self.committed = False
        self._root = root

    def commit(self, changes: Sequence[Change]) -> None:
        journal = _journal_for(self._root, self.scratch)
        folders = {os.path.dirname(change.real) for change in changes}
        times = {each: status_of(self.stage.path(each)) for each in folders if each.endswith("/node_modules")}
        commit.commit(changes, stage=self.stage.folder, journal=journal)
        self.committed = True
        for folder, status in times.items():
            if status:
                with contextlib.suppress(OSError):  # See `keeping_times`.
                    os.utime(folder, ns=(status.st_atime_ns, status.st_mtime_ns))


def _journal_for(root: str, scratch: str) -> Path:
    # Never inside the project: a journal says what to move where, so must not be something a package can plant.
    return state_dir() / "journals" / f"{short_hash(root)}-{scratch.rpartition('-')[2]}.json"


@contextlib.contextmanager
def locked(roots: Sequence[str], notice: Callable[[str], None]) -> Iterator[bool]:
    """Wait for other installs in these folders, then put right what a crashed one left.

    Yields whether it did either, in which case what the caller has read of the project may be out of date.
    """
    disturbed = False

    def tell(text: str) -> None:
        nonlocal disturbed
        disturbed = True
        notice(text)

    def waiting() -> None:
        if not disturbed:
            tell("waiting for another install in this project to end")

    locks = _own_folder(state_dir() / "locks")
    with contextlib.ExitStack() as stack:
        for root in sorted(set(roots)):
            stack.enter_context(_lock(f"{locks}/{short_hash(root)}", os.O_RDWR | os.O_CREAT, waiting))
            # This one holds for other users too. But the folder may be yet to be made, and NFS locks only files.
            with contextlib.suppress(OSError):
                stack.enter_context(_lock(root, os.O_RDONLY, waiting))
            _recover(root, tell)
        yield disturbed


def _recover(root: str, notice: Callable[[str], None]) -> None:
    journals = state_dir() / "journals"
    for unfinished in journals.glob(f".{short_hash(root)}-*"):
        unfinished.unlink()
    for journal in journals.glob(f"{short_hash(root)}-*.json"):
        notice("an earlier install was interrupted; putting the project back in order")
        commit.undo(journal)
    _remove_inner(root)


def _own_folder(folder: Path) -> str:
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        problem = "" if os.access(folder, os.W_OK) else "it is read-only"
    except OSError as error:
        problem = error.strerror or "it cannot be made"
    if problem:
        raise StorageError(
            f"safeinstall cannot keep its files in {folder.parent} ({problem}).",
            "Point XDG_STATE_HOME and XDG_CACHE_HOME at folders that you can write.",
        )
    return os.path.realpath(folder)


@contextlib.contextmanager
def _lock(path: str, flags: int, waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
    descriptor = os.open(path, flags, 0o600)
    try:
        if not _try_lock(descriptor):
            waiting()
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextlib.contextmanager
def open_workspace(root: str) -> Iterator[Workspace]:
    """The caller holds the lock. The stage is on the root's file system, so that a commit only renames."""
    work = _own_folder(cache_dir() / "work")
    token = os.urandom(6).hex()
    scratch = f"{work}/stage-{token}"
    _sweep(work)  # First, since what it removes may be what fills the disk.
    with _naming(work):
        os.mkdir(scratch, 0o700)
        owner = os.open(scratch, os.O_RDONLY)
        fcntl.flock(owner, fcntl.LOCK_SH)
    workspace = None
    try:
        # CI jobs often keep these in the project, whose scripts must not see the key or the caches.
        ours = {os.path.realpath(folder) for folder in (cache_dir(), state_dir())}
        workspace = Workspace(Stage(_place_stage(root, scratch, token), ours), scratch, root)
        yield workspace
    finally:
        # A journal that is still there could not be undone, and needs the stage.
        if not _journal_for(root, scratch).exists():
            _remove_inner(root)
            _discard(workspace, scratch, owner)
        os.close(owner)


def _naming(work: str) -> contextlib.AbstractContextManager[None]:
    """Held between making a stage and locking it, when it would look abandoned."""
    return _lock(f"{work}.lock", os.O_RDWR | os.O_CREAT)


def _sweep(work: str) -> None:
    with _naming(work):
        abandoned = _claim_abandoned(work)
    for path, descriptor in abandoned:
        with contextlib.suppress(StorageError):  # What cannot be swept must not stop every later install.
            remove_tree(path)
        os.close(descriptor)


def _claim_abandoned(work: str) -> list[tuple[str, int]]:
    needed = {journal.stem.rpartition("-")[2] for journal in (state_dir() / "journals").glob("*.json")}
    claimed = []
    for name in os.listdir(work):
        with contextlib.suppress(OSError):
            descriptor = os.open(f"{work}/{name}", os.O_RDONLY)
            if name.rpartition("-")[2] not in needed and _try_lock(descriptor):
                claimed.append((f"{work}/{name}", descriptor))
            else:
                os.close(descriptor)
    return claimed


def _place_stage(root: str, scratch: str, token: str) -> str:
    modules = f"{root}/node_modules"
    exists = os.path.lexists(modules)
    usable = is_folder(modules) if exists else os.access(root, os.W_OK)
    if not usable or mount_of(modules) == mount_of(scratch):
        return scratch
    inner = f"{modules}/{_INNER if exists else _INNER_ALONE}{token}"
    if not exists:
        os.mkdir(modules)
    with keeping_times(modules):
        os.mkdir(inner, 0o700)
    return inner


def _remove_inner(root: str) -> None:
    modules = f"{root}/node_modules"
    for name in os.listdir(modules) if is_folder(modules) else ():
        if name.startswith(_INNER):
            with keeping_times(modules):
                remove_tree(f"{modules}/{name}")
            if name.startswith(_INNER_ALONE):
                with contextlib.suppress(OSError):
                    os.rmdir(modules)


def _discard(workspace: Workspace | None, scratch: str, owner: int) -> None:
    if workspace and workspace.committed and workspace.stage.folder == scratch and workspace.stage.size > _LARGE:
        trash = f"{os.path.dirname(scratch)}/trash-{scratch.rpartition('-')[2]}"
        os.rename(scratch, trash)
        # It inherits our lock, so that other runs leave the folder to it. Should it fail, the next run sweeps.
        null = subprocess.DEVNULL
        subprocess.Popen(
            ["rm", "-rf", "--", trash],
            env=system_env(),
            cwd="/",
            stdin=null,
            stdout=null,
            stderr=null,
            pass_fds=[owner],
            start_new_session=True,
        )
        return
    remove_tree(scratch)
