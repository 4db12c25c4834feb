"""A trace of any length, boiled down to what fits on a few screens."""

import os
import shlex
from collections import Counter
from dataclasses import dataclass, field

from safeinstall.files import is_within
from safeinstall.report.terminal import clipped
from safeinstall.trace.events import Event

AREAS = ("own folder", "project", "home", "tmp", "system")
MOST_NAMES = 3

_VERBS = {
    **dict.fromkeys(("read", "list"), "read"),
    **dict.fromkeys(("write", "create", "mkdir", "rename", "link", "symlink", "chmod"), "wrote"),
    "delete": "deleted",
}
_DENIED = ("EACCES", "EPERM", "EROFS")
_ABSENT = ("ENOENT", "ENOTDIR")
_MOST_ALIKE = 2  # Different command lines of one program under one parent, before the rest fold into one.
_MOST_NODES = 150
_MOST_DEPTH = 16
_MOST_KEYS = 200
_MOST_PIDS = 100_000


@dataclass(slots=True)
class Node:
    """Sibling processes that ran the same command."""

    command: str
    depth: int = 0
    runs: int = 0
    marks: dict[str, None] = field(default_factory=dict)
    children: dict[tuple[str, str], "Node"] = field(default_factory=dict)  # By program and command line.


@dataclass(slots=True)
class Tally:
    count: int = 0
    sent: int = 0
    received: int = 0
    names: dict[str, None] = field(default_factory=dict)  # One more than MOST_NAMES at most.


class Tallies(dict[str, Tally]):
    """Past a limit, new keys share the key ""."""

    def add(self, key: str) -> Tally:
        tally = self.setdefault(key if key in self or len(self) < _MOST_KEYS else "", Tally())
        tally.count += 1
        return tally


class Digest:
    def __init__(self, *, folder: str, project: str, home: str) -> None:
        self._roots = list(zip(AREAS, (folder, project, home, "/tmp", "/"), strict=True))
        self._nodes: dict[int, Node] = {}  # By live process.
        self._node_count = 0
        self.root = Node("")
        self.files: dict[tuple[str, str, str], Tallies] = {}  # By area, verb and mark; then by folder.
        self.network = Tallies()
        self.missing_programs: dict[str, bool] = {}  # False once one of that name was found.
        self.counts: Counter[str] = Counter()  # What is only counted.

    def add(self, event: Event) -> None:
        if event.op == "stat":
            self.counts["stat"] += 1
        elif event.op in _VERBS:
            self._file(event, event.path)
            if event.op == "rename":
                self._file(event, event.target)
        elif event.op in ("connect", "listen", "lookup", "relay"):
            self._network(event)
        else:
            self._process(event)

    def _process(self, event: Event) -> None:
        node = self._nodes.get(event.pid, self.root)
        if event.op == "spawn":
            self._place(event.pid, self._nodes.get(event.parent, self.root))
        elif event.op == "exec":
            self._exec(event, node)
        elif event.op == "exit":
            self._nodes.pop(event.pid, None)
            if event.result != "ok":
                _mark(node, f"exit {event.result}")
        else:
            _mark(node, "detached" if event.op == "detach" else f"DENIED system call {event.target}")

    def _place(self, pid: int, node: Node) -> None:
        if pid in self._nodes or len(self._nodes) < _MOST_PIDS:
            self._nodes[pid] = node

    def _exec(self, event: Event, parent: Node) -> None:
        program = os.path.basename(event.target or event.path)
        if len(self.missing_programs) < _MOST_KEYS or program in self.missing_programs:
            # A search of PATH fails in several folders before it finds the program.
            self.missing_programs[program] = event.result in _ABSENT and self.missing_programs.get(program, True)
        if event.result in _ABSENT:
            return
        # The program's name, since argv[0] is whatever the caller likes.
        command = clipped(shlex.join([program, *event.args[1:]]), 300)
        if event.result != "ok":
            command = f"{command} [DENIED {event.result}]" if event.result in _DENIED else f"{command} [failed]"
        key = (program, command)
        alike = sum(name == program for name, _ in parent.children)
        if key not in parent.children and alike >= (1 if parent.runs > 1 else _MOST_ALIKE):
            key, command = (program, ""), f"{program} ..."
        if key not in parent.children:
            if self._node_count >= _MOST_NODES or parent.depth >= _MOST_DEPTH:
                self.counts["program run not shown"] += 1
                return
            self._node_count += 1
            parent.children[key] = Node(command, parent.depth + 1)
        parent.children[key].runs += 1
        if event.result == "ok":
            self._place(event.pid, parent.children[key])

    def _file(self, event: Event, path: str) -> None:
        area, root = next(((a, r) for a, r in self._roots if r and is_within(path, r)), ("system", "/"))
        verb = _VERBS[event.op]
        mark = "" if event.result == "ok" else "DENIED" if event.result in _DENIED else "failed"
        # In the sandbox, a hidden file is an absent one: outside its own places, that is worth seeing.
        hidden = event.result in _ABSENT and (area == "home" or (area == "project" and "/node_modules/" not in path))
        if hidden:
            mark = "absent"
        if mark == "failed" or (area == "system" and not mark and (verb == "read" or path.startswith("/dev/"))):
            self.counts["failed file call" if mark else "system read"] += 1
            return
        folder, name = os.path.split(path if area == "system" else path[len(root) + 1 :])
        prefix = {"home": "~/", "tmp": "/tmp/", "system": ""}.get(area, "./")
        tally = self.files.setdefault((area, verb, mark), Tallies()).add(os.path.join(prefix + folder, ""))
        if len(tally.names) <= MOST_NAMES:
            tally.names[name or "."] = None

    def _network(self, event: Event) -> None:
        asks_resolver = "/nscd/" in event.path or (event.host, event.port) == ("127.0.0.1", 53)
        if event.op == "connect" and asks_resolver:
            self.counts["call to the resolver"] += 1  # The look-up itself has a line of its own.
            return
        host = f"[{event.host}]" if ":" in event.host else event.host
        address = f"socket {event.path}" if event.path else f"{host}:{event.port}" if event.port else host
        action = {
            "lookup": "look up",
            "relay": "exchange with",
            "connect": "connect to",
            "listen": "listen on",
        }
        mark = {"ok": "", "EINPROGRESS": "", "denied": " [DENIED]"}.get(event.result, f" [{event.result}]")
        tally = self.network.add(f"{action[event.op]} {clipped(address, 150)}{mark}")
        tally.sent += event.sent
        tally.received += event.received


def _mark(node: Node, text: str) -> None:
    if len(node.marks) < 6:
        node.marks[text] = None
