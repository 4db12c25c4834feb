"""Which project a record in node_modules belongs to.

A tree may move, and a checkout can copy any name, so neither a path nor a name settles that. A record vouches for what
scripts made, and so it belongs to a project that has the files from which they made it.
"""

import json
import os
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from safeinstall.core.key import keyed_name
from safeinstall.core.manifest import MANIFEST, read_json, table
from safeinstall.core.tree import describe
from safeinstall.files import is_within

# The fields of a manifest that change in the course of any project. The lockfile answers for the dependencies, and
# each script that ran is a source of its own.
_UNBOUND_FIELDS = frozenset({
    "version", "description", "scripts", "overrides",
    "dependencies", "devDependencies", "optionalDependencies", "peerDependencies",
})  # fmt: skip


class SourceUse(NamedTuple):
    """A file of the project that a script read, or with `script` one of the commands in that manifest."""

    path: str  # Relative to the project.
    script: str = ""


class RecordedSource(NamedTuple):
    """A source, and how it may look. The fields are a stored format."""

    path: str
    script: str
    as_read: str  # How it was when a script first used it.
    as_left: str  # How the latest install left it, which counts only in the folder of that install.


@dataclass(frozen=True)
class Provenance:
    """What a record says of its project. The fields are a stored format."""

    name: str  # From the project's manifest.
    folder: str  # Stands for the path at which the latest install ran.
    sources: Sequence[RecordedSource] = ()

    @classmethod
    def from_json(cls, data: Any) -> Self:
        return cls(data["name"], data["folder"], [RecordedSource(*source) for source in data["sources"]])


class ProjectIdentity:
    """A real project, as a record describes it. Its place and content appear only as hashes made with `key`."""

    def __init__(self, project: str, key: bytes) -> None:
        self._project = project
        self._key = key
        self._folder = self._hashed(project)

    def is_folder_of(self, provenance: Provenance) -> bool:
        return provenance.folder == self._folder

    def is_named_in(self, provenance: Provenance) -> bool:
        return provenance.name == _name_in(self._project)

    def changed_sources(self, provenance: Provenance) -> list[str]:
        """Return the paths of the sources that this project has otherwise, or not at all."""
        changed = set()
        for source in provenance.sources:
            state = self._state_of(SourceUse(source.path, source.script), self._project)
            is_as_left = self.is_folder_of(provenance) and state == source.as_left
            if state != source.as_read and not is_as_left:
                changed.add(source.path)
        return sorted(changed)

    def provenance(
        self, earlier: Provenance | None, used: Iterable[SourceUse], *, staged: str, touched: Container[str]
    ) -> Provenance:
        """Return the provenance after the install that is `staged` in that folder.

        Its scripts have `used` these sources, and changed or removed the `touched` paths. What earlier scripts made may
        still be in the tree, so their sources stay.
        """
        as_read = {}
        for source in earlier.sources if earlier else ():
            as_read[SourceUse(source.path, source.script)] = source.as_read
        sources = []
        for use in sorted({*as_read, *used}):
            before = after = self._state_of(use, self._project)
            if use.path in touched or os.path.lexists(f"{staged}/{use.path}"):
                after = self._state_of(use, staged)
            sources.append(RecordedSource(use.path, use.script, as_read.get(use, before), after))
        return Provenance(_name_in(staged), self._folder, sources)

    def _state_of(self, use: SourceUse, root: str) -> str:
        """Return a hash of where the path leads from `root`, and of what is there. Nothing outside `root` is read."""
        real = os.path.realpath(f"{root}/{use.path}")
        if not is_within(real, root):
            return self._hashed("outside")
        content: object
        if use.script:
            content = table(read_json(real), "scripts").get(use.script)
        elif os.path.basename(use.path) == MANIFEST:
            content = {field: value for field, value in read_json(real).items() if field not in _UNBOUND_FIELDS}
        else:
            content = describe(real)
        return self._hashed([real.removeprefix(root), content])

    def _hashed(self, value: object) -> str:
        text = json.dumps(["provenance", value], sort_keys=True)
        return keyed_name(self._key, "provenance", text)


def _name_in(root: str) -> str:
    return str(read_json(f"{root}/{MANIFEST}").get("name", ""))
