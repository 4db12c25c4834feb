"""`safeinstall allow`: add grants to a policy."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from safeinstall.cli.allow_last import allow_last
from safeinstall.cli.grants_file import GrantsFile, package_called
from safeinstall.cli.trust import manager_for
from safeinstall.core.manifest import read_json
from safeinstall.core.redactor import without_query_tokens
from safeinstall.core.repository import find_repository
from safeinstall.dirs import home_dir
from safeinstall.errors import UsageError
from safeinstall.policy.amendment import Amendment
from safeinstall.policy.findings import FETCH_KINDS, PROJECT_KEY, Grant, GrantKind
from safeinstall.policy.model import Policy
from safeinstall.policy.places import Places
from safeinstall.report.terminal import is_terminal, shown, write, write_lines

Values = list[str] | None


def allow(
    context: typer.Context,
    package: Annotated[
        str | None, typer.Argument(help="A name, name@range or origin, or . for the project's own scripts.")
    ] = None,
    host: Annotated[Values, typer.Option(metavar="HOST", help="Let its scripts reach this host.")] = None,
    read: Annotated[Values, typer.Option(metavar="PATH", help="Let them read this path.")] = None,
    write: Annotated[Values, typer.Option(metavar="PATH", help="Let them write this path.")] = None,
    exec_: Annotated[Values, typer.Option("--exec", metavar="PROGRAM", help="Let them run this.")] = None,
    env: Annotated[Values, typer.Option(metavar="NAME", help="Pass them this variable.")] = None,
    offline: Annotated[bool, typer.Option("--offline", help="Deny the network without holding.")] = False,
    skip: Annotated[bool, typer.Option("--skip", help="Don't run its scripts.")] = False,
    ignore: Annotated[Values, typer.Option(metavar="PATH", help="Deny this path without holding.")] = None,
    trust: Annotated[
        Values,
        typer.Option(metavar="CHECK", help="Exempt it from cooldown, anomalies, advisories, imports or contents."),
    ] = None,
    fetch_host: Annotated[Values, typer.Option(metavar="HOST", help="Let the package manager reach this.")] = None,
    fetch_source: Annotated[
        Values, typer.Option(metavar="URL", help="Let a dependency bring in this git or URL dependency.")
    ] = None,
    manager_code: Annotated[
        Values, typer.Option(metavar="NAME@DIGEST", help="Let this code of the project's run in the package manager.")
    ] = None,
    last: Annotated[bool, typer.Option("--last", help="Add all that the last hold here asked for.")] = False,
    user: Annotated[bool, typer.Option("--user", help="Edit your own policy, for all projects.")] = False,
) -> None:
    """Add grants to safeinstall.yaml. With no option, show what a well-known package needs."""
    root = Path(manager_for(context.obj, os.environ).project().command.root)
    given: dict[GrantKind, Values] = {
        "host": host,
        "read": _portable_paths(read, root),
        "write": _portable_paths(write, root),
        "exec": _portable_paths(exec_, None),
        "env": env,
        "trust": trust,
        "fetch-host": fetch_host,
        "fetch-source": [without_query_tokens(source) for source in fetch_source or ()],
        "manager-code": manager_code,
    }
    grants = []
    for kind, values in given.items():
        grants += [Grant(kind, value) for value in values or ()]
    key = _key_for(package, root)
    amendment = Amendment(key, tuple(grants), offline, skip, tuple(_portable_paths(ignore, root)))
    if last:
        if package is not None or not amendment.is_empty:
            raise UsageError("--last takes no package and no grant.", "Run `safeinstall allow --last` by itself.")
        allow_last(root, context.obj, is_users=user)
        return
    if package is None and (_has_refusals(amendment) or not _are_all_for_fetching(grants)):
        remedy = "Name one, or . for the project: safeinstall allow PACKAGE --host H. After a hold, --last will do."
        raise UsageError("Which package?", remedy)
    _add(amendment, GrantsFile(root, context.obj, is_users=user))


def _add(amendment: Amendment, target: GrantsFile) -> None:
    key = amendment.key
    before = target.policy()  # A layer that cannot be read stops us before anything is written.
    if amendment.is_empty:
        amendment = _offer(key, before, target)
        if amendment.is_empty:
            return
    is_heeded = target.add([amendment])
    rest = target.policy().suggestions_for(package_called(key))
    if is_heeded and rest and not _has_refusals(amendment):
        command = target.command(Amendment(key, rest))
        write_lines([f"{shown(key)} is known to need more. To add the rest:", f"  {command}"])


def _has_refusals(amendment: Amendment) -> bool:
    return amendment.offline or amendment.skip or bool(amendment.ignore)


def _are_all_for_fetching(grants: list[Grant]) -> bool:
    """Whether there are grants, and none of them belongs to a package."""
    return bool(grants) and all(grant.kind in FETCH_KINDS for grant in grants)


def _key_for(package: str | None, root: Path) -> str:
    """Return the policy's name for what the user typed, which may be the project's own name."""
    if package is None or package in ("./", read_json(f"{root}/package.json").get("name")):
        return PROJECT_KEY
    return without_query_tokens(package.strip())  # A policy is committed.


def _offer(key: str, policy: Policy, target: GrantsFile) -> Amendment:
    """Show what the package is known to need. Returns it if the user says yes."""
    suggested = policy.suggestions_for(package_called(key))
    if not suggested:
        remedy = "Say what to allow, as in --host example.org. A held install prints the whole command."
        raise UsageError(f"There is nothing to suggest for {key!r}.", remedy)
    write_lines(
        [
            f"{shown(key)} is known to need:",
            *(f"  {grant.kind} {grant.value}" for grant in suggested),
            "Nothing is added yet. To grant that:",
            f"  {target.command(Amendment(key, suggested))}",
        ]
    )
    if not (is_terminal() and sys.stdin is not None and sys.stdin.isatty()):
        return Amendment(key)
    write(f"Add it to {shown(target.path, 500)} now? [y/N] ")
    is_accepted = sys.stdin.readline().strip().lower() in ("y", "yes")
    return Amendment(key, suggested if is_accepted else ())


def _portable_paths(paths: Values, root: Path | None) -> list[str]:
    return [_portable(path, root) for path in paths or ()]


def _portable(path: str, root: Path | None) -> str:
    """Undo the shell's expansion of `~` and `$PWD`, so that the policy works on other machines."""
    if not os.path.isabs(path):
        return path
    path = os.path.normpath(path)
    beside = _beside_project(path, root) if root else None
    if beside:
        return beside
    homes = (str(home_dir()), os.path.realpath(home_dir()))
    for folder in map(str, (Path(path), *Path(path).parents[:-1])):  # The innermost match wins.
        if folder in homes:
            return "~" + path.removeprefix(folder)
        # $PWD keeps the symbolic links that led to the project.
        if root and os.path.realpath(folder) == os.path.realpath(root):
            return "." + path.removeprefix(folder)
    return path


def _beside_project(path: str, root: Path) -> str | None:
    """Return an absolute path as it is reached from the project, if it is elsewhere in the project's repository."""
    repository = find_repository(str(root))
    if repository is None:
        return None
    places = Places(str(root), os.path.realpath(home_dir()), top=repository.top)
    return places.short(path) if places.is_beside_project(path) else None
