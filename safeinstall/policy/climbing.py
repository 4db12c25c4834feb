"""Paths such as `../shared`, which climb from a project to another part of its repository.

They mean the same in every clone. They may not leave the repository, and are no second name for the project, for git's
folder or for a home folder that a CI job keeps in the checkout.
"""

import os
from collections.abc import Iterator
from dataclasses import replace

from safeinstall.checkout import repository_around
from safeinstall.dirs import home_dir
from safeinstall.files import is_within
from safeinstall.policy.layers import PolicyLayer
from safeinstall.policy.model import Grants
from safeinstall.policy.places import Places, climbs
from safeinstall.policy.values import InvalidValue, KeyPath

_GRANT_LISTS = ("read", "write", "exec", "ignore")
_DENY_LISTS = ("read", "write", "exec")


def problem_with(path: str, project: str) -> InvalidValue | None:
    """Return why the policy of `project` cannot have this path, or None if it can."""
    if not climbs(path):
        return None
    project = os.path.realpath(project)
    places = Places(project, os.path.realpath(home_dir()))
    place = places.expand(path)
    top = repository_around(project)
    if top is None or not is_within(place, top):
        remedy = "Name the place itself, from ~/ or /. If this is a copy of a repository, run `git init` at its top."
        return InvalidValue(f"{path!r} climbs out of the project's repository.", remedy)
    if is_within(places.home, top) and (is_within(place, places.home) or is_within(places.home, place)):
        return InvalidValue(f"{path!r} leads to your home folder.", "Name the place itself, from ~/.")
    if ".git" in path.split("/"):
        return InvalidValue(f"{path!r} leads to a git folder.", "Write the repository's own as .git, as in .git/hooks.")
    if is_within(place, project) or project in places.patterns([path]):
        remedy = "Name what is needed beside it, such as ../shared, and the project's own files without `..`."
        return InvalidValue(f"{path!r} leads back to the project.", remedy)
    return None


def check_climbing(layer: PolicyLayer, project: str) -> None:
    """Raise InvalidValue at the first path that the project's own policy cannot have."""
    for where, path in _paths_in(layer):
        problem = problem_with(path, project)
        if problem:
            problem.where = where
            raise problem


def without_stray_grants(layer: PolicyLayer, project: str) -> PolicyLayer:
    """Return a layer that serves many projects, less the paths that this one's own policy could not grant."""
    entries = [replace(entry, grants=_without_stray_paths(entry.grants, project)) for entry in layer.packages]
    return replace(layer, packages=tuple(entries), project=_without_stray_paths(layer.project, project))


def _without_stray_paths(grants: Grants, project: str) -> Grants:
    def kept(paths: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(path for path in paths if problem_with(path, project) is None)

    return replace(
        grants, read=kept(grants.read), write=kept(grants.write), exec=kept(grants.exec), ignore=kept(grants.ignore)
    )


def _paths_in(layer: PolicyLayer) -> Iterator[tuple[KeyPath, str]]:
    """Yield each path of the layer, with the keys that lead to it."""
    yield from _paths_under(("project",), layer.project, _GRANT_LISTS)
    yield from _paths_under(("deny",), layer.deny, _DENY_LISTS)
    for entry in layer.packages:
        yield from _paths_under(("packages", entry.selector), entry.grants, _GRANT_LISTS)


def _paths_under(keys: KeyPath, section: object, lists: tuple[str, ...]) -> Iterator[tuple[KeyPath, str]]:
    for name in lists:
        for index, path in enumerate(getattr(section, name)):
            yield (*keys, name, index), path
