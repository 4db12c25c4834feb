"""What one sandbox changed. A backend reports it, and the review judges it."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Protocol

from safeinstall.trace.events import Event


@dataclass
class FileChanges:
    """Each changed path as the sandbox saw it, with where it is on the host. That may lie behind a link by now."""

    kept: dict[str, str] = field(default_factory=dict)
    dropped: dict[str, str] = field(default_factory=dict)  # In throwaway folders.
    now_links: list[str] = field(default_factory=list)  # Granted paths that were replaced by links.


@dataclass(frozen=True)
class Layers:
    """Host folders that a sandbox sees as one, at `target`. What it changes there goes to `changes`/upper."""

    target: str
    lower: tuple[str, ...]  # The uppermost first. The last is the user's real folder.
    changes: str  # It has two empty folders, `upper` and `work`.


class ProjectWatch(Protocol):
    """Finds what one of the project's own scripts changes in the project, without looking at all of that."""

    @property
    def project(self) -> str:
        """The project's real path."""

    @property
    def layers(self) -> Layers | None:
        """What the script is to see there. With None, it is the project's twin in the stage."""

    @property
    def growing_folder(self) -> str:
        """The host folder that takes what the script writes."""

    def known_size(self) -> int | None:
        """Return what that folder costs on disk, if no walk is needed to tell. The script must not be running."""

    def start(self) -> None:
        """Count changes from now on."""

    def see(self, events: list[Event]) -> None:
        """Hear what the script does, as it does it. Raise if it has reached a file that it was not to be shown."""

    def changed(self) -> list[str]:
        """Once the script has ended, return the real paths that it added, changed or removed. The stage has them so."""

    def handed_back(self, seen_at: str, mount_points: Collection[str]) -> AbstractContextManager[list[str]]:
        """The same while the script is paused. It goes on with whatever else changes the stage within the block.

        `seen_at` is a host path to the project as the script sees it, but at the `mount_points`.
        """
