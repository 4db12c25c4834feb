"""Following a path through its links, one step at a time."""

import errno
import os
from collections.abc import Callable
from typing import NamedTuple

_MOST_LINKS = 40  # The kernel gives up after as many.
_LONGEST_PATH = 4096


class PathRoute(NamedTuple):
    """Where a path leads."""

    destination: str  # For a loop, which leads nowhere, it is the link at which the kernel would give up.
    steps: tuple[str, ...]  # The real path of each folder and link on the way, and of the destination.
    links: tuple[str, ...]  # Those of the steps that are links.
    is_loop: bool


def _as_it_is(real: str) -> str | None:
    return real


def follow(path: str, locate: Callable[[str], str | None] = _as_it_is) -> PathRoute:
    """Resolve an absolute path as the kernel would. `locate` says where to find the entry for a real path.

    Raises OSError for a way that is too long to look at, though the kernel could take it.
    """

    def link_text(real: str) -> str | None:
        entry = locate(real)
        return os.readlink(entry) if entry is not None and os.path.islink(entry) else None

    return follow_texts(path, link_text)


def follow_texts(path: str, link_text: Callable[[str], str | None]) -> PathRoute:
    """Like `follow`, in a file system of which only the links are known."""
    resolved = ""
    steps = []
    links: list[str] = []
    is_loop = False
    ahead = list(reversed(path.split("/")))
    while ahead:
        name = ahead.pop()
        if name in ("", "."):
            continue
        if name == "..":
            resolved = resolved.rpartition("/")[0]
            continue
        step = f"{resolved}/{name}"
        if len(os.fsencode(step)) >= _LONGEST_PATH:
            raise _cannot_follow(path)
        steps.append(step)
        text = link_text(step)
        if text is None:
            resolved = step
        elif len(links) == _MOST_LINKS:
            is_loop = True
            resolved = step
        else:
            links.append(step)
            if text.startswith("/"):
                resolved = ""
            ahead += reversed(text.split("/"))
    return PathRoute(resolved or "/", tuple(steps), tuple(links), is_loop)


def links_on_the_way(path: str) -> list[str]:
    """Return each link that opening `path` would follow, in order, by the real place of the link itself.

    Raises OSError for a loop, or a way too long to look at. `os.path.realpath` would give a wrong answer for those,
    so call this before trusting its answer for a path that a checkout has shaped.
    """
    route = follow(path if os.path.isabs(path) else f"{os.getcwd()}/{path}")
    if route.is_loop:
        raise _cannot_follow(path)
    return list(route.links)


def _cannot_follow(path: str) -> OSError:
    return OSError(errno.ELOOP, "Its links form a loop, or lead too far to be followed", path)
