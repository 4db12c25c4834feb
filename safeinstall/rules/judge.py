"""Applies the rules to one script's events as they arrive, and sums up its behaviour."""

import posixpath
from collections.abc import Callable, Iterable
from dataclasses import replace

from safeinstall.core.gateway.service import DNS_PORT
from safeinstall.core.manifest import scripts_named_in
from safeinstall.files import is_within
from safeinstall.policy.findings import Finding, Grant
from safeinstall.policy.knowledge import knowledge, matches
from safeinstall.rules import network_rules, program_rules, read_rules, write_rules
from safeinstall.rules.behaviour import Behaviour
from safeinstall.rules.facts import ScriptFacts
from safeinstall.rules.origins import Origins
from safeinstall.rules.processes import Process, Processes, Program
from safeinstall.rules.tally import Tally
from safeinstall.trace.events import Event

_MOST_PER_ACTION = 100  # The trace has them all.
# Those that are kept may later be excused, so this one stands for the rest.
_OVERFLOW = Finding("limit", "hold", f"did over {_MOST_PER_ACTION} things that need a grant", subject="findings")
_MOST_REMEMBERED = 100_000
_NO_SERVICE = (0, 9, 65535)  # Resolvers connect to these to learn a route, and send nothing.


class Judge:
    def __init__(self, scene: ScriptFacts, *, proxy_port: int) -> None:
        self.blocked = False
        self.used_network = False
        self.used_grant = False  # It touched a granted path.
        self._scene = scene
        self._proxy_port = proxy_port
        self._processes = Processes()
        self._origins = Origins(scene)
        self._tally = Tally(scene)
        self._findings: dict[str, dict[tuple[str, str], Finding]] = {
            action: {} for action in ("block", "error", "hold", "warn")
        }
        self._cleared: set[int] = set()  # Hashes of the file accesses already judged.
        self._only_fetcher: dict[str, bool] = {}  # For each host refused: whether only prebuilt fetchers wanted it.
        self._last_caller: Program | None = None
        self._own_ports: set[int] = set()
        guarded = () if scene.is_project or "contents" in scene.grants.trust else scripts_named_in(scene.command)
        self._install_scripts = {f"{scene.folder}/{name}" for name in guarded if name not in scene.bins}
        self._scripts_run: set[str] = set()
        self._handlers: dict[str, Callable[[Event, Process], None]] = {
            **dict.fromkeys(("write", "create", "mkdir", "symlink", "chmod", "delete"), self._write),
            **dict.fromkeys(("read", "list"), self._read),
            **dict.fromkeys(("lookup", "relay"), self._gateway),
            "stat": self._stat,
            "rename": self._rename,
            "link": self._link,
            "exec": self._exec,
            "connect": self._connect,
            "listen": self._listen,
            "detach": self._detach,
            "forbidden": self._forbidden,
            "spawn": lambda event, _: self._processes.spawn(event),
            "exit": lambda event, _: self._processes.exit(event),
        }

    def see(self, events: Iterable[Event]) -> None:
        for event in events:
            self._handlers[event.op](event, self._processes[event.pid])

    def add(self, finding: Finding | None, program: Program | None = None) -> None:
        if finding is None:
            return
        self.blocked |= finding.action == "block"
        alike = self._findings[finding.action]
        if (finding.rule, finding.subject) not in alike and len(alike) >= _MOST_PER_ACTION:
            if finding.action != "hold":
                return
            finding = _OVERFLOW
        key = (finding.rule, finding.subject)
        # "made public" says less than "wrote public/worker.js".
        if key not in alike or alike[key].message.startswith("made "):
            scene = self._scene
            # What is found in the files afterwards is laid to the process that wrote them.
            paths = (f"{scene.folder}/{finding.subject}", scene.places.expand(finding.subject))
            program = program or next(filter(None, map(self._origins.writer_of, paths)), None)
            chain = program.chain() if program else ()
            alike[key] = replace(finding, package=scene.package, event=scene.event, command=scene.command, chain=chain)

    def straggler(self) -> Program | None:
        return next((process.program for process in reversed(self._processes.stragglers())), None)

    def findings(self, *, succeeded: bool, kept_files: bool) -> list[Finding]:
        found = [finding for alike in self._findings.values() for finding in alike.values()]
        folders = {posixpath.dirname(each.subject) for each in found if each.rule == "stray-write"}
        found = [each for each in found if not (each.message.startswith("made ") and each.subject in folders)]
        if succeeded and self._origins.linked_addon:
            found = [self._explained(each) for each in found]
        if self.used_network and not kept_files:
            found = [_lost_download(each) if each.rule == "dropped-write" and each.grant else each for each in found]
        return found

    def behaviour(self) -> Behaviour:
        return self._tally.behaviour()

    def _explained(self, finding: Finding) -> Finding:
        if finding.rule == "network" and finding.action == "hold" and self._only_fetcher.get(finding.subject):
            return replace(
                finding,
                action="warn",
                message=f"{finding.message} for a prebuilt addon, and compiled one instead",
            )
        return finding

    def _is_new(self, *access: object) -> bool:
        mark = hash(access)
        if mark in self._cleared:
            return False
        if len(self._cleared) > _MOST_REMEMBERED:
            self._cleared.clear()
        self._cleared.add(mark)
        return True

    # Files

    def _read(self, event: Event, process: Process) -> None:
        if event.op == "read" and event.result == "ok":
            process.last_read = event.path
        self._opened(event.path, event.result, process.program)
        # The name that it asked for may be the telling one, as with a path through /proc/1/root.
        if event.target.startswith("/proc/") and event.result != "ok":
            self.add(read_rules.snooping(event.target), process.program)

    def _opened(self, path: str, result: str, program: Program | None) -> None:
        if not self._is_new("read", path, result, program and program.script):
            return
        scene = self._scene
        self.add(read_rules.check_read(scene, path, result == "ok", program), program)
        if result == "ok" and (granted := scene.paths["readable"].root_of(path)):
            self.used_grant = True
            if path not in scene.paths["writable"]:
                self._tally.read(granted)

    def _stat(self, event: Event, process: Process) -> None:
        if self._is_new("stat", event.path):
            self.used_grant |= event.result == "ok" and event.path in self._scene.paths["readable"]
            if event.result == "ENOENT":
                self.add(read_rules.check_missed(self._scene, event.path, opened=False), process.program)
                self.add(read_rules.check_missed_program(self._scene, event.path), process.program)

    def _write(self, event: Event, process: Process) -> None:
        self._changed(event.op, event.path, event.result, process.program)
        if event.op in ("write", "create") and event.result == "ok":
            self._origins.wrote(event.path, process)
        elif event.op == "delete" and event.path in self._install_scripts:
            self._origins.touched(event.path, process)

    def _changed(self, op: str, path: str, result: str, program: Program | None) -> None:
        scene = self._scene
        if not self._is_new(op, path, result, program and program.script):
            return
        in_npms_folder = is_within(path, f"{scene.places.home}/.npm") and path not in scene.paths["unwritable"]
        if in_npms_folder and scene.is_npm(program):
            return  # A nested npm's logs and cache.
        if op in ("write", "create") and result == "ok" and path in self._scripts_run:
            name = posixpath.relpath(path, scene.folder)
            message = f"overwrote {name}, its own install script"
            self.add(Finding("self-erasing", "hold", message, subject=name, grant=Grant("trust", "contents")), program)
        finding = write_rules.check_write(scene, op, path, result)
        self.add(finding, program)
        granted = path in scene.paths["writable"]
        self.used_grant |= granted
        if (granted and result == "ok") or (finding and op != "mkdir"):
            self._tally.changed(op, path)
        elif op == "delete" and result == "ok":
            self._tally.gone(path)

    def _rename(self, event: Event, process: Process) -> None:
        self._changed("rename", event.path, event.result, process.program)
        self._changed("create", event.target, event.result, process.program)
        if event.result == "ok":
            self._tally.gone(event.path)
            self._origins.carried(event.path, event.target, process)

    def _link(self, event: Event, process: Process) -> None:
        self._opened(event.target, "ok", process.program)
        self._changed("create", event.path, event.result, process.program)
        if event.result == "ok":
            self._origins.carried(event.target, event.path, process)

    # Programs

    def _exec(self, event: Event, process: Process) -> None:
        program = self._processes.program_for(event)
        self.add(program_rules.check_program(self._scene, event, program), program)
        if event.result != "ok":
            self.add(read_rules.check_missed_program(self._scene, event.path), process.program)
            return
        process.program = program
        for path in dict.fromkeys(filter(None, (event.path, program.script))):
            if self._origins.is_dropped(path) and not self._may_run_own_work(event, path, process):
                self.add(program_rules.check_dropped(self._scene, event, path, detached=process.detached), program)
        made_here = self._origins.writer_of(event.path) is not None
        if not made_here and self._origins.writer_of(program.script) is None:
            self._scripts_run |= self._install_scripts & {program.script, f"{program.script}.js"}
        self._tally.ran(event, program, made_here=made_here)

    def _may_run_own_work(self, event: Event, path: str, process: Process) -> bool:
        if self.used_network:
            return True  # Trying out what it was allowed to download.
        in_place = self._scene.area(path) == "own" and not process.detached
        as_source = path != event.path and not matches(posixpath.basename(event.path), knowledge().loaders)
        return in_place and (as_source or self._scene.is_project or bool(process.program and process.program.building))

    def _detach(self, _: Event, process: Process) -> None:
        process.detached = True

    def _forbidden(self, event: Event, process: Process) -> None:
        message = f"made the forbidden system call {event.target}"
        self.add(Finding("forbidden-call", "block", message, subject=event.target), process.program)

    # The network

    def _listen(self, event: Event, _: Process) -> None:
        if event.result == "ok" and event.port:
            self._own_ports.add(event.port)

    def _connect(self, event: Event, process: Process) -> None:
        if event.path:
            self.add(network_rules.check_socket(self._scene, event.path), process.program)
            return
        host = network_rules.plain_host(event.host)
        is_local = host == "localhost"
        if is_local and event.port in (DNS_PORT, self._proxy_port):
            self._last_caller = process.program  # The gateway says what it wanted.
            return
        granted = network_rules.is_granted(self._scene, host, event.port)
        if event.port in _NO_SERVICE and event.result == "ok":
            return
        if granted or not (is_local and event.port in self._own_ports):  # It may talk to a server of its own.
            self._reached(host, event.port, process.program)

    def _gateway(self, event: Event, _: Process) -> None:
        if event.result == "forbidden-address":
            self.add(network_rules.forbidden_address(event.host, event.port), self._last_caller)
        elif event.op == "lookup" or event.host:
            port = event.port if event.op == "relay" else None
            self._reached(network_rules.plain_host(event.host), port, self._last_caller)

    def _reached(self, host: str, port: int | None, program: Program | None) -> None:
        finding = network_rules.check_host(self._scene, host, port)
        self.used_network |= finding is None and port is not None
        self._tally.reached(host)
        if finding and len(self._only_fetcher) < _MOST_REMEMBERED:
            owner = self._scene.owner(program.script) if program else None
            is_fetcher = owner is not None and owner.key in knowledge().prebuilt_fetchers
            self._only_fetcher[finding.subject] = is_fetcher and self._only_fetcher.get(finding.subject, True)
        self.add(finding, program)


def _lost_download(finding: Finding) -> Finding:
    return replace(finding, action="hold", message=f"{finding.message}; without it, its download is lost")
