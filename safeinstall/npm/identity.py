"""Naming a package by where it came from, never by an alias or the name that it gives itself."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from safeinstall.npm.invocation import Source
from safeinstall.policy.findings import Package

# <registry>/<name>/-/<file>-<version>.tgz, where some registries repeat the scope before the file.
_TARBALL = re.compile(r"/(?P<name>(?:@[^/]+/)?(?P<base>[^/]+))/-/(?:@[^/]+/)?(?P=base)-(?P<version>\d[^/]*)\.tgz$")


@dataclass(frozen=True, slots=True)
class TreeNode:
    """One package in npm's tree: see `describe` in js/tree.js."""

    path: str
    name: str
    version: str
    integrity: str
    source: Source | None  # None where the lockfile leaves download addresses out.
    wanted: tuple[Source, ...]  # What its dependents asked for.
    bundler: str | None
    scripts: bool

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> Self:
        return cls(
            path=os.path.normpath(data["path"]),
            name=str(data["name"]),
            version=str(data["version"]),
            integrity=data["integrity"],
            source=Source(**data["source"]) if data.get("source") else None,
            wanted=tuple(Source(**source) for source in data["wanted"]),
            bundler=data["bundler"],
            scripts=data["scripts"],
        )


def folder_name(path: str) -> str:
    return path.rpartition("/node_modules/")[2] if "/node_modules/" in path else os.path.basename(path)


def identify(node: TreeNode, *, root: str, is_registry: Callable[[str], bool], unpacked: bool = True) -> Package:
    """`unpacked` is false for a package that npm read from disk, whose name is then its own claim."""
    location = os.path.relpath(node.path, root) if not node.path.startswith(root + "/") else node.path[len(root) + 1 :]
    alias = folder_name(node.path)
    source = node.source
    asked_for = [wanted.place for wanted in node.wanted if wanted.type == "registry"]
    if source is None and not asked_for and node.wanted:
        source = node.wanted[0]
    if source is None or source.type == "registry":
        name = node.name if unpacked or node.name in asked_for else next(iter(asked_for), alias)
        return Package(name, node.version, location=location)
    if source.type == "url" and is_registry(source.place):
        path = unquote(urlsplit(source.place).path)
        if tarball := _TARBALL.search(path):
            return Package(tarball["name"], tarball["version"], location=location)
        # A registry with a layout of its own.
        if name := next((each for each in asked_for if f"/{each}/" in path), ""):
            return Package(name, node.version, location=location)
    if source.type in ("git", "url"):
        return Package(alias, node.version, "git" if source.type == "git" else "url", source.place, location)
    return Package(alias, node.version, "file", "file:" + os.path.relpath(source.place, root), location)
