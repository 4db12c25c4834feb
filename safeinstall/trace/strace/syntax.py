r"""How strace writes strings, arguments, results, addresses and signals.

Text from the script appears in two places alone: between quotes, where `"` is escaped, and in a
descriptor's <annotation>, where `"`, `<` and `>` are. Every pattern here steps over both as a whole, so
a name cannot pose as anything else.
"""

import re
import signal
from typing import NamedTuple

from safeinstall.trace.events import FIRST_REAL_TIME_SIGNAL

TRUNCATED = "…"  # Ends an argument, or a list of them, that strace cut short.
CUT_OFF = "EINTR"  # The result of a call that a signal interrupted or a kill ended.
DELETED = " (deleted)"  # What the kernel adds to the path of a file that has lost its name.

_TEXT = r'[^"\\]*+(?:\\.[^"\\]*+)*+'  # All that lies between two quotes.
# AT_FDCWD</work> or 3</work/file>
_DESCRIPTOR = r"(AT_FDCWD|-?\d+)(?:<([^>]*+)>(?:\(deleted\))?)?"
# "file" or NULL or 0x7f00
_NAME = rf'(?:"({_TEXT})"(?:\.\.\.)?|(NULL|0x[0-9a-f]+))'

# The ways in which a call's arguments begin. Each has one group for each field of CallArguments.
BY_PATH = re.compile(rf"()(){_NAME}(.*)")
BY_FOLDER_AND_NAME = re.compile(rf"{_DESCRIPTOR}, {_NAME}(.*)")
BY_DESCRIPTOR = re.compile(rf"{_DESCRIPTOR}()()(.*)")
NO_FILE = re.compile(r"()()()()(.*)")
_SECOND_FILE = re.compile(rf", (?:{_DESCRIPTOR}, )?{_NAME}(.*)")

_STRING = re.compile(rf'"({_TEXT})"(\.\.\.)?')
# , ["sh", "-c"]
_STRING_LIST = re.compile(rf', \[(?P<strings>(?:"{_TEXT}"(?:\.\.\.)?(?:, )?)*+)(?P<after>.)')
_ANNOTATION_OR_STRING = rf'<[^<>]*+>|"{_TEXT}"'
# msg_name=0x7f00, msg_namelen=16
# {sa_family=AF_UNIX, sun_path=@"bus"
# {sa_family=AF_INET, sin_port=htons(443), sin_addr=inet_addr("192.0.2.1"
_ADDRESS = re.compile(
    rf"{_ANNOTATION_OR_STRING}|(?P<hidden>msg_name=0x\w+, msg_namelen=[1-9])|\{{sa_family=(?P<family>\w+)(?:"
    rf', sun_path=(?P<abstract>@?)"(?P<path>{_TEXT})"'
    r'|, sin6?_port=htons\((?P<port>\d+)\)[^"}]*"(?P<host>[0-9a-f.:]+)")?'
)
# Netlink talks to the kernel alone, and AF_UNSPEC dissolves a connection.
_FAMILIES_WITHOUT_PEER = ("AF_NETLINK", "AF_UNSPEC")


class CallArguments(NamedTuple):
    """A call's arguments, split into the file that they begin with and the rest. What is absent is empty."""

    descriptor: str  # A number, or AT_FDCWD.
    annotation: str  # What the descriptor leads to, still escaped.
    name: str  # A path, still escaped.
    pointer: str  # NULL or an address, where no path could be read.
    rest: str  # From the comma after the file.

    def second_file(self) -> "CallArguments":
        """Return the arguments from the second file on, for a call that names two."""
        match = _SECOND_FILE.match(self.rest)
        if not match:
            raise ValueError("no second file")
        return CallArguments(*match.groups(""))

    def after_strings(self) -> str:
        """Return what follows the last string, where no text of the script's can pose as a flag."""
        return self.rest.rpartition('"')[2]


class SocketAddress(NamedTuple):
    """Where a socket connects or listens, in the terms of an Event."""

    path: str = ""  # An abstract unix socket's name starts with "@" and has `abstract` set.
    abstract: bool = False
    host: str = ""
    port: int = 0


def unescape(text: str) -> str:
    """Return the path or argument that strace wrote as `text`. Raise ValueError if it cannot be one."""
    if "\\" not in text:
        return text
    string = _unescape_bytes(text)
    if "\0" in string:
        raise ValueError("a zero byte inside a string")
    return string


def _unescape_bytes(text: str) -> str:
    """Return the bytes that strace wrote as `text`, with those that are not UTF-8 as surrogates."""
    raw = text.encode().decode("unicode_escape").encode("latin-1")
    return raw.decode("utf-8", "surrogateescape")


def annotated_path(annotation: str, expected: str | None) -> str | None:
    """Return the path in a descriptor's annotation, or None for a pipe or the like.

    A real name may end in " (deleted)" too, so that ending stays if it is the `expected` path's.
    """
    if annotation[0] != "/":
        return None
    path = unescape(annotation)
    if path == expected:
        return path
    return path.removesuffix(DELETED)


def split_result(call: str) -> tuple[str, str, str, str | None]:
    """Split `ARGUMENTS) = 3</a/path>` into the arguments, "ok" or an errno, the value and its annotation.

    This runs for every line, so it returns a plain tuple.
    """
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
    # -1 ENOENT (No such file or directory)
    if value.startswith("-1 E"):
        errno_name = value[3 : value.index(" ", 3)]
        return arguments, errno_name, "", None
    raise ValueError("no result")


def program_arguments(text: str) -> tuple[str, ...]:
    """Return the argv in `, ["sh", "-c", "cut sho"..., ...], ENVIRONMENT`."""
    if text.startswith(", NULL"):
        return ()
    match = _STRING_LIST.match(text)
    if not match:
        return (TRUNCATED,)
    argv = []
    for escaped, ellipsis in _STRING.findall(match["strings"]):
        argument = unescape(escaped)
        if ellipsis:
            argument += TRUNCATED
        argv.append(argument)
    if match["after"] != "]":
        argv.append(TRUNCATED)
    return tuple(argv)


def socket_addresses(text: str) -> list[SocketAddress | None]:
    """Return each distinct socket address among a call's arguments. None is one that strace could not read."""
    found: list[SocketAddress | None] = []
    for match in _ADDRESS.finditer(text):
        family = match["family"]
        if match["hidden"]:
            found.append(None)
        elif match["host"]:
            found.append(SocketAddress(host=match["host"], port=int(match["port"])))
        elif family == "AF_UNIX":
            found.append(_unix_address(match))
        elif family and family not in _FAMILIES_WITHOUT_PEER:
            found.append(SocketAddress(host=family))
    return list(dict.fromkeys(found))


def _unix_address(match: re.Match[str]) -> SocketAddress:
    if not match["path"]:  # Binding to no name makes the kernel choose an abstract one.
        return SocketAddress("@", abstract=True)
    if match["abstract"]:  # Only such a name may hold a zero byte.
        return SocketAddress("@" + _unescape_bytes(match["path"]), abstract=True)
    return SocketAddress(unescape(match["path"]))


def signal_number(name: str) -> int:
    """Return the number of the signal that strace calls `name`, such as SIGTERM, SIGRTMIN or SIGRT_2."""
    if name == "SIGRTMIN":
        return FIRST_REAL_TIME_SIGNAL
    if name.startswith("SIGRT_"):
        return FIRST_REAL_TIME_SIGNAL + int(name.removeprefix("SIGRT_"))
    return signal.Signals[name].value
