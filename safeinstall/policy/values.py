"""The single values that a policy holds. Each function checks one and returns it in its usual spelling."""

import ipaddress
import os
import re
from collections.abc import Collection
from typing import get_args

from safeinstall.files import is_within
from safeinstall.policy.findings import PROJECT_KEY
from safeinstall.policy.match import is_origin, split_host, split_selector
from safeinstall.policy.model import Check

Where = tuple[str | int, ...]  # The keys and indexes that lead to a value.

_SECONDS = {
    name: seconds
    for seconds, names in (
        (0.001, "ms"),
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (86400, "d day days"),
        (604800, "w week weeks"),
    )
    for name in names.split()
}
_NUMBER = r"[0-9]{1,12}(?:\.[0-9]+)?"
_NO = ("false", "no", "off")


class Invalid(Exception):
    """A bad value. The caller knows which file or option it came from, and says so."""

    def __init__(self, cause: str, remedy: str, where: Where = ()) -> None:
        super().__init__(cause)
        self.cause = cause
        self.remedy = remedy
        self.where = where


def text(value: object) -> str:
    if not isinstance(value, str):
        raise Invalid(f"expected text, but found {describe(value)}.", "Give one value, in quotes if need be.")
    if not value.strip() or not value.strip().isprintable():
        raise Invalid(f"{value!r} is empty or holds an invisible character.", "Type it again.")
    if value.strip()[0] in "\u201c\u201d\u2018\u2019":
        raise Invalid(f"{value} has typographic quotes.", 'Use straight ones: ".')
    return value.strip()


def describe(value: object) -> str:
    kinds = {type(None): "nothing", list: "a list", dict: "keys and values", str: "text"}
    return kinds.get(type(value), str(value).lower())


def nearest(word: str, choices: Collection[str]) -> str:
    import difflib

    close = difflib.get_close_matches(word.lower(), choices, n=1, cutoff=0.4)
    return "".join(f"Did you mean {match!r}? " for match in close) + f"Valid here: {', '.join(choices)}."


def one_of(value: object, choices: Collection[str]) -> str:
    word = text(value).lower()
    if word not in choices:
        raise Invalid(f"{value!r} is not known.", nearest(word, choices))
    return word


def check(value: object) -> str:
    return one_of(value, get_args(Check))


def flag(value: object) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "on", *_NO):
        raise Invalid(f"{value!r} is neither true nor false.", "Write true or false.")
    return word not in _NO


def duration(value: object) -> float:
    # A lone capital M could be months.
    words = re.sub(r"M\b", "?", str(value)).strip().lower()
    if words in ("0", *_NO):
        return 0.0
    part = rf"({_NUMBER}) *([a-z]+) *"
    parts = re.findall(part, words) if re.fullmatch(f"(?:{part})+", words) else []
    if not parts or any(unit not in _SECONDS for _, unit in parts):
        raise Invalid(f"{value!r} is not a length of time.", "Give a number and a unit: 90s, 30m, 24h or 7d.")
    return float(sum(float(number) * _SECONDS[unit] for number, unit in parts))


def size(value: object) -> int:
    words = str(value).strip().lower()
    if words in ("0", *_NO):
        return 0
    match = re.fullmatch(rf"({_NUMBER}) *(?:b|([kmgt])(?:i?b?))", words)
    if not match:
        raise Invalid(f"{value!r} is not a size.", "Give a number and a unit: 512MB or 4GB.")
    return int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " "))


def count(value: object) -> int:
    if not re.fullmatch(r"[0-9]{1,12}|[0-9]{1,3}([_,][0-9]{3}){1,3}", str(value).strip()):
        raise Invalid(f"{value!r} is not a whole number.", "Write it in digits, such as 2048.")
    return int(re.sub(r"[_,]", "", str(value)))


def host(value: object) -> str:
    pattern = text(value)
    if "/" in pattern or "@" in pattern:
        bare = pattern.split("://")[-1].split("/")[0].rpartition("@")[2] or "example.org"
        raise Invalid("a host has no scheme, path or user.", f"Write only the host: {bare}.")
    name, port = split_host(pattern)
    bad_port = port is not None and not 0 < port < 65536
    if bad_port or not _is_host(name):
        remedy = "Write example.org, *.example.org, example.org:8080 or [::1]:8080, one to an item, in ASCII."
        raise Invalid(f"{pattern!r} is not a host.", remedy)
    name = f"[{name}]" if ":" in name else name
    if pattern.endswith(":*"):
        return f"{name}:*"
    return name if port is None else f"{name}:{port}"


def _is_host(name: str) -> bool:
    if re.fullmatch(r"\*|(\*\.)?([a-z0-9_-]{1,63}\.)*(?![0-9]+$)[a-z0-9_-]{1,63}", name):
        return True
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def path(value: object) -> str:
    given = text(value)
    if "\\" in given:
        raise Invalid(f"{given!r} holds a backslash.", "Separate folders with /.")
    if re.match(r"\$|%\w+%|~[^/]", given):
        remedy = "Start it with ~/ for your home folder, or make it relative to the project."
        raise Invalid(f"{given!r} would need expanding, and paths are taken as written.", remedy)
    root = "~/" if given.startswith("~") else "/" if given.startswith("/") else ""
    rest = os.path.normpath(given[len(root) :].lstrip("/"))
    if rest.split("/")[0] == "..":
        raise Invalid(f"{given!r} climbs out of where it starts.", "Name the place itself, from ~/ or /.")
    if root and rest == ".":
        return root[0]
    if not root and rest.startswith("~"):
        raise Invalid(f"{given!r} could be taken for a home folder.", "Give its absolute path.")
    return root + rest


def writable(value: object) -> str:
    place = path(value)
    if "*" in place:
        raise Invalid(f"the write grant {place!r} holds a *.", "Name the folder: that covers all below it.")
    if place in ("/", "~") or (place.startswith("/") and is_within(os.path.expanduser("~"), place)):
        cause = f"a write grant of {place!r} would cover your whole home folder."
        raise Invalid(cause, "Name the folder that the script needs, such as ~/.cache/NAME.")
    return place


def program(value: object) -> str:
    name = text(value)
    if "/" not in name.split()[0] and " " in name:
        raise Invalid(f"{name!r} is a command line.", f"Name only the program: {name.split()[0]}.")
    return path(name) if name.startswith(("/", "~")) else name


def variable(value: object) -> str:
    name = text(value)
    if not re.fullmatch(r"[\w*][\w*.:@/-]*", name):
        # What follows an = may be a secret.
        shown = re.sub("=.*", "=...", name)
        raise Invalid(f"{shown!r} is not a variable's name.", "Give only the name, such as HTTP_PROXY.")
    return name


def source(value: object) -> str:
    url = text(value)
    if url != "*" and not (":" in url and is_origin(url)):
        remedy = "Give it as the hold printed it, such as git+https://example.org/a/b.git."
        raise Invalid(f"{url!r} is not a git or URL dependency.", remedy)
    return url


def selector(value: object) -> str:
    given = text(value)
    if given == PROJECT_KEY:
        raise Invalid("the project is not a package.", "Its scripts' grants go under the top-level `project`.")
    if is_origin(given):
        return given
    name, versions = split_selector(given)
    if not re.fullmatch(r"\*|@[\w.~-]+/\*|(@[\w.~-]+/)?[\w~-][\w.~!'()-]*", name, re.ASCII):
        remedy = "Write name, name@range, @scope/*, or the URL or file: spec that it comes from."
        raise Invalid(f"{given!r} does not name a package.", remedy)
    if versions is not None and not _is_range(versions):
        raise Invalid(f"{versions!r} is not a version range.", f"Write {name}, {name}@1.2.3 or {name}@^1.2.")
    return given


def _is_range(versions: str) -> bool:
    if re.fullmatch(r"(0|[1-9][0-9]*)(\.(0|[1-9][0-9]*)){2}", versions):
        return True  # The usual case needs no library.
    import nodesemver

    return bool(versions.strip()) and nodesemver.valid_range(versions, False) is not None
