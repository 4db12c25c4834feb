"""Reading the lockfile and its neighbours: the user's real ones, or those in the stage or a copy of it."""

from collections.abc import Sequence
from functools import lru_cache

from safeinstall.core.tree import is_plain_path
from safeinstall.errors import ManagerError
from safeinstall.managers.stubbed.dialect import Dialect, OnHost
from safeinstall.managers.stubbed.documents import read_text
from safeinstall.managers.stubbed.lockfile import LockedPackage


def plain_files(on_host: OnHost) -> OnHost:
    """Return the same, but refusing a link, which the project's code or a script could have made to any file."""

    def checked(path: str) -> str:
        if not is_plain_path(on_host(path)):
            raise ManagerError(f"{path} was replaced by a link during the install.", "See which code does that.")
        return on_host(path)

    return checked


def real_files(path: str) -> str:
    """An `OnHost` for the user's real files."""
    return path


def read_lockfile(dialect: Dialect, on_host: OnHost) -> list[LockedPackage]:
    name = dialect.files.lockfile
    text = read_text(on_host(f"{dialect.context.root}/{name}"), shown_as=name)
    return [] if text is None else list(_parsed(dialect, text))


@lru_cache(maxsize=4)  # An install reads the same large file several times.
def _parsed(dialect: Dialect, text: str) -> Sequence[LockedPackage]:
    return dialect.parse_lockfile(text)


def locked_so_far(dialect: Dialect) -> list[LockedPackage]:
    """Return the packages in the project's real lockfile. One with a merge conflict has none: the manager mends it."""
    try:
        return read_lockfile(dialect, real_files)
    except ManagerError:
        return []
