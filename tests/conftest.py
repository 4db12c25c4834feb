"""Options and markers for the whole suite, which runs with no network but loopback."""

import pytest

from tests.support.network import loopback_only

pytest.register_assert_rewrite("tests.support.world", "tests.support.processes")

BACKENDS = ("bubblewrap", "docker", "podman")
MARKERS = (
    "promise: guards a promise of the threat model, so it runs on podman as well as bubblewrap and docker",
    "every_npm: runs on npm 10, 11 and 12; where docker is tested, it takes npm 11",
    "containers: concerns the container backend, so it runs on docker and podman only",
    "local: hardly depends on the backend, so it runs on docker only with --everywhere",
    "bubblewrap: concerns that backend, so it runs on no other",
)


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        action="append",
        choices=BACKENDS,
        help="run end-to-end tests on this backend; may be repeated (default: bubblewrap)",
    )
    parser.addoption("--everywhere", action="store_true", help="run the tests marked `local` on docker too")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)
    if not hasattr(config, "workerinput"):  # Workers inherit it.
        loopback_only()
