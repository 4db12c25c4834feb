"""The `world` fixture, once for each backend and npm that a test's markers ask for."""

import itertools

import pytest

from tests.support.tools import MANAGERS, NPM_VERSIONS
from tests.support.world import World

OLDEST = min(NPM_VERSIONS)
NEWEST = max(NPM_VERSIONS)
HOST_BACKENDS = ("bubblewrap", "landlock")
NEEDS_NEW_NODE = "pnpm-11"  # The engines have an image only for the machine's.


@pytest.fixture
def world(request, tmp_path):
    with World(*request.param) as world:
        world.visible.append(tmp_path)
        world.use_warm_state()
        yield world


def settings_for(name, markers, backends, everywhere):
    """Pairs of a backend and an npm. None is the machine's npm. docs/testing.md has this as a table."""
    if "containers" in markers:
        return [("docker", None), ("podman", None)]
    npms = list(NPM_VERSIONS) if "every_npm" in markers else [None]
    for only in ("bubblewrap", "landlock"):
        if only in markers:
            if {"every_npm", "local"} <= markers and not everywhere:
                npms = [OLDEST, NEWEST]
            return [(only, npm) for npm in npms]
    if not everywhere:
        return shared_out(name, markers)
    if "promise" not in markers:
        backends = [backend for backend in backends if backend != "podman"]
    return list(itertools.product(backends, npms))


def shared_out(name, markers):
    """The pairs for a test that could run on any backend, where the run's time counts."""
    is_local = "local" in markers and not markers & {"promise", "overlay"}
    if "every_npm" in markers and is_local:
        # The name is only a way to give each npm about half of them.
        settings = [("bubblewrap", OLDEST if len(name) % 2 else NEWEST)]
    elif "every_npm" in markers:
        settings = [("landlock", OLDEST), ("bubblewrap", NEWEST)]
    elif is_local:
        settings = [("bubblewrap", None)]
    else:
        settings = [("landlock", None), ("bubblewrap", None)]
    if markers & {"promise", "docker"}:
        settings.append(("docker", None))
    if "promise" in markers:
        settings.append(("podman", None))
    return settings


def settings_for_managers(marker, backends, everywhere):
    """Pairs of a backend and a pnpm or Yarn, for a test that has the marker `managers`."""
    names = marker.args or list(MANAGERS)
    if everywhere:
        pairs = itertools.product(backends, names)
        return [(backend, name) for backend, name in pairs if backend in HOST_BACKENDS or name != NEEDS_NEW_NODE]
    settings = [("bubblewrap", name) for name in marker.kwargs.get("ci", names)]
    return settings + list(marker.kwargs.get("also", ()))


def chosen_backends(config):
    return config.getoption("--backend") or ["bubblewrap"]


def pytest_generate_tests(metafunc):
    if "world" in metafunc.fixturenames:
        markers = {marker.name for marker in metafunc.definition.iter_markers()}
        backends = chosen_backends(metafunc.config)
        everywhere = metafunc.config.getoption("--everywhere") or not {"bubblewrap", "landlock"} <= set(backends)
        for_managers = metafunc.definition.get_closest_marker("managers")
        if for_managers:
            settings = settings_for_managers(for_managers, backends, everywhere)
            ids = [f"{backend}-{name}" for backend, name in settings]
        else:
            settings = settings_for(metafunc.definition.name, markers, backends, everywhere)
            ids = [f"{backend}-npm{npm}" if npm else backend for backend, npm in settings]
        metafunc.parametrize("world", settings, ids=ids, indirect=True)


def pytest_collection_modifyitems(config, items):
    def wanted(item):
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        return "world" not in parameters or parameters["world"][0] in chosen_backends(config)

    items[:] = filter(wanted, items)
