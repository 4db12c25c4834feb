"""pnpm's store. Ours is shown at the path of the user's, since pnpm records that path and purges a tree with another.

It takes from the user's the packages that a lockfile names. No script sees either.
"""

import contextlib
import os
from collections.abc import Iterator, Sequence

from safeinstall.checkout import checkouts_around
from safeinstall.core.access.plan import PathRule
from safeinstall.core.identity.tarballs import sole_hash
from safeinstall.core.tree import copy_file, mount_of, mount_point_of, walk_live
from safeinstall.dirs import home_dir
from safeinstall.files import is_within
from safeinstall.managers.pnpm.settings import PnpmSettings
from safeinstall.managers.pnpm.store_index import DatabaseIndex, FileIndex
from safeinstall.managers.stubbed.lockfile import LockedPackage
from safeinstall.managers.stubbed.own_cache import Lendable, caches_folder, lend, project_cache
from safeinstall.managers.stubbed.release import users_folder
from safeinstall.managers.stubbed.routing import CommandContext

METADATA_FOLDER = "/run/safeinstall/cache/pnpm"


class PnpmStore:
    """A `PackageCache`."""

    def __init__(self, context: CommandContext, settings: PnpmSettings, *, prefers_cache: bool) -> None:
        self._root = context.root
        self._version = "v10" if context.release and context.release.major == 10 else "v11"
        self.path = _store_path(context, settings.path("store-dir"))
        self._users = os.path.realpath(f"{self.path}/{self._version}")
        self.shown_over = (f"{self.path}/{self._version}",)
        # What a checkout could have filled must not reach the store that all projects use.
        is_in_checkout = any(is_within(self._users, checkout) for checkout in checkouts_around(context.root))
        self._is_shared = settings.is_users("store-dir") and not is_in_checkout
        self._takes_from_user = self._is_shared or settings.is_trusted
        default_cache = f"{users_folder(context.env, 'XDG_CACHE_HOME', '.cache')}/pnpm"
        self._users_metadata = (
            [_expanded(settings.path("cache-dir") or default_cache, self._root)] if prefers_cache else []
        )
        self._to_download: set[LockedPackage] = set()

    @contextlib.contextmanager
    def lent(self, packages: Sequence[LockedPackage], *, scratch: str | None) -> Iterator[list[PathRule]]:
        own = project_cache("pnpm", self._root)
        store = f"{os.path.realpath(caches_folder('pnpm'))}/shared" if self._is_shared else own
        store = f"{scratch or store}/{self._version}"
        os.makedirs(store, exist_ok=True)
        if scratch:
            os.mkdir(f"{scratch}/metadata")
        else:
            self._to_download = self._take_from_user(packages, store)
        metadata = Lendable(METADATA_FOLDER, f"{own}/metadata", self._users_metadata, _metadata_in, bool)
        with lend(metadata, scratch and f"{scratch}/metadata") as rules:
            yield [*rules, PathRule(self.shown_over[0], "writable", store)]

    def vouches_for(self, package: LockedPackage) -> bool:
        return package.source is not None or package in self._to_download

    def hashes_of(self, package: LockedPackage) -> frozenset[str]:
        return sole_hash(package.integrity)

    def holds_modules(self, package: LockedPackage) -> bool:
        return True  # The index does not say in a form that we read.

    def _take_from_user(self, packages: Sequence[LockedPackage], store: str) -> set[LockedPackage]:
        """Copy in each package that only the user's store has. Return those that neither has."""
        open_index = FileIndex if self._version == "v10" else DatabaseIndex
        missing = set()
        with contextlib.closing(open_index(store)) as ours, contextlib.closing(open_index(self._users)) as users:
            for package in packages:
                if not package.integrity or ours.has(package):
                    continue
                entry = users.read(package) if self._takes_from_user else None
                if entry is None:
                    missing.add(package)
                    continue
                for digest in users.digests_in(entry):
                    _take_file(self._users, store, f"files/{digest[:2]}/{digest[2:]}")
                ours.write(package, entry)
        return missing


def _store_path(context: CommandContext, configured: str | None) -> str:
    """Return the store that pnpm would use: in the home folder, if it can link from there to the project."""
    if configured:
        return _expanded(configured, context.root)
    pnpm_home = context.env.get("PNPM_HOME") or f"{users_folder(context.env, 'XDG_DATA_HOME', '.local/share')}/pnpm"
    if mount_of(os.path.realpath(pnpm_home)) == mount_of(context.root):
        return os.path.normpath(f"{pnpm_home}/store")
    top = mount_point_of(context.root)
    while not os.access(top, os.W_OK) and top != context.root:  # pnpm takes the topmost folder that it can write.
        top = os.path.join(top, os.path.relpath(context.root, top).partition("/")[0])
    return os.path.join(top, ".pnpm-store")


def _expanded(path: str, root: str) -> str:
    if path.startswith("~/"):
        path = f"{home_dir()}{path[1:]}"
    return os.path.normpath(os.path.join(root, path))


def _metadata_in(cache: str) -> list[str]:
    """Return the files of a cache in which pnpm keeps what registries have said of packages."""
    if not os.path.isdir(cache):
        return []
    entries = walk_live(cache, lambda entry: entry.name != "dlx")
    names = [entry.path[len(cache) + 1 :] for entry in entries if not entry.is_dir(follow_symlinks=False)]
    return [name for name in names if "metadata" in os.path.dirname(name)]


def _take_file(users: str, ours: str, name: str) -> None:
    """Copy one file, in its plain form and its executable one. A link would let pnpm write the user's."""
    for ending in ("", "-exec"):
        source, target = f"{users}/{name}{ending}", f"{ours}/{name}{ending}"
        if not os.path.isfile(source) or os.path.islink(source) or os.path.exists(target):
            continue
        os.makedirs(os.path.dirname(target), exist_ok=True)
        with contextlib.suppress(FileExistsError):
            copy_file(source, target)
