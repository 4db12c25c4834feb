"""The ways out of a hold, as data and as commands to paste."""

import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from safeinstall.core.redactor import scrub
from safeinstall.files import is_within
from safeinstall.install.outcome import Outcome
from safeinstall.policy.findings import PROJECT_KEY, Finding, Grant, Package
from safeinstall.policy.knowledge import knowledge
from safeinstall.policy.load import user_policy_path
from safeinstall.text import inert

Suggestions = Callable[[Package], tuple[Grant, ...]]

_FETCH_KINDS = ("fetch-host", "fetch-source")
_PATH_KINDS = ("read", "write")


def no_suggestions(package: Package) -> tuple[Grant, ...]:
    return ()


@dataclass(frozen=True, slots=True)
class Choice:
    """One decision for the user: grant, keep denied, or skip. Its text may be a package's."""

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
        return self._command(_option(grant.kind, grant.value) for grant in self.grants)

    @property
    def deny_command(self) -> str:
        offline = ["--offline"] if self.offline else []
        options = [*offline, *(_option("ignore", path) for path in self.ignore)]
        return self._command(options if self.denial_settles else [])

    @property
    def skip_command(self) -> str:
        return self._command(["--skip"] if self.can_skip else [])

    def _command(self, options: Iterable[str]) -> str:
        flags = " ".join(options)
        if not flags:
            return ""
        start = "safeinstall allow"
        if self.grants_file == str(user_policy_path()):
            flags += " --user"
        elif self.grants_file:
            start = f"safeinstall {_option('policy', self.grants_file)} allow"
        key = _quote(self.key)
        return f"{start} {flags} -- {key}" if self.key.startswith("-") else f"{start} {key} {flags}"


def _denial_settles(finding: Finding, *, offline: bool) -> bool:
    if finding.grant is None or finding.package is None or not finding.event:
        return False
    kind, value = finding.grant.kind, finding.grant.value
    if kind == "exec":
        return offline and value in knowledge().downloaders
    if kind == "write" and finding.package.source == "project":
        return is_within(value, ".git") or value.startswith(("~", "/"))  # What it writes in the project is kept.
    return kind in ("host", *_PATH_KINDS)


def choices(outcome: Outcome, suggestions: Suggestions = no_suggestions) -> list[Choice]:
    """What the user can decide about a held install. No choice lifts a block or an error."""
    if outcome.verdict != "held":
        return []
    groups: dict[tuple[str, bool], list[Finding]] = {}
    for finding in outcome.findings:
        if finding.action == "hold" and (key := _key(finding)):
            is_fetch = finding.grant is not None and finding.grant.kind in _FETCH_KINDS
            groups.setdefault((key, is_fetch), []).append(finding)
    made = (_choice(key, findings, suggestions) for (key, _), findings in groups.items())
    return [replace(choice, grants_file=outcome.grants_file) for choice in made if choice.grants or choice.can_skip]


def grant_command(outcome: Outcome, finding: Finding) -> str:
    """The command that makes this one finding's grant, if it has one."""
    key = _key(finding)
    return (
        Choice(key, (finding,), (finding.grant,), grants_file=outcome.grants_file).allow_command
        if key and finding.grant
        else ""
    )


def _key(finding: Finding) -> str:
    kind = finding.grant.kind if finding.grant else None
    package = finding.package
    if kind in _FETCH_KINDS:
        return PROJECT_KEY
    if package is None:
        return ""
    # An exemption from a check is for the one release that the user looked at.
    return str(package) if kind == "trust" and package.source == "registry" else package.key


def _choice(key: str, findings: list[Finding], suggestions: Suggestions) -> Choice:
    needed = [finding.grant for finding in findings if finding.grant]
    scripted = dict.fromkeys(
        f.package for f in findings if f.package and f.package.key == key and f.event not in ("", "import")
    )
    suggested = [grant for package in scripted for grant in suggestions(package)] if needed else []
    return Choice(
        key=key,
        findings=tuple(findings),
        grants=tuple(dict.fromkeys(needed + suggested)),
        offline=any(grant.kind == "host" for grant in needed),
        ignore=tuple(dict.fromkeys(grant.value for grant in needed if grant.kind in _PATH_KINDS)),
        can_skip=bool(scripted),
    )


def _option(name: str, value: str) -> str:
    return f"--{name}{'=' if value.startswith('-') else ' '}{_quote(value)}"


def _quote(word: str) -> str:
    """One shell word that means `word` and is safe to print."""
    if "://" in word:  # Credentials belong neither in a CI log nor in a policy.
        word = scrub(word)
    # In fish, a backslash can end single quotes early.
    if inert(word) == word and "\\" not in word:
        return shlex.quote(word)
    # With no quote or bare backslash inside, a shell that lacks $'...' still reads one harmless word.
    try:
        raw = word.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        raw = word.encode("utf-8", "replace")
    body = (chr(b) if bytes([b]).isalnum() or b in b"/.-@~" else f"\\{b:03o}" for b in raw)
    return f"$'{''.join(body)}'"
