"""What the dependencies in a manifest mean: which package `"name": "spec"` asks for."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import urlsplit

from safeinstall.core.identity.sources import Source, names_repository, without_login
from safeinstall.core.manifest import ALIAS_PREFIX, Manifest, table
from safeinstall.policy.findings import Package

_FIELDS = ("peerDependencies", "dependencies", "optionalDependencies")  # A later one wins.
_FIELDS_OF_A_WORKING_TREE = (*_FIELDS, "devDependencies")
_ANY_RELEASE = re.compile(rf"catalog:|{ALIAS_PREFIX}[\^~<>=*\d][^@]*\Z")  # A range: kept elsewhere, or with a prefix.


class Need(NamedTuple):
    """One dependency, as the manifest in `folder` has it."""

    name: str
    spec: str
    folder: str


class Candidate(NamedTuple):
    """A package that lies where a dependency is looked for."""

    package: Package
    source: Source | None
    folder: str


def needs_of(manifest: Manifest, folder: str, *, is_working_tree: bool) -> list[Need]:
    """Return what a package asks for."""
    specs = dict.fromkeys(table(manifest, "peerDependenciesMeta"), "*")
    for field in _FIELDS_OF_A_WORKING_TREE if is_working_tree else _FIELDS:
        for name, spec in table(manifest, field).items():
            specs[name] = "*" if _ANY_RELEASE.match(str(spec)) else str(spec)
    return [Need(name, spec, folder) for name, spec in specs.items()]


def choices_of(manifest: Manifest, folder: str) -> Iterator[Need]:
    """Yield a project's dependencies, and its overrides at any depth."""
    direct = {need.name: need for need in needs_of(manifest, folder, is_working_tree=True)}
    yield from direct.values()
    pending = list(table(manifest, "overrides").items())
    while pending:
        key, value = pending.pop()
        if isinstance(value, dict):
            pending += [(key if inner == "." else inner, spec) for inner, spec in value.items()]
        elif isinstance(value, str):
            referred_to = direct.get(value[1:]) if value.startswith("$") else None
            yield Need(name_in(key), referred_to.spec if referred_to else value, folder)


def is_met_by(need: Need, candidate: Candidate) -> bool:
    """Whether the candidate is the very package that is asked for, in any version."""
    spec = need.spec.strip()
    package, source = candidate.package, candidate.source
    if spec.startswith(ALIAS_PREFIX):
        return package.source == "registry" and package.name == name_in(spec.removeprefix(ALIAS_PREFIX))
    if spec.startswith(("file:", ".", "/")):
        path = os.path.normpath(os.path.join(need.folder, spec.removeprefix("file:")))
        return path == candidate.folder or (source is not None and source.is_local and path == source.place)
    if ":" not in spec and "/" not in spec:
        return package.source == "registry" and package.name == need.name
    return source is not None and _is_address_of(spec, package, source)


def _is_address_of(spec: str, package: Package, source: Source) -> bool:
    if source.type == "git":
        address = spec.partition("#")[0]
        return names_repository(address if ":" in address else f"github:{address}", source)
    if source.type != "url" or not spec.startswith(("http://", "https://")):
        return False
    if package.source == "registry":  # The manager may have put its own registry in the place of the one named.
        return urlsplit(source.place).path.endswith("/" + spec.split("/", 3)[-1])
    return source.place == without_login(spec)


def name_in(text: str) -> str:
    """Return the name in `name` or `name@range`."""
    return text[:1] + text[1:].partition("@")[0]
