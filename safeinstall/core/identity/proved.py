"""The tarballs that have been proved to be a registry's release, kept so that no project has to ask twice."""

import contextlib
import json
import os
from collections.abc import Iterable
from functools import cached_property

from safeinstall.core.identity.tarballs import RegistryRelease
from safeinstall.core.key import keyed_name, load_key
from safeinstall.dirs import cache_dir


class ProvedReleases:
    """Each proof is an empty file, whose name only a holder of our key can work out. Losing one only costs time."""

    def __init__(self) -> None:
        self._folder = str(cache_dir() / "tarballs-v1")

    def among(self, release: RegistryRelease, hashes: Iterable[str]) -> frozenset[str]:
        """Return those of the hashes that are known to be the release's."""
        return frozenset(each for each in hashes if os.path.exists(self._path_of(release, each)))

    def add(self, release: RegistryRelease, tarball_hash: str) -> None:
        with contextlib.suppress(OSError):
            os.makedirs(self._folder, mode=0o700, exist_ok=True)
            os.close(os.open(self._path_of(release, tarball_hash), os.O_CREAT | os.O_EXCL, 0o600))

    def _path_of(self, release: RegistryRelease, tarball_hash: str) -> str:
        name = keyed_name(self._key, "proved release", json.dumps([*release, tarball_hash]))
        return f"{self._folder}/{name}"

    @cached_property
    def _key(self) -> bytes:
        return load_key()
