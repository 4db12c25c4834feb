"""Import probes: loading each new package once in the sandbox, to see what it does before it is ever called."""

import os
import shlex
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import cache, partial

from safeinstall.cancel import Cancel
from safeinstall.core.access.tools import HELPERS_FOLDER
from safeinstall.core.identity.index import PackageIndex
from safeinstall.core.identity.naming import folder_name
from safeinstall.core.layout import Layout
from safeinstall.core.manifest import Manifest, read_manifest, table
from safeinstall.core.script import IMPORT_EVENT, OfferedVariables, Script
from safeinstall.core.stage.staging import Staging
from safeinstall.core.tree import is_plain_folder
from safeinstall.install.outcome import Progress
from safeinstall.policy.findings import Finding, Grant
from safeinstall.policy.model import Policy
from safeinstall.scripts.runner import ScriptRunner

_DEPENDENCY_FIELDS = ("dependencies", "optionalDependencies", "peerDependencies")
_HARMLESS_RULES = ("hidden-file", "dropped-write")  # A library looks for its configuration and keeps caches.

_Deed = tuple[str, str, str]


class ImportProbes:
    """Importing a package loads its dependencies too. They go first, so that each answers for what it does."""

    def __init__(
        self, layout: Layout, policy: Policy, packages: PackageIndex, staging: Staging, runner: ScriptRunner
    ) -> None:
        self._layout = layout
        self._policy = policy
        self._index = packages
        self._packages = packages.packages()
        self._staging = staging
        self._runner = runner
        self._manifest = cache(self._read_manifest)
        self._dependencies = cache(self._find_dependencies)
        # By folder, what each package did. A probe writes only its own entry.
        self._did: dict[str, set[_Deed]] = {}

    def run(self, progress: Progress, cancel: Cancel) -> None:
        loaded_by = {folder: self._with_dependencies([folder]) for folder in self._to_probe()}
        progress.step(f"importing {len(loaded_by)} packages")
        # A package loads more than any of its dependencies does, so this puts those first.
        in_order = sorted(loaded_by, key=lambda folder: len(loaded_by[folder]))
        started: dict[str, Future[None]] = {}
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            try:
                for folder in in_order:
                    earlier = [started[loaded] for loaded in loaded_by[folder] if loaded in started]
                    started[folder] = pool.submit(self._probe, folder, earlier, cancel)
                for future in started.values():
                    future.result()
            except BaseException:
                cancel.set()
                raise

    def _to_probe(self) -> list[str]:
        wanted = set()
        for folder in self._index.unpacked():
            if self._has_entry(folder) and not self._is_excepted(folder):
                wanted.add(folder)
        # One with an exception is imported only to learn what its dependents are not to be blamed for.
        for folder in self._with_dependencies(wanted):
            if self._is_excepted(folder) and self._has_entry(folder):
                wanted.add(folder)
        return sorted(wanted)

    def _probe(self, folder: str, earlier: list[Future[None]], cancel: Cancel) -> None:
        wait(earlier)
        dependent = folder.rpartition("/node_modules/")[0]
        entries = "many" if self._manifest(folder).get("exports") else "one"
        command = shlex.join(["exec", "node", f"{HELPERS_FOLDER}/import.js", folder_name(folder), dependent, entries])
        cwd = self._layout.project or folder
        script = Script(self._packages[folder], folder, IMPORT_EVENT, command, cwd, OfferedVariables({"INIT_CWD": cwd}))
        self._runner.run(script, cancel, is_alone=False, sift=partial(self._sift, folder))

    def _sift(self, folder: str, findings: list[Finding]) -> list[Finding]:
        """Return the findings that count against the package, and not against one of its dependencies."""
        by_dependencies: set[_Deed] = set()
        for loaded in self._with_dependencies([folder]):
            by_dependencies.update(self._did.get(loaded, ()))
        own = []
        for finding in findings:
            if finding.rule not in _HARMLESS_RULES and _deed(finding) not in by_dependencies:
                own.append(finding)
        self._did[folder] = {_deed(finding) for finding in own}
        if self._is_excepted(folder):
            return [finding for finding in own if finding.action == "error"]
        return [_with_import_grant(finding) for finding in own]

    def _read_manifest(self, folder: str) -> Manifest:
        return read_manifest(self._staging.on_host(folder))

    def _find_dependencies(self, folder: str) -> set[str]:
        """Return the folder in which Node would find each of the package's dependencies."""
        found = set()
        for field in _DEPENDENCY_FIELDS:
            for name in table(self._manifest(folder), field):
                holder = folder
                while holder != "/" and f"{holder}/node_modules/{name}" not in self._packages:
                    holder = os.path.dirname(holder)
                if holder != "/":
                    found.add(f"{holder}/node_modules/{name}")
        return found

    def _with_dependencies(self, folders: Iterable[str]) -> set[str]:
        """Return these packages, and all that they depend on."""
        found = set(folders)
        pending = list(found)
        while pending:
            new = self._dependencies(pending.pop()) - found
            found |= new
            pending += new
        return found

    def _has_entry(self, folder: str) -> bool:
        """Whether the package is still in the stage, and has something to import."""
        if folder not in self._packages or self._index.checkout_of(folder):
            return False
        on_host = self._staging.on_host(folder)
        if not is_plain_folder(on_host):
            return False
        manifest = self._manifest(folder)
        if manifest.get("main") or manifest.get("exports"):
            return True
        return os.path.exists(f"{on_host}/index.js") or os.path.exists(f"{on_host}/index.node")

    def _is_excepted(self, folder: str) -> bool:
        return "imports" in self._policy.grants_for(self._packages[folder]).trust


def _deed(finding: Finding) -> _Deed:
    """Return what makes two packages' findings the same one. A dependency's hold does not excuse a block."""
    return finding.rule, finding.action, finding.subject


def _with_import_grant(finding: Finding) -> Finding:
    """Granting the host or path itself would open it to the package's install scripts."""
    if finding.grant is None:
        return finding
    return replace(finding, grant=Grant("trust", "imports"))
