"""`safeinstall allow`: add grants to a policy."""

import json
import os
import sys
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

import typer

from safeinstall.errors import UsageError
from safeinstall.files import is_within
from safeinstall.managers.npm.locate import project_root
from safeinstall.policy.edit import add_grants
from safeinstall.policy.findings import PROJECT_KEY, Grant, GrantKind, Package
from safeinstall.policy.load import FILE_NAME, load_policy, user_policy_path
from safeinstall.policy.match import host_denied, is_origin, package_denied, split_host, split_selector
from safeinstall.policy.model import Deny, Policy
from safeinstall.report.remedies import Choice
from safeinstall.report.terminal import is_terminal, shown, warn, write, write_lines

Values = list[str] | None


def allow(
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
    fetch_host: Annotated[Values, typer.Option(metavar="HOST", help="Let npm itself reach this host.")] = None,
    fetch_source: Annotated[
        Values, typer.Option(metavar="URL", help="Let a dependency bring in this git or URL dependency.")
    ] = None,
    user: Annotated[bool, typer.Option("--user", help="Edit your own policy, for all projects.")] = False,
) -> None:
    """Add grants to safeinstall.yaml. With no option, show what a well-known package needs."""
    root = project_root(Path.cwd())
    given: dict[GrantKind, Iterable[str] | None] = {
        "host": host,
        "read": [_portable(path, root) for path in read or ()],
        "write": [_portable(path, root) for path in write or ()],
        "exec": [_portable(path, None) for path in exec_ or ()],
        "env": env,
        "trust": trust,
        "fetch-host": fetch_host,
        "fetch-source": fetch_source,
    }
    grants = [Grant(kind, value) for kind, items in given.items() for value in items or ()]
    ignored = [_portable(path, root) for path in ignore or ()]
    refusals = offline or skip or bool(ignored)
    if package is None and (refusals or {grant.kind.split("-")[0] for grant in grants} != {"fetch"}):
        raise UsageError("Which package?", "Name one, or . for the project: safeinstall allow PACKAGE --host H.")
    key = PROJECT_KEY if package in (None, "./", _own_name(root)) else str(package).strip()
    target = _Target(root, user)
    before = target.policy()  # A layer that cannot be read stops us before anything is written.

    if not grants and not refusals:
        grants = _offer(key, before, target)
        if not grants:
            return
    added = add_grants(target.path, key, grants, offline=offline, skip=skip, ignore=ignored)
    where = shown(target.path, 500)
    who = "" if key == PROJECT_KEY else f", for {shown(key)}"
    heading = f"Added to {where}{who}:" if added else f"Already in {where}{who}."
    write_lines([heading, *(f"  {shown(item, 500)}" for item in added)])

    after = target.policy()
    for reason in _void(key, grants, after.deny):
        warn(reason)
    if not after.trust_project and target.is_projects and (grants or offline or ignored):
        warn(f"the {after.profile} profile ignores grants in {FILE_NAME}. Use --user or --policy.")
    elif not refusals and (rest := after.suggestions_for(_package(key))):
        write_lines([f"{shown(key)} is known to need more. To add the rest:", f"  {target.command(key, rest)}"])


class _Target:
    """The file to edit, and the policy that an install would then have."""

    def __init__(self, root: Path, user: bool) -> None:
        chosen = os.environ.get("SAFEINSTALL_POLICY")
        self._root = root
        self._user = user
        self._chosen = Path(chosen) if chosen else None
        self.path = user_policy_path() if user else self._chosen or root / FILE_NAME
        self.is_projects = not user and not chosen

    def policy(self) -> Policy:
        profile = os.environ.get("SAFEINSTALL_PROFILE") or None
        if self._chosen and not self._chosen.exists():  # We may be about to create it.
            return load_policy(None, profile=profile)
        return load_policy(self._root, profile=profile, policy_file=self._chosen)

    def command(self, key: str, grants: tuple[Grant, ...]) -> str:
        return Choice(key, (), grants, grants_file="" if self.is_projects else str(self.path)).allow_command


def _offer(key: str, policy: Policy, target: _Target) -> list[Grant]:
    """Show what the package is known to need. Returns it if the user says yes."""
    suggested = policy.suggestions_for(_package(key))
    if not suggested:
        remedy = "Say what to allow, as in --host example.org. A held install prints the whole command."
        raise UsageError(f"There is nothing to suggest for {key!r}.", remedy)
    write_lines(
        [
            f"{shown(key)} is known to need:",
            *(f"  {grant.kind} {grant.value}" for grant in suggested),
            "Nothing is added yet. To grant that:",
            f"  {target.command(key, suggested)}",
        ]
    )
    if not (is_terminal() and sys.stdin is not None and sys.stdin.isatty()):
        return []
    write(f"Add it to {shown(target.path, 500)} now? [y/N] ")
    return list(suggested) if sys.stdin.readline().strip().lower() in ("y", "yes") else []


def _package(key: str) -> Package:
    if is_origin(key):
        return Package("", "", "project" if key == PROJECT_KEY else "url", origin=key)
    name, versions = split_selector(key)
    return Package(name, versions or "")


def _own_name(root: Path) -> object:
    try:
        return json.loads((root / "package.json").read_bytes())["name"]
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _portable(path: str, root: Path | None) -> str:
    """Undo the shell's expansion of `~` and `$PWD`, so that the policy works on other machines."""
    if not os.path.isabs(path):
        return path
    path = os.path.normpath(path)
    bases = [(str(Path.home()), "~"), (os.path.realpath(Path.home()), "~")]
    if root:
        # $PWD keeps the symbolic links that led to the project.
        real = os.path.realpath(root)
        bases += [(str(up), ".") for up in (Path(path), *Path(path).parents) if os.path.realpath(up) == real]
    inside = [pair for pair in bases if pair[0] != "/" and is_within(path, pair[0])]
    base, short = max(inside, key=lambda pair: len(pair[0]), default=("", ""))
    return short + path[len(base) :]


def _void(key: str, grants: list[Grant], deny: Deny) -> Iterator[str]:
    package = _package(key)
    for selector in deny.packages:
        if package_denied(selector, package):
            yield f"`deny` lists {selector}, and no grant has any effect on a denied package."
    for grant in grants:
        if _denied(grant, deny):
            yield f"the grant of {grant.kind} {grant.value} has no effect, because `deny` covers it."


def _denied(grant: Grant, deny: Deny) -> bool:
    if grant.kind in ("host", "fetch-host"):
        host, port = split_host(grant.value)
        return host_denied(deny.hosts, host, port or 443)
    patterns = {"read": deny.read, "write": deny.write, "exec": deny.exec, "env": deny.env}.get(grant.kind, ())
    value = os.path.normpath(grant.value)
    names = (value, os.path.basename(value)) if grant.kind == "exec" else (value,)
    return any(fnmatchcase(name, p) or fnmatchcase(name, f"{p}/*") for name in names for p in patterns)
