"""The ways out of a hold, as data and as commands to paste."""

import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from safeinstall.core.redactor import scrub
from safeinstall.files import is_within
from safeinstall.install.outcome import Outcome
from safeinstall.policy.findings import PROJECT_KEY, Finding, Grant, Package
from safeinstall.policy.knowledge import knowledge
from safeinstall.policy.load import user_policy_path
from safeinstall.report.terminal import distinct
from safeinstall.text import inert

# Returns what a package is known to need, beyond what it has asked for so far.
Suggestions = Callable[[Package], tuple[Grant, ...]]

_FETCH_KINDS = ("fetch-host", "fetch-source")
_PATH_KINDS = ("read", "write")


def no_suggestions(package: Package) -> tuple[Grant, ...]:
    return ()


@dataclass(frozen=True, slots=True)
class Choice:
    """One decision for the user: grant, keep denied, or skip. Its text may be a package's.

    Each way has a command to paste, which is empty if that way is not open.
    """

    key: str  # For `safeinstall allow`.
    findings: tuple[Finding, ...]
    grants: tuple[Grant, ...]  # What the findings need, then what is suggested.
    offline: bool = False  # Keeping it denied means this...
    ignore: tuple[str, ...] = ()  # ...and this.
    can_skip: bool = False
    grants_file: str = ""  # As in Outcome.

    @property
    def denial_settles(self) -> bool:
        """Whether `offline` and `ignore` answer every finding, so that the next run is not held."""
        return all(_denial_settles(finding, offline=self.offline) for finding in self.findings)

    @property
    def allow_command(self) -> str:
        return self._command([_option(grant.kind, grant.value) for grant in self.grants])

    @property
    def deny_command(self) -> str:
        if not self.denial_settles:
            return ""
        options = []
        if self.offline:
            options.append("--offline")
        for path in self.ignore:
            options.append(_option("ignore", path))
        return self._command(options)

    @property
    def skip_command(self) -> str:
        if not self.can_skip:
            return ""
        return self._command(["--skip"])

    def _command(self, options: Sequence[str]) -> str:
        """Return the `safeinstall allow` command with these options, aimed at the file where a grant counts."""
        if not options:
            return ""
        start = "safeinstall allow"
        flags = " ".join(options)
        if self.grants_file == str(user_policy_path()):
            flags += " --user"
        elif self.grants_file:
            start = f"safeinstall {_option('policy', self.grants_file)} allow"
        if self.key.startswith("-"):  # It must not be read as an option.
            return f"{start} {flags} -- {_quote(self.key)}"
        return f"{start} {_quote(self.key)} {flags}"


class _ChoiceTopic(NamedTuple):
    """What the findings of one choice have in common."""

    key: str
    is_fetch: bool  # What may be fetched is decided apart from the project's own scripts, though both share a key.


def _denial_settles(finding: Finding, *, offline: bool) -> bool:
    """Whether the policy can say "keep this denied" of a finding, so that it holds no later install."""
    if finding.grant is None or finding.package is None:
        return False
    if not finding.event:
        return False
    grant = finding.grant
    if grant.kind == "exec":
        return offline and grant.value in knowledge().downloaders
    if finding.rule == "persistence":
        return is_within(grant.value, ".git")  # Only there is it thrown away. Elsewhere it is held as it arrives.
    if grant.kind == "write" and finding.package.source == "project":
        # What it writes in the project is kept.
        return is_within(grant.value, ".git") or grant.value.startswith(("~", "/"))
    return grant.kind in ("host", *_PATH_KINDS)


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
        choice = _make_choice(topic.key, findings, suggestions, outcome.grants_file)
        if choice.grants or choice.can_skip:
            offered.append(choice)
    return offered


def grant_command(outcome: Outcome, finding: Finding) -> str | None:
    """Return the command that makes this one finding's grant, or None if there is none."""
    key = _policy_key(finding)
    if not key or finding.grant is None:
        return None
    return Choice(key, (finding,), (finding.grant,), grants_file=outcome.grants_file).allow_command


def distinct_remedies(findings: Iterable[Finding]) -> list[str]:
    """Return the remedies of those findings that have one, without repeats."""
    return distinct(finding.remedy for finding in findings if finding.remedy)


def _is_about_fetching(finding: Finding) -> bool:
    return finding.grant is not None and finding.grant.kind in _FETCH_KINDS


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


def _make_choice(key: str, findings: Sequence[Finding], suggestions: Suggestions, grants_file: str) -> Choice:
    needed = [finding.grant for finding in findings if finding.grant]
    scripted = _packages_with_held_scripts(key, findings)
    grants = list(needed)
    if needed:
        for package in scripted:
            grants += suggestions(package)
    paths = [grant.value for grant in needed if grant.kind in _PATH_KINDS]
    return Choice(
        key=key,
        findings=tuple(findings),
        grants=tuple(distinct(grants)),
        offline=any(grant.kind == "host" for grant in needed),
        ignore=tuple(distinct(paths)),
        can_skip=bool(scripted),
        grants_file=grants_file,
    )


def _packages_with_held_scripts(key: str, findings: Iterable[Finding]) -> list[Package]:
    """Return the packages that a policy calls `key`, and that have one of `findings` against an install script."""
    packages = []
    for finding in findings:
        if finding.package is None or finding.event in ("", "import"):
            continue
        if finding.package.key == key:
            packages.append(finding.package)
    return distinct(packages)


def _option(name: str, value: str) -> str:
    if value.startswith("-"):  # It must not be read as another option.
        return f"--{name}={_quote(value)}"
    return f"--{name} {_quote(value)}"


def _quote(word: str) -> str:
    """Return one shell word that means `word` and is safe to print."""
    if "://" in word:  # Credentials belong neither in a CI log nor in a policy.
        word = scrub(word)
    # In fish, a backslash can end single quotes early.
    if inert(word) == word and "\\" not in word:
        return shlex.quote(word)
    return _quote_in_octal(word)


def _quote_in_octal(word: str) -> str:
    """Return `word` as $'...', with an escape for every byte that is not plainly harmless.

    With no quote or bare backslash inside, a shell that lacks $'...' still reads one harmless word.
    """
    try:
        raw = word.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        raw = word.encode("utf-8", "replace")
    parts = []
    for byte in raw:
        if bytes([byte]).isalnum() or byte in b"/.-@~":
            parts.append(chr(byte))
        else:
            parts.append(f"\\{byte:03o}")
    return f"$'{''.join(parts)}'"
