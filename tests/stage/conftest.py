"""A small project, with the stage in each of the places where it can be."""

import tempfile

import pytest

from tests.stage.installs import write


@pytest.fixture(params=["stage in the cache", "stage in node_modules", "stage on another mount"])
def project(request, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    with tempfile.TemporaryDirectory(dir=tmp_path if request.param == "stage in the cache" else "/dev/shm") as cache:
        monkeypatch.setenv("XDG_CACHE_HOME", cache)
        folder = tmp_path / "project"
        # The last is how a granted path, or the manifest beside a mounted node_modules, is committed.
        monkeypatch.setenv("ROOT_OF_INSTALL", cache if request.param == "stage on another mount" else str(folder))
        for name in ("package.json", "src/main.js", "node_modules/a/index.js", "node_modules/@s/b/index.js"):
            write(folder / name, "old")
        yield folder
