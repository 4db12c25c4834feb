"""Checking one project's node_modules against its lockfile and its record."""

import contextlib
import os
from dataclasses import dataclass, replace

from safeinstall.cli.options import GlobalOptions
from safeinstall.cli.policies import under_policy
from safeinstall.cli.trial import run_trial, trial_options
from safeinstall.core.identity.naming import folder_name
from safeinstall.core.stage.provenance import ProjectIdentity
from safeinstall.core.stage.record import RECORD_PATH, Difference, Record, package_of, read_record
from safeinstall.core.stage.workspace import was_interrupted
from safeinstall.core.tree import is_folder
from safeinstall.dirs import OUR_PREFIX
from safeinstall.install.in_force import machine_warnings
from safeinstall.install.outcome import Outcome
from safeinstall.install.redaction import redacted_outcome, redactor_for
from safeinstall.locks import FileLock
from safeinstall.managers.command import Command
from safeinstall.managers.interface import Manager, Project
from safeinstall.policy.findings import Finding, Package
from safeinstall.policy.model import Policy
from safeinstall.releases.checks import denied
from safeinstall.report import terminal

MODIFIED = "modified"
UNCHECKED_CACHE = "unchecked-cache"

_REINSTALL = "Do not run this code. Install afresh with `safeinstall npm ci`."
_MODULES = os.path.dirname(RECORD_PATH)
_NO_RECORD = (
    "has no record of a passing install that this key vouches for: it is missing or altered, or was "
    "made on a machine with another key (see SAFEINSTALL_KEY)"
)
_INTERRUPTED = "an install was interrupted here; the next one puts the project back in order"


@dataclass(frozen=True)
class Verification:
    """What all the projects of one `verify` share. `root` and `policy` are those of the project that it was run in."""

    manager: Manager
    root: str
    policy: Policy
    key: bytes
    options: GlobalOptions
    is_exact: bool  # A tool's cache is a difference like any other.


def modified(message: str, subject: str = "", package: Package | None = None) -> Finding:
    return Finding(MODIFIED, "block", message, package, subject=subject, remedy=_REINSTALL)


class ProjectCheck:
    """Its findings give paths from the verification's root, which a nested project's are below or beside."""

    def __init__(self, verification: Verification, project: Project) -> None:
        self._verification = verification
        self._project = project
        self._root = project.command.root

    def run(self) -> tuple[Outcome, Record | None]:
        """Return the outcome, redacted, and the record if it is this project's."""
        verification, policy = self._verification, self._verification.policy
        with _between_installs(self._root):
            record = read_record(self._root, verification.key)
            objections = self._objections(record) or self._denied_by_machine()
        command = under_policy(verification.manager, self._project.pristine_install(record), policy)
        if record is None or objections:
            outcome = Outcome(("safeinstall", "verify"), self._root, profile=policy.profile, findings=tuple(objections))
            record = None
        else:
            outcome = self._compare(command, record)
        findings = (*map(self._with_own_remedy, outcome.findings), *machine_warnings(policy))
        outcome = replace(outcome, findings=findings, policy_ref=policy.ref)
        return redacted_outcome(outcome, redactor_for(command, policy)), record  # A file may be named after a secret.

    def _with_own_remedy(self, finding: Finding) -> Finding:
        """A clean install of the outer project leaves a nested one's node_modules, and its script may keep that."""
        if finding.rule != MODIFIED or self._root == self._verification.root:
            return finding
        remedy = f"Do not run this code. Delete {self._from_root(_MODULES)}, then run `safeinstall npm ci`."
        return replace(finding, remedy=remedy)

    def _from_root(self, path: str) -> str:
        return os.path.relpath(f"{self._root}/{path}", self._verification.root)

    def _objections(self, record: Record | None) -> list[Finding]:
        """Return what rules the tree out before anything is unpacked to compare it with."""
        if was_interrupted(self._root):
            return [modified(_INTERRUPTED)]  # Unpacking would undo it, and so change the tree and its record.
        if record is None:
            return [modified(f"{self._from_root(_MODULES)} {_NO_RECORD}")]
        findings = []
        for path in map(self._from_root, _under_our_names(self._root)):
            findings.append(modified(f"added {path}, which no finished install leaves: delete it", path))
        if record.provenance is None:
            return findings
        identity = ProjectIdentity(self._root, self._verification.key)
        if not identity.is_named_in(record.provenance):
            name = record.provenance.name
            findings.append(modified(f"{self._from_root(_MODULES)} has the record of another project, named {name!r}"))
        for path in map(self._from_root, identity.changed_sources(record.provenance)):
            findings.append(modified(f"changed source {path}, which is not what scripts made this tree from", path))
        return findings

    def _denied_by_machine(self) -> list[Finding]:
        """The tree may have passed elsewhere, or earlier. That lets in no package which this machine denies."""
        policy = self._verification.policy
        if not policy.machine_deny.packages:
            return []
        locked = self._verification.manager.installed_in(self._root)
        return denied(replace(policy, deny=policy.machine_deny), locked)

    def _compare(self, command: Command, record: Record) -> Outcome:
        """Unpack the locked tarballs afresh, and return an outcome with a finding for each difference from them."""
        verification, options = self._verification, self._verification.options
        comparisons: list[list[Difference]] = []

        def examine(pristine: str) -> None:
            comparisons.append(self._project.differences(pristine, record))

        how = replace(trial_options(options), screen_packages=False, leave_out=lambda _: True, examine=examine)
        outcome = run_trial(verification.manager, command, verification.policy, how, options, typed=["verify"])
        outcome = replace(outcome, skipped=())
        if outcome.ending != "pass":
            return outcome
        [differences] = comparisons  # A pass always comes with exactly one.
        return replace(outcome, findings=tuple(self._finding(difference, record) for difference in differences))

    def _finding(self, difference: Difference, record: Record) -> Finding:
        path = self._from_root(difference.path)
        if difference.kind == "cache" and not self._verification.is_exact:
            return Finding(UNCHECKED_CACHE, "warn", f"{path} is a tool's cache, and was not checked", subject=path)
        folder = package_of(difference.path)
        name = folder_name(f"/{folder}")
        package = None
        if not name.startswith("."):
            package = Package(name, record.packages.get(folder, ""), location=self._from_root(folder))
        message = f"{difference.how} {difference.kind} {path}"
        if difference.how == "unrecorded" or difference.kind == "cache":
            message += ", which no passing install vouches for"
        return modified(message, path, package)


def _between_installs(root: str) -> contextlib.AbstractContextManager[object]:
    """Wait for any install in the project to end, since its stage would look planted."""
    waiting = ["safeinstall: waiting for another install in this project to end"]
    try:
        return FileLock(root, on_wait=lambda: terminal.write_lines(waiting))
    except OSError:  # NFS cannot lock a folder.
        return contextlib.nullcontext()


def _under_our_names(root: str) -> list[str]:
    """Return what node_modules has under our names, bar the record. Unpacking would sweep a stage away unseen."""
    if not is_folder(f"{root}/{_MODULES}"):
        return []
    paths = {f"{_MODULES}/{name}" for name in os.listdir(f"{root}/{_MODULES}") if name.startswith(OUR_PREFIX)}
    return sorted(paths - {RECORD_PATH})
