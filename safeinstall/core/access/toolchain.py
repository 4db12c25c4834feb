"""Finding the programs that scripts get: the user's node and package manager, Node's headers, and our fakes."""

import glob
import hashlib
import os
import shlex
import shutil
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

from safeinstall.core.access.facts import MachineFacts
from safeinstall.core.access.tools import EXTRA_PROGRAMS_FOLDER, HELPERS_FOLDER, HOOK_FOLDER
from safeinstall.core.decoys import write_fake_programs
from safeinstall.core.gateway.upstream import Upstream
from safeinstall.core.sandbox.backend import Backend
from safeinstall.core.user_tools import ToolFinder, UserTool, find_on_path
from safeinstall.files import is_within, write_atomically
from safeinstall.policy.knowledge import knowledge
from safeinstall.policy.model import Grants, Limits
from safeinstall.policy.places import Places

DEFAULT_SHELL = "/bin/sh"
_HELPERS = os.path.join(os.path.dirname(os.path.abspath(__file__)), "js")
_MEMORY_PER_JOB = 700 << 20  # What a large C++ file takes to compile.


@dataclass(frozen=True)
class ScriptSettings:
    """What the package manager, and the user's configuration of it, contribute to every script."""

    versions: str  # Its own and Node's, which are part of what a cached result depends on.
    installation: str  # Its folder.
    programs: Mapping[str, str]  # Its commands, each with the file that it starts.
    hook_folder: str  # Our code for it. When a script starts it, that is shown at HOOK_FOLDER...
    hook_file: str  # ...and this file in it is loaded...
    entry_file: str  # ...before this one of its own.
    preload_file: str  # In the hook's folder. It does the same for a copy of the manager that a package brings.
    shell: str | None  # The user's choice.
    headers: str | None  # The user's choice of a folder above `include/node`, if it is not Node's own.
    node_options: str | None
    certificates: Callable[[], bytes]  # Reads the user's certificate authorities, as one bundle.
    upstream: Upstream
    user_variables: Mapping[str, str]
    # The variables that say where things are in the sandbox, as templates with {node}, {home} or {headers}.
    location_variables: Mapping[str, str]
    variable_prefix: str  # How the names of the manager's variables start.
    # Those that say only how the manager was asked, which seldom matters to a script. May hold `*`.
    incidental_variables: tuple[str, ...]
    further_tools: Mapping[str, str] = field(default_factory=dict)  # The host's folders, by the sandbox's path.


class Toolchain:
    """Gathers the MachineFacts for each script of an install. The plan decides what a script gets of them."""

    def __init__(self, backend: Backend, settings: ScriptSettings, places: Places, scratch: Path) -> None:
        self.settings = settings
        self._backend = backend
        self._places = places
        self._extra_programs = scratch / "tools"
        self._hooked_entry = scratch / "entry.js"
        self._lock = threading.Lock()
        self._tool_at = cache(self._survey_tool)

    def facts_for(self, grants: Grants, limits: Limits) -> MachineFacts:
        programs = self._find_granted(grants)
        return MachineFacts(
            node=self._backend.node,
            system_path=self._backend.path,
            tools=self._tools(),
            granted_programs={name: os.path.realpath(path) for name, path in programs.items()},
            granted_tools={name: self._tool_at(path) for name, path in programs.items()},
            certificates=self._certificates if grants.hosts else b"",
            upstream=self.settings.upstream,
            user_variables=self.settings.user_variables,
            tool_variables=self._location_variables,
            node_options=self.settings.node_options,
            manager_preload=f"{HOOK_FOLDER}/{self.settings.preload_file}",
            jobs=_parallel_jobs(limits.memory),
        )

    @cached_property
    def shell(self) -> str:
        """The shell for scripts, by a path: PATH starts with folders that packages fill."""
        chosen = self.settings.shell or DEFAULT_SHELL
        if "/" in chosen:
            return chosen
        return shutil.which(chosen, path=self._backend.path) or f"/bin/{chosen}"

    @cached_property
    def folders(self) -> tuple[str, ...]:
        """The read-only programs that come from the host. A version manager keeps them in the home folder."""
        settings = self.settings
        headers = f"{self._headers}/include/node"
        return (settings.installation, *settings.further_tools, headers, *self._backend.shown_paths())

    def tool_paths(self, grants: Grants) -> tuple[str, ...]:
        """Return the user's files and folders that come with the granted programs."""
        paths: list[str] = []
        for program in self._find_granted(grants).values():
            paths += self._tool_at(program).paths
        return tuple(dict.fromkeys(paths))

    def with_tool_programs(self, grants: Grants) -> Grants:
        """Return the grants as the rules take them: that of a tool covers the programs which come with it."""
        patterns = list(grants.exec)
        for program in self._find_granted(grants).values():
            tool = self._tool_at(program)
            launchers = [path for path in tool.programs.values() if is_within(path, EXTRA_PROGRAMS_FOLDER)]
            for path in map(glob.escape, (*launchers, *tool.paths)):
                patterns += [path, f"{path}/*"]
        return replace(grants, exec=tuple(patterns))

    @cached_property
    def fingerprint(self) -> list[str | None]:
        """Something that changes when the toolchain does."""
        return [self._backend.fingerprint(), self.settings.versions, self.settings.shell]

    def program_names(self, file: str) -> set[str]:
        """Return the names by which every script can start a file: the system's, and those of Node and the manager."""
        names = set(self._backend.program_names(file))
        for name, program in self._provided_programs.items():
            if program == file:
                names.add(name)
        return names

    @property
    def _provided_programs(self) -> dict[str, str]:
        return {"node": self._backend.node, **self.settings.programs}

    def missed_program(self, path: str) -> str | None:
        """Return the name of the user's program that a script looked for in vain, if `path` ends such a search."""
        folder, name = os.path.split(path)
        if folder == f"{EXTRA_PROGRAMS_FOLDER}/last" and self._find_on_users_path(name):
            return name
        return None

    def _find_on_users_path(self, name: str) -> str | None:
        return find_on_path(name, self.settings.user_variables.get("PATH"))

    def _find_granted(self, grants: Grants) -> dict[str, str]:
        """Return where the user has each granted program, by its name."""
        programs: dict[str, str] = {}
        for name in grants.exec:
            found = self._find_on_users_path(self._places.expand(name) if "/" in name else name)
            if found:
                programs.setdefault(os.path.basename(found), found)
        return programs

    def _survey_tool(self, path: str) -> UserTool:
        search_path = self.settings.user_variables.get("PATH")
        finder = ToolFinder(self._places, search_path, ["node", *self.settings.programs], self._write_launcher)
        finder.add_program(path)
        return finder.tool

    def _write_launcher(self, script: str) -> str:
        """Write a program that starts `script` by its own path, and return where a sandbox finds that."""
        name = f"launchers/{hashlib.sha256(os.fsencode(script)).hexdigest()[:16]}/{os.path.basename(script)}"
        text = f'#!/bin/sh\nexec {shlex.quote(script)} "$@"\n'
        write_atomically(Path(self._write_extra_programs(), name), os.fsencode(text), mode=0o755)
        return f"{EXTRA_PROGRAMS_FOLDER}/{name}"

    @cached_property
    def _headers(self) -> str:
        """The folder above `include/node`, or "". Without one, node-gyp would try to download the headers."""
        chosen = self.settings.headers
        if chosen and os.path.isfile(f"{chosen}/include/node/node_api.h"):
            return chosen
        return self._backend.headers

    def _tools(self) -> dict[str, str]:
        installation = self.settings.installation
        tools = {
            HELPERS_FOLDER: _HELPERS,
            EXTRA_PROGRAMS_FOLDER: self._write_extra_programs(),
            installation: installation,
            HOOK_FOLDER: self.settings.hook_folder,
            self.settings.entry_file: str(self._hooked_entry),
            **self.settings.further_tools,
        }
        if self._headers != self._backend.headers:
            include = f"{self._headers}/include/node"
            tools[include] = include
        return tools

    @property
    def _hook(self) -> str:
        return f"{HOOK_FOLDER}/{self.settings.hook_file}"

    def _write_extra_programs(self) -> str:
        """Fill the two folders that every script has on its PATH, once, and return the folder that holds them.

        The manager's hooked entry is made with them. It takes effect however the manager is started.
        """
        with self._lock:
            if not self._extra_programs.exists():
                first, last = self._extra_programs / "first", self._extra_programs / "last"
                first.mkdir(parents=True)
                last.mkdir()
                write_fake_programs(str(first), knowledge().login_programs)
                write_fake_programs(str(last), knowledge().downloaders)
                for name, file in self._provided_programs.items():
                    (first / name).symlink_to(file)
                entry = Path(self.settings.entry_file).read_bytes()
                self._hooked_entry.write_bytes(f"require('{self._hook}');".encode() + entry)
        return str(self._extra_programs)

    @cached_property
    def _location_variables(self) -> dict[str, str]:
        variables = {}
        for name, template in self.settings.location_variables.items():
            value = template.format(node=self._backend.node, home=self._places.home, headers=self._headers)
            if value:
                variables[name] = value
        return variables

    @cached_property
    def _certificates(self) -> bytes:
        return self.settings.certificates()


def _parallel_jobs(memory_limit: int) -> int:
    """Return how many files to compile at once. node-gyp compiles one at a time unless told otherwise."""
    half_of_memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    by_memory = min(memory_limit, half_of_memory) // _MEMORY_PER_JOB
    cores = len(os.sched_getaffinity(0))
    return max(1, min(cores, by_memory))
