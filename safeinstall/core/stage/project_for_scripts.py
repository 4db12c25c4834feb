"""The project as its own scripts get it: through an overlay or, where none can be had, as one copy."""

from collections.abc import Callable
from functools import cached_property

from safeinstall.core.file_changes import ProjectWatch
from safeinstall.core.stage.overlay.layers import ProjectLayers, suits_an_overlay
from safeinstall.core.stage.overlay.watch import OverlayWatch
from safeinstall.core.stage.stage import Stage, Treatment


class ProjectForScripts:
    """An install and those nested in it share one. Its methods are called in this order, the last three per script."""

    def __init__(
        self,
        stage: Stage,
        project: str,
        treat: Callable[[str], Treatment],
        is_plain_source: Callable[[str, str], bool],
        *,
        may_overlay: bool,
    ) -> None:
        self._stage = stage
        self._project = project
        self._treat = treat
        self._layers = None
        if may_overlay and suits_an_overlay(project, stage):
            self._layers = ProjectLayers(stage, project, treat, is_plain_source)

    @property
    def is_overlaid(self) -> bool:
        """Whether scripts write to a layer of their own. Once all of the project is staged, there is no use in that."""
        return self._layers is not None and not self._stage.answers_for(self._project)

    def survey_early(self) -> None:
        if self._layers:
            self._layers.survey_early()

    def bring_in(self) -> None:
        """Stage all of the project, or else just what an overlay must not show as it is."""
        if self._layers and self.is_overlaid:
            self._layers.stage_what_must_not_show()
            return
        self._stage.complete()
        if not self._stage.answers_for(self._project):
            self._stage.add(self._project, self._treat)

    def watch(self, folder: str) -> ProjectWatch:
        """Return what finds the changes of the script that starts next. `folder` is a free name beside the stage."""
        if self._layers and self.is_overlaid:
            return OverlayWatch(self._layers, folder)
        return self._watched_copy

    def give_up_overlay(self) -> None:
        """Hear that a sandbox could not have one."""
        self._layers = None

    @cached_property
    def _watched_copy(self) -> ProjectWatch:
        from safeinstall.core.stage.watched_copy import WatchedCopy

        return WatchedCopy(self._project, self._stage.path(self._project))
