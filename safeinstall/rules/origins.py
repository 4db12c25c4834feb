"""Where the files that a script writes come from: compiled here, copied from a dependency, or of its own making."""

from safeinstall.policy.knowledge import knowledge
from safeinstall.rules.facts import ScriptFacts
from safeinstall.rules.processes import Program, ScriptProcess, is_loader

_MOST_REMEMBERED = 100_000
_MOST_WRITTEN = 20_000
_MOST_WRITERS = 2_000  # Each keeps its command line, and its ancestors'.
_MODULE_ENDINGS = ("js", ".json", ".node")  # Node reads these to load them, not to copy them.


class Origins:
    """Remembers who wrote each file, and whether the script chose its content.

    A file is honest if the system's linker wrote it or it is a copy from a dependency. Paths are kept as hashes, so
    that long names cost no memory.
    """

    def __init__(self, facts: ScriptFacts) -> None:
        self.linked_addon = False  # The system's linker wrote a `.node` file.
        self._facts = facts
        self._chosen: set[int] = set()  # In its own folder, with content that the script chose.
        self._honest: set[int] = set()
        self._writers: dict[int, Program] = {}
        self._writer_ids: set[int] = set()

    def note_write(self, path: str, process: ScriptProcess) -> None:
        """Note that the process has opened `path` to write it."""
        if len(self._honest) > _MOST_REMEMBERED:
            self._mark_chosen(path)
        elif self._is_linker(process.program):
            self.linked_addon |= path.endswith(".node")
            self._mark_honest(path)
        elif self._is_dependency_binary(process.last_read):
            self._mark_honest(path)  # Copying the binary of its platform package into place.
            process.last_read = None  # One read vouches for one copy.
        else:
            self._mark_chosen(path)
            process.last_read = None
        self.note_writer(path, process)

    def note_new_name(self, source: str, target: str, process: ScriptProcess) -> None:
        """Note that a rename or a hard link has given the file at `source` the name `target`."""
        if hash(source) in self._honest:
            self._mark_honest(target)
        elif self.is_dropped(source):
            self._mark_chosen(target)
        self.note_writer(target, process)

    def note_writer(self, path: str, process: ScriptProcess) -> None:
        """Note which program changed `path`, while there is room."""
        is_full = len(self._writers) >= _MOST_WRITTEN or len(self._writer_ids) >= _MOST_WRITERS
        if process.program is None or is_full:
            return
        self._writers[hash(path)] = process.program
        self._writer_ids.add(id(process.program))

    def writer_of(self, path: str) -> Program | None:
        return self._writers.get(hash(path))

    def is_dropped(self, path: str) -> bool:
        """Whether the script chose the content of `path`."""
        if hash(path) in self._honest:
            return False
        area = self._facts.area(path)
        if area == "own":
            # Once there are too many to remember, any file might be one.
            return hash(path) in self._chosen or len(self._chosen) > _MOST_REMEMBERED
        if self._facts.is_granted_to_read(path):
            return False
        # These places start with no program in them.
        return area in ("tmp", "home") or path.startswith("/memfd:")

    def _is_linker(self, program: Program | None) -> bool:
        if program is None or is_loader(program.identity):
            return False  # `ld.so` is only named like one.
        return self._facts.is_system_program(program, *knowledge().linkers)

    def _mark_honest(self, path: str) -> None:
        self._honest.add(hash(path))

    def _mark_chosen(self, path: str) -> None:
        self._honest.discard(hash(path))
        if len(self._chosen) <= _MOST_REMEMBERED and self._facts.area(path) == "own":
            self._chosen.add(hash(path))

    def _is_dependency_binary(self, path: str | None) -> bool:
        if path is None or path.endswith(_MODULE_ENDINGS):
            return False
        return self._facts.area(path) == "modules" and self._facts.is_in_dependency(path)
