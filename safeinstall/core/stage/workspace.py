"""One install's hold on a project: the lock, the recovery from a crash, and the stage's birth and removal.

Each install has a scratch folder in our cache, which it keeps locked while it lives. The stage is that same folder,
unless the project is on another mount: then it is an inner stage, inside node_modules. The names of the scratch
folder, the inner stage and the journal all end in the install's random token.
"""

import contextlib
import errno
import hashlib
import os
import shutil
import subprocess
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from safeinstall.core.stage import commit
from safeinstall.core.stage.changes import Change
from safeinstall.core.stage.projects import (
    journals_folder,
    journals_of,
    locks_folder,
    made_modules_note,
    note_whereabouts,
)
from safeinstall.core.stage.recovery import recover
from safeinstall.core.stage.stage import Stage
from safeinstall.core.tree import (
    is_folder,
    keeping_times,
    mount_of,
    remove_tree,
    set_times,
    status_of,
    system_env,
)
from safeinstall.dirs import OUR_PREFIX, cache_dir, our_folders
from safeinstall.errors import StorageError
from safeinstall.locks import FileLock

_INNER_STAGE = f"{OUR_PREFIX}-stage-"
_LARGE_STAGE = 3000  # After a commit, a stage with more files is deleted once we have returned.


def short_hash(text: str) -> str:
    """Return 16 hexadecimal digits that stand for `text` in a file's name."""
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


class Workspace:
    """The folders in which one install works, and the way to commit what it did there."""

    def __init__(self, stage: Stage, scratch: str, root: str) -> None:
        self.stage = stage
        self.scratch = scratch  # For sandboxes' own files. Never inside the project.
        self.committed = False
        self._root = root
        self._removals: list[threading.Thread] = []

    def remove_later(self, folders: Iterable[str]) -> None:
        """Remove a script's folders while the next script starts."""
        removal = threading.Thread(target=_try_to_remove, args=[list(folders)], name="removal")
        removal.start()
        self._removals.append(removal)

    def wait_for_removals(self) -> None:
        while self._removals:
            self._removals.pop().join()

    def commit(self, changes: Sequence[Change]) -> None:
        """Make all of `changes` in the real folders, or else raise and make none."""
        staged_times = self._staged_modules_times(changes)
        commit.commit(changes, root=self._root, stage=self.stage.folder, journal=_journal_for(self._root, self.scratch))
        self.committed = True
        for folder, status in staged_times.items():
            with contextlib.suppress(OSError):  # See `keeping_times`.
                set_times(folder, status)

    def _staged_modules_times(self, changes: Sequence[Change]) -> dict[str, os.stat_result]:
        """Return the status of the staged twin of each real node_modules whose entries `changes` move."""
        parents = {os.path.dirname(change.real) for change in changes}
        times = {}
        for folder in parents:
            if not folder.endswith("/node_modules"):
                continue
            status = status_of(self.stage.path(folder))
            if status is not None:
                times[folder] = status
        return times


def _try_to_remove(folders: Iterable[str]) -> None:
    """They hold little as a rule, so starting `rm` would take longer than the work. What stays goes with the stage."""
    for folder in folders:
        with contextlib.suppress(RecursionError):
            shutil.rmtree(folder, ignore_errors=True)


def _journal_for(root: str, scratch: str) -> Path:
    return journals_folder() / f"{short_hash(root)}-{_token_of(scratch)}.json"


def _token_of(name: str) -> str:
    return name.rpartition("-")[2]


@contextlib.contextmanager
def locked(roots: Sequence[str], notice: Callable[[str], None]) -> Iterator[bool]:
    """Wait for other installs in these folders, then put right what a crashed one left.

    Yields whether it did either, in which case what the caller has read of the project may be out of date.
    """
    disturbed = False

    def on_wait() -> None:
        nonlocal disturbed
        if not disturbed:
            notice("waiting for another install in this project to end")
        disturbed = True

    locks = _make_own_folder(locks_folder())
    with contextlib.ExitStack() as held:
        for root in sorted(set(roots)):  # In one order, so that two installs never wait for each other.
            lock_file = Path(locks, short_hash(root))
            held.enter_context(FileLock(lock_file, create=True, on_wait=on_wait))
            note_whereabouts(lock_file, root)
            # This one holds for other users too. But the folder may be yet to be made, and NFS locks only files.
            with contextlib.suppress(OSError):
                held.enter_context(FileLock(root, on_wait=on_wait))
            if _recover(root, notice):
                disturbed = True
        yield disturbed


def was_interrupted(root: str) -> bool:
    """Whether a commit in `root` is unfinished. Call it while no install runs there."""
    return bool(journals_of(short_hash(root)))


def _recover(root: str, notice: Callable[[str], None]) -> bool:
    """Clear up after any install that crashed in `root`. Return whether there was a commit to undo."""
    for half_written in journals_folder().glob(f".{short_hash(root)}-*"):
        half_written.unlink()
    journals = journals_of(short_hash(root))
    for journal in journals:
        recover(journal, root, notice)
    _remove_inner_stages(root)
    return bool(journals)


def _make_own_folder(folder: Path) -> str:
    """Make a private folder for our files if it is missing, check that we can write there, and return its real path."""
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError as error:
        if error.errno == errno.ENOSPC:
            raise
        raise _cannot_keep_files(folder, error.strerror or "it cannot be made") from None
    if not os.access(folder, os.W_OK):
        raise _cannot_keep_files(folder, "it is read-only")
    return os.path.realpath(folder)


def _cannot_keep_files(folder: Path, problem: str) -> StorageError:
    return StorageError(
        f"safeinstall cannot keep its files in {folder.parent} ({problem}).",
        "Point XDG_STATE_HOME and XDG_CACHE_HOME at folders that you can write.",
    )


@contextlib.contextmanager
def open_workspace(root: str) -> Iterator[Workspace]:
    """Yield a workspace with an empty stage, and remove it afterwards. The caller holds `locked` for `root`."""
    work = _work_folder()
    sweep_stages()  # First, since what it removes may be what fills the disk.
    token = os.urandom(6).hex()
    scratch = f"{work}/stage-{token}"
    with _lock_work_folder(work):
        os.mkdir(scratch, 0o700)
        ownership = FileLock(scratch, shared=True)
    with ownership:
        workspace = None
        try:
            # CI jobs often keep our folders in the project, whose scripts must not see the key, a cache or a shim.
            stage = Stage(_place_stage(root, scratch, token), hidden=our_folders())
            workspace = Workspace(stage, scratch, root)
            yield workspace
        finally:
            if workspace is not None:
                workspace.wait_for_removals()
            # A journal that is still there could not be undone, and needs the stage.
            if not _journal_for(root, scratch).exists():
                _remove_inner_stages(root)
                if workspace is not None and _is_slow_to_remove(workspace):
                    _remove_in_background(scratch, ownership)
                else:
                    remove_tree(scratch)


def _work_folder() -> str:
    return _make_own_folder(cache_dir() / "work")


def _lock_work_folder(work: str) -> FileLock:
    """Take the lock that is held between making a scratch folder and locking it, when it would look abandoned."""
    return FileLock(f"{work}.lock", create=True)


def sweep_stages() -> None:
    """Remove the scratch folders that installs which have died left behind."""
    work = _work_folder()
    with _lock_work_folder(work):
        abandoned = _claim_abandoned(work)
    for path, lock in abandoned.items():
        # What cannot be swept must not stop every later install.
        with lock, contextlib.suppress(StorageError):
            remove_tree(path)


def _claim_abandoned(work: str) -> dict[str, FileLock]:
    """Lock each folder in `work` that no install holds and no journal needs, and return the locks by path."""
    needed_tokens = {_token_of(journal.stem) for journal in journals_folder().glob("*.json")}
    claimed = {}
    for name in os.listdir(work):
        if _token_of(name) in needed_tokens:
            continue
        path = f"{work}/{name}"
        with contextlib.suppress(OSError):  # It is in use, or has just gone.
            claimed[path] = FileLock(path, patience=0)
    return claimed


def _place_stage(root: str, scratch: str, token: str) -> str:
    """Return a folder for the stage: on the mount of node_modules if it can be, so that a commit only renames."""
    modules = f"{root}/node_modules"
    has_modules = os.path.lexists(modules)
    can_hold_stage = is_folder(modules) if has_modules else os.access(root, os.W_OK)
    if not can_hold_stage or mount_of(modules) == mount_of(scratch):
        return scratch
    if not has_modules:
        note = made_modules_note(short_hash(root))
        _make_own_folder(note.parent)
        note.touch()  # First, so that no kill can leave the folder unaccounted for.
        os.mkdir(modules)
    inner_stage = f"{modules}/{_INNER_STAGE}{token}"
    with keeping_times(modules):
        os.mkdir(inner_stage, 0o700)
    return inner_stage


def _remove_inner_stages(root: str) -> None:
    """Remove every stage in the root's node_modules, and node_modules too if it was there for a stage alone."""
    modules = f"{root}/node_modules"
    names = os.listdir(modules) if is_folder(modules) else []
    for name in names:
        if name.startswith(_INNER_STAGE):
            with keeping_times(modules):
                remove_tree(f"{modules}/{name}")
    note = made_modules_note(short_hash(root))
    if note.exists():
        with contextlib.suppress(OSError):  # It stays if packages were committed to it.
            os.rmdir(modules)
        note.unlink()


def _is_slow_to_remove(workspace: Workspace) -> bool:
    """Whether the scratch folder holds a committed stage so large that the user should not wait for its removal."""
    if not workspace.committed or workspace.stage.folder != workspace.scratch:
        return False
    return workspace.stage.size > _LARGE_STAGE


def _remove_in_background(scratch: str, ownership: FileLock) -> None:
    """Start a process that removes `scratch` and outlives us. Should it fail, the next run sweeps."""
    trash = f"{os.path.dirname(scratch)}/trash-{_token_of(scratch)}"
    os.rename(scratch, trash)
    subprocess.Popen(
        ["rm", "-rf", "--", trash],
        env=system_env(),
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=[ownership.descriptor],  # It inherits our lock, so that other runs leave the folder to it.
        start_new_session=True,
    )
