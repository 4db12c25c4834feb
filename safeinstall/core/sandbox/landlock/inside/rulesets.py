"""Landlock: what the kernel itself lets the command and the supervisor do, whatever the supervisor decides.

A script may only start the programs of its view. The supervisor, which opens and changes files for it, may do no
more to them than the view allows.
"""

from __future__ import annotations

import os
from _stat import S_ISDIR
from _struct import Struct

from . import kernel, numbers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from .view import ViewMount

_ASK_FOR_VERSION = 1
_RULE_FOR_A_PATH = 1
_RULESET = Struct("QQQ")  # The rights over files and over ports that need a rule, and what is scoped.
_PATH_RULE = Struct("=Qi")  # The rights, and a descriptor.

# Rights over files.
_EXECUTE = 1 << 0
_WRITE_FILE = 1 << 1
_READ_FILE = 1 << 2
_READ_FOLDER = 1 << 3
_MAKE_DEVICES = 1 << 6 | 1 << 11
_MOVE_BETWEEN_FOLDERS = 1 << 13
_TRUNCATE = 1 << 14
_OF_THE_FIRST_ABI = (1 << 13) - 1
_OF_A_FILE = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_READ = _EXECUTE | _READ_FILE | _READ_FOLDER
_WRITE = (_OF_THE_FIRST_ABI | _MOVE_BETWEEN_FOLDERS | _TRUNCATE) & ~_MAKE_DEVICES

_BIND_AND_CONNECT_TCP = 3
_SIGNALS_AND_ABSTRACT_SOCKETS = 3

# The first ABI that has each.
_ABI_FOR_MOVES = 2
_ABI_FOR_TRUNCATE = 3
_ABI_FOR_TCP = 4
_ABI_FOR_SCOPES = 6


def kernel_abi() -> int:
    """Return the version of this kernel's Landlock. Raise OSError if it has none."""
    return kernel.call(numbers.LANDLOCK_CREATE_RULESET, None, 0, _ASK_FOR_VERSION)


def for_command(abi: int, mounts: Iterable[ViewMount], *, is_manager: bool) -> int:
    """Return the command's ruleset. A script's only calls that reach the kernel with a path are exec and chdir."""
    scoped = _SIGNALS_AND_ABSTRACT_SOCKETS if abi >= _ABI_FOR_SCOPES else 0
    ruleset = _create(abi, scoped)
    for mount in mounts:
        _allow(ruleset, abi, mount.source, _rights_in(mount) if is_manager else _EXECUTE | _READ_FILE)
    return ruleset


def confine_supervisor(abi: int, mounts: Iterable[ViewMount], own_folders: Iterable[bytes]) -> None:
    """Confine this process to the view, /proc and the folders that it keeps for itself."""
    if abi < _ABI_FOR_MOVES:
        return  # Under any ruleset of the first ABI, no file could be moved from one folder to another.
    ruleset = _create(abi, scoped=0)
    for mount in mounts:
        _allow(ruleset, abi, mount.source, _rights_in(mount))
    for folder in own_folders:
        _allow(ruleset, abi, folder, _WRITE)
    _allow(ruleset, abi, b"/proc", _READ_FILE | _READ_FOLDER | _WRITE_FILE)  # For the memory of the command's tasks.
    enforce(ruleset)


def enforce(ruleset: int) -> None:
    """Confine this process and all that it starts, for good."""
    kernel.call(numbers.LANDLOCK_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _rights_in(mount: ViewMount) -> int:
    return _WRITE if mount.is_writable or mount.is_device else _READ


def _known_rights(abi: int) -> int:
    rights = _OF_THE_FIRST_ABI
    if abi >= _ABI_FOR_MOVES:
        rights |= _MOVE_BETWEEN_FOLDERS
    if abi >= _ABI_FOR_TRUNCATE:
        rights |= _TRUNCATE
    return rights


def _create(abi: int, scoped: int) -> int:
    ports = _BIND_AND_CONNECT_TCP if abi >= _ABI_FOR_TCP else 0
    return kernel.call(
        numbers.LANDLOCK_CREATE_RULESET, _RULESET.pack(_known_rights(abi), ports, scoped), _RULESET.size, 0
    )


def _allow(ruleset: int, abi: int, path: bytes, rights: int) -> None:
    descriptor = os.open(path, os.O_PATH)
    try:
        if not S_ISDIR(os.fstat(descriptor).st_mode):
            rights &= _OF_A_FILE
        rule = _PATH_RULE.pack(rights & _known_rights(abi), descriptor)
        kernel.call(numbers.LANDLOCK_ADD_RULE, ruleset, _RULE_FOR_A_PATH, rule, 0)
    finally:
        os.close(descriptor)
