"""Finding the few entries of the real project that must not show through an overlay as they are."""

import os
import stat
from collections.abc import Callable
from dataclasses import dataclass, field

from safeinstall.core.stage.stage import Treatment
from safeinstall.core.tree import MOST_ENTRIES, MOST_LEVELS, status_of, too_deep, too_many
from safeinstall.dirs import OUR_PREFIX

_FOLDER_ACCESS = stat.S_IRUSR | stat.S_IXUSR


@dataclass
class SourceSurvey:
    """Looks at the name and status of every source, and into each file that could be a key. It changes nothing.

    `treat` is the stage's own decision about a path. `is_plain_source` is a quick way to its usual answer.
    """

    project: str
    treat: Callable[[str], Treatment]
    is_plain_source: Callable[[str, str], bool]
    newest_change_ns: int = 0  # Of all that the first look met.
    _change_times: dict[str, int] = field(default_factory=dict)  # Of each folder, from before it was listed.
    _inodes: dict[str, int] = field(default_factory=dict)  # Of each folder, as it was first met.
    _found: list[str] = field(default_factory=list)
    _count: int = 0

    def look(self) -> None:
        """Survey the project the first time, and after that each folder whose entries have changed."""
        if not self._change_times:
            self.newest_change_ns = self._survey([self.project])
            return
        changed = []
        for folder, change_time in self._change_times.items():
            status = status_of(folder)
            if status and stat.S_ISDIR(status.st_mode) and status.st_ctime_ns != change_time:
                changed.append(folder)
        self._count = 0
        self._survey(changed)

    def take_found(self) -> list[str]:
        """Return, once, each secret, each special file and each entry that is closed to us or is another's."""
        found = self._found
        self._found = []
        return found

    def is_in_swapped_folder(self, path: str) -> bool:
        """Whether another folder has come to lie above `path`. Its files then have change times that say nothing."""
        while path != self.project:
            path = os.path.dirname(path)
            if "/node_modules/" in path.removeprefix(self.project):
                continue  # We do not look in there.
            status = status_of(path)
            if status is None or status.st_ino != self._inodes.get(path):
                return True
        return False

    def _survey(self, pending: list[str]) -> int:
        """Look at these folders and at each new one below them. Return the newest change time among their entries."""
        newest = 0
        while pending:
            folder = pending.pop()
            if folder.count("/") - self.project.count("/") > MOST_LEVELS:
                raise too_deep(folder)
            try:
                status = os.lstat(folder)
                self._change_times[folder] = status.st_ctime_ns
                self._inodes.setdefault(folder, status.st_ino)
                descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            except (FileNotFoundError, NotADirectoryError):
                continue  # Some tool has just deleted it.
            try:
                newest = max(newest, self._survey_entries(folder, descriptor, pending))
            finally:
                os.close(descriptor)
            if self._count > MOST_ENTRIES:
                raise too_many(self.project)
        return newest

    def _survey_entries(self, folder: str, descriptor: int, pending: list[str]) -> int:
        """This loop runs for every file of the project, and a status is quicker to get by its folder's descriptor."""
        uid, gid = os.geteuid(), os.getegid()
        newest = 0
        names = os.listdir(descriptor)
        if folder.endswith("/node_modules") and folder != self.project:
            names = [name for name in names if name.startswith(OUR_PREFIX)]  # Packages hold what was published.
        self._count += len(names)
        for name in names:
            path = f"{folder}/{name}"
            try:
                status = os.lstat(name, dir_fd=descriptor)
            except FileNotFoundError:
                continue
            newest = max(newest, status.st_ctime_ns)
            mode = status.st_mode
            if status.st_uid != uid or status.st_gid != gid or not self._may_show(path, name, mode):
                self._found.append(path)
            elif stat.S_ISDIR(mode) and path not in self._change_times:
                pending.append(path)
        return newest

    def _may_show(self, path: str, name: str, mode: int) -> bool:
        if stat.S_ISREG(mode):
            return bool(mode & stat.S_IRUSR) and (self.is_plain_source(path, name) or self.treat(path) == "copy")
        if stat.S_ISDIR(mode):
            return mode & _FOLDER_ACCESS == _FOLDER_ACCESS and self.treat(path) == "copy"
        return stat.S_ISLNK(mode) and not name.startswith(OUR_PREFIX)
