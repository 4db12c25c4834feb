"""What every package manager's `Inputs` must say of the folders and repositories on this machine."""

import os
from collections.abc import Iterable

from safeinstall.checkout import checkouts_around, first_link_in
from safeinstall.core.identity.approval import local_repository_of
from safeinstall.core.identity.sources import Source
from safeinstall.core.manifest import INSTALL_EVENTS, read_json, table

_PROJECT_EVENTS = (*INSTALL_EVENTS, "prepublish", "preprepare", "prepare", "postprepare")


def chosen_by_user(places: Iterable[str], cwd: str, root: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the real paths, and the addresses of the local repositories, among the places that the user named.

    Where a link in the checkout leads is the checkout's choice, even if the user named that link.
    """
    paths = []
    repositories = []
    for place in places:
        is_repository = not os.path.isabs(place)
        path = local_repository_of(Source("git", place)) if is_repository else place
        if path is None or first_link_in(checkouts_around(cwd, root), path):
            continue
        paths.append(os.path.realpath(path))
        if is_repository:
            repositories.append(place)
    return tuple(paths), tuple(repositories)


def local_repositories(sources: Iterable[Source]) -> tuple[str, ...]:
    """Return each folder in which git may look for a git dependency: it tries the name with `.git` added too."""
    folders = []
    for source in sources:
        path = local_repository_of(source)
        if path:
            folder = path.rstrip("/").removesuffix("/.git")
            folders += [folder, f"{folder}.git"]
    return tuple(folders)


def has_project_scripts(folders: Iterable[str]) -> bool:
    """Whether one of the project's packages has a script that an install runs."""
    for folder in folders:
        scripts = table(read_json(f"{folder}/package.json"), "scripts")
        if any(scripts.get(event) for event in _PROJECT_EVENTS):
            return True
    return False
