"""Whether a script gets its package's grants: only if all the code that it can run is whose it is said to be."""

import os
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from safeinstall.core.delivery.guarded import delivery_lists
from safeinstall.core.identity.dependencies import Dependencies
from safeinstall.core.identity.index import PackageIndex
from safeinstall.core.identity.naming import Planned, folder_name, is_package_folder
from safeinstall.core.identity.proofs import UNPROVED, Proofs
from safeinstall.core.identity.specs import Need, choices_of, needs_of
from safeinstall.core.layout import Layout
from safeinstall.core.manifest import MANIFEST, builds_addon, read_json, read_manifest
from safeinstall.core.script import HookInstaller, VisiblePackages
from safeinstall.files import is_in_modules
from safeinstall.policy.findings import Finding, Package
from safeinstall.policy.model import Grants, Policy

_REINSTALL = "Install it afresh, from a registry that has it and is in reach."


@dataclass(frozen=True)
class GrantEligibility:
    """Decides for each script of an install, once its packages have been through `Proofs`."""

    layout: Layout
    policy: Policy
    packages: PackageIndex
    proofs: Proofs
    on_host: Callable[[str], str]
    # Returns the folders in which an earlier install of ours unpacked a package, and proved it.
    proved_earlier: Callable[[], Container[str]]

    def to_prove(self, building: Iterable[str]) -> list[str]:
        """Return the packages that the grants of those in `building` rest on, which may have been installed earlier."""
        folders: list[str] = []
        for folder in building:
            package = self.packages.at(folder)
            if package and self._has_grant(package) and self._may_run_a_script(folder):
                folders += sorted(self._visible_to(package, folder).folders)
        for package, folder in self._chosen_installers():
            folders += sorted(self._visible_to(package, folder).folders)
        return folders

    def assess(self, package: Package, folder: str) -> tuple[Package, VisiblePackages | None]:
        """Return the package, with any doubt about it, and what its script may see. None shows it every package."""
        if package.source == "project":
            return package, None  # It depends on every package.
        own_doubt = self._doubt_about_files(folder, package, trusted=())
        if own_doubt or not self._has_grant(package):
            return replace(package, doubt=package.doubt or own_doubt), self._visible_without_grant(folder)
        visible = self._visible_to(package, folder)
        doubt = self._first_doubt(folder, visible.folders)
        if doubt:
            return replace(package, doubt=doubt), self._visible_without_grant(folder)
        return package, visible

    def dependencies_of(self, folder: str) -> set[str]:
        """Return the folders of the package in `folder` and of all that it depends on."""
        return self._dependencies.reached_from(folder, ())[0]

    def hook_installers(self) -> list[HookInstaller]:
        """Return the hook installers that the project has chosen, and about whose code there is no doubt."""
        installers = []
        for package, folder in self._chosen_installers():
            assessed, visible = self.assess(package, folder)
            if assessed.doubt is None and visible:
                installers.append(HookInstaller(package.name, folder, visible.folders))
        return installers

    def _chosen_installers(self) -> Iterator[tuple[Package, str]]:
        """Yield each hook installer, with its folder, that a trusted project asks the registry for by that name."""
        if not self.policy.trust_project or self.layout.repository is None:
            return
        for folder, package in self.packages.packages().items():
            if self._is_hook_installer(package) and self._is_direct_dependency(package, folder):
                yield package, folder

    def _is_hook_installer(self, package: Package) -> bool:
        return package.source == "registry" and package.name in delivery_lists().hook_installers

    def _is_direct_dependency(self, package: Package, folder: str) -> bool:
        """Whether the user's own manifests name it, or the user's own command line is adding it to one."""
        planned = self.packages.planned_at(folder)
        is_users_command = self.layout.outer_root is None  # What a nested install adds is a script's choice.
        is_under_its_name = folder_name(folder) == package.name
        is_asked_for = planned is not None and not self.layout.own_folders.isdisjoint(planned.asked_for_by)
        if is_users_command and is_under_its_name and is_asked_for:
            return True
        for own_folder in self.layout.own_folders:
            for need in needs_of(read_json(f"{own_folder}/{MANIFEST}"), own_folder, is_working_tree=True):
                is_by_name = need.name == package.name and ":" not in need.spec
                if is_by_name and self._dependencies.folder_for(need) == folder:
                    return True
        return False

    def proved_nested_folders(self, before: Container[str]) -> list[str]:
        """Return the packages within others that we have unpacked and proved: now, or `before` and left alone since."""
        folders = []
        for folder in self.packages.packages():
            if folder.count("/node_modules/") < 2 or self.proofs.carriers_of(folder):
                continue
            is_unpacked = self.packages.is_unpacked(folder)
            if (is_unpacked and self.proofs.is_proved(folder)) or (not is_unpacked and folder in before):
                folders.append(folder)
        return folders

    def loses_a_grant(self, package: Package) -> bool:
        return package.doubt is not None and self._has_grant(replace(package, doubt=None))

    def _has_grant(self, package: Package) -> bool:
        if self.policy.trust_project and self._is_hook_installer(package) and package.doubt is None:
            return True  # It may be lent git's hooks.
        return package.source != "project" and _opens_something(self.policy.grants_for(package))

    def _may_run_a_script(self, folder: str) -> bool:
        planned = self.packages.planned_at(folder)
        if planned is None or planned.has_scripts or not is_package_folder(folder):
            return True
        return builds_addon(self.on_host(folder))

    # What it depends on

    def _visible_to(self, package: Package, folder: str) -> VisiblePackages:
        return self._dependencies.visible_to(folder, self._granted_in_modules(package))

    def _visible_without_grant(self, folder: str) -> VisiblePackages | None:
        """Keep strangers from the script if one with a grant depends on its package: they could plant code there."""
        for other_folder, other in self.packages.packages().items():
            if other_folder != folder and self._has_grant(other) and self._may_run_a_script(other_folder):
                reached, _ = self._dependencies.reached_from(other_folder, self._granted_in_modules(other))
                if folder in reached:
                    return self._dependencies.visible_to(folder, ())
        return None

    def _granted_in_modules(self, package: Package) -> list[str]:
        grants = self.policy.grants_for(package)
        paths = [self.layout.places.expand(path) for path in (*grants.read, *grants.write)]
        return [path for path in paths if is_in_modules(path)]

    @cached_property
    def _dependencies(self) -> Dependencies:
        chosen: dict[str, list[Need]] = {}
        if self.policy.trust_project:
            for folder in self.layout.own_folders:
                for need in choices_of(read_manifest(self.on_host(folder)), folder):
                    chosen.setdefault(need.name, []).append(need)
        return Dependencies(self.packages, self.on_host, chosen, self.policy.trust_project)

    # Doubts

    def _first_doubt(self, own_folder: str, visible: Collection[str]) -> str | None:
        """Return what speaks against the script's own package or, failing that, against one that it depends on."""
        for folder in (own_folder, *sorted(visible)):
            package = self.packages.at(folder)
            if package is None or self.packages.local(folder):
                continue
            doubt = self._doubt_about_files(folder, package, visible) or self._doubt_about_origin(
                folder, package, visible
            )
            if doubt:
                return doubt if folder == own_folder else f"it depends on {package}, and {doubt}"
        return None

    def _doubt_about_files(self, folder: str, package: Package, trusted: Collection[str]) -> str | None:
        """Return who else has put files there, if that is neither its bundler nor among the `trusted` folders."""
        carriers = self.proofs.carriers_of(folder)
        bundler = self.packages.bundler_of(folder)
        if bundler and is_package_folder(folder) and self.packages.is_unpacked(bundler) and bundler not in carriers:
            return "it is not in the tarball that is said to bundle it"
        for carrier in sorted(carriers):
            if carrier != bundler and carrier not in trusted:
                return f"the tarball of {self.packages.at(carrier)} put files into its folder"
        return None

    def _doubt_about_origin(self, folder: str, package: Package, visible: Collection[str]) -> str | None:
        planned = self.packages.planned_at(folder)
        # Trust in the project does not extend to a git dependency's checkout, in which a tree is installed to build it.
        is_in_checkout = self.packages.checkout_of(folder) is not None
        if planned and planned.doubt:
            return planned.doubt
        if planned and planned.is_patched:
            if is_in_checkout:
                return "a git dependency patches it"
            if not self.policy.trust_project:
                return "the project patches it"
        if package.source == "bundled":
            return None  # Its bundler is among the visible packages, and answers for it.
        if not self.packages.is_unpacked(folder):
            if is_in_checkout:
                return "it came with a git dependency's own files"
            if not self.policy.trust_project:
                return "it was in node_modules already, which is the project's word"
            holder = self._stranger_around(folder, visible)
            if holder and folder not in self.proved_earlier():
                return f"it lies within {holder}, and safeinstall did not put it there"
            if planned and _is_taken_as_found(planned, package):
                return None
        return None if self.proofs.is_proved(folder) else UNPROVED

    def _stranger_around(self, folder: str, visible: Collection[str]) -> Package | None:
        """Return a package that holds this one and is not visible. That one may have made the folder."""
        holder = self.packages.folder_of(os.path.dirname(folder))
        while holder and "/node_modules/" in holder and holder not in self.layout.own_folders:
            if holder not in visible:
                return self.packages.at(holder)
            holder = self.packages.folder_of(os.path.dirname(holder))
        return None


def _is_taken_as_found(planned: Planned, package: Package) -> bool:
    """Whether no lockfile has a hash to check, and every dependent asks for that very package."""
    return not planned.integrity and all(wanted.place == package.key for wanted in planned.wanted)


def lost_grant(package: Package) -> Finding:
    """Return the warning for a package whose script runs without the grants that the policy has for its name."""
    return Finding("unproved-identity", "warn", f"gets no grant, since {package.doubt}", package, remedy=_REINSTALL)


def without_futile_grant(finding: Finding, package: Package) -> Finding:
    """Return a finding about a script, less the offer of a grant that would not count."""
    if package.doubt is None or finding.grant is None:
        return finding
    return replace(finding, grant=None, remedy=f"{package} gets no grant, since {package.doubt}. {_REINSTALL}")


def _opens_something(grants: Grants) -> bool:
    return any((grants.hosts, grants.read, grants.write, grants.exec, grants.env, "contents" in grants.trust))
