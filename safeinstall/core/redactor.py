"""What may be written down: keeps secrets out of traces, the script cache, reports and the log.

A secret is recognised in two ways. `Redactor` knows the secret values of one run. `scrub` knows the shapes in which
logins are written, for text that belongs to no run, such as an error from before the install or a stored report.
"""

import re
from collections.abc import Iterable
from dataclasses import replace

from safeinstall.policy.findings import Finding
from safeinstall.trace.events import Event

MASK = "***"
_SHORTEST_SECRET = 6  # Anything shorter would match by chance.

# Patterns stay strings: `re` compiles each on first use, which keeps them out of start-up.
# The `git@` of an SSH address is no secret, and the address does not work without it.
_LOGIN_IN_ADDRESS = r"://(?!(?<=ssh://)git@)[^\s/\\?#\"]*@"
_LOGIN_SETTING = (
    r"""(?i)(_(?:authToken|auth|password)["']?[ \t]*=[ \t]*"""  # In a file, a flag or a variable.
    r"""|_(?:authToken|auth|password)"[ \t]*:[ \t]*(?=")"""  # In JSON.
    r"""|(?:--|:)_(?:authToken|auth|password)[ \t]+(?!-))"""  # As a flag and its value.
    r"""(?:(")[^"\n]*"|'[^'\n]*'|\S+)"""
)
_LOGIN_FLAG = r"(?i)(?:--|\S*:)_(?:authToken|auth|password)"  # A whole word, whose value is the next one.


def scrub(text: str) -> str:
    """Return `text` without the logins that web addresses and registry settings can carry."""
    if "://" in text:
        text = re.sub(_LOGIN_IN_ADDRESS, "://", text)
    if "_" in text:
        text = re.sub(_LOGIN_SETTING, rf"\1\2{MASK}\2", text)
    return text


def _is_login_flag(word: str) -> bool:
    return "_" in word and re.fullmatch(_LOGIN_FLAG, word) is not None


class Redactor:
    """Removes the secret values of one run, and whatever `scrub` recognises, from what is about to be stored."""

    def __init__(self, secrets: Iterable[str]) -> None:
        long_enough = {secret for secret in secrets if len(secret) >= _SHORTEST_SECRET}
        # The longest go first, since one secret may contain another.
        self._secrets = sorted(long_enough, key=len, reverse=True)

    def holds_secret(self, text: str) -> bool:
        """Whether one of the run's secret values stands in `text`."""
        return any(secret in text for secret in self._secrets)

    def text(self, text: str) -> str:
        return scrub(self._without_values(text))

    def words(self, words: Iterable[str]) -> tuple[str, ...]:
        """Return a command line's words, also without a login that follows its flag."""
        redacted = []
        previous = ""
        for word in words:
            is_login = _is_login_flag(previous) and not word.startswith("-")
            redacted.append(MASK if is_login else self.text(word))
            previous = word
        return tuple(redacted)

    def event(self, event: Event) -> Event:
        """Return the event as a trace may hold it."""
        if event.args:
            event = event._replace(args=self.words(event.args))
        if self._secrets and self.holds_secret(f"{event.path}\0{event.target}\0{event.host}"):
            event = event._replace(
                path=self._without_values(event.path),
                target=self._without_values(event.target),
                host=self._without_values(event.host),
            )
        return event

    def finding(self, finding: Finding) -> Finding:
        """Return the finding as a report may hold it. A grant that spells a secret is dropped."""
        grant = finding.grant
        if grant and self.holds_secret(grant.value):
            grant = None
        return replace(
            finding,
            grant=grant,
            message=self.text(finding.message),
            command=self.text(finding.command),
            chain=self.words(finding.chain),
            subject=self.text(finding.subject),
            remedy=self.text(finding.remedy),
        )

    def _without_values(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text
