"""Turning a stage that has passed into the changes to commit."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from safeinstall.core.stage.repository import apply_settings
from safeinstall.core.stage.stage import Change
from safeinstall.files import is_within
from safeinstall.install.context import Context
from safeinstall.install.inspect import Inspector
from safeinstall.install.recording import update_record
from safeinstall.policy.findings import Finding, grant_for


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
        update_record(context)
    changes = stage.changes()
    context.ledger.add(_inspect(context, changes))
    context.ledger.add(_losses(context, changes))
    context.ledger.add(_packed_blanks(context))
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
        # One that is yet to be built has no manifest, and npm links to it all the same.
        *(os.path.realpath(source.place) for source in context.invocation.sources if source.type == "directory"),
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


def _packed_blanks(context: Context) -> Iterator[Finding]:
    """With --install-links npm copies a folder, and takes its secret files as the stage shows them."""
    packages = context.packages
    for folder in sorted(packages.unpacked & packages.nodes.keys()) if context.stage.withheld else ():
        source = packages.nodes[folder].source
        if source and source.type == "directory":
            origin = os.path.realpath(source.place)
            for path in sorted(context.stage.withheld):
                if is_within(path, origin) and os.path.isfile(context.on_host(folder + path[len(origin) :])):
                    short = context.layout.places.short(path)
                    message = f"is installed with an empty copy of {short}"
                    grant = grant_for("read", short)
                    yield Finding(
                        "blanked-secret", "warn", message, packages.by_path[folder], subject=short, grant=grant
                    )
