"""Which tracer a backend's sandboxes use: the built-in one if its self-test passes in the first, or else strace."""

import importlib
import os
from collections.abc import Callable

from safeinstall.errors import SandboxError, UsageError
from safeinstall.trace.builtin.tracer import BuiltinTracer, why_unsupported
from safeinstall.trace.strace.tracer import Strace
from safeinstall.trace.tracer import Tracer

TRACER_VARIABLE = "SAFEINSTALL_TRACER"
_WISHES = ("auto", BuiltinTracer.name, Strace.name)

# Returns strace's path inside a sandbox, and what it prints for `-V`. Raises SandboxError if there is none.
FindStrace = Callable[[], tuple[str, str]]


class TracerChoice:
    """Made at most once for each backend. Sandboxes that start side by side may each test, and come to the same end."""

    def __init__(self, find_strace: FindStrace) -> None:
        self.chosen: Tracer | None = None  # None until the self-test has run.
        self.why_not_builtin = ""
        self._find_strace = find_strace
        self._wish = os.environ.get(TRACER_VARIABLE) or "auto"
        if self._wish not in _WISHES:
            raise UsageError(
                f"{TRACER_VARIABLE} is {self._wish!r}, and there is no such tracer.",
                f"Use one of: {', '.join(_WISHES)}.",
            )
        problem = f"{TRACER_VARIABLE} asks for strace" if self._wish == Strace.name else why_unsupported()
        if problem:
            self.settle(problem)

    @property
    def name(self) -> str:
        return self.chosen.name if self.chosen else ""

    def prepare_self_test(self) -> bool:
        """Return whether the next sandbox is to run the self-test."""
        if self.chosen:
            return False
        # This leaves the tracer's bytecode beside its source, for sandboxes to use. They cannot write there.
        importlib.import_module("safeinstall.trace.builtin.inside.self_test")
        return True

    def settle(self, problem: str) -> Tracer:
        """Return the tracer, given what is wrong with the built-in one. Raise SandboxError if none can be used."""
        if self.chosen is None:
            self.chosen = self._fallback(problem) if problem else BuiltinTracer()
            self.why_not_builtin = problem
        return self.chosen

    def _fallback(self, problem: str) -> Tracer:
        cause = f"The built-in tracer is not used: {problem}."
        if self._wish == BuiltinTracer.name:
            raise SandboxError(cause, f"Unset {TRACER_VARIABLE}, so that strace can take its place.")
        try:
            return Strace(*self._find_strace())
        except SandboxError as error:
            raise SandboxError(f"{cause} {error.cause}", error.remedy) from None
