"""Sums up a script's behaviour, leaving out all that varies with the run, the machine or the version."""

import posixpath
import re
from dataclasses import replace

from safeinstall.core.delivery.guarded import HUSKY_FOLDER, delivery_lists
from safeinstall.rules.behaviour import Behaviour
from safeinstall.rules.facts import ScriptFacts
from safeinstall.rules.processes import Program, is_loader
from safeinstall.rules.program_identity import ProgramIdentity
from safeinstall.rules.program_rules import is_ordinary
from safeinstall.rules.routine_programs import is_routine, usual_name
from safeinstall.rules.write_rules import group_of
from safeinstall.trace.events import Event, Op

_MOST_LISTED = 500
_VERSION = re.compile(r"(?<![0-9])[0-9]+(\.[0-9]+)+")
# A UUID, a hash, a time or a process's number.
_RANDOM = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?<![0-9a-z])[0-9a-f]{8,}(?![0-9a-z])|[0-9]{4,}")
_INTERPRETER_WITH_SUFFIX = re.compile(r"^(python|node)(js|[\d.]*)$")
_WORKTREE_HOOKS = re.compile(r"\A\.git/worktrees/[^/]+/hooks")  # Some installers take this for the hooks folder.
# An installer sets the hook that it finds aside under such a name, so these come and go with the machine's state.
_BACKUP_ENDINGS = (".old", ".orig", ".bak", ".bkp", ".backup", ".sample", ".lock")


class BehaviourTally:
    """Gathers one script's `Behaviour`."""

    def __init__(self, facts: ScriptFacts) -> None:
        self._facts = facts
        self._programs: set[str] = set()
        self._indirect_programs: set[str] = set()
        self._local_names: set[str] = set()
        self._hooks: set[str] = set()  # Absolute paths.
        self._hosts: set[str] = set()
        self._reads: set[str] = set()
        self._writes: set[str] = set()
        # Several paths can share one spelling in `_writes`. It is withdrawn only when all of them were temporary.
        self._created: dict[str, str] = {}  # The spelling of each path that may yet prove temporary.
        self._lasting: set[str] = set()  # The spellings that stay whatever happens.

    def behaviour(self) -> Behaviour:
        hooks = {self._spelling_of(path) for path in self._hooks}
        return Behaviour(
            programs=tuple(sorted(self._programs | self._indirect_programs)),
            hosts=tuple(sorted(self._hosts)),
            reads=tuple(sorted(self._reads)),
            writes=tuple(sorted(self._writes | hooks)),
            indirect_programs=tuple(sorted(self._indirect_programs - self._programs)),
            hooks=tuple(sorted(hooks - self._writes)),
            local_names=tuple(sorted(self._local_names)),
        )

    def note_program(self, event: Event, program: Program, identity: ProgramIdentity, *, made_here: bool) -> None:
        """Note an exec that worked. `made_here` says that the script wrote the file."""
        area = self._facts.area(event.path)
        if area == "system" and is_loader(identity) and program.handed is not None:
            self._note_indirect(program.handed, program, file=program.script or "")
        if area == "system" and self._is_ordinary_helper(event, program, identity):
            if not is_loader(identity):
                self._note_indirect(identity, program, file=event.path)
            return
        is_by_other_link = area == "system" and self._facts.area(posixpath.normpath(event.target)) != "system"
        if is_by_other_link:
            self._note_indirect(identity, program, file=event.path)  # The link that led there may have any name.
        is_build_product = made_here and program.building
        if area == "tmp" or (area == "own" and is_build_product):
            _add(self._programs, "<generated>")
        elif is_by_other_link:
            self._list_program(self._programs, program.name)
        else:
            self._list_program(self._programs, program.identity.spelling)
            self._note_local_name(program.identity, program.identity.spelling, program.name)

    def _note_indirect(self, identity: ProgramIdentity, program: Program, *, file: str) -> None:
        if not is_routine(identity.name, program):
            name = usual_name(identity.name)
            self._list_program(self._indirect_programs, name)
            self._note_local_name(identity, name, posixpath.basename(file))

    def _list_program(self, listed: set[str], name: str) -> None:
        _add(listed, self._spelling_of_program(name))

    def _note_local_name(self, identity: ProgramIdentity, listed_as: str, local_name: str) -> None:
        """Note that this machine has another name for a listed program, if it truly has."""
        spelling = self._spelling_of_program(listed_as)
        local_spelling = self._spelling_of_program(local_name)
        if local_name in identity.names and local_spelling != spelling:
            _add(self._local_names, f"{spelling}/{local_spelling}")

    def note_host(self, host: str) -> None:
        _add(self._hosts, host)

    def note_read(self, path: str) -> None:
        _add(self._reads, self._spelling_of(path))

    def note_change(self, op: Op, path: str) -> None:
        """Note a change outside the script's own folder, under the path that a grant for it would name."""
        if op not in ("mkdir", "delete", "rename"):
            self.note_if_hook(path)
        group = group_of(self._facts, path, is_folder=op == "mkdir")
        spelling = self._spelling_of(group)
        _add(self._writes, spelling)
        if spelling in self._writes and group not in self._created:
            if op in ("create", "mkdir") and len(self._created) < _MOST_LISTED:
                self._created[group] = spelling
            else:
                self._lasting.add(spelling)
        if op == "delete":
            self.note_gone(path)

    def note_if_hook(self, path: str) -> None:
        """List a file that the script has written by its own name, if it is one that runs by itself."""
        if not path.endswith(_BACKUP_ENDINGS) and self._runs_by_itself(path):
            _add(self._hooks, path)

    def note_gone(self, path: str) -> None:
        """Forget `path` if the script made it. A temporary file, whose name may be anything, is not behaviour."""
        self._hooks.discard(path)
        if path not in self._created or path in self._facts.writable:
            return
        spelling = self._created.pop(path)
        if spelling not in self._lasting and spelling not in self._created.values():
            self._writes.discard(spelling)

    def _runs_by_itself(self, path: str) -> bool:
        facts = self._facts
        if facts.is_project and facts.writable.root_of(path).endswith(HUSKY_FOLDER):
            return delivery_lists().git_hooks.has_file(path)  # The rest is husky's own, and differs by release.
        # Git may be told to take its hooks from any folder.
        if facts.area(path) == "git" or "/.husky/" in path or delivery_lists().git_hooks.has_file(path):
            return True
        if facts.is_outside(path):
            return path in facts.startup
        return facts.guarded.root_that_runs(path) is not None

    def _is_ordinary_helper(self, event: Event, program: Program, identity: ProgramIdentity) -> bool:
        """Whether it is an ordinary program, and was run by a system program or by what is named like a build."""
        parent = program.parent
        if parent is None:
            return False
        if not parent.building and not self._facts.is_system_program(parent, "git", "ldd", "lsb_release"):
            return False
        return is_ordinary(event.path, identity)

    def _spelling_of_program(self, name: str) -> str:
        return self._without_varying_parts(_INTERPRETER_WITH_SUFFIX.sub(r"\1", name))

    def _spelling_of(self, path: str) -> str:
        """Return `path` as it would be spelled on any machine, in any run."""
        places = self._facts.places
        if self._is_granted_from_home(path):
            places = replace(places, top="")  # As the policy spells it, and so as earlier locks do.
        short = places.short(path)
        if short == path and self._is_in_working_tree(path):
            short = posixpath.relpath(path, places.project or "/")  # Above the project, in its repository.
        return self._without_varying_parts(_WORKTREE_HOOKS.sub(".git/hooks", short))

    def _is_granted_from_home(self, path: str) -> bool:
        grants = self._facts.grants
        fixed = [granted for granted in (*grants.read, *grants.write, *grants.ignore) if granted[0] in "~/"]
        return path in self._facts.places.patterns(fixed)

    def _is_in_working_tree(self, path: str) -> bool:
        git = self._facts.places.git
        if not git:
            return False
        return path.startswith(f"{posixpath.dirname(git)}/")

    def _without_varying_parts(self, text: str) -> str:
        version = self._facts.package.version
        if "." in version:
            text = text.replace(version, "<version>")
        text = _VERSION.sub("<version>", text)
        return _RANDOM.sub("<id>", text)


def _add(values: set[str], value: str) -> None:
    """Add the value while there is room."""
    if len(values) < _MOST_LISTED:
        values.add(value)
