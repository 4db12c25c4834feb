"""What a path's name says about it, by the lists in profiles/delivery.yaml. Nothing here looks at the project.

A `name` is a path below the top of a tree, and starts with a slash: `/web/.vscode/tasks.json`.
"""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property

from safeinstall.core.manifest import MANIFEST
from safeinstall.dirs import OUR_PREFIX, POLICY_AND_LOCK
from safeinstall.files import is_in_modules, is_within
from safeinstall.policy.knowledge import knowledge
from safeinstall.policy.load import load_profile_data
from safeinstall.policy.places import Patterns, Places

HUSKY_FOLDER = "/.husky/_"
# The other fields list names.
_PLAIN_FIELDS = frozenset({"hook_installers", "installer_commands", "script_runners", "bin_runners", "husky"})
_NAMED_LIKE_A_MODULE = re.compile(r"/[^/]+\.[cm]?[jt]s(?=/|\Z)")  # Node takes gulpfile.js/index.js for gulpfile.js.


class NameList:
    """One of the profile's lists of names. It is compiled on first use."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = tuple(patterns)

    def first_in(self, name: str) -> re.Match[str] | None:
        """Return the outermost part of `name` that the list has."""
        return self._expression.search(name)

    def has_file(self, name: str) -> bool:
        """Whether the list has the last part of `name`."""
        return self._expression.match(name, name.rindex("/")) is not None

    @cached_property
    def _expression(self) -> re.Pattern[str]:
        alternatives = []
        for pattern in self.patterns:
            expression = re.escape(pattern.removeprefix("/")).replace(r"\*", "[^/]*")
            if pattern.startswith("/"):
                expression = rf"(?<=\A/){expression}"
            alternatives.append(expression)
        return re.compile(rf"/(?:{'|'.join(alternatives)})(?=/|\Z)")


@dataclass(frozen=True)
class DeliveryLists:
    """The profile explains each field."""

    autorun: NameList
    hooks: NameList
    configuration_folders: NameList
    configuration_files: NameList
    data_files: NameList
    harmless: NameList
    sources: NameList
    lockfiles: NameList
    output: NameList
    leftovers: NameList
    git_hooks: NameList
    hook_installers: Mapping[str, list[str]]
    installer_commands: list[str]
    script_runners: list[str]
    bin_runners: list[str]
    husky: Mapping[str, list[str]]


@cache
def delivery_lists() -> DeliveryLists:
    """Return the lists, which are read on first use."""
    data = dict(load_profile_data("delivery"))
    for field in data.keys() - _PLAIN_FIELDS:
        data[field] = NameList(data[field])
    return DeliveryLists(**data)


def autorun_patterns() -> list[str]:
    """Return the names that git, editors, agents and CI are known to obey, spelled as a policy's paths are."""
    lists = delivery_lists()
    patterns = []
    for pattern in (*lists.autorun.patterns, *lists.hooks.patterns):
        patterns.append(pattern[1:] if pattern.startswith("/") else f"**/{pattern}")
    return patterns


def _above_modules(name: str) -> str:
    """Return `name` up to its first node_modules. Tools take no configuration from what is installed there."""
    return f"{name}/".partition("/node_modules/")[0].removesuffix("/")


def known_root(name: str) -> str | None:
    """Return the outermost part of `name` that git, an editor, an agent or CI is known to run or obey."""
    lists = delivery_lists()
    name = _above_modules(name)
    roots = []
    for known in (lists.autorun, lists.hooks):
        match = known.first_in(name)
        if match:
            roots.append(name[: match.end()])
    return min(roots, key=len, default=None)


def is_obeyed(link: str) -> bool:
    """Whether a link's own name makes configuration of all that lies behind it."""
    name = f"/{os.path.basename(link)}"
    return known_root(name) is not None or configuration_root(f"{name}/file", is_beside_manifest=False) is not None


def lends_name(link: str, destination: str, below: str) -> bool:
    """Whether what lies `below` a link's destination is also judged under the link's name.

    A link to a whole node_modules does not name what the manager installed there, unless tools obey the link itself.
    """
    if is_in_modules(below):
        return False
    if not destination.endswith("/node_modules") or is_obeyed(link):
        return True
    entry, _, inside = below.removeprefix("/").partition("/")
    if entry.startswith("."):
        return entry not in (".bin", *knowledge().hidden_lockfiles) and not entry.startswith(OUR_PREFIX)
    return not inside


def configuration_root(name: str, *, is_beside_manifest: bool) -> str | None:
    """Return the outermost part of a file's `name` that has the shape of configuration, unless it is harmless."""
    lists = delivery_lists()
    if name.endswith("/HEAD") and not is_in_modules(name):
        return _configuration_folder(name) or name  # It can make any folder a repository, whose `config` git obeys.
    output = lists.output.first_in(name)
    if output or is_in_modules(name):
        folders_above = name[: output.start()] if output else name
        return _configuration_folder(_above_modules(folders_above))

    folder, _, file = name.rpartition("/")
    root = _configuration_folder(folder)
    if root:
        return root
    if file == MANIFEST or lists.lockfiles.has_file(name) or lists.harmless.has_file(name):
        return None
    if not is_beside_manifest and lists.sources.has_file(name):
        return None
    if file.startswith(".") or lists.configuration_files.has_file(name):
        return name
    if is_beside_manifest and lists.data_files.has_file(name):
        return name
    return None


def _configuration_folder(name: str) -> str | None:
    """Return the outermost of these folders that is listed, whose name starts with a dot, or that stands for a file."""
    lists = delivery_lists()
    match = lists.configuration_folders.first_in(name) or re.search(r"/\.[^/]*", name)
    if match:
        return name[: match.end()]
    for module in _NAMED_LIKE_A_MODULE.finditer(name):
        if lists.configuration_files.has_file(module[0]) and not lists.harmless.has_file(module[0]):
            return name[: module.end()]
    return None


class GuardedFiles:
    """What the rules need in order to name an attempt as it is made. What is delivered is for `Destinations` to say."""

    def __init__(self, places: Places) -> None:
        self._places = places

    def is_ours(self, path: str) -> bool:
        """Whether it is the project's policy, behaviour lock or record, which no grant can open."""
        return path in self._ours

    def is_autorun(self, path: str) -> bool:
        """Whether an editor, an agent or CI is known to run or obey this file of the project."""
        return delivery_lists().autorun.first_in(_above_modules(self._name_of(path))) is not None

    def root_that_runs(self, path: str) -> str | None:
        """Return the part of `path` that is known to run by itself. husky's folder is judged by its content instead."""
        name = self._name_of(path)
        root = known_root(name)
        if root is None or root.endswith(HUSKY_FOLDER) or os.path.basename(name) == ".husky":
            return None
        return self._places.project + root

    def _name_of(self, path: str) -> str:
        project = self._places.project
        return path[len(project) :] if project and is_within(path, project) else ""

    @cached_property
    def _ours(self) -> Patterns:
        return self._places.patterns((*POLICY_AND_LOCK, f"node_modules/{OUR_PREFIX}*"))
