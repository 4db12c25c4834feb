"""Write grants. A granted path is staged, lent to one script, and committed with the install or not at all."""

import contextlib
import os
from functools import partial
from pathlib import Path

from safeinstall.core.stage.stage import Treatment
from safeinstall.core.stage.tree import is_folder, is_plain_path
from safeinstall.errors import PolicyError
from safeinstall.files import is_within
from safeinstall.install.context import Context
from safeinstall.install.granted import GrantedPaths


class Loans:
    def __init__(self, context: Context, granted: GrantedPaths) -> None:
        self.paths: dict[str, str] = {}  # Each as the script sees it, with its place in the stage.
        self._context = context
        self._granted = granted
        self._moved: dict[str, str] = {}  # From its place in the stage, to where it is while lent.
        self._made: list[Path] = []

    def covering(self, path: str) -> str:
        return next((lent for lent in self.paths if is_within(path, lent)), "")

    def stage(self, path: str, real: str, *, is_staged: bool) -> None:
        """Bring what is already there into the stage, so that a browser is not downloaded twice."""
        stage = self._context.stage
        staged = stage.path(real)
        if any(is_within(staged, other) or is_within(other, staged) for other in self.paths.values()):
            raise self._refusal(path, "leads into another granted path", "Keep one of the two grants.")
        if not is_plain_path(staged):
            raise self._refusal(path, "is reached through a link", "Grant the path that it leads to.")
        if not is_staged:
            stage.add_root(real, as_folder=False)
            if not self._starts_empty(real):
                stage.add(real, partial(self._treat, real))
        if os.path.lexists(staged):
            stage.make_private(real if is_folder(staged) else os.path.dirname(real))
        self.paths[path] = staged

    def _starts_empty(self, real: str) -> bool:
        """`lock`, `review` and `inspect` must see all that a script does, not what is left to do on this machine."""
        places = self._context.layout.places
        is_source = places.project and is_within(real, places.project) and not is_within(real, places.git or "\0")
        return self._context.options.trial and not is_source

    def _treat(self, granted: str, real: str) -> Treatment:
        context, places = self._context, self._context.layout.places
        if self._granted.is_unreadable(real) or real == context.stage.folder:
            return "omit"
        # The project's own scripts share the stage, so its secrets stay out unless those may read them.
        in_project = places.project and is_within(real, places.project) and not is_within(granted, places.git or "\0")
        return context.staging.treat(real) if in_project else "copy"

    def move(self, path: str, to: str) -> None:
        """Unlike a mount, this lets it be a file, a folder or not there yet, and lets the script replace it."""
        staged = self.paths[path]
        if is_folder(to):
            os.rmdir(to)  # An empty stand-in, such as the throwaway .git/hooks.
        elif os.path.lexists(to):
            os.unlink(to)
        if os.path.lexists(staged):
            os.rename(staged, to)
        self._moved[staged] = to

    def make_mountable(self, path: str) -> None:
        """What cannot be moved is mounted, so it has to exist. A missing one is taken to be a folder."""
        staged = Path(self.paths[path])
        for folder in reversed((staged, *staged.parents)):
            if not os.path.lexists(folder):
                folder.mkdir()
                self._made.append(folder)

    def take_back(self) -> list[str]:
        """Once the sandbox has ended. Returns the paths that became links, which a later loan would follow."""
        for staged, lent in self._moved.items():
            if all(is_plain_path(os.path.dirname(each)) for each in (staged, lent)) and os.path.lexists(lent):
                os.rename(lent, staged)
        for folder in reversed(self._made):
            if is_plain_path(str(folder)):
                with contextlib.suppress(OSError):  # The script has put something in it.
                    folder.rmdir()
        return [path for path, staged in self.paths.items() if not is_plain_path(staged)]

    def _refusal(self, path: str, problem: str, remedy: str) -> PolicyError:
        return PolicyError(f"{self._context.layout.places.short(path)} is granted, but {problem}.", remedy)
