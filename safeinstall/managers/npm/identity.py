"""Naming a package by where it came from, never by an alias or the name that it gives itself."""

import os
import posixpath
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from safeinstall.managers.npm.invocation import Source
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
    """`unpacked` is false for a package that npm read from disk, whose name and address may be its own claims."""
    location = os.path.relpath(node.path, root) if not node.path.startswith(root + "/") else node.path[len(root) + 1 :]
    alias = folder_name(node.path)
    source = node.source
    if source is None and all(wanted.type != "registry" for wanted in node.wanted):
        source = next(iter(node.wanted), None)
    if source is None or source.type == "registry":
        package = Package(node.name, node.version, location=location)
    elif source.type == "url" and is_registry(source.place) and (release := _release_at(source.place, node)):
        package = Package(*release, location=location)
    elif source.type in ("git", "url"):
        package = Package(alias, node.version, "git" if source.type == "git" else "url", source.place, location)
    else:
        package = Package(alias, node.version, "file", "file:" + os.path.relpath(source.place, root), location)
    asked_for = {wanted.place for wanted in node.wanted} or {alias}
    if unpacked or package.key in asked_for or (source and source.place in asked_for):
        return package
    return Package(alias, node.version, "file", f"file:{location}", location)


def is_release_address(source: Source) -> bool:
    """Whether it is laid out as a registry's tarballs are."""
    return source.type == "url" and _TARBALL.search(unquote(urlsplit(source.place).path)) is not None


def _release_at(url: str, node: TreeNode) -> tuple[str, str] | None:
    """The name and version that a registry serves at `url`."""
    path = posixpath.normpath(unquote(urlsplit(url).path))
    if tarball := _TARBALL.search(path):
        return tarball["name"], tarball["version"]
    # A registry with a layout of its own. A scope and what follows it are one name.
    names = re.findall(r"(?:@[^/]+/)?[^/]+", os.path.dirname(path))
    asked_for = (wanted.place for wanted in node.wanted if wanted.type == "registry")
    return next(((name, node.version) for name in asked_for if name in names), None)
