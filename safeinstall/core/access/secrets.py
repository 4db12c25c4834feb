"""Which of the project's files read as empty, even to its own scripts."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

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
    links: Mapping[str, str]  # The dot files beside manifests that are links, each with the path that it leads to.

    def is_blank(self, path: str) -> bool:
        if self.policy.deny.read and path in self.places.patterns(self.policy.deny.read):
            return True
        if not self._has_secret_name(path) and not self._is_behind_secret_link(path):
            return False
        return not self._is_granted(path)

    def _has_secret_name(self, path: str) -> bool:
        known = knowledge()
        if self.places.project == self.places.home and path in self.places.patterns(known.credentials):
            return True
        name = os.path.basename(path)
        if not name.startswith((".", "id_")):
            return False  # A short cut for the bulk of a project: every name on the list starts so.
        return matches(name, known.project_secrets) and not matches(name, known.examples)

    def _is_behind_secret_link(self, path: str) -> bool:
        """Whether it is, for instance, the file that `.env` is a link to, whatever its own name."""
        for link, target in self.links.items():
            if target == path and self._has_secret_name(link) and not self._is_granted(link):
                return not matches(os.path.basename(path), knowledge().examples)
        return False

    def _is_granted(self, path: str) -> bool:
        """Whether the project, or a `file:` package that holds the path, may read it."""
        holders = [self.policy.project]
        for folder, grants in self.local_grants.items():
            if is_within(path, folder):
                holders.append(grants)
        return any(path in self.places.patterns((*grants.read, *grants.write)) for grants in holders)
