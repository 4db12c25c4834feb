"""Looking over what an install left, before any of it is delivered."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from safeinstall.core.manifest import bins_of, scripts_named_in
from safeinstall.core.stage.stage import Change, Stage
from safeinstall.core.stage.tree import is_folder, status_of, walk
from safeinstall.files import is_within
from safeinstall.policy.findings import Action, Finding, Grant, Package
from safeinstall.policy.places import Places

# Each name, and the registry packages that honestly provide it.
_VITAL = {"node": ("node",), "npm": ("npm",), "npx": ("npm", "npx")} | dict.fromkeys(
    ("sh", "bash", "dash", "env", "git", "sudo", "safeinstall"), ()
)
_IDENTITY_FIELDS = ("name", "version", "scripts", "gypfile")
_MOST_HOPS = 40
TRUST_CONTENTS = Grant("trust", "contents")


@dataclass(frozen=True)
class Inspector:
    stage: Stage
    places: Places
    inside: Sequence[str]  # Where a link may lead: the install's roots, and local packages.
    local_packages: Sequence[str]
    global_bin: str
    owner: Callable[[str], Package | None]

    def check(self, changes: Iterable[Change]) -> Iterator[Finding]:
        for change in changes:
            if change.staged is None:
                continue
            entries = [(change.staged, os.lstat(change.staged).st_mode)]
            below = walk(change.staged) if is_folder(change.staged) else ()
            for staged, mode in (*entries, *((each.path, each.stat(follow_symlinks=False).st_mode) for each in below)):
                if stat.S_ISDIR(mode):
                    continue
                is_plain = stat.S_ISREG(mode) and not mode & (stat.S_ISUID | stat.S_ISGID)
                if not is_plain or "bin/" in staged:
                    yield from self._check_entry(change.real + staged[len(change.staged) :], staged, mode)

    def _check_entry(self, real: str, staged: str, mode: int) -> Iterator[Finding]:
        before = status_of(real)
        is_link = stat.S_ISLNK(mode)
        if (
            before
            and before.st_mode == mode
            and (os.readlink(real) == os.readlink(staged) if is_link else before.st_ino == os.lstat(staged).st_ino)
        ):
            return  # The user has it already.
        short = self.places.short(real)
        folder, name = os.path.split(real)
        target = self._resolve(real) if is_link else real

        def finding(rule: str, action: Action, message: str, of: str = real) -> Finding:
            return Finding(rule, action, message, self.owner(of), subject=short, grant=TRUST_CONTENTS)

        if name in _VITAL and (folder.endswith("/node_modules/.bin") or folder == self.global_bin):
            provider = self.owner(target)
            if not (provider and provider.key in _VITAL[name]):
                yield finding(
                    "shadowed-program", "block", f"provides {short}, which would run in place of {name}", target
                )
            elif folder != self.global_bin:
                message = f"provides {short}, which `npm run` scripts will find ahead of your own {name}"
                yield Finding("shadowed-program", "warn", message, provider, subject=short)
        if is_link:
            if action := self._link_action(real, target):
                yield finding("escaping-link", action, f"left {short}, a link to {self.places.short(target)}")
        elif not stat.S_ISREG(mode):
            yield finding("special-file", "block", f"left {short}, which is a pipe, socket or device")
        elif mode & (stat.S_ISUID | stat.S_ISGID):
            yield finding("special-file", "block", f"left {short} with the setuid or setgid bit")

    def _link_action(self, real: str, target: str) -> Action | None:
        if real.endswith("/node_gyp_bins/python3") and os.path.basename(target).startswith("python"):
            return None
        outer, marker, inner = real.rpartition("/node_modules/")
        if not any(is_within(target, folder) for folder in self.inside):
            # A Python environment, for one, links to the system's programs.
            return "block" if marker and not is_within(target, "/usr") else "hold"
        # npm's own links, to workspaces and their bins, are directly in node_modules or its .bin.
        in_package = marker and inner.count("/") > (1 if inner.startswith(("@", ".bin/")) else 0)
        if in_package and "/node_modules/" not in target + "/" and target not in self.local_packages:
            return None if is_within(target, outer) and outer != self.places.project else "hold"
        return None

    def _resolve(self, path: str) -> str:
        """Where `path` will lead once the stage is in place."""
        done, todo = "", path.split("/")[::-1]
        hops = 0
        while todo:
            name = todo.pop()
            if name == "..":
                done = done.rpartition("/")[0]
            elif name not in ("", "."):
                done = f"{done}/{name}"
                staged = self.stage.path(done)
                source = staged if os.path.lexists(staged) else done
                if os.path.islink(source) and (hops := hops + 1) <= _MOST_HOPS:
                    text = os.readlink(source)
                    done = "" if text.startswith("/") else done.rpartition("/")[0]
                    todo += text.split("/")[::-1]
        return done or "/"


def check_self_erasing(
    command: str, folder: str, changed: Sequence[str], before: Mapping[str, Any], after: Mapping[str, Any]
) -> Finding | None:
    """`before` and `after` are the package's manifest. Replacing a bin stub with the real binary is honest."""
    if any(before.get(field) != after.get(field) for field in _IDENTITY_FIELDS):
        return Finding(
            "self-erasing",
            "block",
            "rewrote the name, version or scripts in its own package.json",
            subject="package.json",
            grant=TRUST_CONTENTS,
        )
    for name in sorted(scripts_named_in(command) - bins_of(before)):
        if name in changed and not os.path.lexists(f"{folder}/{name}"):
            return Finding(
                "self-erasing", "block", f"deleted {name}, its own install script", subject=name, grant=TRUST_CONTENTS
            )
    if before != after:
        return Finding(
            "self-erasing", "hold", "rewrote its own package.json", subject="package.json", grant=TRUST_CONTENTS
        )
    return None
