"""The protected files in a folder that is shown without them: one beside the project, or that of a granted tool."""

import os
from collections.abc import Iterator, Sequence

from safeinstall.core.access.facts import ProjectFacts
from safeinstall.core.protected import ProtectedPaths
from safeinstall.core.tree import is_folder
from safeinstall.files import is_in_modules, is_within
from safeinstall.policy.model import Grants
from safeinstall.policy.places import climbs


class HiddenSecrets:
    """Only a grant that names a secret, or that does not climb, shows it. None shows a git folder."""

    def __init__(self, project: ProjectFacts, grants: Grants, protected: ProtectedPaths) -> None:
        places = project.layout.places
        patterns = (*grants.read, *grants.write)
        climbing = [pattern for pattern in patterns if climbs(pattern)]
        self._protected = protected.without_grants
        self._granted = [grant.path for grant in (*project.granted_reads, *project.granted_writes)]
        self._climbing = places.patterns(climbing)
        self._shown_whole = places.patterns(pattern for pattern in patterns if pattern not in climbing)
        self._names = [places.patterns([pattern]) for pattern in climbing if os.path.basename(pattern).strip("*")]

    def find(self, tool_paths: Sequence[str]) -> frozenset[str]:
        """Return what the script's climbing grants and its tools' files and folders are shown without."""
        tops = [path for path in self._granted if path in self._climbing]
        # An installed package holds what was published, and is no place for the user's secrets.
        tops += [path for path in tool_paths if not is_in_modules(path)]
        found: set[str] = set()
        for top in tops:
            found.update(self._protected_in(top))
        return frozenset(found)

    def _protected_in(self, top: str) -> Iterator[str]:
        pending = [top]
        while pending:
            path = pending.pop()
            protection = self._protected.protection_of(path)
            if protection == "secret" and self._is_opened(path):
                continue
            if protection and not (protection == "secret" and self._leads_to_grant(path)):
                yield path
            elif is_folder(path) and os.path.basename(path) != "node_modules":
                pending += _entries_of(path)

    def _is_opened(self, secret: str) -> bool:
        return secret in self._shown_whole or any(name.root_of(secret) == secret for name in self._names)

    def _leads_to_grant(self, folder: str) -> bool:
        return any(path != folder and is_within(path, folder) for path in self._granted)


def _entries_of(folder: str) -> list[str]:
    try:
        return [f"{folder}/{name}" for name in os.listdir(folder)]
    except OSError:
        return []  # The script cannot list it either.
