"""Applies the rules to one script's events as they arrive, and sums up its behaviour."""

import posixpath
from collections.abc import Callable, Iterable

from safeinstall.core.access.nested import NESTED_PORT
from safeinstall.core.gateway.service import DNS_PORT
from safeinstall.core.manifest import scripts_named_in
from safeinstall.files import is_within
from safeinstall.policy.findings import Finding, Grant
from safeinstall.policy.knowledge import knowledge
from safeinstall.rules import network_rules, program_rules, read_rules, write_rules
from safeinstall.rules.behaviour import Behaviour
from safeinstall.rules.collector import FindingCollector
from safeinstall.rules.facts import ScriptFacts
from safeinstall.rules.losses import Losses, with_real_variables
from safeinstall.rules.origins import Origins
from safeinstall.rules.processes import Program, ScriptProcess, ScriptProcesses, is_loader
from safeinstall.rules.program_identity import ProgramIdentifier
from safeinstall.rules.tally import BehaviourTally
from safeinstall.trace.events import FORBIDDEN_ADDRESS, Event, Op

_MOST_REMEMBERED = 100_000
_NO_SERVICE_PORTS = (0, 9, 65535)  # Resolvers connect to these to learn a route, and send nothing.
_WRITING_OPS = ("write", "create")


class Judge:
    """Turns one script's events into findings.

    The checks are pure and see one event each. The judge holds what must be remembered from one event to the next.
    """

    def __init__(self, facts: ScriptFacts, *, proxy_port: int) -> None:
        self.used_network = False  # It connected to a granted host.
        self.used_grant = False  # It touched a granted path.
        self._facts = facts
        self._identifier = ProgramIdentifier(facts.system_names, facts.is_read_only_system)
        self._processes = ScriptProcesses(facts.manager, self._identifier)
        self._origins = Origins(facts)
        self._tally = BehaviourTally(facts)
        self._findings = FindingCollector(facts, self._origins)
        self._losses = Losses(facts)

        self._judged: set[int] = set()  # Hashes of the file accesses already judged.
        self._manager_folders = [f"{facts.places.home}/{folder}" for folder in facts.manager.home_folders]
        self._install_scripts = _protected_install_scripts(facts)
        self._install_scripts_run: set[str] = set()

        self._gateway_ports = (DNS_PORT, proxy_port)
        self._gateway_caller: Program | None = None  # The last to connect to one of those.
        self._own_ports: set[int] = set()

        self._handlers: dict[Op, Callable[[Event, ScriptProcess], None]] = {
            "read": self._on_read,
            "list": self._on_read,
            "stat": self._on_stat,
            "write": self._on_write,
            "create": self._on_write,
            "mkdir": self._on_write,
            "symlink": self._on_write,
            "chmod": self._on_write,
            "delete": self._on_write,
            "rename": self._on_rename,
            "link": self._on_link,
            "spawn": self._on_spawn,
            "exit": self._on_exit,
            "detach": self._on_detach,
            "forbidden": self._on_forbidden,
            "exec": self._on_exec,
            "listen": self._on_listen,
            "connect": self._on_connect,
            "lookup": self._on_gateway,
            "relay": self._on_gateway,
        }

    @property
    def blocked(self) -> bool:
        """Whether a finding blocks, so that the script can be stopped at once."""
        return self._findings.has_block

    def see(self, events: Iterable[Event]) -> None:
        """Judge the next events of the trace."""
        for event in events:
            if event.op == "stat" and not self._is_new((event.result, event.path, event.target)):
                continue  # Half of a compile's events end here.
            process = self._processes.get(event.pid)
            self._handlers[event.op](event, process)
            self._losses.see(event, process.program)

    def see_end(self, complaint: str | None) -> None:
        """Add what the script has lost to the sandbox. `complaint` is what it printed, if it failed."""
        for finding in self._losses.findings(complaint, is_held=self._findings.has_hold):
            self._findings.add(finding, None)

    def add(self, finding: Finding | None, program: Program | None = None) -> None:
        """Take a finding from outside the trace. It merges with one of the same action, rule and subject.

        Without a `program`, it is laid to the one that wrote the file that it names.
        """
        self._findings.add(finding, program)

    def see_delivered(self, files: Iterable[str]) -> None:
        """Take the files that the script has left. The trace names only the folder, if it moved one into place."""
        for path in files:
            if path in self._facts.writable:
                self._tally.note_if_hook(path)

    def straggler(self) -> Program | None:
        """Return the program of the youngest process that has not ended, if there is one."""
        return self._processes.newest_program()

    def findings(self, *, succeeded: bool, kept_files: bool) -> list[Finding]:
        """Return all that was found, given whether the script exited with 0 and whether it left files to deliver."""
        settled = self._findings.settled(
            compiled_addon=succeeded and self._origins.linked_addon,
            lost_download=self.used_network and not kept_files,
        )
        return with_real_variables(settled)

    def behaviour(self) -> Behaviour:
        return self._tally.behaviour()

    def _is_new(self, access: tuple[object, ...]) -> bool:
        """Whether this access is yet to be judged. Builds repeat the same ones many thousand times.

        `access` must hold all that could excuse it, or an excused access would hide a later one that is not.
        """
        mark = hash(access)
        if mark in self._judged:
            return False
        if len(self._judged) > _MOST_REMEMBERED:
            self._judged.clear()
        self._judged.add(mark)
        return True

    # Reading

    def _on_read(self, event: Event, process: ScriptProcess) -> None:
        if event.op == "read" and event.result == "ok":
            process.last_read = event.path
        self._judge_read(event.path, event.result, process.program)
        # The name that it asked for may be the telling one, as with a path through /proc/1/root.
        if event.result != "ok" and event.target.startswith("/proc/"):
            self._findings.add(read_rules.check_snooping(event.target), process.program)

    def _judge_read(self, path: str, result: str, program: Program | None) -> None:
        access: tuple[object, ...] = ("read", path, result)
        if program is not None:
            access = ("read", path, result, program.identity.names, program.file, program.script)
        if not self._is_new(access):
            return
        facts = self._facts
        found = result == "ok"
        self._findings.add(read_rules.check_read(facts, path, program, found=found), program)
        if found and path in facts.readable:
            self.used_grant = True
            if path not in facts.writable:
                self._tally.note_read(facts.readable.root_of(path))

    def _on_stat(self, event: Event, process: ScriptProcess) -> None:
        if not self._is_new(("stat", event.path)):
            return
        if event.result == "ok":
            self.used_grant |= event.path in self._facts.readable
        elif event.result == "ENOENT":
            self._findings.add(read_rules.check_failed_stat(self._facts, event.path, process.program), process.program)
            self._findings.add(read_rules.check_missed_program(self._facts, event.path), process.program)

    # Writing

    def _on_write(self, event: Event, process: ScriptProcess) -> None:
        self._judge_change(event.op, event.path, event.result, process.program)
        if event.op in _WRITING_OPS and event.result == "ok":
            self._origins.note_write(event.path, process)
        elif event.op == "delete" and event.path in self._install_scripts:
            self._origins.note_writer(event.path, process)

    def _on_rename(self, event: Event, process: ScriptProcess) -> None:
        self._judge_change("rename", event.path, event.result, process.program)
        self._judge_change("create", event.target, event.result, process.program)
        if event.result == "ok":
            self._tally.note_gone(event.path)
            self._origins.note_new_name(event.path, event.target, process)

    def _on_link(self, event: Event, process: ScriptProcess) -> None:
        """Judge a hard link as a read of the old name, even if it was refused, and a write of the new one."""
        self._judge_read(event.target, "ok", process.program)
        self._judge_change("create", event.path, event.result, process.program)
        if event.result == "ok":
            self._origins.note_new_name(event.target, event.path, process)

    def _judge_change(self, op: Op, path: str, result: str, program: Program | None) -> None:
        script = program.script if program else None
        if not self._is_new((op, path, result, script)):
            return
        if self._is_managers_own_file(path, program):
            return
        if op in _WRITING_OPS and result == "ok":
            self._findings.add(self._check_overwritten_script(path), program)
        finding = program_rules.check_settings_change(self._facts, path, program)
        if finding is None:
            finding = write_rules.check_write(self._facts, op, path, result)
        self._findings.add(finding, program, only_folder=op == "mkdir")
        self._tally_change(op, path, worked=result == "ok", has_finding=finding is not None)

    def _is_managers_own_file(self, path: str, program: Program | None) -> bool:
        """Whether a nested package manager is writing its logs or its cache."""
        if not any(is_within(path, folder) for folder in self._manager_folders) or path in self._facts.unwritable:
            return False
        return self._facts.is_manager(program)

    def _check_overwritten_script(self, path: str) -> Finding | None:
        if path not in self._install_scripts_run:
            return None
        name = posixpath.relpath(path, self._facts.folder)
        message = f"overwrote {name}, its own install script"
        return Finding("self-erasing", "hold", message, subject=name, grant=Grant("trust", "contents"))

    def _tally_change(self, op: Op, path: str, *, worked: bool, has_finding: bool) -> None:
        """Count a change as behaviour if it used a grant or would need one."""
        granted = path in self._facts.writable
        self.used_grant |= granted
        used_grant = granted and worked
        needs_grant = has_finding and op != "mkdir"  # A folder counts by what goes in it.
        if used_grant or needs_grant:
            self._tally.note_change(op, path)
        elif op == "delete" and worked:
            self._tally.note_gone(path)

    # Processes

    def _on_spawn(self, event: Event, _process: ScriptProcess) -> None:
        self._processes.spawn(event)

    def _on_exit(self, event: Event, _process: ScriptProcess) -> None:
        self._processes.exit(event)

    def _on_detach(self, _event: Event, process: ScriptProcess) -> None:
        process.detached = True

    def _on_forbidden(self, event: Event, process: ScriptProcess) -> None:
        message = f"made the forbidden system call {event.target}"
        self._findings.add(Finding("forbidden-call", "block", message, subject=event.target), process.program)

    # Programs

    def _on_exec(self, event: Event, process: ScriptProcess) -> None:
        # This differs from the program's own when `env` starts the interpreter for a `#!` line.
        identity = self._identifier.identify(event.path, event.target or event.path, event.args)
        program = self._processes.program_for(event, identity)
        self._findings.add(program_rules.check_program(self._facts, event, program, identity), program)
        if event.result != "ok":
            self._findings.add(read_rules.check_missed_program(self._facts, event.path), process.program)
            return
        process.program = program

        self._judge_if_dropped(event, event.path, program, detached=process.detached)
        if program.script is not None and program.script != event.path:
            self._judge_if_dropped(event, program.script, program, detached=process.detached)

        made_here = self._origins.writer_of(event.path) is not None
        if not made_here and program.script is not None:
            self._note_if_install_script(program.script)
        self._tally.note_program(event, program, identity, made_here=made_here)

    def _judge_if_dropped(self, event: Event, path: str, program: Program, *, detached: bool) -> None:
        """Judge running `path`, the exec's file or the script that it was given, if the script wrote it."""
        if not self._origins.is_dropped(path):
            return
        if self.used_network:
            return  # Trying out what it was allowed to download.
        if not detached and self._may_run_own_work(event, path, program):
            return
        self._findings.add(program_rules.check_dropped(self._facts, path, detached=detached), program)

    def _may_run_own_work(self, event: Event, path: str, program: Program) -> bool:
        """Whether `path` is in the script's own folder, and is source code, a build's product or the project's."""
        if self._facts.area(path) != "own":
            return False
        if self._facts.is_project or program.building:
            return True
        return path != event.path and not is_loader(program.identity)

    def _note_if_install_script(self, script: str) -> None:
        """Remember that an install script ran as it was shipped, so that overwriting it hides what ran."""
        if self._origins.writer_of(script) is not None:
            return
        for path in (script, f"{script}.js"):
            if path in self._install_scripts:
                self._install_scripts_run.add(path)

    # The network

    def _on_listen(self, event: Event, _process: ScriptProcess) -> None:
        if event.result == "ok" and event.port:
            self._own_ports.add(event.port)

    def _on_connect(self, event: Event, process: ScriptProcess) -> None:
        if event.path:
            self._findings.add(network_rules.check_socket(self._facts, event.path), process.program)
            return
        host = network_rules.plain_host(event.host)
        if host == "localhost" and event.port in self._gateway_ports:
            self._gateway_caller = process.program  # The gateway says what it wanted.
            return
        if host == "localhost" and event.port == NESTED_PORT and self._facts.is_project:
            return  # It asks for a nested install, which is judged as that.
        if event.port in _NO_SERVICE_PORTS and event.result == "ok":
            return
        if self._is_own_server(host, event.port):
            return
        self._judge_host(host, event.port, process.program)

    def _is_own_server(self, host: str, port: int) -> bool:
        """Whether the script itself listens there. A granted port leads out of the sandbox, so is never its own."""
        if host != "localhost" or port not in self._own_ports:
            return False
        return not network_rules.is_granted(self._facts, host, port)

    def _on_gateway(self, event: Event, _process: ScriptProcess) -> None:
        """Judge a look-up or a connection that the gateway reports. It cannot tell which process asked."""
        program = self._gateway_caller
        host = network_rules.plain_host(event.host)
        if event.result == FORBIDDEN_ADDRESS:
            self._findings.add(network_rules.forbidden_address(event.host, event.port), program)
        elif event.op == "lookup":
            self._judge_host(host, None, program)
        elif event.host:
            self._judge_host(host, event.port, program)

    def _judge_host(self, host: str, port: int | None, program: Program | None) -> None:
        self._tally.note_host(host)
        finding = network_rules.check_host(self._facts, host, port)
        if finding is not None:
            if finding.action == "hold":
                self._findings.add(program_rules.check_fetching(self._facts, program), program)
            self._findings.add(finding, program, by_fetcher=self._is_prebuilt_fetcher(program))
        elif port is not None:
            self.used_network = True

    def _is_prebuilt_fetcher(self, program: Program | None) -> bool:
        if program is None or program.script is None:
            return False
        owner = self._facts.owner(program.script)
        return owner is not None and owner.key in knowledge().prebuilt_fetchers


def _protected_install_scripts(facts: ScriptFacts) -> set[str]:
    """Return the files that the script's command may run, and that it must leave for people to inspect."""
    if facts.is_project or "contents" in facts.grants.trust:
        return set()
    names = scripts_named_in(facts.command) - facts.bins  # Replacing a bin stub with the real binary is honest.
    return {f"{facts.folder}/{name}" for name in names}
