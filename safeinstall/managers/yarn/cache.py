"""Yarn's cache, which has a folder (Yarn 1) or an archive (Berry) for each package."""

import contextlib
import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from functools import cached_property

from safeinstall.core.access.plan import PathRule
from safeinstall.core.identity.tarballs import sole_hash
from safeinstall.core.tree import digest, remove_tree
from safeinstall.managers.stubbed.lockfile import LockedPackage
from safeinstall.managers.stubbed.own_cache import Lendable, lend, names_in

CACHE_FOLDER = "/run/safeinstall/cache/yarn"


class YarnCache:
    """What the two `PackageCache`s share. `own` is ours, and `users` those that it takes from."""

    shown_over: tuple[str, ...] = ()
    shown = ""

    def __init__(self, own: str, users: Sequence[str], *, prefers_cache: bool) -> None:
        self._own = own
        self._users = users
        self._prefers_cache = prefers_cache

    @contextlib.contextmanager
    def lent(self, packages: Sequence[LockedPackage], *, scratch: str | None) -> Iterator[list[PathRule]]:
        starts = {self._start_of(name) for package in packages for name in (package.name, *package.folder_names)}

        def is_wanted(entry: str) -> bool:
            """Offline, Yarn may choose any package that is there."""
            if entry.startswith("."):
                return False
            return self._prefers_cache or any(
                entry[: end + 1] in starts for end in range(len(entry)) if entry[end] == "-"
            )

        with lend(Lendable(self.shown, self._own, self._users, names_in, is_wanted), scratch) as rules:
            yield rules
        if os.path.isdir(f"{self._own}/.tmp"):  # Its clones name mirrors that have gone.
            remove_tree(f"{self._own}/.tmp")

    def _start_of(self, name: str) -> str:
        """Return how the name of a package's entry starts."""
        return f"{name.replace('/', '-')}-"

    def _entries_for(self, name: str, version: str) -> list[str]:
        start = self._start_of(name)
        return [path for entry, path in self._entries if entry.startswith(start) and f"-{version}-" in entry]

    @cached_property
    def _entries(self) -> list[tuple[str, str]]:
        """The name and path of each entry that is no link of ours. This is asked for once the fetch is done."""
        entries = [(name, f"{cache}/{name}") for cache in (self._own, *self._users) for name in names_in(cache)]
        return [(name, path) for name, path in entries if not path.startswith(self._own) or not os.path.islink(path)]


class ClassicCache(YarnCache):
    shown = f"{CACHE_FOLDER}/v6"

    def _start_of(self, name: str) -> str:
        return f"npm-{re.sub('[^@a-z0-9]+', '-', name).strip('-')}-"

    def vouches_for(self, package: LockedPackage) -> bool:
        """An entry's name is made of a lockfile's claims, so a release is compared with its registry's hash."""
        return package.source is not None and "/-/" not in package.source.place

    def hashes_of(self, package: LockedPackage) -> frozenset[str]:
        return sole_hash(package.integrity)

    def holds_modules(self, package: LockedPackage) -> bool:
        folders = []
        for name in package.folder_names:
            folders += [f"{entry}/node_modules/{name}" for entry in self._entries_for(name, package.version)]
        return not folders or any(os.path.lexists(f"{folder}/node_modules") for folder in folders)


class BerryCache(YarnCache):
    """With `has_strangers_archives`, Yarn also takes from a cache that a project which is not trusted has brought."""

    shown = f"{CACHE_FOLDER}/cache"

    def __init__(self, own: str, users: Sequence[str], *, prefers_cache: bool, has_strangers_archives: bool) -> None:
        super().__init__(own, users, prefers_cache=prefers_cache)
        self._has_strangers_archives = has_strangers_archives

    def vouches_for(self, package: LockedPackage) -> bool:
        """An archive's name has the hash of the address that Yarn made it from."""
        return not self._has_strangers_archives

    def hashes_of(self, package: LockedPackage) -> frozenset[str]:
        """They are of Yarn's own archives, since it keeps no tarball. No registry lists them."""
        if self._has_strangers_archives or package.source:
            return frozenset()
        return frozenset(f"zip-{digest(archive)}" for archive in self._entries_for(package.name, package.version))

    def holds_modules(self, package: LockedPackage) -> bool:
        archives = self._entries_for(package.name, package.version)
        return self._has_strangers_archives or not archives or any(map(_has_inner_modules, archives))


def _has_inner_modules(archive: str) -> bool:
    try:
        with zipfile.ZipFile(archive) as opened:
            return any("/node_modules/" in name for name in opened.namelist())
    except (OSError, zipfile.BadZipFile):
        return True
