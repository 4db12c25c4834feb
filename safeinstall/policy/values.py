"""The single values that a policy holds.

Each parser is named for a kind of value. It returns the value in its usual spelling, or raises InvalidValue.
"""

import ipaddress
import os
import re
from collections.abc import Collection
from typing import get_args

from safeinstall.dirs import home_dir
from safeinstall.files import is_within
from safeinstall.policy.findings import PROJECT_KEY
from safeinstall.policy.match import is_origin, split_host, split_selector
from safeinstall.policy.model import TrustCheck

KeyPath = tuple[str | int, ...]  # The keys and indexes that lead to a value.

_SECONDS_PER_UNIT: dict[str, float] = {
    "ms": 0.001,
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("w", "week", "weeks"), 604800),
}
_BYTES_PER_UNIT = {"b": 1, "k": 1024, "m": 1024**2, "g": 1024**3, "t": 1024**4}  # By the unit's first letter.
_NUMBER = r"[0-9]{1,12}(?:\.[0-9]+)?"
_DURATION_PART = rf"({_NUMBER}) *([a-z]+) *"
_WORDS_FOR_ON = ("true", "yes", "on")
_WORDS_FOR_OFF = ("false", "no", "off")
_WORDS_FOR_ZERO = ("0", *_WORDS_FOR_OFF)
_LONGEST_RANGE = 4096
_LONGEST_NAME = 255  # Of a file, in bytes.
_LONGEST_PATH = 4095
_TYPOGRAPHIC_QUOTES = "\u201c\u201d\u2018\u2019"


class InvalidValue(Exception):
    """A bad value. The caller knows which file or option it came from, and says so."""

    def __init__(self, cause: str, remedy: str, where: KeyPath = ()) -> None:
        super().__init__(cause)
        self.cause = cause
        self.remedy = remedy
        self.where = where


def describe(value: object) -> str:
    """Return what a message calls a value of the wrong type."""
    kinds = {type(None): "nothing", list: "a list", dict: "keys and values", str: "text"}
    return kinds.get(type(value), str(value).lower())


def suggest_choice(word: str, choices: Collection[str]) -> str:
    """Return the remedy for an unknown word: the nearest choice, if one is near, and then all of them."""
    import difflib

    valid = f"Valid here: {', '.join(choices)}."
    nearest = difflib.get_close_matches(word.lower(), choices, n=1, cutoff=0.4)
    if nearest:
        return f"Did you mean {nearest[0]!r}? {valid}"
    return valid


def as_list(value: object) -> list[object]:
    """Return the items of a list. A single value stands for a list of one, and nothing for an empty list."""
    if value is None:
        return []
    if isinstance(value, list):
        return value
    return [value]


def text(value: object) -> str:
    """Return printable text, without the space around it."""
    if not isinstance(value, str):
        raise InvalidValue(f"expected text, but found {describe(value)}.", "Give one value, in quotes if need be.")
    stripped = value.strip()
    if not stripped or not stripped.isprintable():
        raise InvalidValue(f"{value!r} is empty or holds an invisible character.", "Type it again.")
    if stripped[0] in _TYPOGRAPHIC_QUOTES:
        raise InvalidValue(f"{value} has typographic quotes.", 'Use straight ones: ".')
    return stripped


def one_of(value: object, choices: Collection[str]) -> str:
    """Return the choice that `value` names, in whatever case."""
    word = text(value).lower()
    if word not in choices:
        raise InvalidValue(f"{value!r} is not known.", suggest_choice(word, choices))
    return word


def trust_check(value: object) -> str:
    """Return the name of a check from which a package can be exempt."""
    return one_of(value, get_args(TrustCheck))


def flag(value: object) -> bool:
    word = str(value).strip().lower()
    if word in _WORDS_FOR_ON:
        return True
    if word in _WORDS_FOR_OFF:
        return False
    raise InvalidValue(f"{value!r} is neither true nor false.", "Write true or false.")


def duration(value: object) -> float:
    """Return the seconds in a length of time, such as `1h30m`."""
    invalid = InvalidValue(f"{value!r} is not a length of time.", "Give a number and a unit: 90s, 30m, 24h or 7d.")
    if re.search(r"M\b", str(value)):  # A lone capital M could be months.
        raise invalid
    words = str(value).strip().lower()
    if words in _WORDS_FOR_ZERO:
        return 0.0
    if not re.fullmatch(f"(?:{_DURATION_PART})+", words):
        raise invalid
    seconds = 0.0
    for number, unit in re.findall(_DURATION_PART, words):
        if unit not in _SECONDS_PER_UNIT:
            raise invalid
        seconds += float(number) * _SECONDS_PER_UNIT[unit]
    return seconds


def size(value: object) -> int:
    """Return the bytes in a size, such as `512MB`."""
    words = str(value).strip().lower()
    if words in _WORDS_FOR_ZERO:
        return 0
    match = re.fullmatch(rf"({_NUMBER}) *(b|[kmgt]i?b?)", words)
    if not match:
        raise InvalidValue(f"{value!r} is not a size.", "Give a number and a unit: 512MB or 4GB.")
    number, unit = match.groups()
    return int(float(number) * _BYTES_PER_UNIT[unit[0]])


def count(value: object) -> int:
    """Return a whole number, whose thousands may be set off by commas or underscores."""
    digits = str(value).strip()
    if not re.fullmatch(r"[0-9]{1,12}|[0-9]{1,3}([_,][0-9]{3}){1,3}", digits):
        raise InvalidValue(f"{value!r} is not a whole number.", "Write it in digits, such as 2048.")
    return int(re.sub(r"[_,]", "", digits))


def host(value: object) -> str:
    """Return a host pattern, with its port if it names one."""
    pattern = text(value)
    if "/" in pattern or "@" in pattern:
        raise InvalidValue("a host has no scheme, path or user.", f"Write only the host: {_host_in(pattern)}.")
    name, port = split_host(pattern)
    if not _is_host(name) or not _is_port(port):
        remedy = "Write example.org, *.example.org, example.org:8080 or [::1]:8080, one to an item, in ASCII."
        raise InvalidValue(f"{pattern!r} is not a host.", remedy)
    if ":" in name:
        name = f"[{name}]"
    if pattern.endswith(":*"):
        return f"{name}:*"
    if port is None:
        return name
    return f"{name}:{port}"


def _host_in(url: str) -> str:
    """Return the host that was probably meant by something like a URL, or else an example."""
    without_scheme = url.split("://")[-1]
    without_path = without_scheme.partition("/")[0]
    without_user = without_path.rpartition("@")[2]
    return without_user or "example.org"


def _is_host(name: str) -> bool:
    """Whether `name` is `*`, an IP address, or a domain name that may start with `*.`."""
    if re.fullmatch(r"\*|(\*\.)?([a-z0-9_-]{1,63}\.)*(?![0-9]+$)[a-z0-9_-]{1,63}", name):
        return True
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def _is_port(port: int | None) -> bool:
    return port is None or 0 < port < 65536


def path(value: object) -> str:
    """Return a normalised path that starts at `~` or `/`, or is relative to the project.

    How far a relative one may climb depends on the project: see `climbing`.
    """
    given = text(value)
    if "\\" in given:
        raise InvalidValue(f"{given!r} holds a backslash.", "Separate folders with /.")
    if re.match(r"\$|%\w+%|~[^/]", given):
        remedy = "Start it with ~/ for your home folder, or make it relative to the project."
        raise InvalidValue(f"{given!r} would need expanding, and paths are taken as written.", remedy)
    _check_length(given)

    below_start = os.path.normpath(given.removeprefix("~").lstrip("/"))
    if is_within(below_start, "..") and given.startswith(("~", "/")):
        raise InvalidValue(f"{given!r} climbs out of where it starts.", "Name the place itself, from ~/ or /.")
    if given.startswith("~"):
        return os.path.normpath(f"~/{below_start}")
    if given.startswith("/"):
        return os.path.normpath(f"/{below_start}")
    if below_start.startswith("~"):
        raise InvalidValue(f"{given!r} could be taken for a home folder.", "Give its absolute path.")
    return below_start


def _check_length(given: str) -> None:
    encoded = os.fsencode(given)
    names = [name for name in encoded.split(b"/") if b"*" not in name]
    if len(encoded) > _LONGEST_PATH or any(len(name) > _LONGEST_NAME for name in names):
        remedy = f"Correct it. A name has at most {_LONGEST_NAME} bytes, and a path {_LONGEST_PATH:,}."
        raise InvalidValue(f"{given[:40]!r}... is too long to be a path.", remedy)


def writable_path(value: object) -> str:
    """Return a path that is narrow enough for a write grant."""
    place = path(value)
    if "*" in place:
        raise InvalidValue(f"the write grant {place!r} holds a *.", "Name the folder: that covers all below it.")
    if _covers_home(place):
        cause = f"a write grant of {place!r} would cover your whole home folder."
        raise InvalidValue(cause, "Name the folder that the script needs, such as ~/.cache/NAME.")
    return place


def _covers_home(place: str) -> bool:
    if place in ("/", "~"):
        return True
    return place.startswith("/") and is_within(str(home_dir()), place)


def program(value: object) -> str:
    """Return a program's name or path."""
    name = text(value)
    first_word = name.split()[0]
    if " " in name and "/" not in first_word:
        raise InvalidValue(f"{name!r} is a command line.", f"Name only the program: {first_word}.")
    if name.startswith(("/", "~", "../")):
        return path(name)
    return name


def variable(value: object) -> str:
    """Return the name of an environment variable, which may hold `*`."""
    name = text(value)
    if not re.fullmatch(r"[\w*][\w*.:@/-]*", name):
        # What follows an = may be a secret.
        shown = re.sub("=.*", "=...", name)
        raise InvalidValue(f"{shown!r} is not a variable's name.", "Give only the name, such as HTTP_PROXY.")
    return name


def source(value: object) -> str:
    """Return the address of a git or URL dependency, which may hold `*`."""
    url = text(value)
    if url == "*":
        return url
    if ":" not in url or not is_origin(url):
        remedy = "Give it as the hold printed it, such as git+https://example.org/a/b.git."
        raise InvalidValue(f"{url!r} is not a git or URL dependency.", remedy)
    return url


def manager_code(value: object) -> str:
    """Return the name and digest of some code that runs inside a package manager."""
    item = text(value)
    if not re.fullmatch(r".+@sha256-[0-9a-f]{64}", item):
        remedy = "Give it as the hold printed it: the file's name, then @sha256- and 64 hexadecimal digits."
        raise InvalidValue(f"{item!r} does not name a file's exact content.", remedy)
    return item


def selector(value: object) -> str:
    """Return what picks out packages: a name with or without a range, a wildcard, or an origin."""
    given = text(value)
    if given == PROJECT_KEY:
        raise InvalidValue("the project is not a package.", "Its scripts' grants go under the top-level `project`.")
    if is_origin(given):
        return given
    name, version_range = split_selector(given)
    if not re.fullmatch(r"\*|@[\w.~-]+/\*|(@[\w.~-]+/)?[\w~-][\w.~!'()-]*", name, re.ASCII):
        remedy = "Write name, name@range, @scope/*, or the URL or file: spec that it comes from."
        raise InvalidValue(f"{given!r} does not name a package.", remedy)
    if version_range is None:
        return given
    version_range = " ".join(version_range.split())  # Long runs of blanks stall the library that reads ranges.
    if len(version_range) > _LONGEST_RANGE:
        raise InvalidValue(f"this range is over {_LONGEST_RANGE:,} characters long.", "Split it among several items.")
    if not _is_range(version_range):
        remedy = f"Write {name}, {name}@1.2.3 or {name}@^1.2."
        raise InvalidValue(f"{version_range!r} is not a version range.", remedy)
    return f"{name}@{version_range}"


def _is_range(version_range: str) -> bool:
    if not version_range.strip():
        return False
    if re.fullmatch(r"(0|[1-9][0-9]*)(\.(0|[1-9][0-9]*)){2}", version_range):
        return True  # The usual case needs no library.

    import nodesemver

    return nodesemver.valid_range(version_range, loose=False) is not None


def webhook_url(value: object) -> str:
    """Return a web address. The error does not repeat the value, which may be secret."""
    if not isinstance(value, str) or not re.fullmatch(r"(?i)https?://(?![/:?#])[!-~]+", value.strip()):
        raise InvalidValue("the webhook's url is not a web address.", "Write it as https://example.org/path.")
    return value.strip()


def webhook_secret(value: object) -> str:
    """Return the secret exactly as it is written. The error does not repeat it."""
    if not isinstance(value, str) or not value:
        raise InvalidValue("the webhook's secret is not text.", "Put it in quotes.")
    return value
