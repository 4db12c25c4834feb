"""Finding the home folder, however the environment is set."""

import pwd
from types import SimpleNamespace

import pytest

from safeinstall.dirs import home_dir, state_dir
from safeinstall.errors import StorageError
from tests.support.tools import CHECKOUT


@pytest.fixture
def set_up(monkeypatch):
    def set_up(home, account):
        accounts = {} if account is None else {"only": SimpleNamespace(pw_dir=account)}
        monkeypatch.setattr(pwd, "getpwuid", lambda _: accounts["only"])
        monkeypatch.delenv("XDG_STATE_HOME", raising=False)
        monkeypatch.delenv("HOME", raising=False)
        if home is not None:
            monkeypatch.setenv("HOME", home)

    return set_up


@pytest.mark.parametrize(("home", "account", "found"), [("/a", None, "/a"), (None, "/b", "/b"), ("", "/b", "/b")])
def test_home_or_else_the_account_names_the_home_folder(set_up, home, account, found):
    set_up(home, account)
    assert str(home_dir()) == found


@pytest.mark.parametrize(("home", "account"), [(None, None), ("", None), ("relative", "/b"), (None, "")])
def test_with_no_home_folder_only_an_explicit_one_of_ours_will_do(set_up, monkeypatch, home, account):
    set_up(home, account)
    with pytest.raises(StorageError, match="Set HOME"):
        state_dir()
    monkeypatch.setenv("XDG_STATE_HOME", "/state")
    assert str(state_dir()) == "/state/safeinstall"


def test_nothing_asks_pathlib_for_the_home_folder():
    """That raises an error with no remedy if there is none, and takes an empty HOME for /."""
    sources = list(CHECKOUT.glob("safeinstall/**/*.py"))
    assert sources
    assert [path.name for path in sources if "Path.home()" in path.read_text()] == []
