"""Recognising pnpm, Yarn or npm among a script's processes."""

from safeinstall.files import is_within
from safeinstall.managers.npm.nested import NpmHabits
from safeinstall.managers.stubbed.dialect import PROGRAM_FOLDER


class StubbedHabits(NpmHabits):
    """A script may start npm as ever. The install's own manager runs scripts there too, and installs nothing."""

    files_it_reads = (*NpmHabits.files_it_reads, ".yarnrc", ".yarnrc.yml", "pnpm-workspace.yaml", ".env.yarn")
    home_folders = (*NpmHabits.home_folders, ".cache", ".yarn", ".yarnrc", ".local", ".config")

    def is_entry(self, path: str) -> bool:
        return is_within(path, PROGRAM_FOLDER) or super().is_entry(path)
