"""Links and special files among the changes: what a file is, as opposed to what is in it."""

import os
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from safeinstall.core.delivery.routes import AfterCommit, Arrival
from safeinstall.core.identity.index import PackageIndex
from safeinstall.core.layout import Layout
from safeinstall.core.stage.changes import Change
from safeinstall.core.tree import SET_ID_BITS, is_folder, walk
from safeinstall.files import is_in_modules, is_within
from safeinstall.policy.findings import Action, Finding, Grant

TRUST_CONTENTS = Grant("trust", "contents")


def unusual_arrivals(change: Change) -> Iterator[Arrival]:
    """Yield the links, special files and bins that a change brings, and that the user does not have already."""
    if change.staged is None:
        return
    for staged, mode in _entries_of(change.staged):
        real = change.real + staged[len(change.staged) :]
        is_plain_file = stat.S_ISREG(mode) and not mode & SET_ID_BITS
        if is_plain_file and "/.bin/" not in real:
            continue
        arrival = Arrival(real, staged)
        if arrival.is_change():
            yield arrival


@dataclass(frozen=True)
class EntryChecks:
    """Each entry is judged at its real destination, and a link by where it will lead from there."""

    after: AfterCommit
    layout: Layout
    packages: PackageIndex
    link_targets: Sequence[str]  # The folders that a link may lead into.

    def check(self, arrival: Arrival) -> Iterator[Finding]:
        """Check one of the unusual arrivals."""
        assert arrival.staged
        real = arrival.real
        mode = os.lstat(arrival.staged).st_mode
        short = self.layout.places.short(real)
        if stat.S_ISLNK(mode):
            target = self.after.follow(real).destination
            action = self._action_for_link(real, target)
            if action:
                message = f"left {short}, a link to {self.layout.places.short(target)}"
                yield self._finding("escaping-link", action, message, real)
        elif not stat.S_ISREG(mode):
            yield self._finding("special-file", "block", f"left {short}, which is a pipe, socket or device", real)
        elif mode & SET_ID_BITS:
            yield self._finding("special-file", "block", f"left {short} with the setuid or setgid bit", real)

    def _finding(self, rule: str, action: Action, message: str, real: str) -> Finding:
        short = self.layout.places.short(real)
        return Finding(rule, action, message, self.packages.owner(real), subject=short, grant=TRUST_CONTENTS)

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
        if is_in_modules(target) or target in self.layout.local_folders:
            return None
        # It lies in a package, and leads to someone's sources. Those of a local package that holds it are no secret.
        if holder != self.layout.project and is_within(target, holder):
            return None
        return "hold"


def _entries_of(top: str) -> Iterator[tuple[str, int]]:
    """Yield the path and mode of `top`, or of all below it, folders aside."""
    if not is_folder(top):
        yield top, os.lstat(top).st_mode
        return
    for entry in walk(top):
        if not entry.is_dir(follow_symlinks=False):
            yield entry.path, entry.stat(follow_symlinks=False).st_mode
