"""What stood in a script's way only because it ran in a sandbox, and that no grant removes."""

import posixpath
import re
from dataclasses import dataclass
from typing import NamedTuple

from safeinstall.policy.findings import Finding
from safeinstall.rules.facts import ScriptFacts
from safeinstall.trace.events import DENIED, Event

_MOST_REMEMBERED = 1000
_MOST_OF_A_KIND = 3
_MAKING_OPS = ("create", "mkdir", "symlink", "link")
_GIVEN_UP_BY_THE_SCRIPT = ("ECANCELED", "ENODATA")
_OPENING_OPS = ("read", "write", "create")


class _Kind(NamedTuple):
    """One way in which the sandbox differs from the user's machine."""

    why: str
    sign: str  # A pattern for how programs word the error.
    way_round: str  # What the script's author can do.
    loses_work: bool = False  # It is worth a warning even if the script ignores the error.


_ACROSS_MOUNTS = _Kind(
    "those are separate mounts in safeinstall's sandbox (EXDEV)",
    r"EXDEV|cross-device",
    "copy the file, or make it beside its destination",
    loses_work=True,
)
_MOUNT_POINT = _Kind(
    "that is a mount point in safeinstall's sandbox (EBUSY)",
    r"EBUSY|resource busy",
    "change what is in that folder, and leave the folder itself",
    loses_work=True,
)
_READ_ONLY = _Kind(
    "that is a read-only mount in safeinstall's sandbox (EROFS)",
    r"EROFS|read-only file system",
    "write in its own folder",
)
_NO_SOCKET = _Kind(
    "the sockets of your machine are not in safeinstall's sandbox", r"connect ENOENT|socket", "do without that service"
)
_NO_DEVICE = _Kind("safeinstall's sandbox lacks that device", r"/dev/\w", "do without the device")
_NO_TERMINAL = _Kind(
    "safeinstall's sandbox has no terminal, and no input",
    r"/dev/tty|/dev/ptmx|(not|no|non|requires?|needs?|without)[- ](an? |in an? )?(interactive|tty|terminal)"
    r"|setRawMode|raw mode|inappropriate ioctl|ENOTTY|EOF when reading a line|force closed the prompt",
    "run without asking questions, as many tools do when CI=1 is set",
)
_NO_NETWORK_REMEDY = "Replace `offline: true` in its policy entry with a `hosts` grant, or set `skip: true` there."
_UNREACHED_REMEDY = "What it would have downloaded may be missing. Check your network, and npm's proxy settings."


@dataclass(slots=True)
class _Refusal:
    """One call that the sandbox made fail."""

    kind: _Kind
    did: str  # Such as "move a to b".
    pid: int
    ended_its_process: bool = False


class ObstacleWatch:
    """Notes the calls of one script that the sandbox made fail, and that the script has not got round."""

    def __init__(self, facts: ScriptFacts) -> None:
        self._facts = facts
        self._refusals: dict[str, _Refusal] = {}  # By the path that was to be made or changed.
        self._wanted_host: str | None = None
        self._reached: set[str] = set()  # Of the granted hosts.
        self._errors_by_host: dict[str, str] = {}

    def see(self, event: Event) -> None:
        if event.op == "exit":
            self._see_exit(event)
        elif event.op == "relay" and event.result != DENIED:
            self._see_relay(event)
        elif event.result != "ok":
            self._see_failure(event)
        elif self._refusals and event.op in _MAKING_OPS:
            self._see_made(event.path)
        elif self._refusals and event.op == "rename":
            self._refusals.pop(event.target, None)

    def findings(self, complaint: str | None) -> list[Finding]:
        """Return a warning for each obstacle that mattered. `complaint` is what the script printed, if it failed."""
        by_kind: dict[_Kind, list[Finding]] = {}
        for path, refusal in self._refusals.items():
            if _mattered(refusal, complaint):
                finding = self._finding(refusal.kind, f"could not {refusal.did}", self._facts.places.short(path))
                by_kind.setdefault(refusal.kind, []).append(finding)
        findings = []
        for alike in by_kind.values():
            findings += alike[:_MOST_OF_A_KIND]
        if _shows(_NO_TERMINAL, complaint):
            findings.append(self._finding(_NO_TERMINAL, "wanted a terminal", "terminal"))
        if complaint is not None and self._wanted_host and self._facts.grants.offline:
            message = f"could not reach {self._wanted_host}, and then failed: the policy keeps it offline"
            findings.append(Finding("sandbox-obstacle", "warn", message, subject="network", remedy=_NO_NETWORK_REMEDY))
        # Also if it succeeded: some downloaders take the reset for the end of their file.
        never_reached = [host for host in self._errors_by_host if host not in self._reached]
        for host in never_reached[:_MOST_OF_A_KIND]:
            message = f"was granted {host}, but this machine could not reach that ({self._errors_by_host[host]})"
            findings.append(Finding("sandbox-obstacle", "warn", message, subject=host, remedy=_UNREACHED_REMEDY))
        return findings

    def _see_relay(self, event: Event) -> None:
        """Take the end of a connection through the gateway. To the script, every failure there looks like a reset."""
        if len(self._reached) + len(self._errors_by_host) > _MOST_REMEMBERED:
            return
        if event.received or event.result == "ok":
            self._reached.add(event.host)
        elif event.result.startswith("E") and event.result not in _GIVEN_UP_BY_THE_SCRIPT:
            self._errors_by_host[event.host] = event.result

    def _see_made(self, path: str) -> None:
        """`mv` copies when it must. If it was given a folder, its first try was to take that folder's name."""
        self._refusals.pop(path, None)
        folder = posixpath.dirname(path)
        if folder in self._refusals and self._refusals[folder].kind is _ACROSS_MOUNTS:
            del self._refusals[folder]

    def _see_exit(self, event: Event) -> None:
        for refusal in self._refusals.values():
            if refusal.pid == event.pid:
                refusal.ended_its_process = event.result != "ok"

    def _see_failure(self, event: Event) -> None:
        if event.result in (DENIED, "ENETUNREACH"):
            self._wanted_host = self._wanted_host or event.host
        elif event.result == "EXDEV":
            self._see_across_mounts(event)
        elif event.result == "EBUSY":
            self._note(event.path, _MOUNT_POINT, "remove or replace", event)
        elif event.result == "EROFS" and "/__pycache__" not in event.path:
            self._note(event.path, _READ_ONLY, "change", event)
        elif event.op == "connect" and self._is_users_socket(event):
            self._note(event.path, _NO_SOCKET, "connect to", event)
        elif event.op in _OPENING_OPS and _is_missing_device(event):
            self._note(event.path, _NO_DEVICE, "open", event)

    def _is_users_socket(self, event: Event) -> bool:
        """Whether it missed one in /tmp or the home. Elsewhere that holds the install, or is the C library's habit."""
        if event.result != "ENOENT" or self._facts.area(event.path) not in ("tmp", "home"):
            return False
        return self._facts.exists(event.path)

    def _see_across_mounts(self, event: Event) -> None:
        short = self._facts.places.short
        if event.op == "rename":
            self._note(event.target, _ACROSS_MOUNTS, f"move {short(event.path)} to", event)
        else:
            self._note(event.path, _ACROSS_MOUNTS, f"link {short(event.target)} to", event)

    def _note(self, path: str, kind: _Kind, verb: str, event: Event) -> None:
        if len(self._refusals) < _MOST_REMEMBERED:
            self._refusals[path] = _Refusal(kind, f"{verb} {self._facts.places.short(path)}", event.pid)

    def _finding(self, kind: _Kind, what: str, subject: str) -> Finding:
        if self._facts.is_project:
            remedy = f"Have the script {kind.way_round}. Or take that step out, and run it after the install."
        else:
            remedy = (
                f"Ask the package's maintainers to have it {kind.way_round}. "
                "If it works without its script, set `skip: true` in its policy entry."
            )
        return Finding("sandbox-obstacle", "warn", f"{what}: {kind.why}", subject=subject, remedy=remedy)


def _is_missing_device(event: Event) -> bool:
    """Whether it is a device other than the terminal, which every bash tries as it starts."""
    if event.result != "ENOENT" or not event.path.startswith("/dev/"):
        return False
    return not event.path.startswith(("/dev/tty", "/dev/ptmx", "/dev/shm/"))


def _mattered(refusal: _Refusal, complaint: str | None) -> bool:
    if refusal.kind.loses_work or _shows(refusal.kind, complaint):
        return True
    return complaint is not None and refusal.ended_its_process and refusal.kind is _READ_ONLY


def _shows(kind: _Kind, complaint: str | None) -> bool:
    return complaint is not None and re.search(kind.sign, complaint, re.IGNORECASE) is not None
