"""Checking each package of an install against what its registry, address or file really holds."""

import os
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import replace

from safeinstall.core.identity.index import PackageIndex
from safeinstall.core.identity.naming import Planned, folder_name, is_package_folder, self_named
from safeinstall.core.identity.proved import ProvedReleases
from safeinstall.core.identity.sources import Registries, without_login
from safeinstall.core.identity.tarballs import (
    Proof,
    RegistryRelease,
    Tarball,
    TarballAnswer,
    TarballQuestion,
    prove,
    sole_hash,
    strongest,
)
from safeinstall.core.manifest import builds_addon, read_manifest, try_read_manifest
from safeinstall.core.tree import is_folder, is_plain_path
from safeinstall.policy.findings import Finding, Package
from safeinstall.policy.knowledge import knowledge

UNPROVED = "its tarball could not be checked against its source"
_RELOCK = "Remove its entry from the lockfile and install again. If a dependency's own lockfile has it, drop that one."


class Proofs:
    """Knows how far each package's identity is proved. Several installs' threads may call it, each for its own tree."""

    def __init__(self, packages: PackageIndex, registries: Registries, on_host: Callable[[str], str]) -> None:
        self._packages = packages
        self._registries = registries
        self._on_host = on_host
        self._proved_earlier = ProvedReleases()
        # These are all by a package's folder.
        self._tarballs: dict[str, Tarball] = {}
        self._self_named: dict[str, Package] = {}
        self._proofs: dict[str, Proof] = {}
        self._carriers: dict[str, set[str]] = {}  # The other packages whose tarballs put files there.

    # What was unpacked

    def take(self, tarballs: Iterable[Tarball]) -> list[Finding]:
        """Identify each package by its tarball, and return what is wrong with where it lies or with its manifest."""
        findings = []
        plain_parents: set[str] = set()
        for tarball in tarballs:
            folder = tarball.folder
            on_host = self._on_host(folder)
            if "/node_modules/" not in folder:
                continue  # The manager has only looked into it, in a temporary folder.
            manifest = try_read_manifest(on_host)
            package = self._packages.add_unpacked(tarball, manifest or {})
            earlier = self._tarballs.get(folder, tarball)
            self._tarballs[folder] = tarball
            self._self_named[folder] = self_named(manifest or {}, package.location)
            self._proofs.pop(folder, None)
            for nested in _package_folders_of(tarball):
                self._carriers.setdefault(nested, set()).add(folder)
            if earlier.hashes != tarball.hashes or not _is_own_place(folder, on_host, plain_parents):
                message = f"would be unpacked into {package.location}, which is no place of its own"
                findings.append(Finding("false-identity", "hold", message, package, remedy=_RELOCK))
            elif manifest is None and os.path.lexists(f"{on_host}/package.json"):
                findings.append(unreadable_manifest(package))
        return findings

    def copies_in(self, tarballs: Iterable[Tarball]) -> Iterator[Package]:
        """Yield what these tarballs hold besides a registry's release, under each name that it goes by.

        That is every package in their own node_modules, declared or not, and a package from anywhere else.
        """
        for tarball in tarballs:
            package = self._packages.at(tarball.folder)
            if package is None:
                continue
            own = self._self_named[tarball.folder]
            if package.source != "registry" and own.name:
                yield replace(package, name=own.name, version=own.version)
            for folder in sorted(_package_folders_of(tarball)):
                location = package.location + folder.removeprefix(tarball.folder)
                copy = self_named(read_manifest(self._on_host(folder)), location)
                origin = f"{package.key}>{folder_name(folder)}"
                for name in filter(None, (folder_name(folder), copy.name)):
                    yield Package(name, copy.version, "bundled", origin, location)

    def carriers_of(self, folder: str) -> frozenset[str]:
        """Return the folders of the other packages whose tarballs, in this install, put files into `folder`."""
        return frozenset(self._carriers.get(folder, ()))

    # Proving it

    def is_proved(self, folder: str) -> bool:
        return self._proofs.get(folder) == "proved"

    def questions_about(self, folders: Iterable[str], *, needed: Container[str]) -> list[TarballQuestion]:
        """Return what must be found out to prove these packages. Most need nothing that is not known already.

        The registry is asked about those in `needed`, and any that has scripts or calls itself something else.
        """
        questions = []
        for folder in dict.fromkeys(folders):
            package, planned = self._packages.at(folder), self._packages.planned_at(folder)
            if folder in self._proofs or package is None or planned is None:
                continue
            question = self._question_about(package, planned)
            if question is None:
                self._proofs[folder] = "proved"
                continue
            if question.release and self._proved_earlier.among(question.release, strongest(question.hashes)):
                self._proofs[folder] = "proved"
            elif prove(question, TarballAnswer(folder)) == "proved":
                self._note_proved(question)
            else:
                questions.append(question._replace(is_needed=folder in needed or self._is_notable(question)))
        return questions

    def _is_notable(self, question: TarballQuestion) -> bool:
        planned = self._packages.planned_at(question.folder)
        if planned is None or planned.has_scripts or builds_addon(self._on_host(question.folder)):
            return True
        if question.release is None:
            return False
        may_provide_a_vital_bin = any(question.release.name in names for names in knowledge().vital_programs.values())
        return may_provide_a_vital_bin or self._names_another(question.folder, question.release)

    def _question_about(self, package: Package, planned: Planned) -> TarballQuestion | None:
        """Return None for a package that is no tarball of anyone's, or that only the user can vouch for."""
        folder = planned.path
        tarball = self._tarballs.get(folder)
        if package.source != "registry":
            if tarball is None or tarball.source.type not in ("url", "file"):
                return None
            address = tarball.address or tarball.source.place
            return TarballQuestion(folder, tarball.hashes, address, None, tarball.was_downloaded)

        release = RegistryRelease(
            without_login(self._registries.for_package(package.name)), package.name, package.version
        )
        if tarball is None:
            return TarballQuestion(folder, sole_hash(planned.integrity), release.usual_address, release)
        if tarball.address:
            return TarballQuestion(folder, tarball.hashes, tarball.address, release, tarball.was_downloaded)
        # The registry itself said which tarball to download, unless the manager had been sent to another.
        is_its_registry = (tarball.registry or "").rstrip("/") == release.registry.rstrip("/")
        was_downloaded = tarball.was_downloaded and is_its_registry
        return TarballQuestion(folder, tarball.hashes, release.usual_address, release, was_downloaded)

    def settle(self, questions: Sequence[TarballQuestion], answers: Iterable[TarballAnswer]) -> list[Finding]:
        """Take the answers, and return a finding for each unpacked package that is not what it is called."""
        by_folder = {answer.folder: answer for answer in answers}
        findings = []
        for question in questions:
            folder = question.folder
            proof = prove(question, by_folder.get(folder, TarballAnswer(folder)))
            if proof == "proved":
                self._note_proved(question)
                continue
            if folder in self._tarballs:
                self._packages.cast_doubt(folder, UNPROVED)
                if question.release and (proof == "disproved" or self._names_another(folder, question.release)):
                    proof = "disproved"
                    findings.append(self._false_identity(folder))
            self._proofs[folder] = proof
        return findings

    def _note_proved(self, question: TarballQuestion) -> None:
        self._proofs[question.folder] = "proved"
        if question.release:
            for tarball_hash in strongest(question.hashes):
                self._proved_earlier.add(question.release, tarball_hash)

    def _names_another(self, folder: str, release: RegistryRelease) -> bool:
        own = self._self_named[folder]
        return (own.name, own.version) != (release.name, release.version)

    def _false_identity(self, folder: str) -> Finding:
        package = self._packages.at(folder)
        own = self._self_named[folder]
        message = "is named in a lockfile, but the tarball that this pins is not the one that the registry has for it"
        if own.name:
            message += f"; that tarball calls itself {own}"
        return Finding("false-identity", "hold", message, package, remedy=_RELOCK)

    # What is left unproved

    def suspects(self, questions: Sequence[TarballQuestion]) -> list[Package]:
        """Return the release that each unproved tarball calls itself, since it may well be that one."""
        folders = [question.folder for question in questions if not self.is_proved(question.folder)]
        named = [self._self_named[folder] for folder in folders if folder in self._self_named]
        return [package for package in named if package.name]

    def unchecked(self, questions: Sequence[TarballQuestion]) -> list[Package]:
        """Return the registry packages that were unpacked, and that nobody could be asked about."""
        packages = []
        for question in questions:
            package = self._packages.at(question.folder)
            is_unknown = question.is_needed and self._proofs[question.folder] == "unknown"
            if package and question.release and is_unknown and question.folder in self._tarballs:
                packages.append(package)
        return packages


def unreadable_manifest(package: Package) -> Finding:
    message = "has no package.json that safeinstall can read, so what it is and what it runs cannot be checked"
    return Finding("unreadable-manifest", "hold", message, package, remedy="Choose another version of it.")


def _is_own_place(folder: str, on_host: str, plain_parents: set[str]) -> bool:
    """Whether it is a package's folder, reached through no link. `plain_parents` spares looking at one twice."""
    name = folder_name(folder)
    is_in_store = name.startswith(".store/")  # Where a package is opened to read its lockfile.
    if not is_in_store and (name.startswith(".") or not is_package_folder(folder)):
        return False
    parent = os.path.dirname(on_host)
    if parent not in plain_parents and not is_plain_path(parent):
        return False
    plain_parents.add(parent)
    return is_folder(on_host)


def _package_folders_of(tarball: Tarball) -> set[str]:
    """Return each package's place that the tarball put a file in, besides its own."""
    folders = set()
    for holder in {os.path.dirname(path) for path in tarball.nested_files}:
        parent = holder
        while len(parent) > len(tarball.folder):
            if is_package_folder(parent):
                folders.add(parent)
            parent = os.path.dirname(parent)
    return folders
