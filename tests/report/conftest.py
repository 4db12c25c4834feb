import os

import pytest


@pytest.fixture(autouse=True)
def private_home(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("XDG_", "GITHUB_", "CI_", "SAFEINSTALL_", "NO_COLOR")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
