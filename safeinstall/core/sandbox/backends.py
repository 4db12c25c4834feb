"""Pick a backend that works on this machine."""

import sys
from collections.abc import Callable, Sequence
from typing import TypeVar

from safeinstall.core.sandbox import seccomp
from safeinstall.core.sandbox.backend import Backend
from safeinstall.core.sandbox.bubblewrap import Bubblewrap
from safeinstall.core.sandbox.spec import Node
from safeinstall.errors import SandboxError, UsageError

__all__ = ["NAMES", "Backend", "build_image", "choose"]

NAMES = ("bubblewrap", "docker", "podman")

_T = TypeVar("_T")


def choose(name: str, node: Node, notice: Callable[[str], None]) -> Backend:
    """The named backend, or for "auto" the first that works. `notice` hears of a first image build."""

    def open_backend(candidate: str) -> Backend:
        if candidate == "bubblewrap":
            return Bubblewrap(node)
        from safeinstall.core.sandbox.container_backend import ContainerBackend

        return ContainerBackend(candidate, node, notice)

    backend = _first_that_works(_candidates(name), open_backend)
    seccomp.filters(root=backend.user[0] == 0)  # So that a missing libseccomp shows before any work.
    return backend


def build_image(name: str, node: Node, base: str | None, notice: Callable[[str], None]) -> tuple[str, str]:
    """Build in the named engine, or else the first that answers. Returns its name and the image's."""
    from safeinstall.core.sandbox import images
    from safeinstall.core.sandbox.engine import connect

    engines = [each for each in _candidates(name) if each != "bubblewrap"] or NAMES[1:]
    engine = _first_that_works(engines, connect)
    images.build(engine, node, base, notice)
    return engine.name, images.default_name(node)


def _candidates(name: str) -> Sequence[str]:
    if name != "auto" and name not in NAMES:
        raise UsageError(f"There is no backend called {name!r}.", f"Use one of: auto, {', '.join(NAMES)}.")
    if sys.platform != "linux":
        raise SandboxError(
            "safeinstall runs only on Linux: what a Linux sandbox builds would not load on this system.",
            "Run it in a Linux virtual machine, or in WSL 2.",
        )
    return NAMES if name == "auto" else (name,)


def _first_that_works(names: Sequence[str], attempt: Callable[[str], _T]) -> _T:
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
    raise SandboxError(
        " ".join(["No sandbox is available.", *(failure.cause for failure in failures.values())]),
        " ".join(["Any one is enough.", *(f"{name}: {failure.remedy}" for name, failure in failures.items())]),
    )
