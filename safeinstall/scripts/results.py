"""What comes of a script: the answer for the package manager, and the record for the report."""

from dataclasses import dataclass, field

from safeinstall.core.delivery.notable import NotableChange
from safeinstall.policy.findings import Package
from safeinstall.rules.behaviour import Behaviour
from safeinstall.text import InertStream

_OUTPUT_KEPT = 1 << 20


@dataclass(frozen=True)
class ScriptResult:
    """How a script ended, as the package manager is told."""

    code: int | None = 0  # None if a signal ended it.
    signal: str | None = None
    stdout: str = ""
    stderr: str = ""


@dataclass(frozen=True, slots=True)
class ScriptRun:
    """One lifecycle script that ran, or whose result came from the script cache."""

    package: Package
    event: str  # `postinstall` and so on; `import` for an import probe.
    command: str
    exit_code: int | None  # None if we ended it.
    trace: str  # The path of its JSON Lines events.
    folder: str = ""  # Where it ran.
    cached: bool = False
    seconds: float = 0.0
    behaviour: Behaviour = field(default_factory=Behaviour)
    # Files that it added, changed or removed, relative to the project or `~/`: all the notable ones, then some others.
    changed: tuple[str, ...] = ()
    changed_unlisted: int = 0  # How many more there were.
    notable: tuple[NotableChange, ...] = ()


class ScriptOutput:
    """Keeps the end of what a script prints, on stream 1 and stream 2."""

    def __init__(self) -> None:
        self._streams = {1: bytearray(), 2: bytearray()}
        self._cut: set[int] = set()

    def add(self, stream: int, data: bytes) -> None:
        kept = self._streams[stream]
        kept += data
        if len(kept) > 2 * _OUTPUT_KEPT:
            del kept[:-_OUTPUT_KEPT]
            self._cut.add(stream)

    def text(self, stream: int, prefix: str) -> str:
        """Return it as text that cannot act on a terminal, with `prefix` before each line."""
        inert = InertStream(prefix)
        note = b"[safeinstall: earlier output left out]\n" if stream in self._cut else b""
        return (inert.feed(note + self._streams[stream]) + inert.close()).decode()
