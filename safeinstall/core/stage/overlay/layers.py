"""The lower layers of the project's overlay, which all of an install's scripts share."""

import os
import threading
import time
from collections.abc import Callable

from safeinstall.core.stage.overlay.late_secrets import LateSecrets
from safeinstall.core.stage.overlay.mask import Mask
from safeinstall.core.stage.overlay.survey import SourceSurvey
from safeinstall.core.stage.stage import Stage, Treatment
from safeinstall.core.tree import file_system_of, is_ours, is_plain_folder
from safeinstall.dirs import OUR_PREFIX

# A mask hides a file by its one name. Elsewhere a server may also give it out under another, as in other letter case.
_FILE_SYSTEMS = ("ext4", "ext3", "ext2", "xfs", "btrfs", "f2fs", "tmpfs")
_TRIAL_ATTRIBUTE = "user.safeinstall"
_TIME_FOR_SCRIPTS = 20  # How many times as long as our last look at the project they get, before we look again.


def suits_an_overlay(project: str, stage: Stage) -> bool:
    """Whether an overlay is worth trying. The kernel has the last word, as when the project holds a mount point."""
    if not is_plain_folder(project) or not is_ours(os.lstat(project)):
        return False
    if file_system_of(project) not in _FILE_SYSTEMS or os.path.lexists(f"{project}/PACKAGE.JSON"):
        return False
    try:
        os.setxattr(stage.folder, _TRIAL_ATTRIBUTE, b"")  # An overlay marks a replaced folder with such an attribute.
    except OSError:
        return False
    return True


class ProjectLayers:
    """Keeps the stage and the mask such that, laid over the real project, they show what a copy of it would."""

    def __init__(
        self, stage: Stage, project: str, treat: Callable[[str], Treatment], is_plain_source: Callable[[str, str], bool]
    ) -> None:
        self.stage = stage
        self.project = project
        self._treat = treat
        self._survey = SourceSurvey(project, treat, is_plain_source)
        self._mask = Mask(project, f"{stage.folder}/layers")
        self.late_secrets = LateSecrets(project, self._mask, treat)
        self._surveying = threading.Lock()
        self._next_look_due = 0.0
        self._first_shown_ns: int | None = None

    @property
    def lower(self) -> tuple[str, ...]:
        return (self.stage.path(self.project), self._mask.layer, self.project)

    def survey_early(self) -> None:
        """Do the slow part while the manager is busy. The stage stays as that is to find it."""
        with self._surveying:
            self._survey.look()

    def stage_what_must_not_show(self) -> None:
        """Before a script is planned, stage all that must not show through, as a copy of the project would have it."""
        with self._surveying:
            if time.monotonic() >= self._next_look_due:
                self._look()
            for path in self._survey.take_found():
                if os.path.basename(path).startswith(OUR_PREFIX):
                    self.stage.leave_out(path)
                elif not self.stage.answers_for(path):
                    self.stage.add(path, self._treat)
        self.stage.ready_for_overlay(self.project)

    def _look(self) -> None:
        is_first = self._first_shown_ns is None
        began = time.monotonic()
        self._survey.look()
        ended = time.monotonic()
        if is_first:
            os.utime(self.stage.folder)  # To learn the time as files have it.
            self._first_shown_ns = max(os.stat(self.stage.folder).st_ctime_ns, self._survey.newest_change_ns)
        else:
            self._next_look_due = ended + _TIME_FOR_SCRIPTS * (ended - began)

    def update_mask(self) -> None:
        """Call this last before a script starts."""
        self._mask.hide(self.stage.answered_for())

    def take_over(self, real: str) -> list[str]:
        """Have the stage answer for a path that a script has changed. See `Stage.take_over`."""
        assert self._first_shown_ns is not None
        unedited_until_ns = 0 if self._survey.is_in_swapped_folder(real) else self._first_shown_ns
        return self.stage.take_over(real, unedited_until_ns=unedited_until_ns)
