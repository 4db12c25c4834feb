"""Which source a dependency's spec or a lockfile's address names, in the spelling that policies use."""

import os
import re

from safeinstall.core.identity.sources import FORGES, Source, without_login

LINK_PROTOCOLS = ("link:", "portal:")
_TARBALL_ENDINGS = (".tgz", ".tar", ".tar.gz")
_GIT_ADDRESS = re.compile(r"git(\+\w+)?://|ssh://|[\w.-]+@[\w.-]+:|https?://[^#]*\.git(#|\Z)")
_SHORTHAND = re.compile(r"((?P<forge>[a-z]+):)?(?P<path>[\w][\w.-]*/[\w.-]+?)(\.git)?")
_ON_A_FORGE = re.compile(
    r"(\w+://)?([^/@]*@)?(?P<domain>[\w.-]+)[:/](?P<path>[^/]+/[^/]+?)(\.git)?/?",
)
_FORGE_ARCHIVE = re.compile(
    r"https://(?P<host>[^/]+)/(?P<path>[^/]+/[^/]+)/(tar\.gz/|get/|-/archive/)(?P<commit>[0-9a-f]{40})\b.*"
)
_NAME_BEFORE_SPEC = re.compile(r"(@[\w.-]+/)?[\w.-]+@(?![\w-]+\.[\w.-]+:)")  # Not the user in `git@host.example:`.


def source_of(spec: str, folder: str) -> Source | None:
    """Return where a spec that is written in `folder` leads, or None if that is a registry or a workspace."""
    if "\0" in spec:
        return None
    if spec.startswith(LINK_PROTOCOLS):
        return Source("directory", _path(spec.partition(":")[2], folder))
    if spec.startswith(("file:", "./", "../", "/")) or spec in (".", ".."):
        return _local(spec.removeprefix("file:"), folder)
    address, _, ref = spec.partition("#")
    if _GIT_ADDRESS.match(spec):
        return repository_at(address)._replace(ref=_plain_ref(ref))
    if spec.startswith(("http://", "https://")):
        return _on_the_web(address, ref)
    shorthand = _SHORTHAND.fullmatch(address)
    if shorthand and (shorthand["forge"] or "github") in FORGES:
        return Source("git", f"{shorthand['forge'] or 'github'}:{shorthand['path']}", _plain_ref(ref))
    if ":" not in spec and spec.endswith(_TARBALL_ENDINGS):
        return _local(spec, folder)
    return None


def without_name(argument: str) -> str:
    """Return the spec in a command line's `name@spec`, or else the argument."""
    name = _NAME_BEFORE_SPEC.match(argument)
    return argument[name.end() :] if name else argument


def repository_at(address: str) -> Source:
    """Return the repository that git would go to."""
    url = address.removeprefix("git+")
    if url.startswith("/"):
        url = f"file://{url}"
    parts = _ON_A_FORGE.fullmatch(url)
    for shorthand, forge in FORGES.items():
        if parts and parts["domain"] == forge.domain:
            return Source("git", f"{shorthand}:{parts['path']}")
    return Source("git", f"git+{without_login(url)}")


def _on_the_web(address: str, ref: str) -> Source:
    """A forge's archive of a commit stands for that commit, and its page of a repository for the repository."""
    archive = _FORGE_ARCHIVE.fullmatch(address)
    for shorthand, forge in FORGES.items():
        if archive and archive["host"] == forge.archive_host:
            return Source("git", f"{shorthand}:{archive['path']}", archive["commit"])
    repository = repository_at(address)
    if not repository.place.startswith("git+") and not address.endswith(_TARBALL_ENDINGS):
        return repository._replace(ref=_plain_ref(ref))
    return Source("url", without_login(address))


def _plain_ref(ref: str) -> str:
    return ref.removeprefix("commit=").partition("&")[0]


def _local(path: str, folder: str) -> Source:
    return Source("file" if path.endswith(_TARBALL_ENDINGS) else "directory", _path(path, folder))


def _path(written: str, folder: str) -> str:
    path = re.sub(r"\A//(?=/)", "", written)
    return os.path.normpath(os.path.join(folder, os.path.expanduser(path)))
