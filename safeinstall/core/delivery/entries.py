"""Links, special files and bins among the changes: what a file is, as opposed to what is in it."""

import os
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from safeinstall.core.identity.index import PackageIndex
from safeinstall.core.layout import Layout
from safeinstall.core.stage.stage import Change, Stage
from safeinstall.core.tree import is_folder, status_of, walk
from safeinstall.files import is_within
from safeinstall.policy.findings import Action, Finding, Grant
from safeinstall.policy.knowledge import knowledge

TRUST_CONTENTS = Grant("trust", "contents")

_SET_ID_BITS = stat.S_ISUID | stat.S_ISGID
_MOST_LINKS = 40  # The kernel gives up after as many.


@dataclass(frozen=True)
class EntryChecks:
    """Each entry is judged at its real destination, and a link by where it will lead from there."""

    stage: Stage
    layout: Layout
    packages: PackageIndex
    link_targets: Sequence[str]  # The folders that a link may lead into.
    global_bin: str | None

    def check(self, change: Change) -> Iterator[Finding]:
        """Check one changed file, or a changed folder with all that is in it."""
        if change.staged is None:
            return
        for staged, mode in _entries_of(change.staged):
            is_plain_file = stat.S_ISREG(mode) and not mode & _SET_ID_BITS
            if is_plain_file and "bin/" not in staged:
                continue
            real = change.real + staged[len(change.staged) :]
            if not _is_there_already(real, staged, mode):
                yield from self._check_entry(real, mode)

    def _check_entry(self, real: str, mode: int) -> Iterator[Finding]:
        short = self.layout.places.short(real)
        is_link = stat.S_ISLNK(mode)
        target = self._destination_of(real) if is_link else real
        yield from self._check_bin(real, target)
        if is_link:
            action = self._action_for_link(real, target)
            if action:
                message = f"left {short}, a link to {self.layout.places.short(target)}"
                yield self._finding("escaping-link", action, message, real)
        elif not stat.S_ISREG(mode):
            yield self._finding("special-file", "block", f"left {short}, which is a pipe, socket or device", real)
        elif mode & _SET_ID_BITS:
            yield self._finding("special-file", "block", f"left {short} with the setuid or setgid bit", real)

    def _finding(self, rule: str, action: Action, message: str, real: str) -> Finding:
        short = self.layout.places.short(real)
        return Finding(rule, action, message, self.packages.owner(real), subject=short, grant=TRUST_CONTENTS)

    def _check_bin(self, real: str, target: str) -> Iterator[Finding]:
        """Object to a bin that would run in place of node, git, the shell or the like."""
        folder, name = os.path.split(real)
        honest_providers = knowledge().vital_programs.get(name)
        is_global = folder == self.global_bin
        if honest_providers is None or not (is_global or folder.endswith("/node_modules/.bin")):
            return
        short = self.layout.places.short(real)
        provider = self.packages.owner(target)
        if provider is None or provider.key not in honest_providers:
            message = f"provides {short}, which would run in place of {name}"
            yield Finding("shadowed-program", "block", message, provider, subject=short, grant=TRUST_CONTENTS)
        elif not is_global:
            message = f"provides {short}, which `npm run` scripts will find ahead of your own {name}"
            yield Finding("shadowed-program", "warn", message, provider, subject=short)

    def _action_for_link(self, real: str, target: str) -> Action | None:
        if real.endswith("/node_gyp_bins/python3") and os.path.basename(target).startswith("python"):
            return None
        holder, in_modules, below_modules = real.rpartition("/node_modules/")
        if not any(is_within(target, folder) for folder in self.link_targets):
            # A Python environment, for one, links to the system's programs.
            return "block" if in_modules and not is_within(target, "/usr") else "hold"
        # The manager's own links, to workspaces and their bins, are directly in node_modules, a scope or .bin.
        depth_of_those = 1 if below_modules.startswith(("@", ".bin/")) else 0
        if not in_modules or below_modules.count("/") <= depth_of_those:
            return None
        if "/node_modules/" in f"{target}/" or target in self.layout.local_folders:
            return None
        # It lies in a package, and leads to someone's sources. Those of a local package that holds it are no secret.
        if holder != self.layout.project and is_within(target, holder):
            return None
        return "hold"

    def _destination_of(self, path: str) -> str:
        """Return where `path` will lead once the stage is in place."""
        resolved = ""
        ahead = list(reversed(path.split("/")))
        links_followed = 0
        while ahead:
            name = ahead.pop()
            if name in ("", "."):
                continue
            if name == "..":
                resolved = resolved.rpartition("/")[0]
                continue
            text = self._link_text(f"{resolved}/{name}")
            if text is None or links_followed == _MOST_LINKS:
                resolved = f"{resolved}/{name}"
                continue
            links_followed += 1
            if text.startswith("/"):
                resolved = ""
            ahead += reversed(text.split("/"))
        return resolved or "/"

    def _link_text(self, real: str) -> str | None:
        """Return the text of the link that will be at this path, if one will."""
        staged = self.stage.path(real)
        entry = staged if os.path.lexists(staged) else real
        return os.readlink(entry) if os.path.islink(entry) else None


def _entries_of(top: str) -> Iterator[tuple[str, int]]:
    """Yield the path and mode of `top`, or of all below it, folders aside."""
    if not is_folder(top):
        yield top, os.lstat(top).st_mode
        return
    for entry in walk(top):
        if not entry.is_dir(follow_symlinks=False):
            yield entry.path, entry.stat(follow_symlinks=False).st_mode


def _is_there_already(real: str, staged: str, mode: int) -> bool:
    """Whether the user has this very link or file."""
    before = status_of(real)
    if before is None or before.st_mode != mode:
        return False
    if stat.S_ISLNK(mode):
        return os.readlink(real) == os.readlink(staged)
    return before.st_ino == os.lstat(staged).st_ino
