"""One script from start to verdict: confined, traced and judged, or else replayed from the script cache."""

import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from safeinstall.cancel import Cancel
from safeinstall.core.delivery.git_settings import GitChanges, changed_git_settings
from safeinstall.core.file_changes import FileChanges
from safeinstall.core.gateway.service import PROXY_PORT
from safeinstall.core.redactor import Redactor, WholeLines
from safeinstall.core.sandbox.confine import OnQuestion, Sandbox
from safeinstall.core.sandbox.run import SandboxResult
from safeinstall.core.tree import copy_file
from safeinstall.files import is_within
from safeinstall.policy.findings import Finding
from safeinstall.policy.model import Limits
from safeinstall.rules.behaviour import Behaviour
from safeinstall.rules.judge import Judge
from safeinstall.rules.lock import BehaviourLock
from safeinstall.scripts.cache import CachedScript
from safeinstall.scripts.decoy_names import check_decoy_names
from safeinstall.scripts.planner import PreparedScript
from safeinstall.scripts.results import ScriptOutput, ScriptResult
from safeinstall.text import inert
from safeinstall.trace.events import Event
from safeinstall.trace.store import TraceWriter, read_trace

_PROBE_SECONDS = 20
_LONGEST_NAME = 80
_LIMIT_MESSAGES = {
    "time": "ran for more than {:g} seconds",
    "linger": "left a process running for more than {:g} seconds after it ended",
    "processes": "had more than {:,} processes and threads at once",
    "memory": "used more than {:,} bytes of memory",
    "disk": "wrote more than {:,} bytes to disk",
    "output": "printed more than {:,} bytes of output",
    "events": "made a trace of more than {:,} events",
}


@dataclass(frozen=True)
class Judgement:
    """What a script did, and what the rules and the review make of it."""

    result: ScriptResult
    exit_code: int | None  # None if we ended it.
    findings: list[Finding]
    behaviour: Behaviour
    changes: FileChanges
    git_changes: GitChanges = field(default_factory=dict)  # Those that may be delivered.
    is_repeatable: bool = False  # Its trace and its files tell all of it, so the script cache may stand in for it.


class Attempt:
    """Judges one script, from a run or from the cache. Call either `run` or `replay`, once.

    `trace` is the file for its events.
    """

    def __init__(self, prepared: PreparedScript, trace: Path, lock: BehaviourLock | None, redactor: Redactor) -> None:
        self._prepared = prepared
        self._script = prepared.script
        self._trace = trace
        self._lock = lock
        self._redactor = redactor
        self._judge = Judge(prepared.facts, proxy_port=PROXY_PORT)
        self._held_secret = False  # Its trace had to be redacted, or its output has a decoy.

    def replay(self, cached: CachedScript) -> Judgement:
        """Put the stored files in place, and judge the stored trace again, so that today's policy applies."""
        copy_file(cached.trace, str(self._trace))
        os.utime(self._trace)
        self._judge.see(read_trace(self._trace, repeats=False))  # Only a path's first `stat` is judged.
        folder = self._script.folder
        on_host = self._prepared.project.on_host(folder)
        cached.restore(on_host)
        changes = FileChanges(kept={f"{folder}/{name}": f"{on_host}/{name}" for name in cached.files})
        result = ScriptResult(stdout=cached.stdout, stderr=cached.stderr)
        return self._conclude(SandboxResult(0), result, changes, {})

    def run(
        self,
        sandbox: Sandbox,
        limits: Limits,
        *,
        scratch: Path,
        on_events: Callable[[list[Event]], None],
        on_question: OnQuestion,
        cancel: Cancel,
    ) -> Judgement:
        """Run the script. A block ends it at once."""
        output = ScriptOutput()
        ended = self._run_traced(sandbox, limits, output, on_events, on_question, cancel.child())
        is_probe_done = self._script.is_probe and ended.limit == "time"  # A package may keep a timer or server going.
        if ended.limit and not is_probe_done:
            self._judge.add(_limit_finding(ended.limit, limits), self._judge.straggler())
        changes = FileChanges()
        git_changes: GitChanges = {}
        if not self._judge.blocked and not ended.cancelled:
            layout = self._prepared.project.layout
            git_changes = changed_git_settings(layout, self._prepared.plan, sandbox.stand_in_on_host, scratch)
            changes = sandbox.close()
        result = self._result_of(ended, output)
        judgement = self._conclude(ended, result, changes, git_changes)
        is_repeatable = result.code == 0 and not git_changes and self._kept_to_itself(changes)
        # A script may pass in spite of these, and a replay could not find them again.
        is_beyond_trace = any(finding.rule in ("decoy-leak", "limit", "stage-path") for finding in judgement.findings)
        return replace(judgement, is_repeatable=is_repeatable and not is_beyond_trace and not self._held_secret)

    def _run_traced(
        self,
        sandbox: Sandbox,
        limits: Limits,
        output: ScriptOutput,
        on_events: Callable[[list[Event]], None],
        on_question: OnQuestion,
        cancel: Cancel,
    ) -> SandboxResult:
        if self._script.is_probe:
            limits = replace(limits, time=min(limits.time, _PROBE_SECONDS))
        streams = {1: WholeLines(), 2: WholeLines()}

        def keep_output(stream: int, data: bytes) -> None:
            # At once, since only the end of a long output is kept, and that may begin within a secret.
            output.add(stream, self._redactor.values_from(streams[stream].feed(data)))

        with TraceWriter(self._trace) as writer:

            def record(events: list[Event]) -> None:
                redacted = self._redactor.events(events)
                writer.write(redacted)
                self._held_secret |= redacted != events
                self._judge.see(events)
                on_events(events)
                if self._judge.blocked:
                    cancel.set()

            ended = sandbox.run_traced(
                self._prepared.argv,
                self._script.cwd,
                limits,
                on_output=keep_output,
                on_events=record,
                on_question=on_question,
                cancel=cancel,
            )
        for stream, lines in streams.items():
            output.add(stream, self._redactor.values_from(lines.close()))
        return ended

    def _result_of(self, ended: SandboxResult, output: ScriptOutput) -> ScriptResult:
        # The project's own scripts print as they always do. Anyone else's words are marked as theirs.
        prefix = ""
        if not self._script.is_project:
            prefix = f"[{inert(str(self._script.package))[:_LONGEST_NAME]} says] "
        stdout = output.text(1, prefix)
        stderr = output.text(2, prefix)
        if self._prepared.facts.has_decoy(stdout + stderr):
            self._held_secret = True
            message = "printed a made-up secret from its environment"
            self._judge.add(Finding("decoy-leak", "warn", message, subject="output"))
        # Again, since dropping a colour can join the halves of a secret.
        stdout = self._redactor.output(stdout)
        stderr = self._redactor.output(stderr)
        if ended.signal:
            return ScriptResult(None, ended.signal, stdout, stderr)
        code = 1 if ended.exit_code is None else ended.exit_code
        return ScriptResult(code, None, stdout, stderr)

    def _conclude(
        self, ended: SandboxResult, result: ScriptResult, changes: FileChanges, git_changes: GitChanges
    ) -> Judgement:
        """Add what the files and the behaviour lock have to say to what the trace said."""
        prepared, script, judge = self._prepared, self._script, self._judge
        git = prepared.review.check_git(git_changes)
        for finding in (*prepared.review.check(changes), *git.findings):
            judge.add(finding)
        judge.see_delivered(path for path, host in changes.kept.items() if os.path.isfile(host))
        behaviour = self._redacted(judge.behaviour())
        if not script.is_probe and not ended.cancelled:
            judge.see_end(result.stdout + result.stderr if result.code != 0 else None)
            judge.add(self._check_decoy_names(changes))
            judge.add(self._check_lock(behaviour))
            if self._lock:
                judge.add(self._lock.unchecked(script.package, script.event, judge.behaviour()))
        findings = judge.findings(succeeded=ended.exit_code == 0, kept_files=bool(changes.kept))
        return Judgement(result, ended.exit_code, findings, behaviour, changes, git.accepted)

    def _check_decoy_names(self, changes: FileChanges) -> Finding | None:
        facts = self._prepared.facts
        invented = self._prepared.plan.decoy_variables.keys() - facts.withheld_variables.keys()
        return check_decoy_names(invented, changes.kept, facts.places)

    def _check_lock(self, redacted: Behaviour) -> Finding | None:
        """Return what is new since the lock. An entry may be masked or whole, by whose secrets it was written with."""
        script = self._script
        if self._lock is None:
            return None
        if self._lock.check(script.package, script.event, script.command, self._judge.behaviour()) is None:
            return None
        package = self._redactor.package(script.package)
        finding = self._lock.check(package, script.event, self._redactor.text(script.command), redacted)
        return replace(finding, package=script.package) if finding else None

    def _redacted(self, behaviour: Behaviour) -> Behaviour:
        """Return it as the report and the behaviour lock may hold it."""
        lists = asdict(behaviour)
        return Behaviour(**{name: tuple(map(self._redactor.pattern, items)) for name, items in lists.items()})

    def _kept_to_itself(self, changes: FileChanges) -> bool:
        """Whether it used no grant and changed only its own folder."""
        judge = self._judge
        if judge.used_network or judge.used_grant:
            return False
        if self._prepared.grants.hosts and judge.behaviour().hosts:
            return False  # With a granted host, even a failed try counts.
        return all(is_within(path, self._script.folder) for path in changes.kept)


def _limit_finding(name: str, limits: Limits) -> Finding:
    did = _LIMIT_MESSAGES[name].format(getattr(limits, name))
    remedy = f"If it needs more, raise `limits: {{{name}: ...}}` in safeinstall.yaml."
    return Finding("limit", "hold", f"{did}, and was stopped at the {name} limit", subject=name, remedy=remedy)
