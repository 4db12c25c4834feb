"""Whether the bytes that were unpacked are those of the release, address or file that they are named after."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from safeinstall.core.identity.sources import Source

# `disproved` is for bytes that are known to be something else. `unknown` is for those that nobody could be asked about.
Proof = Literal["proved", "unknown", "disproved"]

_ALGORITHMS = ("sha512-", "sha1-")  # The strongest first.


@dataclass(frozen=True, slots=True)
class Tarball:
    """One tarball that the package manager has unpacked, as it was seen and not as a lockfile describes it."""

    folder: str
    source: Source  # What was asked for. For a registry, `ref` is the version that it chose.
    address: str | None  # Where a web address led, once the manager had put its own registry in.
    registry: str | None  # The registry that chose it, if one was asked.
    was_downloaded: bool  # As opposed to being taken from a cache by its hash.
    hashes: frozenset[str]  # Of its bytes, each as `algorithm-base64`.
    nested_files: tuple[str, ...] = ()  # What it put into its own node_modules.


class RegistryRelease(NamedTuple):
    registry: str
    name: str
    version: str

    @property
    def usual_address(self) -> str:
        unscoped = self.name.rpartition("/")[2]
        return f"{self.registry.rstrip('/')}/{self.name}/-/{unscoped}-{self.version}.tgz"

    def is_at(self, address: str) -> bool:
        """Whether the address can only mean this release. Any other spelling may be the server's to interpret."""
        registry = self.registry.rstrip("/")
        with_scope_repeated = f"{registry}/{self.name}/-/{self.name}-{self.version}.tgz"
        if address in (self.usual_address, with_scope_repeated):
            return True
        folder, _, file = address.rpartition("/")
        return folder == f"{registry}/download/{self.name}/{self.version}" and file.isalnum()


class TarballQuestion(NamedTuple):
    """Are these the bytes that belong in this folder? The package manager finds out, from its cache if it can."""

    folder: str
    hashes: frozenset[str]
    address: str  # A web address or an absolute path.
    release: RegistryRelease | None  # None for a package that is known by its address.
    was_downloaded: bool = False
    is_needed: bool = True  # Something hangs on the answer, so it is worth a request.

    @property
    def address_settles(self) -> bool:
        """Whether bytes that came from the address are thereby proved."""
        return self.release is None or self.release.is_at(self.address)


class TarballAnswer(NamedTuple):
    folder: str
    served: frozenset[str] = frozenset()  # The hashes of what the address is known to have served.
    listed: frozenset[str] = frozenset()  # Those that the registry lists for the release.
    listed_address: str | None = None
    is_unlisted: bool = False  # The registry was reached, and has no such release.


def prove(question: TarballQuestion, answer: TarballAnswer) -> Proof:
    """Return what the answer shows about the bytes."""
    is_from_address = question.was_downloaded or not question.hashes.isdisjoint(answer.served)
    if is_from_address and (question.address_settles or question.address == answer.listed_address):
        return "proved"
    for algorithm in _ALGORITHMS:
        ours = _only(algorithm, question.hashes)
        listed = _only(algorithm, answer.listed)
        if ours and listed:
            return "disproved" if ours.isdisjoint(listed) else "proved"
    if answer.is_unlisted and not is_from_address:
        return "disproved"
    return "unknown"


def sole_hash(integrity: str) -> frozenset[str]:
    """Return the hash that a lockfile's `integrity` holds a tarball to. A choice of two holds it to neither."""
    hashes = frozenset(integrity.split())
    if not all(each.startswith(_ALGORITHMS) for each in hashes):
        return frozenset()
    candidates = strongest(hashes)
    return candidates if len(candidates) == 1 else frozenset()


def strongest(hashes: frozenset[str]) -> frozenset[str]:
    """Return the hashes of the strongest algorithm among them."""
    for algorithm in _ALGORITHMS:
        found = _only(algorithm, hashes)
        if found:
            return found
    return frozenset()


def _only(algorithm: str, hashes: frozenset[str]) -> frozenset[str]:
    return frozenset(each for each in hashes if each.startswith(algorithm))
