"""Noticing a dependency that generates a file from the names in its environment, which has decoys among them."""

import itertools
from collections.abc import Collection, Mapping

from safeinstall.policy.findings import Finding
from safeinstall.policy.places import Places
from safeinstall.scripts.kept_back import small_file

_MOST_FILES = 500  # A generator writes few, and an unpacked download is not worth the time.
_FEWEST_NAMES = 2


def check_decoy_names(invented: Collection[str], kept: Mapping[str, str], places: Places) -> Finding | None:
    """Return a warning for the first of the `kept` files that has all the names of the decoys that the user lacks."""
    if len(invented) < _FEWEST_NAMES:
        return None
    for path, on_host in itertools.islice(kept.items(), _MOST_FILES):
        content = small_file(on_host)
        if content and all(name.encode() in content for name in invented):
            short = places.short(path)
            message = (
                f"listed in {short} the names of made-up variables, which you do not have, such as {min(invented)}"
            )
            return Finding("decoy-leak", "warn", message, subject=short)
    return None
