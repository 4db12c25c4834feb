"""An amendment to a policy, as a command to paste into a shell."""

import shlex

from safeinstall.core.redactor import scrub
from safeinstall.policy.amendment import Amendment
from safeinstall.policy.load import user_policy_path
from safeinstall.text import inert

ALLOW_LAST = "safeinstall allow --last"


def command_for(amendment: Amendment, grants_file: str) -> str:
    """Return the `safeinstall allow` that makes the amendment. `grants_file` is as in Outcome."""
    start = "safeinstall allow"
    flags = " ".join(_options_for(amendment))
    if grants_file == str(user_policy_path()):
        flags += " --user"
    elif grants_file:
        start = f"safeinstall {_option('policy', grants_file)} allow"
    if amendment.key.startswith("-"):  # It must not be read as an option.
        return f"{start} {flags} -- {_quote(amendment.key)}"
    return f"{start} {_quote(amendment.key)} {flags}"


def _options_for(amendment: Amendment) -> list[str]:
    options = [_option(grant.kind, grant.value) for grant in amendment.grants]
    if amendment.offline:
        options.append("--offline")
    options += [_option("ignore", path) for path in amendment.ignore]
    if amendment.skip:
        options.append("--skip")
    return options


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
