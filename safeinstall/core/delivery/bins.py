"""Bins that would run in place of node, git, the shell or the like, however they come to be on a script's PATH."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from safeinstall.core.bin_shims import shim_target
from safeinstall.core.delivery.entries import TRUST_CONTENTS
from safeinstall.core.delivery.routes import AfterCommit
from safeinstall.core.identity.index import PackageIndex
from safeinstall.core.script import Script
from safeinstall.policy.findings import Finding
from safeinstall.policy.knowledge import knowledge
from safeinstall.policy.places import Places


def bin_folders_at(paths: Iterable[str]) -> set[str]:
    """Return the `.bin` of each node_modules that is one of these paths, and each `.bin` that is or holds one."""
    folders = set()
    for path in paths:
        holder, in_bin, _ = f"{path}/".rpartition("/node_modules/.bin/")
        if in_bin:
            folders.add(f"{holder}/node_modules/.bin")
        if path.endswith("/node_modules"):
            folders.add(f"{path}/.bin")
    return folders


@dataclass(frozen=True)
class BinChecks:
    """Follows each vital name from a bin folder to the file that would run, and objects if any step is new."""

    after: AfterCommit
    places: Places
    packages: PackageIndex
    authors: Mapping[str, Sequence[Script]]

    def check(self, folder: str, *, is_global: bool = False) -> Iterator[Finding]:
        real_folder = self.after.follow(folder).destination
        for name in knowledge().vital_programs:
            if self.after.locate(f"{real_folder}/{name}"):
                yield from self._check_bin(folder, name, is_global=is_global)

    def _check_bin(self, folder: str, name: str, *, is_global: bool) -> Iterator[Finding]:
        route = self.after.follow(f"{folder}/{name}")
        new_steps = [step for step in route.steps if self.after.is_new(step)]
        if not new_steps:
            return
        provider = self.packages.owner(self._file_started_by(route.destination))
        short = self.places.short(f"{folder}/{name}")
        message = f"provides {short}, which would run in place of {name}"
        shadowing = Finding("shadowed-program", "block", message, provider, subject=short, grant=TRUST_CONTENTS)

        is_honest = provider is not None and not provider.doubt and provider.key in knowledge().vital_programs[name]
        meddlers = []
        for step in new_steps:
            for script in self.authors.get(step, ()):
                if script.package != provider or not is_honest:
                    meddlers.append(script)
        if meddlers:
            for script in meddlers:
                yield replace(shadowing, package=script.package, event=script.event, command=script.command)
        elif not is_honest:
            yield shadowing
        elif not is_global:
            message = f"provides {short}, which `npm run` scripts will find ahead of your own {name}"
            yield Finding("shadowed-program", "warn", message, provider, subject=short)

    def _file_started_by(self, real: str) -> str:
        """Return the file that a bin leads to, if it is the manager's shim and no link."""
        on_host = self.after.locate(real)
        target = shim_target(real, on_host) if on_host and real not in self.authors else None
        return self.after.follow(target).destination if target else real
