import pytest


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    for variable in ("HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / f"{variable.lower()} ?%é"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
