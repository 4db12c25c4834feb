"""The places that packages come from: registries, git repositories, web addresses and local paths."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

SourceType = Literal["registry", "git", "url", "file", "directory"]

_DEFAULT_PORTS = {"http": 80, "https": 443}


class Source(NamedTuple):
    """Where a dependency comes from, in one spelling for each place."""

    type: SourceType
    # A registry package's name, an address without its login, `github:team/lib`, or an absolute path.
    place: str
    ref: str = ""  # The commit, branch or range of a git repository, or the exact version of a registry package.

    @property
    def is_remote(self) -> bool:
        return self.type in ("git", "url")

    @property
    def is_local(self) -> bool:
        return self.type in ("file", "directory")


class Forge(NamedTuple):
    """A git service that has a shorthand, as in `github:team/lib`."""

    domain: str
    archive_host: str


FORGES = {
    "github": Forge("github.com", "codeload.github.com"),
    "gitlab": Forge("gitlab.com", "gitlab.com"),
    "bitbucket": Forge("bitbucket.org", "bitbucket.org"),
    "gist": Forge("gist.github.com", "codeload.github.com"),
    "sourcehut": Forge("git.sr.ht", "git.sr.ht"),
}


@dataclass(frozen=True)
class Registries:
    """The addresses of the registries that the user has configured."""

    default: str
    by_scope: Mapping[str, str]
    built_in: str  # The manager's own default. In a lockfile it stands for whichever is configured.
    others: tuple[str, ...] = ()  # Those that the manager goes to only where a lockfile or a prefix names them.

    def for_package(self, name: str) -> str:
        scope = name.partition("/")[0]
        return self.by_scope.get(scope) or self.default

    def endpoints(self) -> tuple[str, ...]:
        """Return the `host:port` of each configured registry."""
        found = set()
        for address in (self.default, *self.by_scope.values(), *self.others):
            endpoint = endpoint_of(address)
            if endpoint:
                found.add(endpoint)
        return tuple(sorted(found))


@dataclass(frozen=True)
class Locked:
    """What the project's lockfile pins."""

    versions: frozenset[tuple[str, str]]  # Names and versions.
    commits: frozenset[tuple[str, str]]  # Each git dependency's address, as the lockfile spells it, and its commit.
    reread_tarballs: frozenset[str]  # Addresses whose manifests the manager must fetch, since the lockfile lacks them.

    def pins_commit(self, source: Source) -> bool:
        """Whether the lockfile has this very commit of this very repository."""
        addresses = [address for address, commit in self.commits if commit == source.ref]
        return any(names_repository(address, source) for address in addresses)


def endpoint_of(url: str) -> str | None:
    """Return `host:port`, or None for text that is no web address."""
    try:
        parts = urlsplit(url)
        port = _DEFAULT_PORTS[parts.scheme] if parts.port is None else parts.port
    except (ValueError, KeyError):
        return None
    host = parts.hostname
    if not host:
        return None
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def without_login(url: str) -> str:
    return re.sub(r"^(https?://)[^/?#\\]*@", r"\1", url)


def forge_of(place: str) -> Forge | None:
    return FORGES.get(place.partition(":")[0])


def git_host_of(source: Source) -> str | None:
    """Return the host of a git repository, or None for one on this machine."""
    forge = forge_of(source.place)
    if forge:
        return forge.domain
    address = re.match(r"git\+(?:\w+://)?(?:[^/@]*@)?(?P<host>\[[^]]*]|[^/:]*)", source.place)
    if address is None:
        return None
    return address["host"].strip("[]") or None


def leads_to(url: str, source: Source) -> bool:
    """Whether git, given `url`, would go to the repository that `source` names."""
    forge = forge_of(source.place)
    if forge is None:
        return source.place == f"git+{without_login(url)}"
    shorthand, _, path = source.place.partition(":")
    if shorthand == "gist":
        path = path.rpartition("/")[2]  # A gist's address leaves its owner out.
    start = r"(https://([^/@]*@)?|ssh://git@|git@)"
    return re.fullmatch(rf"{start}{re.escape(forge.domain)}[:/]{re.escape(path)}(\.git)?", url) is not None


def names_repository(address: str, source: Source) -> bool:
    """Like `leads_to`, for the further spellings that lockfiles and manifests use."""
    if address == source.place:
        return True
    url = address.removeprefix("git+")
    spellings = [url, url.removeprefix("ssh://")]
    if forge_of(source.place):
        spellings.append(url.replace("git://", "https://", 1))
    return any(leads_to(spelling, source) for spelling in spellings)
