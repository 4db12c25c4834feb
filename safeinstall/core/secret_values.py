"""Which values are secrets, judged by their names and their looks.

Masking an ordinary value would turn honest paths and hosts into `***`, so there are two tests. `evident_secrets` is
for any setting, and asks for a sign of a secret. `granted_secrets` is for a variable that someone thought worth a
grant, and asks for a sign that it is ordinary.
"""

import re
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

# Patterns stay strings: `re` compiles each on first use, which keeps them out of start-up.
_SECRET_NAME = (
    r"(token|secret|passw(or)?d|passphrase|credential|(api|access|private|licen[cs]e)key)s?(?![a-z])"
    r"|(?<![a-z])(auth|authorization|keys?|otp|pass|pwd?|pat|pin|jwt|bearer|cookie|dsn|sig|signature)(?![a-z])"
)
# Such as `auth-type` and `KEY_FILE`, which only say something about a secret.
_ABOUT_A_SECRET = r"pwd|(always|no)[-_][a-z]+|.*[-_](type|mode|description|file|path|dir|sock|url|host)"
# What these hold is ordinary, however it is spelled, unless it is evidently a secret.
_ORDINARY_NAME = (
    r"(?i)(.*_)?(version|revision|release|arch|platform|targets?|browser|dir|folder|path|file|filename|host|region"
    r"|env|\w*flags|user|logname|lang|term|tz)"
)

_ADDRESS = r"(?i)[a-z][a-z0-9+.:-]{0,30}://[^\s\"'<>]+"
# A password may hold a slash, but `host:8080/@scope` has none.
_LOGIN = r"://(?P<user>[^\s/:?#]{0,512})(?::(?P<password>[^\s/]{0,4096}|(?!\d+/)[^\s@]{0,512}))?@"
_LOGIN_WITHOUT_SCHEME = r"[^\s/:]:[^\s/]{1,512}@"
# The value may be in quotes, escaped or not. A short one is no secret, as in `-DFOREIGN_KEYS=1`.
_PARAMETER = r"(?:^|[?&;#\s\"'])([\w.-]+)=[\\\"']*([^\s&;#\"']{6,}(?<!\\))"
_JSON_MEMBER = r'"([\w.-]+)"\s*:\s*"([^"]{6,})"'
_COMPILER_FLAGS = r"[A-Z]*FLAGS|GYP_DEFINES"
_PATH = r"(?:~|\.\.?)/|/[A-Z]?[a-z0-9._-]{1,32}(?:/|$)"  # Base64 may start with a slash too.
_PATH_IN_TEXT = rf"(?:^|(?<=[\s=:,])|(?<=-[IL]))(?:{_PATH})\S*"

_ORDINARY_WORD = r"[A-Z]?[a-z]{1,12}"
_ORDINARY_VALUE = (
    r"[v^~]?\d{1,12}(\.\d+)*([-+][a-z]+\.?\d*(\.\d+)*)?"  # A number or a version.
    r"|([a-z0-9-]+\.)+[a-z]{2,}(:\d+)?|(localhost|[\d.]+):\d+"  # A host.
    rf"|{_ORDINARY_WORD}|[A-Z]{{1,12}}"  # One word.
    r"|(?=.{1,12}$)[a-z]+\d*([-_.][a-z0-9]+)+"  # Such as `linux-x64`.
)

_LONG_WORD = r"[A-Za-z0-9_+-]{16,}"
_SURELY_GENERATED = r"[A-Za-z0-9]{28}|[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}"  # The second is a UUID.
_CHANGE_OF_KIND = r"[a-z](?=[A-Z0-9])|[A-Z](?=\d)|\d(?=[A-Za-z])"
_CHANGES_IN_A_TOKEN = 4  # `win32x64` has three.
_LONGEST_USER_NAME = 19


def is_secret_name(name: str) -> bool:
    """Whether a variable, setting, flag or parameter of this name is meant for a secret."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower().lstrip("-")
    if re.fullmatch(_ABOUT_A_SECRET, words):
        return False
    return re.search(_SECRET_NAME, words) is not None


def tokens_in(text: str) -> set[str]:
    """Return the long words in `text` that look generated, as tokens do."""
    return {word for word in re.findall(_LONG_WORD, text) if _looks_generated(word)}


def is_ordinary_word(text: str) -> bool:
    """Whether it is one word in lower case or with a capital, as many a folder's name is."""
    return re.fullmatch(_ORDINARY_WORD, text) is not None


def is_base64_key(value: str) -> bool:
    """Whether it is Base64 that looks generated."""
    if not re.fullmatch(r"[A-Za-z0-9+/]+=*", value):
        return False
    as_one_word = value.replace("/", "+")  # A slash would end a token.
    return bool(tokens_in(as_one_word))


def _looks_generated(word: str) -> bool:
    if re.search(_SURELY_GENERATED, word):
        return True
    parts = re.split(r"[_+-]", word)
    return any(len(re.findall(_CHANGE_OF_KIND, part)) >= _CHANGES_IN_A_TOKEN for part in parts)


def logins_in(text: str) -> set[str]:
    """Return the passwords and the query tokens of the addresses in `text`, as written and decoded."""
    found: set[str] = set()
    for address in _addresses_in(text):
        login = re.search(_LOGIN, address)
        if login:
            found.update(_secrets_of_login(login["user"], login["password"]))
        query = address.partition("?")[2].partition("#")[0]
        found.update(_secret_parameters(query), tokens_in(query))
    return found | set(map(unquote, found))


def address_secrets(text: str) -> set[str]:
    """Like `logins_in`, with the tokens in each address's path. A package's address has honest hashes there."""
    found = logins_in(text)
    for address in _addresses_in(text):
        after_host = address.partition("://")[2].partition("/")[2]
        found.update(tokens_in(after_host), _secret_parameters(after_host))
    return found


def _addresses_in(text: str) -> list[str]:
    if "://" not in text:
        return []
    return re.findall(_ADDRESS, text)


def _secrets_of_login(user: str, password: str | None) -> Iterator[str]:
    if password:
        yield password
    # Some services take a token in the user's place. An ordinary name may also be that of the home folder.
    if len(user) > _LONGEST_USER_NAME or tokens_in(user):
        yield user


def _secret_parameters(text: str) -> set[str]:
    pairs = re.findall(_PARAMETER, text) + re.findall(_JSON_MEMBER, text)
    return {value for name, value in pairs if is_secret_name(name)}


def evident_secrets(name: str, value: str) -> set[str]:
    """Return the value if its name calls it a secret, and each part of it that looks like one."""
    if not value:
        return set()
    if re.match(_PATH, value):  # It names the file that has the secret, or is Base64 that looks like a path.
        return {value} if is_secret_name(name) and tokens_in(value) else set()
    rest = re.sub(_PATH_IN_TEXT, " ", re.sub(_ADDRESS, " ", value))
    found = address_secrets(value) | tokens_in(rest) | _secret_parameters(rest)
    if is_secret_name(name):
        found.add(value)
    return found


def granted_secrets(name: str, value: str) -> set[str]:
    """Return the evident secrets, and the whole value unless it is plainly ordinary."""
    found = evident_secrets(name, value)
    is_place = re.match(_PATH, value) or re.fullmatch(_ADDRESS, value)
    if not (is_place or re.fullmatch(_ORDINARY_VALUE, value) or re.fullmatch(_ORDINARY_NAME, name)):
        found.add(value)
    return found


def may_hold_secret(name: str, value: str) -> bool:
    """Whether a variable that is harmless as a rule should be kept from scripts all the same."""
    if re.fullmatch(_COMPILER_FLAGS, name):  # These have commits' hashes, and switches named after keys.
        return bool(logins_in(value)) or any(map(tokens_in, _secret_parameters(value)))
    if evident_secrets(name, value) or tokens_in(name):
        return True
    return "?" in value or re.search(_LOGIN_WITHOUT_SCHEME, value) is not None


def argument_secrets(args: Sequence[str]) -> set[str]:
    """Return the secrets on a command line: the values of flags that are named for one, and logins in addresses."""
    found = set(secret_flag_values(args).values())
    for word in args:
        found |= logins_in(word)
    return found


def secret_flag_values(args: Sequence[str]) -> dict[int, str]:
    """Return each value of a flag such as `--otp`, by the position of the word that ends with it."""
    values = {}
    for position, word in enumerate(args):
        flag, equals, value = word.partition("=")
        if not flag.startswith("-") or not is_secret_name(flag.rpartition(":")[2]):
            continue
        following = args[position + 1] if position + 1 < len(args) else "-"
        if equals:
            values[position] = value
        elif not following.startswith("-"):
            values[position + 1] = following
    return values
