"""One script from start to verdict: confined, traced and judged, or else taken from the script cache."""

import os
import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from safeinstall.core.gateway.service import PROXY_PORT
from safeinstall.core.manifest import read_json
from safeinstall.core.sandbox.run import SandboxResult
from safeinstall.core.sandbox.spec import Spec
from safeinstall.core.stage.tree import copy_file, is_folder, remove_tree
from safeinstall.files import is_within
from safeinstall.install import aftermath
from safeinstall.install.caching import Dependence
from safeinstall.install.context import Context
from safeinstall.install.outcome import ScriptRun
from safeinstall.install.script_types import Reply, Request
from safeinstall.install.setting import decoy_variables, scene_for, variables_for
from safeinstall.install.toolchain import Toolchain
from safeinstall.install.view import Changes, View
from safeinstall.install.watch import Output, watch
from safeinstall.policy.findings import Finding
from safeinstall.policy.model import Grants
from safeinstall.rules.judge import Judge
from safeinstall.rules.lock import BehaviourLock
from safeinstall.scripts.cache import CachedScript, ScriptCache
from safeinstall.text import inert
from safeinstall.trace.events import Event
from safeinstall.trace.store import read_trace

_MOST_CHANGES_LISTED = 1000
_PROBE_SECONDS = 20


@dataclass
class Shared:
    """What every script of an install uses, made when the first needs it."""

    context: Context
    toolchain: Toolchain
    lock: BehaviourLock | None

    @cached_property
    def cache(self) -> ScriptCache:
        return ScriptCache(self.context.key)

    @cached_property
    def git_config(self) -> bytes:
        repository = self.context.layout.repository
        return repository.shown_config() if repository else b""


class Attempt:
    def __init__(self, context: Context, shared: Shared, request: Request, grants: Grants) -> None:
        self._context = context
        self._shared = shared
        self._request = request
        self._grants = grants
        self._began = time.monotonic()
        number = next(context.numbers)
        # Beside the stage, since granted paths move between the two.
        self._box = Path(context.stage.folder, f"box-{number}")
        self._scratch = context.scratch / f"script-{number}"
        label = re.sub(r"[^\w.@-]+", "_", f"{request.package.name}-{request.event}", flags=re.ASCII)[:100]
        self._trace = context.traces / f"{number:03}-{label}.jsonl"
        self._host = context.on_host(request.folder)
        self._manifest = read_json(f"{self._host}/package.json", follow=False)
        self._view = View(context, request, grants, self._box)
        self._scene = scene_for(context, shared.toolchain, request, grants, self._view, self._manifest)
        self._env = variables_for(context, shared.toolchain, request, grants, self._manifest)
        self._judge = Judge(self._scene, proxy_port=PROXY_PORT)

    def make(self, abandoned: threading.Event) -> Reply:
        self._context.progress.script_started(self._request.package, self._request.event)
        dependence = Dependence.of(self._context, self._request, self._scene, self._env)
        if dependence and (entry := self._shared.cache.find(dependence.key, dependence.look)):
            return self._replay(entry)
        return self._run(dependence, abandoned)

    def _replay(self, entry: CachedScript) -> Reply:
        """The stored trace is judged again, so that today's policy applies."""
        copy_file(entry.trace, str(self._trace))
        os.utime(self._trace)
        self._judge.see(read_trace(self._trace, repeats=False))  # Only a path's first `stat` is judged.
        entry.restore(self._host)
        changes = Changes({f"{self._request.folder}/{name}": f"{self._host}/{name}" for name in entry.files})
        refusal = self._refusal(self._conclude(SandboxResult(0), changes, cached=True))
        return refusal or Reply(stdout=entry.stdout, stderr=entry.stderr)

    def _run(self, dependence: Dependence | None, abandoned: threading.Event) -> Reply:
        context, request = self._context, self._request
        self._prepare_stage()
        began = time.time_ns()
        output = Output()
        result, changes = self._confine(output, dependence.see if dependence else lambda _: None, abandoned)
        # The project's own scripts print as they do under npm. Anyone else's words are marked as theirs.
        prefix = "" if request.is_project else f"[{inert(str(request.package))[:80]} says] "
        code = 1 if result.exit_code is None else result.exit_code
        stdout, stderr = output.text(1, prefix), output.text(2, prefix)
        reply = Reply(None if result.signal else code, result.signal or None, stdout, stderr)
        if leaked := context.decoys.in_text(stdout + stderr):
            message = "printed a made-up secret from its environment"
            self._judge.add(Finding("decoy-leak", "warn", message, subject="output"))
        refusal = self._refusal(self._conclude(result, changes, cached=False))
        if not context.ledger.stop.is_set():
            for folder in (self._box, self._scratch):
                remove_tree(str(folder))
        if dependence and not refusal and not leaked and reply.code == 0 and self._kept_to_itself(changes):
            self._store(dependence, changes, began, reply)
        return refusal or reply

    def _refusal(self, findings: list[Finding]) -> Reply | None:
        """After a hold npm is told that all went well, and carries on, so that every hold is found in one run."""
        if self._context.ledger.stop.is_set():
            return Reply(code=1)
        return Reply() if any(finding.action != "warn" for finding in findings) else None

    def _prepare_stage(self) -> None:
        context, request = self._context, self._request
        if request.is_probe or context.packages.checkout_of(request.folder):
            return
        if not request.is_unpacked:
            wanted = (*context.layout.externals, *context.layout.own_folders) if request.is_project else ()
            for folder in sorted({self._view.folder, *wanted}):
                context.staging.add_sources(folder)
        if request.folder not in context.packages.unpacked or not request.is_unpacked:
            context.stage.make_private(self._view.folder)

    def _confine(
        self, output: Output, also: Callable[[list[Event]], None], abandoned: threading.Event
    ) -> tuple[SandboxResult, Changes]:
        context, request, toolchain = self._context, self._request, self._shared.toolchain
        self._box.mkdir()
        self._scratch.mkdir()
        mounts = [*toolchain.script_mounts(self._grants, self._box), *self._view.open(self._shared.git_config)]
        limits = context.policy.limits
        spec = Spec(
            argv=(os.path.join(request.folder, toolchain.shell), "-c", request.command),
            cwd=request.env["INIT_CWD"] if request.is_probe else request.folder,
            env=decoy_variables(context, self._grants) | self._env,
            home=context.layout.home,
            scratch=self._scratch,
            mounts=tuple(mounts),
            limits=replace(limits, time=min(limits.time, _PROBE_SECONDS)) if request.is_probe else limits,
            metered=self._view.writable,
        )
        result = watch(
            context,
            spec,
            hosts=self._grants.hosts,
            judge=self._judge,
            trace=self._trace,
            output=output,
            also=also,
            abandoned=abandoned,
        )
        if result.limit and not (request.is_probe and result.limit == "time"):
            self._judge.add(aftermath.limit_finding(result.limit, limits), self._judge.straggler())
        return result, Changes() if self._judge.blocked or result.cancelled else self._view.close()

    def _conclude(self, result: SandboxResult, changes: Changes, *, cached: bool) -> list[Finding]:
        context, request, judge = self._context, self._request, self._judge
        for finding in aftermath.check_changes(context, request, self._scene, changes, self._manifest):
            judge.add(finding)
        behaviour = judge.behaviour()
        if self._shared.lock and not request.is_probe and not result.cancelled:
            judge.add(self._shared.lock.check(request.package, request.event, request.command, behaviour))
        findings = request.sift(judge.findings(succeeded=result.exit_code == 0, kept_files=bool(changes.kept)))
        if any(map(os.path.islink, changes.kept.values())):
            context.stage.make_private()  # npm will follow the link if it is a bin, and change its target's mode.
        context.touched.update(path for path in changes.kept if "/node_modules/" in path)
        files = [context.layout.places.short(path) for path, host in changes.kept.items() if not is_folder(host)]
        if changes.git_settings.keys() & context.git_settings.keys():
            files.insert(0, ".git/config")
        run = ScriptRun(
            package=request.package,
            event=request.event,
            command=request.command,
            exit_code=result.exit_code,
            trace=str(self._trace),
            folder=request.folder,
            cached=cached,
            seconds=time.monotonic() - self._began,
            behaviour=behaviour,
            changed=tuple(files[:_MOST_CHANGES_LISTED]),
        )
        context.ledger.scripts.append(run)
        context.progress.script_ended(run)
        context.ledger.add(findings)
        return findings

    def _kept_to_itself(self, changes: Changes) -> bool:
        """Whether it used no grant and changed only its own folder. With a granted host, even a failed try counts."""
        judge = self._judge
        online = judge.used_network or (self._grants.hosts and judge.behaviour().hosts)
        strayed = changes.git_settings or not all(is_within(path, self._request.folder) for path in changes.kept)
        return not (online or judge.used_grant or strayed)

    def _store(self, dependence: Dependence, changes: Changes, began: int, reply: Reply) -> None:
        request = self._request
        try:
            inputs = dependence.inputs(changes.kept, began)
        except OSError:
            return  # Such as a file that it left unreadable. The script just runs again next time.
        if inputs is not None:
            self._shared.cache.store(
                dependence.key,
                label=f"{request.package} {request.event}",
                inputs=inputs,
                package=self._host,
                changed=[path[len(request.folder) + 1 :] for path in changes.kept],
                trace=str(self._trace),
                stdout=reply.stdout,
                stderr=reply.stderr,
            )
