"""Options and markers for the whole suite, which runs with no network but loopback."""

from pathlib import Path

import pytest

from tests.support.network import loopback_only

pytest.register_assert_rewrite("tests.support.world", "tests.support.processes")

BACKENDS = ("bubblewrap", "docker", "podman", "landlock")
MARKERS = (
    "promise: guards a promise of the threat model, so it runs on every backend",
    "every_npm: runs on npm 10, 11 and 12, or on fewer where the tests are shared out",
    "managers(*names, ci, also): runs on these pnpm and Yarn versions, or all; where shared out, on `ci` and `also`",
    "containers: concerns the container backend, so it runs on docker and podman only",
    "local: hardly depends on the backend, so of several it takes only bubblewrap, the quickest",
    "overlay: guards a promise with a project's script, so it runs on the overlay and on a copy even if it is `local`",
    "docker: runs on docker even where the tests are shared out",
    "bubblewrap: concerns that backend, so it runs on no other",
    "landlock: concerns that backend, so it runs on no other",
    "full_setup: needs a container engine or a download in .tools, so --fast leaves it out",
)

TESTS = Path(__file__).parent
# The only files of tests/e2e that --fast runs.
FAST_END_TO_END = ("test_promises.py",)
# Other files and tests that --fast leaves out. They go by name alone, so that a file may move.
NOT_FAST = {
    "test_auto_takes_the_first_that_works",  # Needs the engines.
    "test_containers.py",  # Needs the engines.
    "test_limits.py",  # Floods real sandboxes, which takes long.
    "test_packaging.py",  # Needs wheels from .tools.
    "test_quick_fs.py",  # Needs a second Node from .tools.
}


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        action="append",
        choices=BACKENDS,
        help="run end-to-end tests on this backend; may be repeated (default: bubblewrap)",
    )
    parser.addoption(
        "--everywhere", action="store_true", help="do not share the end-to-end tests out among the backends"
    )
    parser.addoption("--fast", action="store_true", help="run the quick tests that need no engine or download")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)
    if not hasattr(config, "workerinput"):  # Workers inherit it.
        loopback_only()


def pytest_ignore_collect(collection_path, config):
    """Under --fast, pass over most end-to-end files. None leaves the choice to pytest."""
    if config.getoption("--fast") and collection_path.match(f"{TESTS}/e2e/test_*.py"):
        return collection_path.name not in FAST_END_TO_END
    return None


def pytest_collection_modifyitems(config, items):
    if config.getoption("--fast"):
        config.hook.pytest_deselected(items=[item for item in items if not is_fast(item)])
        items[:] = [item for item in items if is_fast(item)]


def is_fast(item: pytest.Item) -> bool:
    """Return whether --fast runs a test, going by its markers, name and parameters."""
    if any(map(item.get_closest_marker, ("full_setup", "every_npm", "managers"))):
        return False
    if item.path.name in NOT_FAST or item.originalname in NOT_FAST:
        return False
    parameters = item.name.partition("[")[2].rstrip("]").split("-")
    return "docker" not in parameters and "podman" not in parameters
