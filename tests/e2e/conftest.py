"""The `world` fixture, once for each backend and npm that a test's markers ask for."""

import pytest

from tests.support.tools import NPM_VERSIONS
from tests.support.world import World


@pytest.fixture
def world(request, tmp_path):
    with World(*request.param) as world:
        world.visible.append(tmp_path)
        world.use_warm_state()
        yield world


def pytest_generate_tests(metafunc):
    if "world" not in metafunc.fixturenames:
        return
    markers = {marker.name for marker in metafunc.definition.iter_markers()}
    settings = [("bubblewrap", npm) for npm in (NPM_VERSIONS if "every_npm" in markers else [None])]
    if "local" not in markers:
        settings.append(("docker", None))
        if "promise" in markers:
            settings.append(("podman", None))
    if "containers" in markers:
        settings = [("docker", None), ("podman", None)]
    ids = [f"{backend}-npm{npm}" if npm else backend for backend, npm in settings]
    metafunc.parametrize("world", settings, ids=ids, indirect=True)


def pytest_collection_modifyitems(config, items):
    chosen = config.getoption("--backend") or ["bubblewrap"]

    def wanted(item):
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        return "world" not in parameters or parameters["world"][0] in chosen

    items[:] = filter(wanted, items)
