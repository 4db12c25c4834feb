"""What the user's files are used as before the install, whatever they are called: the policy, hooks, a link's target.

Only the real disk is looked at. A change that would make one of these lead elsewhere must touch a step on its route.
"""

import errno
import os
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from safeinstall.core.delivery.git_files import paths_git_obeys, tracked_files
from safeinstall.core.delivery.guarded import HUSKY_FOLDER, is_obeyed, lends_name
from safeinstall.core.delivery.routes import upwards
from safeinstall.core.layout import Layout
from safeinstall.core.repository import Repository, repository_git_uses
from safeinstall.files import is_in_modules, is_within
from safeinstall.links import PathRoute, follow

_PARTS_OF_A_GIT_FOLDER = frozenset({"HEAD", "objects", "refs"})
_MOST_FOLDERS = 5000  # For a search that need not be whole. The project may be someone's home folder.
# No tool that runs as the user finds anything in such a folder either.
_OUT_OF_REACH = (errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.EPERM, errno.ELOOP, errno.ENAMETOOLONG)


class Alias(NamedTuple):
    """A path under which a file is found: its real one, or one through a link."""

    path: str
    shared: int  # How many characters at its end are the real path's. What comes before them is a link.


@dataclass
class RouteSet:
    """Some paths, each by where it leads and by the steps on the way."""

    destinations: set[str] = field(default_factory=set)
    steps: set[str] = field(default_factory=set)

    def add(self, route: PathRoute) -> None:
        self.destinations.add(route.destination)
        self.steps.update(route.steps)

    def root_of(self, path: str) -> str | None:
        """Return the innermost destination that holds `path`."""
        for above in upwards(path):
            if above in self.destinations:
                return above
        return None


class CheckoutLinks:
    """The links that are in the checkout."""

    def __init__(self) -> None:
        self.routes = RouteSet()
        self._by_destination: dict[str, list[str]] = {}
        self._by_step: dict[str, list[str]] = {}

    def add(self, link: str) -> None:
        route = follow(link)
        leads_back_up = is_within(link, route.destination)
        if leads_back_up and not is_obeyed(link):
            return  # It would give its name to all that lies around it.
        self.routes.add(route)
        self._by_destination.setdefault(route.destination, []).append(link)
        for step in route.steps:
            if not is_within(link, step):
                self._by_step.setdefault(step, []).append(link)

    def aliases_of(self, real: str) -> list[Alias]:
        """Return the real path, each link that leads through it, and each path that leads to it through links."""
        aliases = [Alias(real, len(real))]
        followed = set(self._by_step.get(real, ()))
        aliases += [Alias(link, 0) for link in sorted(followed)]
        for alias in aliases:  # It grows as links are found.
            for above in upwards(alias.path):
                below = alias.path[len(above) :]
                for link in self._by_destination.get(above, ()):
                    if link not in followed and lends_name(link, above, below):
                        followed.add(link)
                        aliases.append(Alias(link + below, min(alias.shared, len(below))))
        return aliases


@dataclass
class InUse:
    """The findings of one search."""

    policies: RouteSet = field(default_factory=RouteSet)
    git: RouteSet = field(default_factory=RouteSet)  # Its folders, hooks and configuration files.
    links: CheckoutLinks = field(default_factory=CheckoutLinks)
    repositories: list[Repository] = field(default_factory=list)  # Around the install's folders, and in them.
    bare_repositories: list[Repository] = field(default_factory=list)  # They track no file.
    module_folders: set[str] = field(default_factory=set)  # Each entry called node_modules that is in no other.
    _tracked: dict[Repository, frozenset[str] | None] = field(default_factory=dict)

    def is_tracked(self, real: str) -> bool:
        """Whether git tracks this file. A repository's index is read when it is first asked about."""
        for repository in self.repositories:
            if not is_within(real, repository.top):
                continue
            if repository not in self._tracked:
                self._tracked[repository] = tracked_files(repository)
            tracked = self._tracked[repository]
            if tracked is None:  # Any file that is there may be.
                return os.path.lexists(real) and not is_in_modules(real[len(repository.top) :])
            if real in tracked:
                return True
        return False


def find_in_use(layout: Layout, policy_files: Iterable[str], *, whole: bool) -> InUse:
    """Search the install's folders. Unless the search must be `whole`, it leaves out the depths of a huge tree."""
    found = InUse()
    for file in policy_files:
        found.policies.add(follow(file))
    for folder in layout.staged_folders:
        for repository in _repositories_around(folder):
            _add_repository(found, repository)

    _search(found, layout.staged_folders, whole=whole)
    _search_above(found, layout)
    repositories = [*found.repositories, *found.bare_repositories]
    for path in paths_git_obeys(repositories, layout.home):
        found.git.add(follow(path))
    if layout.repository:  # The project's scripts are lent this folder, even where it lies above the project.
        found.git.add(follow(layout.repository.top + HUSKY_FOLDER))
    git_folders = {folder for each in repositories for folder in (each.own, each.common)}
    _search(found, sorted(found.git.destinations - git_folders), whole=False)  # A hook is often a link to a source.
    return found


def _repositories_around(folder: str) -> Iterator[Repository]:
    repository = repository_git_uses(folder)
    while repository and repository.top != "/":
        yield repository
        repository = repository_git_uses(os.path.dirname(repository.top))


def _add_repository(found: InUse, repository: Repository | None) -> None:
    if repository and repository not in found.repositories:
        found.repositories.append(repository)


def _search(found: InUse, tops: Iterable[str], *, whole: bool) -> None:
    """Note the links, repositories and node_modules below `tops`, nearest first."""
    pending = deque(tops)
    searched = 0
    while pending and (whole or searched < _MOST_FOLDERS):
        searched += 1
        pending += _note_entries(found, pending.popleft())


def _search_above(found: InUse, layout: Layout) -> None:
    """Search the folders between the project and the top of its repository, and the dot folders in them."""
    repository = layout.repository
    if repository is None or layout.project is None or repository.top == layout.home:
        return
    dot_folders = []
    for above in upwards(os.path.dirname(layout.project)):
        if is_within(above, repository.top):
            for folder in _note_entries(found, above):
                if os.path.basename(folder).startswith(".") and not is_within(layout.project, folder):
                    dot_folders.append(folder)
    _search(found, dot_folders, whole=False)


def _note_entries(found: InUse, folder: str) -> list[str]:
    """Note what is directly in `folder`, and return the folders to search next."""
    try:
        with os.scandir(folder) as listing:
            entries = list(listing)
    except OSError as error:
        if error.errno not in _OUT_OF_REACH:
            raise
        return []
    if _PARTS_OF_A_GIT_FOLDER.issubset(entry.name for entry in entries):
        found.bare_repositories.append(Repository(folder, folder, folder))
    subfolders = []
    for entry in entries:
        if entry.name == ".git":
            _add_repository(found, repository_git_uses(folder))
        elif entry.name == "node_modules":
            found.module_folders.add(entry.path)
        elif entry.is_symlink():
            found.links.add(entry.path)
        elif entry.is_dir():
            subfolders.append(entry.path)
        if entry.name == "HEAD" and not entry.is_dir():  # A script could make a repository around it.
            for name in ("config", "commondir", "hooks"):
                found.git.add(follow(f"{folder}/{name}"))
    return subfolders
