"""One install, top to bottom."""

import os
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from safeinstall.core.manifest import builds_addon, install_scripts, read_json
from safeinstall.core.redactor import scrub
from safeinstall.core.sandbox.backends import choose
from safeinstall.core.stage.workspace import Workspace, locked, open_workspace
from safeinstall.errors import EXIT_POLICY, ManagerError, PolicyError
from safeinstall.install.attempt import Shared
from safeinstall.install.context import Context
from safeinstall.install.delivery import collect_changes
from safeinstall.install.interrupts import Interrupts
from safeinstall.install.layout import Layout
from safeinstall.install.ledger import Ledger
from safeinstall.install.npm_sandbox import NpmResult, run_npm
from safeinstall.install.options import Options
from safeinstall.install.outcome import Outcome, Progress, SkippedScript
from safeinstall.install.packages import Packages
from safeinstall.install.script import Scripts
from safeinstall.install.staging import Staging
from safeinstall.install.toolchain import Toolchain
from safeinstall.managers.npm import config
from safeinstall.managers.npm.invocation import Invocation
from safeinstall.managers.npm.probe import Probe
from safeinstall.policy.findings import Finding
from safeinstall.policy.model import Policy
from safeinstall.rules import lock
from safeinstall.trace.store import prune_traces

_EXTENSIONS = (".npm-extension.mjs", ".npm-extension.cjs")


def install(invocation: Invocation, policy: Policy, options: Options, progress: Progress) -> Outcome:
    """Never raises: whatever goes wrong is an outcome, and then the project is unchanged."""
    began = time.monotonic()
    ledger = Ledger(keep_going=options.keep_going)
    outcome = Outcome(
        ("npm", *shown_args(invocation)), invocation.root, profile=policy.profile, manager_version=invocation.version
    )
    with Interrupts() as interrupts:
        try:
            ledger.add(_notes(invocation, policy))
            _refuse_extensions(invocation)
            layout = Layout(invocation)
            backend = choose(options.backend, invocation.node, progress.notice)
            outcome = replace(outcome, backend=backend.name)
            with locked(layout.locks, progress.notice) as disturbed, open_workspace(layout.root) as workspace:
                if disturbed:
                    invocation = _read_again(invocation, policy)
                    layout = Layout(invocation)
                fresh = invocation.is_clean_install or options.trial
                packages = Packages(invocation, layout, policy)
                context = Context(
                    invocation=invocation,
                    options=options,
                    policy=policy,
                    backend=backend,
                    layout=layout,
                    stage=workspace.stage,
                    staging=Staging(layout, invocation, workspace.stage, policy, packages, fresh=fresh),
                    scratch=Path(workspace.scratch),
                    packages=packages,
                    ledger=ledger,
                    progress=progress,
                )
                try:
                    outcome = _install(context, workspace, outcome, interrupts)
                finally:
                    interrupts.hold_off()
            prune_traces()
        except KeyboardInterrupt:
            ledger.add([Finding("interrupted", "error", f"Interrupted by {interrupts.received.name}.")])
            outcome = replace(outcome, failure_exit=128 + interrupts.received)
        except Exception as error:
            if outcome.committed:
                ledger.add([Finding("storage", "warn", f"could not tidy up after the install: {error}")])
            else:
                ledger.fail(error)
    outcome = replace(
        outcome, scripts=tuple(ledger.scripts), findings=tuple(ledger.findings), seconds=time.monotonic() - began
    )
    if outcome.verdict == "error" and any(finding.rule == PolicyError.rule for finding in outcome.findings):
        return replace(outcome, failure_exit=EXIT_POLICY)
    return outcome


def _read_again(invocation: Invocation, policy: Policy) -> Invocation:
    """The manifests were read before the lock was ours, and have perhaps been replaced since."""
    distrust = not policy.trust_project
    now = Probe(invocation.npm, invocation.args, cwd=invocation.cwd, into=invocation.into, distrust=distrust).answer()
    return replace(invocation, workspaces=now.workspaces, broken=now.broken, folders=now.folders, sources=now.sources)


def _install(context: Context, workspace: Workspace, outcome: Outcome, interrupts: Interrupts) -> Outcome:
    options, ledger, layout = context.options, context.ledger, context.layout
    if context.invocation.broken:
        raise ManagerError(
            f"npm cannot load the project's workspaces: {context.invocation.broken}", "Correct that and try again."
        )
    ledger.add(context.packages.check_reach())
    if not ledger.passing:
        return outcome
    enforced = options.enforce_lock and layout.own_folders and not context.invocation.is_global
    shared = Shared(
        context, Toolchain(context), lock.read_lock(Path(layout.project, lock.FILE_NAME)) if enforced else None
    )
    scripts = Scripts(context, shared)
    context.progress.step("staging")
    npm = run_npm(context, shared.toolchain, scripts, context.staging.add_manifests())
    outcome = replace(
        outcome, manager_exit=npm.exit_code, stdout=npm.stdout, skipped=tuple(_skipped(context, scripts, npm))
    )
    if options.use_cache and ledger.scripts:
        shared.cache.trim(context.policy.cache_size)
    if ledger.stop.is_set() or not npm.succeeded:
        return outcome
    if options.probe_imports or context.policy.probe_imports:
        from safeinstall.install.imports import probe_imports

        probe_imports(context, Scripts(context, shared))
    context.progress.step("inspecting")
    changes = [] if ledger.stop.is_set() else collect_changes(context)
    if options.examine:
        options.examine(context.stage.path(layout.root))
    if not ledger.passing or options.trial:
        return outcome
    interrupts.last_chance()
    workspace.commit(changes)
    return replace(outcome, committed=True)


def shown_args(invocation: Invocation) -> list[str]:
    secrets = config.secrets(invocation)
    return ["***" if any(secret in word for secret in secrets) else scrub(word) for word in invocation.args]


def _notes(invocation: Invocation, policy: Policy) -> Iterator[Finding]:
    for note in policy.notes:
        yield Finding("ignored-setting", "warn", note)
    if invocation.ignored:
        keys = ", ".join(invocation.ignored)
        yield Finding(
            "ignored-setting", "warn", f"the {policy.profile} profile ignores these in the project's .npmrc: {keys}"
        )


def _refuse_extensions(invocation: Invocation) -> None:
    settings = invocation.settings
    if (
        settings["ignore-extension"] is False
        and not settings["ignore-scripts"]
        and not invocation.is_global
        and not invocation.into
    ):
        for path in filter(None, (settings["extension-file"], *(f"{invocation.root}/{name}" for name in _EXTENSIONS))):
            if os.path.exists(path):
                raise ManagerError(
                    f"{path} is an npm extension, which would run inside npm and so out of the trace's sight.",
                    "Use `packageExtensions` in package.json, or pass --ignore-extension.",
                )


def _skipped(context: Context, scripts: Scripts, npm: NpmResult) -> Iterator[SkippedScript]:
    """So that an empty trace is not mistaken for a clean one."""
    for package in scripts.left_out.values():
        yield SkippedScript(package, "policy")
    invocation, packages = context.invocation, context.packages
    ignoring = invocation.settings["ignore-scripts"]
    if not npm.succeeded or not (ignoring or invocation.settings["allow-scripts"] is not None):
        return
    for path in sorted(packages.building - scripts.asked):
        host = context.on_host(path)
        if node := packages.nodes.get(path):
            scripted = node.scripts and install_scripts(read_json(f"{host}/package.json", follow=False))
            if scripted or builds_addon(host):
                yield SkippedScript(packages.by_path[path], "ignore-scripts" if ignoring else "allowScripts")
