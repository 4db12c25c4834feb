"""Our folders of pnpm's and Yarn's downloads, and lending them what the user's own hold."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from safeinstall.core.access.plan import PathRule
from safeinstall.core.stage.workspace import short_hash
from safeinstall.dirs import cache_dir

_LENT = "/run/safeinstall/lent"


class Lendable(NamedTuple):
    """A cache whose entries are files or folders that the manager never changes, only replaces."""

    shown: str  # Where the manager looks for it.
    own: str  # Ours. Its names are taken on trust, so each project has its own.
    users: Sequence[str]
    entries_in: Callable[[str], list[str]]  # Returns the entries of such a cache, as relative paths.
    is_wanted: Callable[[str], bool]


def caches_folder(manager: str) -> Path:
    return cache_dir() / manager


def project_cache(manager: str, root: str) -> str:
    """Return our folder for one project. The caller holds that project's lock."""
    folder = caches_folder(manager) / short_hash(root)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return os.path.realpath(folder)


@contextlib.contextmanager
def lend(cache: Lendable, scratch: str | None) -> Iterator[list[PathRule]]:
    """Yield the rules that show our cache, with a link to each entry that only the user's has. Those are read-only.

    With `scratch`, that folder takes the place of ours, which is then lent too.
    """
    os.makedirs(cache.own, exist_ok=True)
    _remove_links(cache)  # An install may have been killed.
    written = scratch or cache.own
    lenders = [cache.own] if scratch else []
    lenders += [os.path.realpath(folder) for folder in cache.users if os.access(folder, os.R_OK | os.X_OK)]
    rules = [PathRule(cache.shown, "writable", written)]
    for number, lender in enumerate(lenders):
        rules.append(PathRule(f"{_LENT}/{number}", "readable", lender))
        for entry in filter(cache.is_wanted, cache.entries_in(lender)):
            link = f"{written}/{entry}"
            if not os.path.lexists(link):
                os.makedirs(os.path.dirname(link), exist_ok=True)
                os.symlink(f"{_LENT}/{number}/{entry}", link)
    try:
        yield rules
    finally:
        if not scratch:
            _remove_links(cache)


def _remove_links(cache: Lendable) -> None:
    for entry in cache.entries_in(cache.own):
        if os.path.islink(f"{cache.own}/{entry}"):
            os.unlink(f"{cache.own}/{entry}")


def names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
