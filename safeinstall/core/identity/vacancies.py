"""Whether a place in a node_modules is nobody's, so that a new entry there would replace or hide no package."""

import os
from collections.abc import Callable
from pathlib import Path

from safeinstall.core.identity.index import PackageIndex
from safeinstall.files import is_within

_FOUND_BEFORE_A_FOLDER = (".js", ".json", ".node")  # Node takes `name.js` for the package `name`.


def is_vacant(place: str, asker: str, packages: PackageIndex, on_host: Callable[[str], str]) -> bool:
    """Whether nothing is at `place`, bar a link into the package in the folder `asker`."""
    holder = packages.folder_of(place)
    if holder and "/node_modules/" in holder:
        return False  # It is a package, or would come before those that the package around it now finds.
    stem, ending = os.path.splitext(place)
    hidden = _places_above(place)
    if ending in _FOUND_BEFORE_A_FOLDER:
        hidden += [stem, *_places_above(stem)]
    if any(os.path.lexists(on_host(other)) for other in hidden):
        return False
    staged = on_host(place)
    if os.path.islink(staged):
        return is_within(os.path.realpath(staged), on_host(asker))
    return not os.path.lexists(staged)


def _places_above(place: str) -> list[str]:
    """Return where Node goes on to look for the same name, if it finds nothing at `place`."""
    holder, _, name = place.rpartition("/node_modules/")
    return [os.path.join(folder, "node_modules", name) for folder in Path(holder).parents]
