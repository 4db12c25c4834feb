"""What a script may delete from a granted folder outside the project, which other projects use too.

A script cannot see those projects, so it may take their files for unused ones. Writing a file anew is no deletion.
"""

import os
from collections.abc import Callable, Collection

from safeinstall.core.delivery.guarded import delivery_lists
from safeinstall.core.delivery.routes import Arrival, upwards
from safeinstall.files import is_within


def ungranted_deletion(arrival: Arrival, granted: Collection[str], on_host: Callable[[str], str]) -> str | None:
    """Return the file or folder that goes with this removal, unless it is a leftover or a grant names it.

    `granted` are the real paths that the script's package may write.
    """
    real = arrival.real
    around = [path for path in granted if is_within(real, path)]
    if arrival.staged is not None or not around or real in around:
        return None
    shared_folder = min(around, key=len)
    if delivery_lists().leftovers.first_in(real[len(shared_folder) :]):
        return None
    deleted = real
    for above in upwards(os.path.dirname(real)):
        if above == shared_folder or os.path.isdir(on_host(above)):
            break
        deleted = above
    # The grant of a folder does not say that anything in it will go. One of the very thing that goes does.
    if any(is_within(path, deleted) for path in around):
        return None
    return deleted
