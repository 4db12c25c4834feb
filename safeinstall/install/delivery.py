"""Turning a stage that has passed into the changes to commit."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from safeinstall.files import is_within
from safeinstall.install.context import Context
from safeinstall.policy.findings import Finding
from safeinstall.policy.scene import grant_for
from safeinstall.project.inspect import Inspector
from safeinstall.project.record import RECORD_PATH, Record, read_record, updated_changes
from safeinstall.project.repository import apply_settings
from safeinstall.project.stage import Change
from safeinstall.project.tree import is_folder, is_plain_path, keeping_times, walk

_SHAPING = ("install-links", "install-strategy", "legacy-peer-deps", "bin-links")
_HIDDEN_LOCKFILE = "node_modules/.package-lock.json"


def collect_changes(context: Context) -> list[Change]:
    """Inspects them too, adding to the findings."""
    stage, repository = context.stage, context.layout.repository
    if context.staging.links:
        context.staging.links.settle()
    if repository and context.git_settings:
        stage.add_root(repository.config, as_folder=False)
        stage.add(repository.config)
        apply_settings(stage.path(repository.config), context.git_settings)
    if context.layout.own_folders and not context.options.trial and context.ledger.passing:
        _update_record(context)
    changes = stage.changes()
    context.ledger.add(_inspect(context, changes))
    context.ledger.add(_losses(context, changes))
    return changes


def _inspect(context: Context, changes: Sequence[Change]) -> Iterator[Finding]:
    layout, local = context.layout, list(context.invocation.folders)
    granted = {
        layout.places.expand(path)
        for run in context.ledger.scripts
        for path in context.policy.grants_for(run.package).write
    }
    tops = [
        layout.project,
        layout.global_lib and f"{layout.global_lib}/node_modules",
        *local,
        *map(os.path.realpath, granted - {""}),
    ]
    links = context.staging.links
    inspector = Inspector(
        context.stage,
        layout.places,
        list(filter(None, tops)),
        local,
        links.bin if links else "",
        context.packages.owner,
    )
    for finding in inspector.check(changes):
        if not (finding.package and "contents" in context.policy.grants_for(finding.package).trust):
            yield finding


def _losses(context: Context, changes: Sequence[Change]) -> Iterator[Finding]:
    """A script saw these files empty, or not at all, so its version must not replace the user's."""
    replaced = {change.real for change in changes}
    for path in sorted(context.stage.withheld):
        if path in replaced or any(str(parent) in replaced for parent in Path(path).parents):
            short = context.layout.places.short(path)
            package = context.packages.local(context.layout.project)
            message = f"a script would replace or remove {short}, whose content it was not shown"
            yield Finding("stray-write", "hold", message, package, subject=short, grant=grant_for("write", short))


def _update_record(context: Context) -> None:
    root = context.layout.project
    staged = context.stage.path(root)
    modules = f"{staged}/node_modules"
    settings = context.invocation.settings
    if not context.packages.nodes or not is_folder(modules) or settings["dry-run"] or settings["package-lock-only"]:
        return

    def relative(paths: Sequence[str]) -> list[str]:
        return [path[len(root) + 1 :] for path in paths if is_within(path, root) and path != root]

    earlier = None if context.invocation.is_clean_install else read_record(root, context.key)
    earlier = earlier or Record()
    nodes = context.packages.nodes
    planned = {name: nodes[f"{root}/{name}"].version for name in relative(list(nodes)) if "node_modules/" in name}
    merged = dict(earlier.packages) | planned
    packages = {name: version for name, version in merged.items() if is_folder(f"{staged}/{name}")}
    replaced = {*relative(list(context.packages.unpacked)), *(earlier.packages.keys() - packages.keys())}
    touched = [*relative(list(context.touched)), *relative(_prepared(context))]
    if context.invocation.command != "rebuild":
        touched.append(_HIDDEN_LOCKFILE)
    changes = updated_changes(earlier.changes, staged_root=staged, replaced=replaced, touched=touched)
    left_out = tuple(
        sorted({*planned, *(earlier.left_out if context.invocation.command == "rebuild" else ())} - packages.keys())
    )
    flags = tuple(f"--{name}={str(settings[name]).lower()}" for name in _SHAPING)
    sealed = Record(packages, left_out, changes, flags).sealed(context.key)
    path = Path(staged, RECORD_PATH)
    real = Path(root, RECORD_PATH)
    if not (real.is_file() and real.read_bytes() == sealed):
        with keeping_times(modules):
            path.unlink(missing_ok=True)
            path.write_bytes(sealed)


def _prepared(context: Context) -> list[str]:
    """Every file of a package that was packed here, from git or a folder. No tarball pins those."""
    found = []
    for path in context.packages.unpacked:
        source = context.packages.nodes[path].source if path in context.packages.nodes else None
        host = context.on_host(path)
        if source and source.type in ("git", "directory") and is_folder(host) and is_plain_path(host):
            found += [path + entry.path[len(host) :] for entry in walk(host, {f"{host}/node_modules"})]
    return found
