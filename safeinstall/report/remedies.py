"""The ways out of a hold, as data and as commands to paste."""

import posixpath
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from safeinstall.files import is_within
from safeinstall.install.outcome import Outcome
from safeinstall.policy.amendment import Amendment
from safeinstall.policy.findings import FETCH_KINDS, PROJECT_KEY, Finding, Grant, Package
from safeinstall.policy.knowledge import knowledge, matches
from safeinstall.report import foresight
from safeinstall.report.commands import command_for
from safeinstall.report.terminal import distinct

# Returns what a package is known to need, beyond what it has asked for so far.
Suggestions = Callable[[Package], tuple[Grant, ...]]

_PATH_KINDS = ("read", "write")


def no_suggestions(package: Package) -> tuple[Grant, ...]:
    return ()


@dataclass(frozen=True, slots=True)
class Choice:
    """One decision for the user. Its text may be a package's.

    A way that is not open is None, and its command is empty.
    """

    key: str  # For `safeinstall allow`.
    findings: tuple[Finding, ...]
    allow: Amendment | None  # What the findings need, then what the next run will. It shows no tokens unasked.
    deny: Amendment | None  # Keeps it all denied, and holds no later install.
    skip: Amendment | None
    reveal: Amendment | None  # Shows the files with tokens that `allow` keeps from the script.
    grants_file: str = ""  # As in Outcome.

    @property
    def first_advice(self) -> Amendment | None:
        """What `safeinstall allow --last` adds. Leaving a script out is for the user to choose."""
        return self.allow or self.deny

    @property
    def unanswered(self) -> list[Finding]:
        """The findings that still hold once the first advice is followed."""
        if self.first_advice is None:
            return list(self.findings)
        if self.allow is None:
            return []
        without_grant = [finding for finding in self.findings if finding.grant is None]
        return [finding for finding in without_grant if not _is_dependencys_install(finding)]

    @property
    def looks_ahead(self) -> bool:
        """Whether `allow` grants more than the findings need."""
        needed = {finding.grant for finding in self.findings}
        return self.allow is not None and not needed.issuperset(self.allow.grants)

    @property
    def allow_command(self) -> str:
        return self._command(self.allow)

    @property
    def deny_command(self) -> str:
        return self._command(self.deny)

    @property
    def skip_command(self) -> str:
        return self._command(self.skip)

    @property
    def reveal_command(self) -> str:
        return self._command(self.reveal)

    def _command(self, amendment: Amendment | None) -> str:
        return command_for(amendment, self.grants_file) if amendment else ""


class _ChoiceTopic(NamedTuple):
    """What the findings of one choice have in common."""

    key: str
    is_fetch: bool  # What may be fetched is decided apart from the project's own scripts, though both share a key.


@dataclass(frozen=True, slots=True)
class _HeldScripts:
    """What the run shows of the scripts that one choice concerns."""

    packages: Sequence[Package]
    warnings: Sequence[Finding]
    has_failed: bool  # One of them did not succeed without what it asked for.


def choices(outcome: Outcome, suggestions: Suggestions = no_suggestions) -> list[Choice]:
    """Return what the user can decide about a held install. No choice lifts a block or an error."""
    if outcome.verdict != "held":
        return []
    holds_by_topic: dict[_ChoiceTopic, list[Finding]] = {}
    for finding in outcome.findings:
        key = _policy_key(finding)
        if finding.action == "hold" and key:
            topic = _ChoiceTopic(key, _is_about_fetching(finding))
            holds_by_topic.setdefault(topic, []).append(finding)
    offered = []
    for topic, findings in holds_by_topic.items():
        choice = _make_choice(topic.key, findings, outcome, suggestions)
        if choice.allow or choice.skip:
            offered.append(choice)
    return offered


def grant_command(outcome: Outcome, finding: Finding) -> str | None:
    """Return the command that makes this one finding's grant, or None if there is none."""
    key = _policy_key(finding)
    if not key or finding.grant is None:
        return None
    return command_for(Amendment(key, (finding.grant,)), outcome.grants_file)


def distinct_remedies(findings: Iterable[Finding]) -> list[str]:
    """Return the remedies of those findings that have one, without repeats."""
    return distinct(finding.remedy for finding in findings if finding.remedy)


def _is_about_fetching(finding: Finding) -> bool:
    return finding.grant is not None and finding.grant.kind in FETCH_KINDS


def _policy_key(finding: Finding) -> str | None:
    """Return the name under which a policy answers this finding, or None if it concerns no package."""
    if _is_about_fetching(finding):
        return PROJECT_KEY
    package = finding.package
    if package is None:
        return None
    is_exemption = finding.grant is not None and finding.grant.kind == "trust"
    if is_exemption and package.source == "registry":
        return str(package)  # An exemption from a check is for the one release that the user looked at.
    return package.key


def _make_choice(key: str, findings: Sequence[Finding], outcome: Outcome, suggestions: Suggestions) -> Choice:
    scripts = _held_scripts(key, findings, outcome)
    needed = distinct(finding.grant for finding in findings if finding.grant)
    deny = None if scripts.has_failed else _denial(key, findings, needed)
    skip = Amendment(key, skip=True) if scripts.packages else None
    # With the registry's host, a dependency's own install goes round the gate. So that is the last resort.
    installs_by_itself = any(map(_is_dependencys_install, findings))
    if not needed or (installs_by_itself and not scripts.has_failed):
        return Choice(key, tuple(findings), None, deny, skip, None, outcome.grants_file)

    kept_back = _tokens_to_keep_back(key, needed, scripts)
    deletions = [finding.grant for finding in findings if finding.rule == "shared-delete"]
    grants = []
    ignore = []
    for grant in needed:
        pattern = foresight.temporary_pattern(grant, needed)
        if pattern:
            ignore.append(pattern)
        elif grant in kept_back or grant in deletions:
            ignore.append(grant.value)
        else:
            grants.append(grant)
    grants += _next_needs(key, needed, scripts, suggestions)
    grants = [grant for grant in grants if grant.kind != "read" or Grant("write", grant.value) not in grants]
    allow = Amendment(key, tuple(distinct(grants)), offline=installs_by_itself, ignore=tuple(distinct(ignore)))
    reveal = Amendment(key, tuple(kept_back)) if kept_back else None
    return Choice(key, tuple(findings), allow, deny, skip, reveal, outcome.grants_file)


def _held_scripts(key: str, findings: Iterable[Finding], outcome: Outcome) -> _HeldScripts:
    """Return the install scripts that `findings` are about, of the packages that a policy calls `key`."""
    scripts = {}
    for finding in findings:
        if finding.package and finding.package.key == key and finding.event not in ("", "import"):
            scripts[finding.package, finding.event] = finding.package
    warnings = []
    for finding in outcome.findings:
        if finding.action == "warn" and (finding.package, finding.event) in scripts:
            warnings.append(finding)
    runs = [run for run in outcome.scripts if (run.package, run.event) in scripts]
    return _HeldScripts(distinct(scripts.values()), warnings, has_failed=any(run.exit_code != 0 for run in runs))


# Allowing


def _next_needs(key: str, needed: Sequence[Grant], scripts: _HeldScripts, suggestions: Suggestions) -> list[Grant]:
    """Return what the scripts are known to need next or, failing that, what their run gives away."""
    grants: list[Grant] = []
    for package in scripts.packages:
        grants += suggestions(package)
    if not any(grant.kind == "host" for grant in grants):
        grants += foresight.redirect_hosts(needed)
    grants += foresight.download_folders(needed, scripts.warnings)
    if key == PROJECT_KEY and scripts.has_failed:
        grants += foresight.missed_by_own_script(scripts.warnings)
    return [grant for grant in grants if not shows_tokens(grant) and not _is_covered(grant, needed)]


def _is_covered(grant: Grant, others: Iterable[Grant]) -> bool:
    if grant.kind not in _PATH_KINDS:
        return False
    return any(other.kind == grant.kind and is_within(grant.value, other.value) for other in others)


def _tokens_to_keep_back(key: str, needed: Sequence[Grant], scripts: _HeldScripts) -> list[Grant]:
    """Return the needed grants that would show tokens, unless it is plain that nothing less will do.

    That is plain only when the project's own script failed for want of its repository's files. A dependency could
    fail on purpose.
    """
    with_tokens = [grant for grant in needed if shows_tokens(grant)]
    lacks_nothing_else = len(with_tokens) == len(needed)
    if key == PROJECT_KEY and scripts.has_failed and lacks_nothing_else:
        return [grant for grant in with_tokens if grant.value.startswith(("~", "/"))]
    return with_tokens


def shows_tokens(grant: Grant) -> bool:
    """Whether it lets a script read a file that is named like one with secrets, or lies in such a folder."""
    is_in_home = grant.value.startswith("~")  # There a file that can be written can be read too.
    if grant.kind != "read" and not (grant.kind == "write" and is_in_home):
        return False
    known = knowledge()
    secret_names = [*known.project_secrets, *known.key_names, *map(posixpath.basename, known.settings_with_tokens)]
    names = grant.value.lower().split("/")
    return any(matches(name, secret_names) and not matches(name, known.examples) for name in names)


# Keeping it denied


def _denial(key: str, findings: Sequence[Finding], needed: Sequence[Grant]) -> Amendment | None:
    """Return what keeps all that was asked for denied, or None if the next install would be held all the same."""
    if not all(map(_can_stay_denied, findings)):
        return None
    ignore = []
    for grant in needed:
        if grant.kind in _PATH_KINDS:
            ignore.append(foresight.temporary_pattern(grant, needed) or grant.value)
    offline = any(map(_wants_network, findings))
    return Amendment(key, offline=offline, ignore=tuple(distinct(ignore)))


def _can_stay_denied(finding: Finding) -> bool:
    """Whether a policy can say "keep this denied" of a finding, so that it holds no later install."""
    if finding.package is None or not finding.event:
        return False
    if _wants_network(finding):
        return True
    grant = finding.grant
    if grant is None:
        return False
    if finding.rule == "persistence":
        return is_within(grant.value, ".git")  # Only there is it thrown away. Elsewhere it is held as it arrives.
    if grant.kind == "write" and finding.package.source == "project":
        # What it writes in the project is kept.
        return is_within(grant.value, ".git") or grant.value.startswith(("~", "/", "../"))
    return grant.kind in _PATH_KINDS


def _wants_network(finding: Finding) -> bool:
    """Whether `offline` answers the finding."""
    if _is_dependencys_install(finding):
        return True
    grant = finding.grant
    if grant is None:
        return False
    if finding.rule == "program":
        return grant.value in knowledge().downloaders
    return grant.kind == "host"


def _is_dependencys_install(finding: Finding) -> bool:
    return finding.rule == "nested-install" and finding.package is not None and finding.package.source != "project"
