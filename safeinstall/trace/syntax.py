r"""How strace writes strings, results and addresses.

Text from the script appears in two places alone: between quotes, where `"` is escaped, and in a
descriptor's <annotation>, where `"`, `<` and `>` are. Every pattern here steps over both as a whole, so
a name cannot pose as anything else.
"""

import re
from typing import NamedTuple

from safeinstall.errors import TraceError

TEXT = r'[^"\\]*+(?:\\.[^"\\]*+)*+'
TRUNCATED = "…"  # Ends an argument, or a list of them, that strace cut short.
CUT_OFF = "EINTR"  # The result of a call that a signal interrupted or a kill ended.

_STRING = re.compile(rf'"({TEXT})"(\.\.\.)?')
_ARGUMENTS = re.compile(rf', \[((?:"{TEXT}"(?:\.\.\.)?(?:, )?)*+)(.)')
_ANNOTATION_OR_STRING = rf'<[^<>]*+>|"{TEXT}"'
_ADDRESS = re.compile(
    rf"{_ANNOTATION_OR_STRING}|(?P<hidden>msg_name=0x\w+, msg_namelen=[1-9])|\{{sa_family=(?P<family>\w+)(?:"
    rf', sun_path=(?P<abstract>@?)"(?P<path>{TEXT})"'
    r'|, sin6?_port=htons\((?P<port>\d+)\)[^"}]*"(?P<host>[0-9a-f.:]+)")?'
)
# Netlink talks to the kernel alone, and AF_UNSPEC dissolves a connection.
_NO_PEER = ("AF_NETLINK", "AF_UNSPEC")


class Address(NamedTuple):
    path: str = ""  # An abstract unix socket's name starts with "@" and has `abstract` set.
    abstract: bool = False
    host: str = ""
    port: int = 0


def unreadable(what: str) -> TraceError:
    return TraceError(
        f"The trace cannot be read, so the script cannot be judged: {what[:300]!a}.",
        "Retry; if this repeats, report it with the output of `safeinstall doctor`.",
    )


def unescape(text: str) -> str:
    if "\\" not in text:
        return text
    return text.encode().decode("unicode_escape").encode("latin-1").decode("utf-8", "surrogateescape")


def split_result(call: str) -> tuple[str, str, str, str | None]:
    """Split `ARGUMENTS) = 3</a/path>` into the arguments, "ok" or an errno, the value and its annotation."""
    annotation = None
    if call.endswith((">", ">(deleted)")):
        call, _, annotation = call.rpartition("<")
        annotation = annotation[: annotation.rindex(">")]
    arguments, equals, value = call.rpartition(" = ")
    arguments = arguments.rstrip(" ")
    if not equals or arguments[-1:] != ")":
        raise ValueError("no result")
    if value[0].isdigit():
        return arguments, "ok", value, annotation
    # Also `? ERESTARTSYS (...)` and `? <unavailable>`. An errno with no name is noise from a dying task.
    if value.startswith(("?", "-1 (errno ")):
        return arguments, CUT_OFF, "", None
    if value.startswith("-1 E"):
        return arguments, value[3 : value.index(" ", 3)], "", None
    raise ValueError("no result")


def program_arguments(text: str) -> tuple[str, ...]:
    """Read `, ["sh", "-c", "cut sho"..., ...], ENVIRONMENT`."""
    match = _ARGUMENTS.match(text)
    if not match:
        return () if text.startswith(", NULL") else (TRUNCATED,)
    found = [unescape(word) + (TRUNCATED if cut else "") for word, cut in _STRING.findall(match[1])]
    return tuple(found) if match[2] == "]" else (*found, TRUNCATED)


def addresses(text: str) -> list[Address | None]:
    """The socket addresses among a call's arguments. None is one that strace could not read."""
    found: list[Address | None] = []
    for match in _ADDRESS.finditer(text):
        family = match["family"]
        if match["hidden"]:
            found.append(None)
        elif match["host"]:
            found.append(Address(host=match["host"], port=int(match["port"])))
        elif family == "AF_UNIX":
            name = (match["abstract"] or "") + unescape(match["path"] or "")
            # Binding to no name makes the kernel choose an abstract one.
            found.append(Address(name or "@", abstract=bool(match["abstract"]) or not name))
        elif family and family not in _NO_PEER:
            found.append(Address(host=family))
    return list(dict.fromkeys(found))
