"""What may be written down: keeps secrets out of messages, traces, the script cache, reports and the log.

A secret is recognised in two ways. `Redactor` knows the secret values of one run, which `install.redaction` gathers.
`scrub` knows the shapes in which logins are written, for text that belongs to no run, such as a stored report.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from safeinstall.core.secret_values import is_secret_name, secret_flag_values, tokens_in
from safeinstall.core.spellings import SHORTEST, Spellings, decoded, encoded, is_plain_word
from safeinstall.policy.findings import Finding, Package
from safeinstall.trace.events import Event

MASK = "***"
_CLIPPED = "…"  # Ends an argument that was too long for the tracer.
_LONGEST_KIND_OF_TOKEN = len("github_pat_")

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
_QUERY = r"\?[\w.-]+=[^\s\"'<>#\\]+"
_PARAMETER = r"(?<=[?&])([\w.-]+)=(?!\$)([^&]+)"  # A `$` starts a variable's name, in a script's command.


def scrub(text: str) -> str:
    """Return `text` without the logins that web addresses and registry settings can carry."""
    text = _without_logins(text)
    lowered = text.lower()
    if "_auth" in lowered or "_password" in lowered:
        text = re.sub(_LOGIN_SETTING, rf"\1\2{MASK}\2", text)
    return text


def _without_logins(text: str) -> str:
    if "://" not in text:
        return text
    return re.sub(_LOGIN_IN_ADDRESS, "://", text)


def without_query_tokens(text: str) -> str:
    """Return `text` with a mask for each value, in an address's query, that has a secret's name or looks generated."""
    if "://" not in text or "?" not in text:
        return text
    return re.sub(_QUERY, lambda query: re.sub(_PARAMETER, _masked_parameter, query[0]), text)


def _masked_parameter(parameter: re.Match[str]) -> str:
    name, value = parameter.groups()
    if is_secret_name(name) or tokens_in(value):
        return f"{name}={MASK}"
    return parameter[0]


def _is_login_flag(word: str) -> bool:
    return "_" in word and re.fullmatch(_LOGIN_FLAG, word) is not None


class Redactor:
    """Removes the secret values of one run, and the shapes of logins, from what is about to be shown or stored.

    `own` are safeinstall's own secrets, which are removed like the rest.
    """

    def __init__(self, secrets: Iterable[str], *, own: Iterable[str] = ()) -> None:
        self._own = frozenset(own)
        self._values = {*secrets, *self._own}
        self._secrets = Spellings(self._values)

    def learn(self, secrets: Iterable[str]) -> None:
        """Add those of a nested install, before it starts."""
        self._values = {*self._values, *secrets}
        self._secrets = Spellings(self._values)
        vars(self).pop("without_plain_words", None)

    @cached_property
    def without_plain_words(self) -> "Redactor":
        """A redactor for text that must still work, such as a name, even if a password is `postgres`."""
        return Redactor([value for value in self._values if not is_plain_word(value)], own=self._own)

    # Finding secrets

    def holds_secret(self, text: str) -> bool:
        """Whether one of the run's secret values stands in `text`."""
        return self._secrets.are_in(encoded(text))

    def holds_own_secret(self, text: str) -> bool:
        """Whether `text` is, or holds, one of safeinstall's own."""
        if text in self._own:
            return True
        return any(secret in text for secret in self._own if len(secret) >= SHORTEST)

    def is_in_file(self, path: str) -> bool:
        """Whether one of the run's secret values stands in the plain file at `path`."""
        return self._secrets.are_in_file(path)

    # Removing them

    def values_from(self, data: bytes) -> bytes:
        """Return `data` with a mask for each secret value."""
        return self._secrets.replaced(data, MASK.encode())

    def output(self, text: str) -> str:
        """Return what a program printed, without values and the logins of addresses. Its other words are its own."""
        return without_query_tokens(_without_logins(self._without_values(text)))

    def text(self, text: str) -> str:
        """Like `output`, and also without all that `scrub` recognises."""
        return scrub(self.output(text))

    def words(self, words: Iterable[str]) -> tuple[str, ...]:
        """Return a command line's words, also without a login that follows its flag."""
        redacted = []
        previous = ""
        for word in words:
            if _is_login_flag(previous) and not word.startswith("-"):
                redacted.append(MASK)
            elif word.endswith(_CLIPPED):
                redacted.append(self._clipped_text(word.removesuffix(_CLIPPED)) + _CLIPPED)
            else:
                redacted.append(self.text(word))
            previous = word
        return tuple(redacted)

    def command_line(self, words: Sequence[str]) -> tuple[str, ...]:
        """Return the user's own command line, in which a flag such as `--otp` loses its value however short."""
        masked = list(words)
        for position, value in secret_flag_values(words).items():
            masked[position] = words[position].removesuffix(value) + MASK
        return self.words(masked)

    def pattern(self, path: str) -> str:
        """Like `text`, for a path in which a placeholder such as `<id>` may stand for a part of a secret."""
        names = []
        for name in self.text(path).split("/"):
            is_what_is_left = "<" in name and self._secrets.share_a_part_with(encoded(name))
            names.append(MASK if is_what_is_left else name)
        return "/".join(names)

    def events(self, events: Sequence[Event]) -> list[Event]:
        """Return the events as a trace may hold them. One search clears most batches, which matters in a compile."""
        if self._secrets and self.holds_secret("\0".join(map(_places_in, events))):
            return [self.event(event) for event in events]
        return [self.event(event) if event.args else event for event in events]

    def event(self, event: Event) -> Event:
        """Return the event as a trace may hold it."""
        if event.args:
            event = event._replace(args=self.words(event.args))
        if self.holds_secret(_places_in(event)):
            event = event._replace(
                path=self._without_values(event.path),
                target=self._without_values(event.target),
                cwd=self._without_values(event.cwd),
                host=self._without_values(event.host),
            )
        return event

    def package(self, package: Package) -> Package:
        """Return the package as reports and the behaviour lock name it. Its address may have a token."""
        without_values = self.without_plain_words._without_values
        return replace(
            package,
            name=without_values(package.name),
            version=without_values(package.version),
            origin=without_query_tokens(without_values(package.origin)),  # It has no login but an SSH user.
            location=without_values(package.location),
        )

    def finding(self, finding: Finding) -> Finding:
        """Return the finding as a report may hold it. A grant that spells a secret, or its start, is dropped."""
        grant = finding.grant
        if grant and (self.text(grant.value) != scrub(grant.value) or self._ends_within_secret(grant.value)):
            grant = None  # With a mask in it, it would be a wildcard.
        chain = tuple(map(self._clipped_text, finding.chain))

        def redacted(text: str) -> str:
            if chain:  # It may quote the last command line, which may be clipped.
                text = text.replace(finding.chain[-1], chain[-1])
            return self.text(text)

        return replace(
            finding,
            grant=grant,
            message=redacted(finding.message),
            command=self.text(finding.command),
            chain=chain,
            subject=redacted(finding.subject),
            remedy=redacted(finding.remedy),
        )

    def _ends_within_secret(self, path: str) -> bool:
        """Whether a path may have been cut off in a secret: at one of its slashes, or further in than chance goes.

        A token's kind is no secret. `.github` does not give a `github_pat_` away.
        """
        data = encoded(path)
        unfinished = self._secrets.unfinished_at_end(data)
        if unfinished > _LONGEST_KIND_OF_TOKEN:
            return True
        return unfinished > 0 and self._secrets.unfinished_at_end(data + b"/") > 0

    def _without_values(self, text: str) -> str:
        if not self._secrets:
            return text
        return decoded(self.values_from(encoded(text)))

    def _clipped_text(self, text: str) -> str:
        """Like `text`, for one that may have been cut off in the middle of a secret."""
        data = encoded(self.text(text))
        unfinished = self._secrets.unfinished_at_end(data)
        if unfinished:
            data = data[:-unfinished] + MASK.encode()
        return decoded(data)


class WholeLines:
    """Holds the last line of a stream back until it has ended, so that no secret is cut in two."""

    def __init__(self) -> None:
        self._unfinished = bytearray()

    def feed(self, data: bytes) -> bytes:
        """Take the next chunk, and return the lines that it completes."""
        finished, newline, rest = data.rpartition(b"\n")
        lines = b""
        if newline:
            lines = self.close() + finished + newline
        self._unfinished += rest
        return lines

    def close(self) -> bytes:
        """Return what is held back."""
        rest = bytes(self._unfinished)
        self._unfinished.clear()
        return rest


def _places_in(event: Event) -> str:
    return f"{event.path}\0{event.target}\0{event.cwd}\0{event.host}"
