"""Finding the manifests and lockfiles of the project that a dependency's script can read."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from safeinstall.core.tree import is_plain_file
from safeinstall.dirs import OUR_PREFIX


def read_manifests(own: Iterable[str], modules: Iterable[str], on_host: Callable[[str], str]) -> dict[str, bytes]:
    """Return by path the project's `own` manifests, and the dot files that the manager keeps in each node_modules.

    `on_host` says where a path is in the stage. Scripts shape that, so no link is followed.
    """
    paths = list(own)
    for folder in sorted(modules):
        for name in sorted(os.listdir(on_host(folder))):
            if name.startswith(".") and not name.startswith(OUR_PREFIX):
                paths.append(f"{folder}/{name}")
    return {path: Path(on_host(path)).read_bytes() for path in paths if is_plain_file(on_host(path))}
