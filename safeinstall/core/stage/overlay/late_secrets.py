"""Catching a secret that came into the real project after we had looked, and so shows through a script's overlay."""

import os
from collections.abc import Callable, Iterator

from safeinstall.core.stage.overlay.mask import Mask
from safeinstall.core.stage.stage import Treatment
from safeinstall.core.tree import is_folder
from safeinstall.errors import StorageError
from safeinstall.files import is_within
from safeinstall.trace.events import Event

_REACH_CONTENT = frozenset({"read", "write", "create", "exec", "rename", "link"})
_MAY_HAVE_WORKED = ("ok", "EINTR")  # The second is also the result of a call whose process was killed in it.


class LateSecrets:
    """Checks each real file that a script opens, moves or links, so the cost follows what that touches."""

    def __init__(self, project: str, mask: Mask, treat: Callable[[str], Treatment]) -> None:
        self._project = project
        self._mask = mask
        self._treat = treat

    def refuse_any(self, events: list[Event]) -> None:
        """Raise if the script has reached one."""
        reached: set[str] = set()
        for event in events:
            if event.op in _REACH_CONTENT and event.result in _MAY_HAVE_WORKED:
                reached.update(self._sources_reached_by(event))
        for path in reached:
            if os.path.isfile(path) and not os.path.islink(path) and self._treat(path) != "copy":
                raise StorageError(
                    f"{path} was saved while the install ran, and a script opened it before it could be hidden.",
                    "Run the install again. If that script has a host grant, replace any secret in the file.",
                )

    def _sources_reached_by(self, event: Event) -> Iterator[str]:
        path = event.target if event.op == "link" else event.path
        if not self._shows_through(path):
            return
        yield path
        if event.op == "rename" and is_folder(path):
            for folder, _, names in os.walk(path):
                yield from filter(self._shows_through, (f"{folder}/{name}" for name in names))

    def _shows_through(self, path: str) -> bool:
        if not is_within(path, self._project) or "/node_modules/" in path.removeprefix(self._project):
            return False  # Packages hold what was published, and are shown as they are.
        return not self._mask.hides(path)
