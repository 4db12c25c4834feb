"""One script's overlay. Its upper layer is the list of what the script has changed."""

import contextlib
import os
from collections.abc import Collection, Iterator

from safeinstall.core.file_changes import Layers
from safeinstall.core.stage.overlay.layers import ProjectLayers
from safeinstall.core.stage.overlay.upper import UpperMerge
from safeinstall.core.tree import Snapshot, set_times, snapshot
from safeinstall.trace.events import Event


class OverlayWatch:
    """A ProjectWatch. `folder` is new, and beside the stage, so that files can be moved from one to the other."""

    def __init__(self, project_layers: ProjectLayers, folder: str) -> None:
        self.project = project_layers.project
        self.layers = Layers(self.project, project_layers.lower, changes=folder)
        self.growing_folder = self._upper = f"{folder}/upper"
        self._project_layers = project_layers
        self._since_pause: Snapshot = {}  # What the upper layer held when the script last went on.
        os.makedirs(self._upper)
        os.mkdir(f"{folder}/work")
        status = os.lstat(project_layers.lower[0])
        os.chmod(self._upper, status.st_mode)
        set_times(self._upper, status)
        project_layers.update_mask()

    def known_size(self) -> None:
        return None

    def start(self) -> None:
        self._since_pause = snapshot(self._upper)

    def see(self, events: list[Event]) -> None:
        self._project_layers.late_secrets.refuse_any(events)

    def changed(self) -> list[str]:
        changed, _ = self._merge(is_in_use=False)
        with contextlib.suppress(FileNotFoundError):
            os.chmod(f"{self.layers.changes}/work/work", 0o700)  # The kernel closes it, which slows its removal.
        return changed

    @contextlib.contextmanager
    def handed_back(self, seen_at: str, mount_points: Collection[str]) -> Iterator[list[str]]:
        from safeinstall.core.stage.overlay.paused import PausedView

        changed, lent = self._merge(is_in_use=True)
        view = PausedView(self._project_layers, seen_at, mount_points)
        yield changed
        view.bring_up_to_date(lent)

    def _merge(self, *, is_in_use: bool) -> tuple[list[str], list[str]]:
        """Return the paths that the script has changed since its last pause, and those that came from the layer."""
        now = snapshot(self._upper) if self._since_pause else {}
        earlier = set()
        vanished = set()
        for name, stamp in self._since_pause.items():
            if name not in now:
                vanished.add(f"{self.project}/{name}")
            elif now[name] == stamp:
                earlier.add(f"{self.project}/{name}")
        merge = UpperMerge(self._project_layers, self._upper, is_in_use=is_in_use)
        merge.run()
        return sorted((merge.changed - earlier) | vanished), merge.placed
