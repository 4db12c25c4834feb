"""The hashes that registries have been seen to publish, kept so that no project has to ask twice."""

import contextlib
import hashlib
import json
import os

from safeinstall.core.identity.tarballs import RegistryRelease
from safeinstall.dirs import cache_dir


class ProvedReleases:
    """Failing to read or write this only costs time.

    Each release is a symbolic link whose text is its hashes: one system call reads it, and one writes it whole.
    Its name is a digest, since a registry's address may hold a token.
    """

    def __init__(self) -> None:
        self._folder = str(cache_dir() / "tarballs-v1")

    def hashes_of(self, release: RegistryRelease) -> frozenset[str]:
        try:
            return frozenset(os.readlink(self._path_of(release)).split())
        except OSError:
            return frozenset()

    def add(self, release: RegistryRelease, hashes: frozenset[str]) -> None:
        known = self.hashes_of(release)
        if hashes <= known:
            return
        path = self._path_of(release)
        with contextlib.suppress(OSError):
            if known:
                os.unlink(path)
            os.makedirs(self._folder, mode=0o700, exist_ok=True)
            os.symlink(" ".join(sorted(hashes)), path)

    def _path_of(self, release: RegistryRelease) -> str:
        return f"{self._folder}/{hashlib.sha256(json.dumps(release).encode()).hexdigest()[:32]}"
