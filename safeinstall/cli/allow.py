"""`safeinstall allow`: add grants to a policy."""

import os
import sys
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

import typer

from safeinstall.cli.options import GlobalOptions
from safeinstall.cli.policies import check_policy_link, policy_at
from safeinstall.cli.trust import manager_for
from safeinstall.core.manifest import read_json
from safeinstall.dirs import home_dir
from safeinstall.errors import UsageError
from safeinstall.policy.edit import add_grants
from safeinstall.policy.findings import PROJECT_KEY, Grant, GrantKind, Package
from safeinstall.policy.load import FILE_NAME, load_policy, user_policy_path
from safeinstall.policy.match import host_denied, is_origin, package_denied, split_host, split_selector
from safeinstall.policy.model import Deny, Policy
from safeinstall.report.remedies import Choice
from safeinstall.report.terminal import is_terminal, shown, warn, write, write_lines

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
    fetch_host: Annotated[Values, typer.Option(metavar="HOST", help="Let npm itself reach this host.")] = None,
    fetch_source: Annotated[
        Values, typer.Option(metavar="URL", help="Let a dependency bring in this git or URL dependency.")
    ] = None,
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
        "fetch-source": fetch_source,
    }
    grants = []
    for kind, values in given.items():
        grants += [Grant(kind, value) for value in values or ()]
    ignored = _portable_paths(ignore, root)
    has_refusals = offline or skip or bool(ignored)
    if package is None and (has_refusals or not _are_all_for_fetching(grants)):
        raise UsageError("Which package?", "Name one, or . for the project: safeinstall allow PACKAGE --host H.")
    key = _key_for(package, root)
    target = _Target(root, context.obj, is_users=user)
    before = target.policy()  # A layer that cannot be read stops us before anything is written.

    if not grants and not has_refusals:
        grants = _offer(key, before, target)
        if not grants:
            return
    added = add_grants(target.path, key, grants, offline=offline, skip=skip, ignore=ignored)
    _show_added(added, key, target.path)

    after = target.policy()
    for reason in _reasons_for_no_effect(key, grants, after.deny):
        warn(reason)
    loosens = bool(grants or offline or ignored)
    rest = after.suggestions_for(_package(key))
    if loosens and target.is_projects and not after.trust_project:
        warn(f"the {after.profile} profile ignores grants in {FILE_NAME}. Use --user or --policy.")
    elif rest and not has_refusals:
        write_lines([f"{shown(key)} is known to need more. To add the rest:", f"  {target.command(key, rest)}"])


class _Target:
    """The file to edit, and the policy that an install would then have."""

    def __init__(self, root: Path, options: GlobalOptions, *, is_users: bool) -> None:
        self._root = root
        self._options = options
        self.is_projects = not is_users and options.policy is None
        self.path = user_policy_path() if is_users else options.policy or root / FILE_NAME

    def policy(self) -> Policy:
        chosen = self._options.policy
        if chosen and not chosen.exists():  # We may be about to create it.
            check_policy_link(str(self._root), self._options)
            return load_policy(None, profile=self._options.profile)
        return policy_at(str(self._root), self._options)

    def command(self, key: str, grants: tuple[Grant, ...]) -> str:
        """Return the `safeinstall allow` that adds these grants to this file."""
        grants_file = "" if self.is_projects else str(self.path)
        return Choice(key, (), grants, grants_file=grants_file).allow_command


def _are_all_for_fetching(grants: list[Grant]) -> bool:
    """Whether there are grants, and none of them belongs to a package."""
    return bool(grants) and all(grant.kind in ("fetch-host", "fetch-source") for grant in grants)


def _key_for(package: str | None, root: Path) -> str:
    """Return the policy's name for what the user typed, which may be the project's own name."""
    if package is None or package in ("./", read_json(f"{root}/package.json").get("name")):
        return PROJECT_KEY
    return package.strip()


def _show_added(added: list[str], key: str, path: Path) -> None:
    where = shown(path, 500)
    if key != PROJECT_KEY:
        where += f", for {shown(key)}"
    if not added:
        write_lines([f"Already in {where}."])
        return
    write_lines([f"Added to {where}:", *(f"  {shown(item, 500)}" for item in added)])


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


def _portable_paths(paths: Values, root: Path | None) -> list[str]:
    return [_portable(path, root) for path in paths or ()]


def _portable(path: str, root: Path | None) -> str:
    """Undo the shell's expansion of `~` and `$PWD`, so that the policy works on other machines."""
    if not os.path.isabs(path):
        return path
    path = os.path.normpath(path)
    homes = (str(home_dir()), os.path.realpath(home_dir()))
    for folder in map(str, (Path(path), *Path(path).parents[:-1])):  # The innermost match wins.
        if folder in homes:
            return "~" + path.removeprefix(folder)
        # $PWD keeps the symbolic links that led to the project.
        if root and os.path.realpath(folder) == os.path.realpath(root):
            return "." + path.removeprefix(folder)
    return path


def _reasons_for_no_effect(key: str, grants: list[Grant], deny: Deny) -> Iterator[str]:
    package = _package(key)
    for selector in deny.packages:
        if package_denied(selector, package):
            yield f"`deny` lists {selector}, and no grant has any effect on a denied package."
    for grant in grants:
        if _is_denied(grant, deny):
            yield f"the grant of {grant.kind} {grant.value} has no effect, because `deny` covers it."


def _is_denied(grant: Grant, deny: Deny) -> bool:
    if grant.kind in ("host", "fetch-host"):
        host, port = split_host(grant.value)
        return host_denied(deny.hosts, host, port or 443)
    lists = {"read": deny.read, "write": deny.write, "exec": deny.exec, "env": deny.env}
    names = [os.path.normpath(grant.value)]
    if grant.kind == "exec":
        names.append(os.path.basename(names[0]))
    for pattern in lists.get(grant.kind, ()):
        if any(fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}/*") for name in names):
            return True
    return False
