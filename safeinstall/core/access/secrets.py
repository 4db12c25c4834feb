"""Which of the project's files read as empty, even to its own scripts."""

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from safeinstall.core.private_keys import KeyContent
from safeinstall.files import is_within
from safeinstall.policy.knowledge import knowledge, matches
from safeinstall.policy.model import Grants, Policy
from safeinstall.policy.places import Places


@dataclass(frozen=True)
class ProjectSecrets:
    """The stage asks this of every source file that it takes in, so a secret is never copied there."""

    places: Places
    policy: Policy
    local_grants: Mapping[str, Grants]  # Those of each `file:` package, by its folder.
    links: Mapping[str, str]  # The links beside manifests, each with the path that it leads to.
    key_content: Callable[[str], KeyContent]  # Looks into a file.
    with_tokens: Collection[str] = ()  # The real paths of the user's settings.

    def is_blank(self, path: str) -> bool:
        return self._is_secret(path) and not self.is_granted(path)

    def _is_secret(self, path: str) -> bool:
        if path in self.with_tokens:
            return True
        return self._has_secret_name(path) or self._is_behind_secret_link(path) or self._is_private_key(path)

    def _has_secret_name(self, path: str) -> bool:
        known = knowledge()
        if self.places.project == self.places.home and path in self.places.patterns(known.credentials):
            return True
        name = os.path.basename(path).lower()
        if has_source_name(name):
            return False  # A short cut for the bulk of a project.
        return matches(name, known.project_secrets) and not matches(name, known.examples)

    def _is_private_key(self, path: str) -> bool:
        """Whether it holds one, under any name, or has a key's name and is not known to hold only public ones."""
        name = os.path.basename(path).lower()
        if _is_source(name) or matches(name, knowledge().examples):
            return False
        content = self.key_content(path)
        if content == "unknown":
            return matches(name, knowledge().key_names)
        return content == "private"

    def _is_behind_secret_link(self, path: str) -> bool:
        """Whether it is, for instance, the file that `.env` is a link to, whatever its own name."""
        for link, target in self.links.items():
            if target == path and self._has_secret_name(link) and not self.is_granted(link):
                return not matches(os.path.basename(path), knowledge().examples)
        return False

    def is_granted(self, path: str) -> bool:
        """Whether the project, or a `file:` package that holds the path, may read it."""
        holders = [self.policy.project]
        for folder, grants in self.local_grants.items():
            if is_within(path, folder):
                holders.append(grants)
        return any(path in self.places.patterns((*grants.read, *grants.write)) for grants in holders)


def has_source_name(name: str) -> bool:
    """Whether a file of this name is taken for no secret, without a look into it."""
    return not name.startswith(".") and _is_source(name.lower())


def _is_source(name: str) -> bool:
    _, dot, ending = name.rpartition(".")
    return bool(dot) and ending in knowledge().source_endings
