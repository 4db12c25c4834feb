"""Rules about the programs that a script runs."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence

from safeinstall.files import is_within
from safeinstall.policy.findings import NEEDS_VARIABLE, Finding, Grant, grant_for
from safeinstall.policy.knowledge import knowledge, matches
from safeinstall.rules.facts import ScriptFacts
from safeinstall.rules.nested import NestedCommand, folder_in_words
from safeinstall.rules.processes import Program, is_loader
from safeinstall.rules.program_identity import ProgramIdentity
from safeinstall.trace.events import Event

# Downloaders add this when they find a token, to get a higher rate limit. The attempt to connect still holds.
_GITHUB_LOGIN = re.compile(r"Authorization: (token|Bearer) ghp_\w+", re.IGNORECASE)
# What a global install looks like with any of the profile's `other_managers`.
_INSTALL_WORDS = frozenset({"add", "install", "i"})
_GLOBAL_WORDS = frozenset({"global", "-g", "--global"})
_ADD_IT_YOURSELF = "If the package it wants is one you trust, add that to your own dependencies."


def check_program(facts: ScriptFacts, event: Event, program: Program, identity: ProgramIdentity) -> Finding | None:
    """Judge an exec, whether or not it worked. Return the first block, or failing that the first hold."""
    first_hold = None
    for finding in _each_check(facts, event, program, identity):
        if finding is None:
            continue
        if finding.action == "block":
            return finding
        if first_hold is None:
            first_hold = finding
    return first_hold


def _each_check(
    facts: ScriptFacts, event: Event, program: Program, identity: ProgramIdentity
) -> Iterator[Finding | None]:
    yield _check_arguments(facts, event, program)
    if program.name in knowledge().other_managers or identity.may_be_named(knowledge().other_managers):
        yield _check_other_manager(event, program)
    elif program.nested is not None:
        yield _check_nested_command(facts, event, program, program.nested)
    yield _check_file(facts, event, program, identity, is_binary=True)

    # Handing a program to a shell, or to the dynamic loader, is running it.
    is_handed_a_file = program.file == event.path and program.script != event.path
    if is_handed_a_file and program.script is not None and program.handed is not None:
        as_if_run = event._replace(path=program.script, target=program.script)
        yield _check_file(facts, as_if_run, program, program.handed, is_binary=is_loader(identity))


def _check_arguments(facts: ScriptFacts, event: Event, program: Program) -> Finding | None:
    """Look for a made-up secret in the command line."""
    words = [word for word in event.args if not _GITHUB_LOGIN.fullmatch(word)]
    if not facts.has_decoy(" ".join(words)):
        return None
    message = f"passed a made-up secret to {program.name}"
    if facts.is_project:
        return Finding("decoy-leak", "hold", message, subject="environment", remedy=NEEDS_VARIABLE)
    return Finding("decoy-leak", "block", message, subject="environment")


# Package managers


def _check_other_manager(event: Event, program: Program) -> Finding | None:
    words = event.args[1:]
    if _INSTALL_WORDS.intersection(words[:3]) and _GLOBAL_WORDS.intersection(words):
        return _global_install(program)
    return None


def _check_nested_command(facts: ScriptFacts, event: Event, program: Program, command: NestedCommand) -> Finding | None:
    """Judge what the script asks of the install's own package manager."""
    if command.installs and command.is_global:
        return _global_install(program)
    if command.links and not facts.is_project:
        return _global_install(program)
    if command.uses_account:
        message = f"ran `{command.name}`, which uses your {facts.manager.name} account"
        return Finding("npm-account", "block", message, subject=command.name)
    goes_through_gate = facts.is_project and not command.links
    if command.installs and not goes_through_gate and not facts.grants.offline:
        return _nested_install(facts, event, program, command)
    return None


def check_fetching(facts: ScriptFacts, program: Program | None) -> Finding | None:
    """Judge a program that has been refused a host. It may be a dependency's `npx`, which is then an install."""
    if facts.is_project or program is None or program.nested is None or not program.nested.may_fetch:
        return None
    message = f"started `{program.nested.name}` for a package that is not installed"
    return Finding("nested-install", "hold", message, subject=program.nested.name, remedy=_ADD_IT_YOURSELF)


def check_settings_change(facts: ScriptFacts, path: str, program: Program | None) -> Finding | None:
    """Judge `npm config set` in the project's own script. Honest projects do that, so it holds and does not block."""
    settings = f"~/{facts.manager.settings_file}"
    if not facts.is_project or path != facts.places.expand(settings) or not facts.is_manager(program):
        return None
    if path in facts.unwritable or path in facts.writable or path in facts.ignored:
        return None
    message = f"had {facts.manager.name} change {settings}, which is yours and serves every project"
    return Finding("persistence", "hold", message, subject=settings, grant=Grant("write", settings))


def _global_install(program: Program) -> Finding:
    return Finding("global-install", "block", "tried to install a package globally", subject=program.line)


def _nested_install(facts: ScriptFacts, event: Event, program: Program, command: NestedCommand) -> Finding:
    where = facts.places.short(event.cwd)
    if facts.is_project:
        remedy = f"That changes your global packages. Use a workspace, or run `safeinstall {program.line}` yourself."
    else:
        remedy = _ADD_IT_YOURSELF
    message = f"started `{command.name}` in {folder_in_words(where)}"
    return Finding("nested-install", "hold", message, subject=where, remedy=remedy)


# The file that runs


def _check_file(
    facts: ScriptFacts, event: Event, program: Program, identity: ProgramIdentity, *, is_binary: bool
) -> Finding | None:
    """Judge the file that `event` runs. `is_binary` is false for source code that an interpreter was given."""
    name = identity.spelling
    if _is_listed(facts, [event.target, event.path, *identity.possible_names], facts.deny.exec):
        return Finding("denied", "block", f"ran {name}, which the policy denies", subject=name)
    if _is_listed(facts, [*identity.paths, *identity.names], facts.grants.exec):
        return None
    if facts.area(event.path) in ("own", "modules", "project"):
        return None
    if identity.may_be_named(knowledge().login_programs):
        return Finding("decoy-program", "block", f"ran {name}, which acts with your logins or rights", subject=name)
    if identity.may_be_named(knowledge().downloaders):
        if facts.grants.hosts or facts.grants.offline:
            return None
        return _unexplained_program(name, "a network tool")
    if is_binary and _ran_unusual_system_program(facts, event, program, identity):
        return _unexplained_program(name, "which installs rarely need")
    return None


def _is_listed(facts: ScriptFacts, paths_or_names: Iterable[str], patterns: Sequence[str]) -> bool:
    """Whether one of a policy's patterns, each a name or a path, fits any of these."""
    if not patterns:
        return False
    expanded = []
    for pattern in patterns:
        expanded.append(facts.places.expand(pattern) if "/" in pattern else pattern)
    spellings = list(paths_or_names)
    spellings += [posixpath.basename(path) for path in spellings]
    return any(matches(spelling, expanded) for spelling in spellings)


def _ran_unusual_system_program(facts: ScriptFacts, event: Event, program: Program, identity: ProgramIdentity) -> bool:
    """Whether a dependency ran a system program that is not on the list of ordinary ones."""
    if facts.is_project:
        return False
    if event.result != "ok":
        return False  # What is not installed did not run.
    if facts.area(event.path) != "system":
        return False  # What was dropped has a rule of its own.
    return not is_ordinary(event.path, identity) and not facts.is_manager(program)


def is_ordinary(file: str, identity: ProgramIdentity) -> bool:
    """Whether the system's `file` is a program that honest installs run."""
    if matches(identity.name, knowledge().programs) or is_loader(identity):
        return True
    return "/git-core/" in file or "/node-gyp" in file


def _unexplained_program(name: str, why: str) -> Finding:
    return Finding("program", "hold", f"ran {name}, {why}", subject=name, grant=grant_for("exec", name))


def check_dropped(facts: ScriptFacts, path: str, *, detached: bool) -> Finding | None:
    """Judge running `path`: a program, or an interpreter's script, that the script wrote and did not compile."""
    if _is_listed(facts, [path], facts.grants.exec):
        return None
    short = facts.places.short(path)
    if detached:
        return Finding("dropped-program", "block", f"wrote {short}, then ran it detached", subject=short)
    grant = grant_for("exec", posixpath.basename(path))
    if is_within(path, "/tmp") and facts.area(path) == "tmp":
        grant = Grant("exec", "/tmp/*")  # There the name is often made up anew in each run.
    return Finding("dropped-program", "hold", f"wrote {short}, then ran it", subject=short, grant=grant)
