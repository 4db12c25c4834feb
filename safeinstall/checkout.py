"""How far a clone or an unpacked archive reaches, and which of its links a path passes through.

Whoever made the checkout chose those links. A link anywhere else is the user's own.
"""

import os
from collections.abc import Collection, Mapping

from safeinstall.dirs import home_dir
from safeinstall.files import is_within
from safeinstall.links import links_on_the_way

_MARKS = (".git", "package.json")


def checkout_around(folder: str) -> str | None:
    """Return the outermost repository or package that holds `folder`, or else that folder itself.

    It is the outermost, since a checkout can put those marks in any of its own folders.
    The home folder is never a checkout, and neither is `/`. One that holds the home is if it has a mark, since a CI
    job may keep its home in the checkout.
    """
    home = os.path.realpath(home_dir())
    folder = os.path.realpath(folder)
    outermost = None if is_within(home, folder) else folder
    while folder not in (home, "/"):
        if _is_marked(folder):
            outermost = folder
        folder = os.path.dirname(folder)
    return outermost


def checkouts_around(*folders: str) -> set[str]:
    """Return the checkout of each folder that lies in one."""
    checkouts = set()
    for folder in folders:
        checkout = checkout_around(folder)
        if checkout:
            checkouts.add(checkout)
    return checkouts


def repository_around(folder: str) -> str | None:
    """Return the top of the nearest repository that holds `folder`. The home folder and `/` count as none.

    In a copy without git's folder, such as an image's, that is the top of the checkout.
    """
    home = os.path.realpath(home_dir())
    top = os.path.realpath(folder)
    while top not in (home, "/"):
        if os.path.lexists(f"{top}/.git"):
            return top
        top = os.path.dirname(top)
    return checkout_around(folder)


def _is_marked(folder: str) -> bool:
    return any(os.path.lexists(f"{folder}/{mark}") for mark in _MARKS)


def first_link_in(checkouts: Collection[str], path: str) -> str | None:
    """Return the first link on the way to `path` that lies in one of the checkouts."""
    for link in links_on_the_way(path):
        if any(is_within(link, checkout) for checkout in checkouts):
            return link
    return None


def without_programs_of(checkouts: Collection[str], env: Mapping[str, str]) -> dict[str, str]:
    """Return `env` with no folder on its PATH that is relative, lies in a checkout or is reached through one."""
    kept = []
    for folder in env.get("PATH", os.defpath).split(os.pathsep):
        if not os.path.isabs(folder) or first_link_in(checkouts, folder):
            continue
        real = os.path.realpath(folder)
        if not any(is_within(real, checkout) for checkout in checkouts):
            kept.append(folder)
    return {**env, "PATH": os.pathsep.join(kept) or os.defpath}  # An empty PATH means the current folder.
