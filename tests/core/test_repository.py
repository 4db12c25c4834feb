"""Which git folder counts as a project's. The repositories are real, and made by git."""

import subprocess

import pytest

from safeinstall.core.repository import apply_settings, find_repository, harmless_settings, read_settings
from safeinstall.errors import StorageError


@pytest.fixture
def git(tmp_path):
    """Runs git in tmp_path, where `theirs` is a repository with the linked worktree `tree` and the submodule `sub`."""

    def run(*args):
        settings = ["-c", "user.name=x", "-c", "user.email=x@users.example", "-c", "protocol.file.allow=always"]
        env = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)}
        done = subprocess.run(["git", *settings, *args], cwd=tmp_path, env=env, check=True, capture_output=True)
        return done.stdout.decode().strip()

    for name in ("lib", "theirs"):
        run("init", name)
        run("-C", name, "commit", "--allow-empty", "-m", name)
    run("-C", "theirs", "worktree", "add", "../tree")
    run("-C", "theirs", "submodule", "add", "../lib", "sub")
    (tmp_path / "archive").mkdir()
    return run


def test_worktrees_and_submodules_point_back_and_are_found(tmp_path, git):
    git("-C", "theirs/sub", "worktree", "add", "../../subtree")
    git("init", "--separate-git-dir", tmp_path / "archive/.bare", "archive")
    expected = {
        "theirs": "theirs/.git",
        "tree": "theirs/.git",
        "theirs/sub": "theirs/.git/modules/sub",
        "subtree": "theirs/.git/modules/sub",
        "archive": "archive/.bare",
    }
    for project, common in expected.items():
        assert find_repository(str(tmp_path / project)).common == str(tmp_path / common)


@pytest.mark.parametrize(
    "files",
    [
        {".git": "gitdir: ../theirs/.git"},
        {".git": "gitdir: ../theirs/.git/worktrees/tree"},
        {".git": "gitdir: ../theirs/.git/modules/sub"},
        {".git": "-> ../theirs/.git"},
        {".git": "-> ../tree/.git"},
        {".git": "gitdir: inner", "inner": "-> ../theirs/.git"},
        {".git/HEAD": "ref: refs/heads/x\n", ".git/commondir": "../../theirs/.git", ".git/gitdir": "../.git"},
    ],
    ids=["file", "worktree", "submodule", "link", "link to a file", "file to a link", "commondir"],
)
def test_an_archive_cannot_name_another_repository_as_its_own(tmp_path, git, files):
    for name, text in files.items():
        path = tmp_path / "archive" / name
        path.parent.mkdir(exist_ok=True)
        if text.startswith("-> "):
            path.symlink_to(text.removeprefix("-> "))
        else:
            path.write_text(text)
    assert str(tmp_path / "theirs") in git("-C", "archive", "rev-parse", "--path-format=absolute", "--git-common-dir")
    assert find_repository(str(tmp_path / "archive")) is None


def test_a_link_to_anothers_submodules_or_settings_is_not_followed(tmp_path, git):
    git("init", "archive")
    theirs, own = tmp_path / "theirs/.git", tmp_path / "archive/.git"
    (own / "config").unlink()
    for name in ("config", "modules"):
        (own / name).symlink_to(theirs / name)
    before = (theirs / "config").read_text()

    assert list(find_repository(str(own.parent)).submodules()) == []
    assert read_settings(str(own / "config")) == []
    with pytest.raises(StorageError, match="is a link"):
        apply_settings(str(own / "config"), {"core.hookspath": [".husky/_"]})
    assert (theirs / "config").read_text() == before

    assert list(find_repository(str(theirs.parent)).submodules())
    assert read_settings(str(theirs / "config"))


def test_a_remote_is_shown_without_a_token_in_its_path():
    ordinary = [("remote.origin.url", "https://git.test/some-team/some-long-project-name.git")]
    assert harmless_settings(ordinary) == ordinary
    with_token = [("remote.origin.url", "https://git.test/Zq8Xv3Lm9Tk2Wb7Rn4Yc/app.git")]
    assert harmless_settings(with_token) == [("remote.origin.url", "https://git.test/***/app.git")]
