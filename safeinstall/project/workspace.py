"""One install's hold on a project: the lock, the recovery from a crash, and the stage's birth and removal."""

import contextlib
import fcntl
import hashlib
import os
import subprocess
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from safeinstall.dirs import cache_dir, state_dir
from safeinstall.project import commit
from safeinstall.project.modules import OUR_PREFIX
from safeinstall.project.stage import Change, Stage
from safeinstall.project.tree import is_folder, keeping_times, mount_of, remove_tree, system_env

_INNER = f"{OUR_PREFIX}-stage-"
_MADE_MODULES = "made-node_modules"
_LARGE = 3000  # A stage with more files is deleted after we return.


def short_hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


class Workspace:
    def __init__(self, stage: Stage, scratch: str, root: str) -> None:
        self.stage = stage
        self.scratch = scratch  # For sandboxes' own files. Never inside the project.
        self._root = root

    def commit(self, changes: Sequence[Change]) -> None:
        journal = _journal_for(self._root, self.scratch)
        folders = {os.path.dirname(change.real) for change in changes}
        times = {each: os.lstat(self.stage.path(each)) for each in folders if each.endswith("/node_modules")}
        commit.commit(changes, stage=self.stage.folder, journal=journal)
        for folder, status in times.items():
            with contextlib.suppress(OSError):  # See `keeping_times`.
                os.utime(folder, ns=(status.st_atime_ns, status.st_mtime_ns))


def _journal_for(root: str, scratch: str) -> Path:
    # Never inside the project: a journal says what to move where, so must not be something a package can plant.
    return state_dir() / "journals" / f"{short_hash(root)}-{scratch.rpartition('-')[2]}.json"


@contextlib.contextmanager
def locked(roots: Sequence[str], notice: Callable[[str], None]) -> Iterator[None]:
    """Wait for other installs in these folders, then put right what a crashed one left."""
    with contextlib.ExitStack() as stack:
        for root in sorted(set(roots)):
            stack.enter_context(_lock(root, notice))
            for journal in (state_dir() / "journals").glob(f"{short_hash(root)}-*.json"):
                notice("an earlier install was interrupted; putting the project back as it was")
                commit.undo(journal)
            for name in _names(f"{root}/node_modules"):
                if name.startswith(_INNER):
                    _remove_inner(f"{root}/node_modules/{name}")
        yield


@contextlib.contextmanager
def _lock(root: str, notice: Callable[[str], None]) -> Iterator[None]:
    """On the folder itself, which adds no file to it and holds for every user."""
    with contextlib.ExitStack() as stack:

        def take(path: str, flags: int) -> None:
            descriptor = os.open(path, flags, 0o600)
            stack.callback(os.close, descriptor)
            if not _try_lock(descriptor):
                notice("waiting for another install in this project to end")
                fcntl.flock(descriptor, fcntl.LOCK_EX)

        try:
            take(root, os.O_RDONLY)
        except OSError:  # It is yet to be made, or is on NFS, which locks only files.
            (state_dir() / "locks").mkdir(parents=True, exist_ok=True)
            take(str(state_dir() / "locks" / short_hash(root)), os.O_RDWR | os.O_CREAT)
        yield


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _names(folder: str) -> list[str]:
    return os.listdir(folder) if is_folder(folder) else []


@contextlib.contextmanager
def open_workspace(root: str) -> Iterator[Workspace]:
    """The caller holds the lock. The stage is on the root's file system, so that a commit only renames."""
    (cache_dir() / "work").mkdir(parents=True, exist_ok=True, mode=0o700)
    work = os.path.realpath(cache_dir() / "work")
    token = os.urandom(6).hex()
    scratch = f"{work}/stage-{token}"
    with _lock(work, lambda _: None):
        abandoned = _claim_abandoned(work)
        os.mkdir(scratch, 0o700)
        owner = os.open(scratch, os.O_RDONLY)
        fcntl.flock(owner, fcntl.LOCK_SH)
    stage = None
    try:
        for path, descriptor in abandoned:
            remove_tree(path)
            os.close(descriptor)
        stage = Stage(_place_stage(root, scratch, token))
        yield Workspace(stage, scratch, root)
    finally:
        # A journal that is still there could not be undone, and needs the stage.
        if not _journal_for(root, scratch).exists():
            _discard(stage, scratch, owner)
        os.close(owner)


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
    inner = f"{modules}/{_INNER}{token}"
    if not exists:
        os.mkdir(modules)
    with keeping_times(modules):
        os.mkdir(inner, 0o700)
    if not exists:
        Path(inner, _MADE_MODULES).touch()
    return inner


def _remove_inner(inner: str) -> None:
    modules = os.path.dirname(inner)
    made = os.path.exists(f"{inner}/{_MADE_MODULES}")
    with keeping_times(modules):
        remove_tree(inner)
    if made:
        with contextlib.suppress(OSError):
            os.rmdir(modules)


def _discard(stage: Stage | None, scratch: str, owner: int) -> None:
    if stage and stage.folder != scratch:
        _remove_inner(stage.folder)
    elif stage and stage.size > _LARGE:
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
