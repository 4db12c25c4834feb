import pytest

from tests.policy.files import Policies


@pytest.fixture
def policies(tmp_path, monkeypatch):
    return Policies(tmp_path, monkeypatch)
