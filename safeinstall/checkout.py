"""How far a clone or an unpacked archive reaches, and which of its links a path passes through.

Whoever made the checkout chose those links. A link anywhere else is the user's own.
"""

import errno
import os
from collections.abc import Collection, Mapping

from safeinstall.files import is_within

# Our files in a project, for the code that runs before the modules which read them are loaded.
PROJECT_POLICY = "safeinstall.yaml"
BEHAVIOUR_LOCK = "safeinstall.lock"

_MARKS = (".git", "package.json")
_MOST_LINKS = 40  # The kernel gives up after as many.
_LONGEST_PATH = 4096


def checkout_around(folder: str) -> str | None:
    """Return the outermost repository or package that holds `folder`, or else that folder itself.

    It is the outermost, since a checkout can put those marks in any of its own folders.
    The home folder is never a checkout, and neither is `/`.
    """
    home = os.path.realpath(os.path.expanduser("~"))
    folder = os.path.realpath(folder)
    if folder in (home, "/"):
        return None
    if is_within(home, folder):  # A CI job may keep its home in the checkout.
        return folder if _is_marked(folder) else None
    outermost = folder
    while not is_within(home, folder):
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


def _is_marked(folder: str) -> bool:
    return any(os.path.lexists(f"{folder}/{mark}") for mark in _MARKS)


def links_on_the_way(path: str) -> list[str]:
    """Return each link that opening `path` would follow, in order, by the real place of the link itself.

    Raises OSError for a loop, or a way too long to look at. `os.path.realpath` would give a wrong answer for those,
    so call this before trusting its answer for a path that a checkout has shaped.
    """
    links: list[str] = []
    resolved = "" if os.path.isabs(path) else os.getcwd().rstrip("/")
    ahead = list(reversed(path.split("/")))
    while ahead:
        name = ahead.pop()
        step = f"{resolved}/{name}"
        if len(links) > _MOST_LINKS or len(os.fsencode(step)) >= _LONGEST_PATH:
            raise OSError(errno.ELOOP, "Its links form a loop, or lead too far to be followed", path)
        if name in ("", "."):
            continue
        if name == "..":
            resolved = resolved.rpartition("/")[0]
        elif os.path.islink(step):
            links.append(step)
            text = os.readlink(step)
            if os.path.isabs(text):
                resolved = ""
            ahead += reversed(text.split("/"))
        else:
            resolved = step
    return links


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
