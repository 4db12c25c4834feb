"""The gate: it answers a package manager's questions, and takes nothing in them on trust that it can check."""

import os
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from safeinstall.core.git_mirrors import GitMirrors
from safeinstall.core.identity.approval import SourceChecks
from safeinstall.core.identity.eligibility import GrantEligibility
from safeinstall.core.identity.index import PackageIndex
from safeinstall.core.identity.manager_code import unapproved_code
from safeinstall.core.identity.naming import Planned
from safeinstall.core.identity.proofs import Proofs
from safeinstall.core.identity.sources import Source
from safeinstall.core.identity.tarballs import Tarball
from safeinstall.core.stage.staging import Staging
from safeinstall.errors import ManagerError, Refused
from safeinstall.install.checked_trees import CheckedTrees, finished_unchecked
from safeinstall.install.ledger import Ledger
from safeinstall.install.script_gate import ScriptGate
from safeinstall.managers.interface import Build, BuildAnswers, BuildQuery, Inputs, ScriptRequest
from safeinstall.policy.findings import Finding, Package
from safeinstall.policy.model import Policy
from safeinstall.releases.checks import (
    ReleaseChecks,
    ReleaseQuery,
    VersionChoices,
    denied,
    judges_every_name,
    unchecked_tarballs,
)
from safeinstall.releases.malware import MalwareChecks, known_malware
from safeinstall.scripts.results import ScriptResult


class InstallGate:
    """The `Gate` of one install. See that protocol for what each method is asked."""

    def __init__(
        self,
        *,
        inputs: Inputs,
        policy: Policy,
        packages: PackageIndex,
        proofs: Proofs,
        eligibility: GrantEligibility,
        staging: Staging,
        scripts: ScriptGate,
        mirrors: GitMirrors,
        ledger: Ledger,
        screen_packages: bool,
    ) -> None:
        self._inputs = inputs
        self._policy = policy
        self._packages = packages
        self._proofs = proofs
        self._eligibility = eligibility
        self._scripts = scripts
        self._mirrors = mirrors
        self._ledger = ledger
        self._screens_packages = screen_packages
        self._sources = SourceChecks(policy, packages, inputs.declared, inputs.locked)
        on_host = staging.on_host
        self._releases = ReleaseChecks(policy, packages, inputs.registries, inputs.locked, on_host, inputs.layout.root)
        self._malware = MalwareChecks(policy, packages, proofs, inputs.registries, on_host)
        self._checked = CheckedTrees()
        self._planned_sources: set[Source] = set()

    # Before and after the manager runs

    def check_reach(self) -> bool:
        """Return whether the manager may start."""
        inputs = self._inputs
        holds = self._sources.check_reach(inputs.layout, inputs.files.manifest_names, inputs.chosen)
        holds += unapproved_code(self._policy, inputs.code)
        self._ledger.add(holds)
        return not holds

    @property
    def has_checked_releases(self) -> bool:
        return self._checked.has_releases_of(self._inputs.layout.root)

    @property
    def was_cut_short(self) -> bool:
        return self._scripts.was_cut_short

    def require_all_checks(self) -> None:
        """Raise if the manager has succeeded without going through every one of our checks."""
        self._checked.require_one_of(self._inputs.layout.install_folders)
        if self.was_cut_short:
            raise finished_unchecked("while a script was still running, so what that changed was not reviewed")

    # The tree

    def check_lockfile(self, locked: Sequence[Planned], *, left_out: Collection[str]) -> bool:
        packages = {planned.path: replace(self._packages.name_of(planned), location="") for planned in locked}
        findings = [finding for finding in map(self._sources.check_unpacking, locked) if finding]
        if self._screens_packages:
            findings += denied(self._policy, list(packages.values()))
            findings += self._malware.screen_early([packages[path] for path in packages if path not in left_out])
        self._ledger.add(findings)
        return not findings

    def check_packages(
        self, planned: Sequence[Planned], *, tree: str, from_disk: bool = False, left_out: Collection[str] = ()
    ) -> list[str]:
        self._identify(planned, from_disk=from_disk, left_out=left_out)
        self._checked.note_plan(tree)
        self._planned_sources.update(package.source for package in planned if package.source)
        return [package.path for package in planned if self._sources.undeclared_source(package)]

    def check_build(self, build: Build) -> BuildQuery:
        # Whether one that was found beside the plan is installed, its folder will tell.
        self._identify(build.found, from_disk=True, left_out=[package.path for package in build.found])
        self._identify_unpacked(build.unpacked)
        self._scripts.expect(build.held_back)
        if not self._screens_packages:
            return BuildQuery(ReleaseQuery(), ())
        unpacked = [tarball.folder for tarball in build.unpacked]
        self._ledger.add(self._malware.screen_arrivals())
        namesakes = self._malware.namesakes(build.tree)
        needed = set(self._eligibility.to_prove(build.building))
        needed.update(namesake.folder for namesake in namesakes)
        if unpacked and judges_every_name(self._policy):
            needed.update(unpacked)
        questions = self._proofs.questions_about([*unpacked, *sorted(needed)], needed=needed)
        self._ledger.add(self._releases.deferred(build.resolved))
        return BuildQuery(self._releases.query(build.resolved, build.tree), questions, namesakes)

    def check_releases(self, query: BuildQuery, answers: BuildAnswers, *, tree: str) -> None:
        self._ledger.add(self._proofs.settle(query.tarballs, answers.tarballs))
        self._screen_names(self._proofs.suspects(query.tarballs))
        self._ledger.add(self._malware.settle(query.namesakes, answers.listings))
        self._ledger.add(unchecked_tarballs(self._policy, self._proofs.unchecked(query.tarballs)))
        self._ledger.add(self._releases.judge(query.releases, answers.histories))
        self._checked.note_releases(tree)

    def finish_tree(self, tree: str) -> None:
        self._checked.require_one_of([tree])
        self._ledger.add(self._malware.absent_from(tree))

    def cooldown_cutoff(self) -> float | None:
        if not self._policy.cooldown or not self._screens_packages:
            return None
        return time.time() - self._policy.cooldown

    def choices(self, name: str, times: Mapping[str, float]) -> VersionChoices:
        return self._releases.choices(name, times)

    def _identify(self, planned: Sequence[Planned], *, from_disk: bool, left_out: Collection[str]) -> None:
        packages = self._packages.add(planned, from_disk=from_disk)
        if self._screens_packages:
            self._ledger.add(denied(self._policy, packages))
            self._ledger.add(self._malware.screen([package.path for package in planned], left_out=left_out))

    def _identify_unpacked(self, tarballs: Sequence[Tarball]) -> None:
        """Name each package by its tarball, and check again any that the plan had called something else."""
        as_planned = self._packages.packages()
        self._ledger.add(self._proofs.take(tarballs))
        renamed = {}
        for tarball in tarballs:
            package = self._packages.at(tarball.folder)
            if package is not None and package != as_planned.get(tarball.folder):
                renamed[tarball.folder] = package
                self._check_real_source(tarball, package)
        if self._screens_packages:
            self._ledger.add(denied(self._policy, list(renamed.values())))
            self._ledger.add(self._malware.screen(renamed))
        self._screen_names(list(self._proofs.copies_in(tarballs)))

    def _check_real_source(self, tarball: Tarball, package: Package) -> None:
        """Hold a package that was fetched from a repository or an address which no plan had shown."""
        planned = self._packages.planned_at(tarball.folder)
        if planned is None or package.source == "registry" or tarball.source in self._planned_sources:
            return
        finding = self._sources.check_unpacking(planned)
        if finding:
            self._ledger.add([finding])

    def _screen_names(self, packages: Sequence[Package]) -> None:
        """Block by names that packages give themselves, which can only count against them."""
        if self._screens_packages:
            self._ledger.add([*denied(self._policy, packages), *known_malware(self._policy, packages)])

    # Sources other than a registry

    def check_source(self, source: Source, name: str) -> None:
        package = Package(name or source.place, "", "git" if source.type == "git" else "url", source.place)
        self._refuse_if(self._sources.check_resolving(source, package))

    def check_unpacking(self, folder: str) -> None:
        planned = self._packages.planned_at(folder)
        if planned is None:
            raise ManagerError(
                f"The package manager would unpack {folder}, which it did not plan.", "Please report this."
            )
        self._refuse_if(self._sources.check_unpacking(planned))

    def check_repository(self, source: Source, checkout: str | None) -> None:
        name = source.place.rpartition("/")[2].removesuffix(".git")
        package = Package(name, "", "git", source.place)
        self._refuse_if(self._sources.check_repository(source, package))
        if checkout:
            self._packages.add_checkout(os.path.normpath(checkout), package)

    def list_refs(self, url: str, source: Source) -> str:
        self.check_repository(source, None)
        return self._mirrors.list_refs(url, source)

    def mirror(self, url: str, source: Source, checkout: str | None) -> str:
        self.check_repository(source, checkout)
        return self._mirrors.mirror(url, source)

    def _refuse_if(self, finding: Finding | None) -> None:
        if finding:
            self._ledger.add([finding])
            raise Refused(finding.message)

    # Scripts

    def before_packing(self, folder: str) -> None:
        self._scripts.before_packing(folder)

    def runs_alone(self, folder: str) -> bool:
        return self._scripts.runs_alone(folder)

    def run_script(self, request: ScriptRequest) -> ScriptResult:
        return self._scripts.run(request)

    def note_undecided(self, packages: Sequence[str]) -> None:
        self._ledger.note_undecided(self._inputs.layout, packages)

    def fail(self, error: Exception) -> None:
        self._ledger.fail(error)
