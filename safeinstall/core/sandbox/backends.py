"""Pick a backend that works on this machine."""

import sys
from collections.abc import Callable, Sequence
from typing import TypeVar

from safeinstall.core.sandbox import seccomp
from safeinstall.core.sandbox.backend import Backend, runs_as_root
from safeinstall.core.sandbox.spec import Node
from safeinstall.errors import SandboxError, UsageError

__all__ = ["NAMES", "WEAKEST", "Backend", "build_image", "choose", "refuse_unless_named"]

_ENGINES = ("docker", "podman")
WEAKEST = "landlock"
NAMES = ("bubblewrap", *_ENGINES, WEAKEST)

_T = TypeVar("_T")


def choose(name: str, node: Node, notice: Callable[[str], None], *, is_strict: bool = False) -> Backend:
    """Return the named backend, or for "auto" the first that works. `notice` hears of a first image build."""

    def attempt(candidate: str) -> Backend:
        backend = _open_backend(candidate, node, notice)
        refuse_unless_named(candidate, wanted=name, is_strict=is_strict)
        return backend

    backend = _first_that_works(_candidates(name), attempt)
    seccomp.filters(root=runs_as_root(backend))  # So that a missing libseccomp shows before any work.
    return backend


def refuse_unless_named(name: str, *, wanted: str, is_strict: bool) -> None:
    """Raise SandboxError if the strict profile would fall back to the weakest backend."""
    if is_strict and name == WEAKEST and wanted != WEAKEST:
        raise SandboxError(
            f"{WEAKEST} works here, but is weaker, so the strict profile uses it only when it is named.",
            f"To accept that a script can learn which of your files exist, add `--backend {WEAKEST}`.",
        )


def build_image(name: str, node: Node, base: str | None, notice: Callable[[str], None]) -> tuple[str, str]:
    """Build the image in the named engine, or else the first that answers. Return its name and the image's."""
    from safeinstall.core.sandbox import images
    from safeinstall.core.sandbox.engine import connect

    candidates = _candidates(name)
    if name not in _ENGINES:
        candidates = _ENGINES
    engine = _first_that_works(candidates, connect)
    images.build(engine, node, base, notice)
    return engine.name, images.default_name(node)


def _open_backend(name: str, node: Node, notice: Callable[[str], None]) -> Backend:
    # Each is imported only when it is tried: the engines' client and the tracer's patterns are slow to load.
    if name == "bubblewrap":
        from safeinstall.core.sandbox.bubblewrap import Bubblewrap

        return Bubblewrap(node)
    if name == WEAKEST:
        from safeinstall.core.sandbox.landlock.backend import Landlock

        return Landlock(node)
    from safeinstall.core.sandbox.container_backend import ContainerBackend

    return ContainerBackend(name, node, notice)


def _candidates(name: str) -> Sequence[str]:
    """Return the backends to try for a `--backend` value, in order."""
    if name != "auto" and name not in NAMES:
        raise UsageError(f"There is no backend called {name!r}.", f"Use one of: auto, {', '.join(NAMES)}.")
    if sys.platform != "linux":
        raise SandboxError(
            "safeinstall runs only on Linux: what a Linux sandbox builds would not load on this system.",
            "Run it in a Linux virtual machine, or in WSL 2.",
        )
    if name == "auto":
        return NAMES
    return (name,)


def _first_that_works(names: Sequence[str], attempt: Callable[[str], _T]) -> _T:
    """Return what `attempt` gives for the first name that works, or raise one error that covers them all."""
    failures = {}
    for name in names:
        try:
            return attempt(name)
        except SandboxError as error:
            failures[name] = error
        except OSError as error:
            failures[name] = SandboxError(f"{name} cannot be used ({error}).", "Check its installation.")
    if len(names) == 1:
        raise failures[names[0]]
    cause = "No sandbox is available."
    remedy = "Any one is enough."
    for name, failure in failures.items():
        cause += f" {failure.cause}"
        remedy += f"\n{name}: {failure.remedy}"
    raise SandboxError(cause, remedy)
