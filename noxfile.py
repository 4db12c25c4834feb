"""The project's checks. They all run in the one .venv that ./quickstart makes."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import nox

nox.options.default_venv_backend = "none"
nox.options.sessions = ["lint", "types", "tests"]
WORKERS = f"-n={len(os.sched_getaffinity(0)) + 1}"  # One fills in while another waits. More only slow them all.


def run_module(session: nox.Session, *args: str) -> None:
    session.run(sys.executable, "-m", *args)


@contextmanager
def engines(session: nox.Session) -> Iterator[None]:
    try:
        run_module(session, "tests.support.engines", "start")
        yield
    finally:
        run_module(session, "tests.support.engines", "stop")


@contextmanager
def meanwhile(session: nox.Session, module: str, *args: str) -> Iterator[None]:
    """Run a module beside the block. Then print its output, and fail if it has failed."""
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen([sys.executable, "-m", module, *args], stdout=output, stderr=output)
        try:
            yield
            process.wait()
        finally:
            process.send_signal(signal.SIGINT)  # It still runs only if the block has failed.
            process.wait()
            output.seek(0)
            sys.stdout.write(output.read())
    if process.returncode:
        session.error(f"{module} failed with exit code {process.returncode}")


@nox.session
def lint(session: nox.Session) -> None:
    """Check style and formatting."""
    run_module(session, "ruff", "check")
    run_module(session, "ruff", "format", "--check")


@nox.session
def types(session: nox.Session) -> None:
    """Check types."""
    run_module(session, "mypy")


@nox.session
def fast(session: nox.Session) -> None:
    """Run lint, types, the unit tests and the promises, with no root, engine or download. Arguments go to pytest."""
    lint(session)
    types(session)
    run_module(session, "pytest", "-q", WORKERS, "--dist=worksteal", "--fast", *session.posargs)


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests on every backend. Arguments go to pytest. With none, run the quick part of the honest list too."""
    backends = [f"--backend={name}" for name in ("bubblewrap", "docker", "podman", "landlock")]
    with ExitStack() as running:
        with meanwhile(session, "tests.support.tools"):
            running.enter_context(engines(session))  # They stay up until the tests have ended.
        if not session.posargs:
            running.enter_context(meanwhile(session, "tests.honest", "--quick"))
        run_module(session, "pytest", "-q", WORKERS, "--dist=worksteal", *backends, *session.posargs)


@nox.session
def honest(session: nox.Session) -> None:
    """Install every package on the honest list, and print the table."""
    run_module(session, "tests.honest", *session.posargs)


@nox.session
def upgrades(session: nox.Session) -> None:
    """Count the real upgrades that pass the behaviour lock unattended."""
    run_module(session, "tests.honest_upgrades", *session.posargs)


@nox.session
def bench(session: nox.Session) -> None:
    """Time safeinstall against plain npm. Arguments: [ROW...] [--pairs N]."""
    with engines(session):
        run_module(session, "tests.bench", *session.posargs)


@nox.session
def in_docker(session: nox.Session) -> None:
    """Run the workloads and the replay in default Docker containers and in a build. Arguments: [--pairs N]."""
    with engines(session):
        run_module(session, "tests.in_docker", *session.posargs)


@nox.session
def crash(session: nox.Session) -> None:
    """Kill 1,000 installs, a fifth of them in the commit. Arguments: [--kills N] [--seed N] [--workers N]."""
    run_module(session, "tests.kills", *session.posargs)
