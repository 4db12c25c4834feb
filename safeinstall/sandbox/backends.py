"""Pick a backend that works on this machine."""

import sys
from collections.abc import Callable

from safeinstall.errors import SandboxError, UsageError
from safeinstall.sandbox.backend import Backend
from safeinstall.sandbox.spec import Node

__all__ = ["NAMES", "Backend", "choose"]

NAMES = ("bubblewrap", "docker", "podman")


def choose(name: str, node: Node, notice: Callable[[str], None]) -> Backend:
    """The named backend, or for "auto" the first that works. `notice` hears of a first image build."""
    if name != "auto" and name not in NAMES:
        raise UsageError(f"There is no backend called {name!r}.", f"Use auto, {', '.join(NAMES)}.")
    require_linux()
    failures = []
    for candidate in NAMES if name == "auto" else (name,):
        try:
            return _open(candidate, node, notice)
        except SandboxError as error:
            if name != "auto":
                raise
            failures.append(error)
    raise SandboxError(
        " ".join(["No sandbox is available.", *(failure.cause for failure in failures)]),
        " ".join(f"For {each}: {failure.remedy}" for each, failure in zip(NAMES, failures, strict=True)),
    )


def require_linux() -> None:
    if sys.platform != "linux":
        raise SandboxError(
            "safeinstall runs only on Linux: what a Linux sandbox builds would not load on this system.",
            "Run it in a Linux virtual machine, or in WSL 2.",
        )


def _open(name: str, node: Node, notice: Callable[[str], None]) -> Backend:
    from safeinstall.sandbox import seccomp
    from safeinstall.sandbox.bubblewrap import Bubblewrap

    try:
        if name != "bubblewrap":
            raise SandboxError(f"The {name} backend is not available.", "Use bubblewrap.")
        backend = Bubblewrap(node)
        backend.check()
    except OSError as error:
        raise SandboxError(f"{name} cannot be used ({error}).", "Check its installation.") from error
    seccomp.filters(root=backend.user[0] == 0)  # So that a missing libseccomp shows before any work.
    return backend
