"""Mounting the project's overlay. Doing that here serves every version of bubblewrap."""

from __future__ import annotations

import os

from .libc import call_libc

_MS_RDONLY = 1
_MS_NOSUID = 2
_MS_NODEV = 4
_MS_MOVE = 8192
_MNT_DETACH = 2
# `volatile` keeps it from flushing the whole disk as it ends.
_OPTIONS = b"userxattr,volatile,index=off"


def lay(target: bytes, lower: list[bytes], changes: bytes, inner_mounts: list[bytes], last_holds_others: bool) -> None:
    """Put an overlay in place of the mount at `target`, under those that lie in that, and unmount its layers.

    `changes` has the folders `upper` and `work`.
    """
    layers = list(lower)
    if last_holds_others:
        layers[-1] = _wrapped(lower[-1], changes)
    merged = _new_folder(changes, b"merged")
    _mount_overlay(merged, layers, 0, b"%s,upperdir=%s/upper,workdir=%s/work" % (_OPTIONS, changes, changes))
    for mount in inner_mounts:
        _move(mount, merged + mount[len(target) :])
    call_libc("umount2", target, _MNT_DETACH)
    _move(merged, target)
    for mount in (*lower, changes):  # The overlay holds on to them.
        call_libc("umount2", mount, _MNT_DETACH)


def _wrapped(layer: bytes, changes: bytes) -> bytes:
    """Return a read-only overlay of one layer alone. The kernel refuses a layer that holds another, but not this."""
    wrapper = _new_folder(changes, b"wrapper")
    empty = _new_folder(changes, b"empty")
    call_libc("mount", b"tmpfs", empty, b"tmpfs", _MS_RDONLY, None)
    _mount_overlay(wrapper, [layer, empty], _MS_RDONLY, b"userxattr")
    return wrapper


def _new_folder(parent: bytes, name: bytes) -> bytes:
    folder = os.path.join(parent, name)
    os.mkdir(folder)
    return folder


def _mount_overlay(place: bytes, layers: list[bytes], flags: int, options: bytes) -> None:
    options += b",lowerdir=" + b":".join(layers)
    call_libc("mount", b"overlay", place, b"overlay", flags | _MS_NOSUID | _MS_NODEV, options)


def _move(mount: bytes, place: bytes) -> None:
    call_libc("mount", mount, place, None, _MS_MOVE, None)
