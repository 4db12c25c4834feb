"""Options and markers for the whole suite, which runs with no network but loopback."""

import pytest

from tests.support.network import loopback_only

pytest.register_assert_rewrite("tests.support.world", "tests.support.processes")

BACKENDS = ("bubblewrap", "docker", "podman")
MARKERS = (
    "promise: guards a promise of the threat model, so it runs on podman as well as bubblewrap and docker",
    "every_npm: runs on npm 10, 11 and 12 under bubblewrap; containers use the machine's Node and npm",
    "containers: concerns the container backend, so it runs on docker and podman only",
    "local: does not depend on the backend, so it runs on bubblewrap only",
)


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        action="append",
        choices=BACKENDS,
        help="run end-to-end tests on this backend; may be repeated (default: bubblewrap)",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)
    if not hasattr(config, "workerinput"):  # Workers inherit it.
        loopback_only()
