"""The `world` fixture, once for each backend and npm that a test's markers ask for."""

import pytest

from tests.support.tools import NPM_VERSIONS
from tests.support.world import World

NPM_ON_DOCKER = 11


@pytest.fixture
def world(request, tmp_path):
    with World(*request.param) as world:
        world.visible.append(tmp_path)
        world.use_warm_state()
        yield world


def settings_for(markers, backends, everywhere):
    """Pairs of a backend and an npm. None is the machine's npm."""
    if "containers" in markers:
        return [("docker", None), ("podman", None)]
    if "landlock" in markers:
        return [("landlock", None)]
    on_docker = "docker" in backends and "bubblewrap" not in markers
    if "every_npm" in markers and "local" in markers and "promise" not in markers and not everywhere:
        settings = [("bubblewrap", min(NPM_VERSIONS)), ("bubblewrap", max(NPM_VERSIONS))]
    elif "every_npm" in markers:
        settings = [("docker", NPM_ON_DOCKER)] if on_docker else []
        moved = on_docker and not everywhere and "promise" not in markers
        settings += [("bubblewrap", npm) for npm in NPM_VERSIONS if not (moved and npm == NPM_ON_DOCKER)]
    else:
        settings = [("bubblewrap", None)]
        if on_docker and (everywhere or "promise" in markers or "local" not in markers):
            settings.append(("docker", None))
    if "promise" in markers and "bubblewrap" not in markers:
        settings.append(("podman", None))
    if "bubblewrap" not in markers:
        settings.append(("landlock", NPM_ON_DOCKER if "every_npm" in markers else None))
    return settings


def chosen_backends(config):
    return config.getoption("--backend") or ["bubblewrap"]


def pytest_generate_tests(metafunc):
    if "world" in metafunc.fixturenames:
        markers = {marker.name for marker in metafunc.definition.iter_markers()}
        settings = settings_for(markers, chosen_backends(metafunc.config), metafunc.config.getoption("--everywhere"))
        ids = [f"{backend}-npm{npm}" if npm else backend for backend, npm in settings]
        metafunc.parametrize("world", settings, ids=ids, indirect=True)


def pytest_collection_modifyitems(config, items):
    def wanted(item):
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        return "world" not in parameters or parameters["world"][0] in chosen_backends(config)

    items[:] = filter(wanted, items)
