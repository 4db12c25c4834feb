"""Running the scripts of one install, each in its turn."""

import contextlib
import re
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from safeinstall.cancel import Cancel
from safeinstall.core.delivery.notable import NotableChange
from safeinstall.core.delivery.routes import Arrival
from safeinstall.core.file_changes import FileChanges
from safeinstall.core.identity.eligibility import without_futile_grant
from safeinstall.core.redactor import Redactor
from safeinstall.core.sandbox.backend import Backend
from safeinstall.core.sandbox.channel import CommandNotStarted, NoOverlay
from safeinstall.core.sandbox.confine import Sandbox
from safeinstall.core.script import Script
from safeinstall.core.stage.for_scripts import ScriptStaging
from safeinstall.core.stage.workspace import Workspace
from safeinstall.core.tree import is_folder, remove_tree
from safeinstall.policy.findings import Finding
from safeinstall.policy.model import Policy
from safeinstall.rules.lock import BehaviourLock
from safeinstall.scripts.attempt import Attempt, Judgement
from safeinstall.scripts.cache import CachedScript
from safeinstall.scripts.effects import ScriptEffects
from safeinstall.scripts.planner import Planner, PreparedScript
from safeinstall.scripts.questions import AnswerScript, ScriptQuestion
from safeinstall.scripts.read_write_lock import ReadWriteLock
from safeinstall.scripts.results import ScriptResult, ScriptRun
from safeinstall.scripts.reuse import CacheSlot, ScriptReuse
from safeinstall.scripts.unstartable import explained
from safeinstall.trace.events import Event

_MOST_CHANGES_LISTED = 1000  # Notable ones are listed however many there are.
_ONE_WORD = re.compile(r"\w[\w.-]*")
_LONGEST_LABEL = 100

# Picks the findings that count against a script. It can drop a block, so it is only for probes, which deliver nothing.
Sift = Callable[[list[Finding]], list[Finding]]


def _keep_all(findings: list[Finding]) -> list[Finding]:
    return findings


class ScriptListener(Protocol):
    """Hears of each script. Called from several threads."""

    def script_started(self, script: Script) -> None: ...

    def script_ended(self, run: ScriptRun, findings: list[Finding]) -> None: ...


class ScriptRunner:
    """Runs the scripts of one install. `run` may be called from any thread.

    `answer` carries out a nested install. In one of those, `handed_down` has the variables that its script has set.
    """

    def __init__(
        self,
        *,
        planner: Planner,
        staging: ScriptStaging,
        backend: Backend,
        workspace: Workspace,
        policy: Policy,
        lock: BehaviourLock | None,
        reuse: ScriptReuse | None,
        redactor: Redactor,
        listener: ScriptListener,
        effects: ScriptEffects,
        answer: AnswerScript,
        handed_down: Mapping[str, str],
    ) -> None:
        self._planner = planner
        self._staging = staging
        self._backend = backend
        self._workspace = workspace
        self._policy = policy
        self._behaviour_lock = lock
        self._reuse = reuse
        self._redactor = redactor
        self._listener = listener
        self._effects = effects
        self._answer = answer
        self._handed_down = handed_down
        self._turns = ReadWriteLock()

    def trim_cache(self) -> None:
        if self._reuse:
            self._reuse.trim()

    def alone(self) -> contextlib.AbstractContextManager[None]:
        """Keep every script waiting, for work on the stage."""
        return self._turns.alone()

    def run(self, script: Script, cancel: Cancel, *, is_alone: bool, sift: Sift = _keep_all) -> ScriptResult:
        """Run a script, or replay it, and return what the package manager is to be told."""
        script = self._with_handed_down(script)
        with self._turn(script, is_alone):
            if cancel.is_set():
                return ScriptResult(code=1)
            return self._run(script, cancel, sift)

    def _with_handed_down(self, script: Script) -> Script:
        """Offer it the variables that the script which started this install has set."""
        offered = script.variables
        if script.is_project:  # It has the same rights as that one.
            return replace(script, variables=replace(offered, harmless={**self._handed_down, **offered.harmless}))
        # A path, an address or an option could lend code to a dependency's grants.
        words = {name: value for name, value in self._handed_down.items() if _ONE_WORD.fullmatch(value)}
        return replace(script, variables=replace(offered, on_request={**words, **offered.on_request}))

    @contextlib.contextmanager
    def _turn(self, script: Script, is_alone: bool) -> Iterator[None]:
        if is_alone:
            with self._turns.alone():
                yield
        else:
            with self._turns.shared(), self._workspace.stage.in_use(script.folder):
                yield

    def _run(self, script: Script, cancel: Cancel, sift: Sift) -> ScriptResult:
        began = time.monotonic()
        self._listener.script_started(script)
        number, trace = self._next_trace(script)
        self._staging.add_sources(script)
        prepared = self._planner.plan(script, self._effects.git_changes())
        attempt = Attempt(prepared, trace, self._behaviour_lock, self._redactor)
        slot, cached = self._look_in_cache(prepared)
        if cached:
            judgement = attempt.replay(cached)
        else:
            judgement = self._confine(attempt, prepared, number, slot, cancel)

        findings = [without_futile_grant(finding, script.package) for finding in sift(judgement.findings)]
        arrivals = prepared.review.arrivals(judgement.changes)
        self._take_over(script, judgement, arrivals)
        run = self._describe(prepared, judgement, trace, prepared.review.notable(arrivals))
        run = replace(run, cached=cached is not None, seconds=time.monotonic() - began)
        self._listener.script_ended(run, findings)
        if cancel.is_set():
            return ScriptResult(code=1)
        if not cached:
            self._workspace.remove_later(map(str, self._folders_for(number)))
        if any(finding.action != "warn" for finding in findings):
            return ScriptResult()  # The manager carries on, so that every hold is found in one run.
        if self._reuse and slot and judgement.is_repeatable:
            self._reuse.store(slot, prepared, judgement, trace)
        return judgement.result

    def _look_in_cache(self, prepared: PreparedScript) -> tuple[CacheSlot | None, CachedScript | None]:
        """Return the script's place in the cache, if it can have one, and what is there."""
        if self._reuse is None:
            return None, None
        slot = self._reuse.slot_for(prepared, self._effects.changed_modules())
        if slot is None:
            return None, None
        return slot, self._reuse.find(slot)

    def _next_trace(self, script: Script) -> tuple[int, Path]:
        """Return a number for the script, and the path for its trace."""
        name = self._redactor.text(script.package.name)
        label = re.sub(r"[^\w.@-]+", "_", f"{name}-{script.event}", flags=re.ASCII)
        number, traces = self._effects.next_script()
        return number, traces / f"{number:03}-{label[:_LONGEST_LABEL]}.jsonl"

    def _folders_for(self, number: int) -> tuple[Path, Path]:
        """Return the script's folder for throwaways, and its sandbox's scratch folder."""
        # The first is beside the stage, since granted paths move between the two.
        return Path(self._workspace.stage.folder, f"box-{number}"), Path(self._workspace.scratch, f"script-{number}")

    def _confine(
        self, attempt: Attempt, prepared: PreparedScript, number: int, slot: CacheSlot | None, cancel: Cancel
    ) -> Judgement:
        def note_inputs(events: list[Event]) -> None:
            if slot:
                slot.inputs.see(events)

        def answer(line: bytes, changes: FileChanges) -> bytes:
            self._effects.note_changed(changes.kept)
            ended = self._answer(ScriptQuestion(prepared, line, frozenset(changes.kept), cancel))
            for path in ended.changed_manifests:
                changes.kept[path] = prepared.project.on_host(path)
            return ended.as_line()

        folder, scratch = self._folders_for(number)
        self._staging.prepare(prepared.script, prepared.project, prepared.plan)
        watch = self._staging.watch(prepared.script, f"{folder}/layers")
        sandbox = Sandbox(self._backend, prepared.plan, folder=folder, scratch=scratch, watch=watch)
        try:
            return attempt.run(
                sandbox, self._policy.limits, scratch=scratch, on_events=note_inputs, on_question=answer, cancel=cancel
            )
        except CommandNotStarted as error:
            raise explained(error, prepared.script, prepared.argv) from None
        except NoOverlay:
            sandbox.close()
        remove_tree(str(folder))
        remove_tree(str(scratch))
        self._staging.give_up_overlay(prepared.script)
        return self._confine(attempt, prepared, number, slot, cancel)

    def _take_over(self, script: Script, judgement: Judgement, arrivals: list[Arrival]) -> None:
        """Keep what a script leaves for later ones, and for the review."""
        kept = judgement.changes.kept
        self._staging.after(kept.values())
        self._effects.note_changed(kept)
        self._effects.note_author(script, [arrival.real for arrival in arrivals], judgement.git_changes)

    def _describe(
        self, prepared: PreparedScript, judgement: Judgement, trace: Path, notable: list[NotableChange]
    ) -> ScriptRun:
        script = prepared.script
        changed = [change.path for change in notable]
        if judgement.git_changes:
            changed.append(".git/config")
        for path, on_host in judgement.changes.kept.items():
            if not is_folder(on_host):
                changed.append(prepared.project.layout.places.short(path))
        changed = list(dict.fromkeys(changed))
        listed = changed[: len(notable) + _MOST_CHANGES_LISTED]
        return ScriptRun(
            package=script.package,
            event=script.event,
            command=self._redactor.text(script.command),
            exit_code=judgement.exit_code,
            trace=str(trace),
            folder=script.folder,
            behaviour=judgement.behaviour,
            changed=tuple(map(self._redactor.text, listed)),
            changed_unlisted=len(changed) - len(listed),
            notable=tuple(map(self._redacted, notable)),
        )

    def _redacted(self, change: NotableChange) -> NotableChange:
        redact = self._redactor.text
        return replace(change, path=redact(change.path), scripts=tuple(map(redact, change.scripts)))
