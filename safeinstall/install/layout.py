"""Which real folders an install concerns."""

import os
from functools import cached_property
from pathlib import Path

from safeinstall.core.stage.repository import Repository, find_repository
from safeinstall.errors import ManagerError
from safeinstall.files import is_within
from safeinstall.managers.npm.invocation import Invocation
from safeinstall.managers.npm.lockfile import LOCKFILES
from safeinstall.policy.places import Places

MANIFESTS = ("package.json", *LOCKFILES, "yarn.lock", "binding.gyp")
_SYSTEM = ("/", "/usr", "/usr/local", "/etc", "/bin", "/sbin", "/lib", "/lib64", "/run")
_SYSTEM_TREES = ("/proc", "/dev", "/sys", "/etc", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/local/bin")


def is_system(folder: str) -> bool:
    """Whether a mount there would take away what a sandbox needs to run."""
    return folder in _SYSTEM or (any(is_within(folder, top) for top in _SYSTEM_TREES) and "/node_modules" not in folder)


class Layout:
    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        is_global = invocation.is_global
        self.global_lib = (
            os.path.realpath(f"{invocation.global_prefix}/lib") if is_global or invocation.command == "link" else ""
        )
        self.root: str = (
            invocation.into["path"] if invocation.into else self.global_lib if is_global else invocation.root
        )
        # A global install has a project only when it installs the one that it was started in.
        self.project = self.root if not is_global else invocation.root if invocation.root in invocation.folders else ""
        self.own_folders = {self.project, *invocation.workspaces} - {""} if not invocation.into else set()
        self.externals = [each for each in invocation.folders if not (self.project and is_within(each, self.project))]
        if unusable := [folder for folder in (self.project, *self.externals) if is_system(folder)]:
            raise ManagerError(
                f"{unusable[0]} is a system folder, and cannot be a project.", "Work in a folder of its own."
            )
        home = os.path.realpath(Path.home())
        self.home = "/home/user" if is_system(home) else home

    @cached_property
    def repository(self) -> Repository | None:
        found = find_repository(self.project) if self.own_folders else None
        return None if found is None or is_system(found.top) else found

    @cached_property
    def places(self) -> Places:
        return Places(self.project, self.home, self.repository.common if self.repository else "")

    @property
    def locks(self) -> list[str]:
        return [self.root, *filter(None, [self.global_lib])]

    def reached_outside(self) -> list[str]:
        """The folders and files beyond the project that its own files name, and so bring within a script's reach."""
        invocation = self._invocation
        named = (source.place for source in invocation.sources if source.type in ("file", "directory"))
        manifests = (f"{folder}/{name}" for folder in invocation.folders for name in MANIFESTS)
        paths = set(map(os.path.realpath, (*invocation.folders, *named, *filter(os.path.islink, manifests))))
        own = (self.root, *invocation.chosen)
        return sorted(path for path in paths if not any(is_within(path, folder) for folder in own))
