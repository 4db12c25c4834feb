"""Where the files that a script writes come from: compiled here, copied from a dependency, or of its own making."""

from safeinstall.policy.knowledge import knowledge
from safeinstall.rules.facts import ScriptFacts
from safeinstall.rules.processes import Process, Program

_MOST_REMEMBERED = 100_000
_MOST_WRITTEN = 20_000
_MOST_WRITERS = 2_000  # Each keeps its command line, and its ancestors'.


class Origins:
    """Paths are kept as hashes, so that long names cost no memory."""

    def __init__(self, scene: ScriptFacts) -> None:
        self.linked_addon = False
        self._scene = scene
        self._chosen: set[int] = set()  # In its own folder, with content that the script chose.
        self._honest: set[int] = set()
        self._writers: dict[int, Program] = {}
        self._programs: set[int] = set()

    def wrote(self, path: str, process: Process) -> None:
        self._record(path, honestly=self._is_honest_source(path, process))
        self.touched(path, process)

    def carried(self, source: str, target: str, process: Process) -> None:
        """By a rename or a hard link."""
        if hash(source) in self._honest or self.is_dropped(source):
            self._record(target, honestly=hash(source) in self._honest)
        self.touched(target, process)

    def touched(self, path: str, process: Process) -> None:
        if process.program and len(self._writers) < _MOST_WRITTEN and len(self._programs) < _MOST_WRITERS:
            self._writers[hash(path)] = process.program
            self._programs.add(id(process.program))

    def writer_of(self, path: str) -> Program | None:
        return self._writers.get(hash(path))

    def is_dropped(self, path: str) -> bool:
        area = self._scene.area(path)
        if hash(path) in self._honest or (area != "own" and path in self._scene.paths["readable"]):
            return False
        if area == "own":
            return hash(path) in self._chosen or len(self._chosen) > _MOST_REMEMBERED
        return area in ("tmp", "home") or path.startswith("/memfd:")

    def _record(self, path: str, *, honestly: bool) -> None:
        key = hash(path)
        if honestly:
            self._honest.add(key)
            return
        self._honest.discard(key)
        if len(self._chosen) <= _MOST_REMEMBERED and self._scene.area(path) == "own":
            self._chosen.add(key)

    def _is_honest_source(self, path: str, process: Process) -> bool:
        if len(self._honest) > _MOST_REMEMBERED:
            return False
        if self._scene.is_system(process.program, *knowledge().linkers):
            self.linked_addon |= path.endswith(".node")
            return True
        # Copying the binary of its platform package into place.
        source, process.last_read = process.last_read, ""
        if not source or source.endswith(("js", ".json", ".node")) or self._scene.area(source) != "modules":
            return False
        owner = self._scene.owner(source)
        return owner is not None and owner.name in self._scene.dependencies
