import shutil
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.sandbox.boxes import Boxes


@pytest.fixture(scope="session")
def make_boxes():
    cache = Path(tempfile.mkdtemp(prefix="boxes-cache-"))  # Shared, so that an image is looked into once.
    cache.chmod(0o1777)

    def make(setting):
        name, _, user = setting.partition("-")
        return closing(Boxes(name, ordinary=user == "ordinary", cache=cache))

    yield make
    shutil.rmtree(cache)


def boxes_for(*settings):
    @pytest.fixture(params=settings)
    def fixture(request, make_boxes):
        with make_boxes(request.param) as boxes:
            yield boxes

    return fixture


# Confinement differs by backend and user. What the shared code does is tried on fewer pairs, to save time.
WITH_NAMESPACES = ("bubblewrap", "bubblewrap-ordinary", "docker", "docker-ordinary", "podman", "podman-ordinary")
every = boxes_for(*WITH_NAMESPACES, "landlock", "landlock-ordinary")
namespaced = boxes_for(*WITH_NAMESPACES)
each = boxes_for("bubblewrap-ordinary", "docker-ordinary", "podman", "landlock-ordinary")
landlock = boxes_for("landlock", "landlock-ordinary")
bubblewrap = boxes_for("bubblewrap", "bubblewrap-ordinary")
container = boxes_for("docker", "podman")
