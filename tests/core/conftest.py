import pytest

from tests.core.checkout import Checkout, use_home


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A project with a home of its own. A test file may add to it, in a fixture of the same name."""
    use_home(monkeypatch, tmp_path / "home")
    return Checkout(tmp_path)
