import os
import pty
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from safeinstall.cli.app import app
from safeinstall.cli.options import GlobalOptions
from safeinstall.errors import UsageError
from safeinstall.policy.findings import Package
from safeinstall.policy.model import Grants


def run(*arguments):
    words = ["allow", *map(str, arguments)]
    result = CliRunner().invoke(app, words, obj=GlobalOptions({}, os.environ), catch_exceptions=False)
    assert (result.exit_code, result.stdout) == (0, "")
    return result.stderr


def test_every_option_lands_and_expanded_paths_are_written_back(policies):
    words = "a --host a.test --host b.test --exec curl --env A --offline --skip --trust imports --ignore .env"
    output = run(*words.split(), "--read", policies.root / "a.json", "--write", policies.home / ".cache/a")
    assert "write ~/.cache/a" in output
    assert policies.grants("a") == Grants(
        hosts=("a.test", "b.test"),
        read=("a.json",),
        write=("~/.cache/a",),
        exec=("curl",),
        env=("A",),
        offline=True,
        skip=True,
        trust=frozenset({"imports"}),
        ignore=(".env",),
    )
    assert run("a", "--skip").startswith("Already in")


@pytest.mark.parametrize("name", [".", "my-app"])
def test_the_projects_own_scripts(policies, name):
    run(name, "--read", ".env")
    assert policies.load().project == Grants(read=(".env",))


def test_only_fetch_grants_need_no_package(policies):
    run("--fetch-source", "https://a.test/*")
    assert policies.load().fetch.sources == ("https://a.test/*",)
    for arguments in ([], ["--host", "a.test"], ["--skip", "--fetch-host", "a.test"], ["unheard-of"]):
        with pytest.raises(UsageError):
            run(*arguments)


def test_which_file_is_edited(policies, tmp_path, monkeypatch):
    monkeypatch.setenv("SAFEINSTALL_POLICY", str(tmp_path / "ci.yaml"))
    run("chosen", "--skip")
    run("mine", "--skip", "--user")
    assert "chosen" in (tmp_path / "ci.yaml").read_text()
    assert "mine" in policies.user.read_text()
    assert not policies.project.exists()


def test_suggests_the_whole_set_then_the_rest(policies):
    assert "--host storage.googleapis.com --write '~/.cache/puppeteer'" in run("puppeteer")
    assert not policies.project.exists()
    rest = run("puppeteer@^24", "--host", "storage.googleapis.com").splitlines()[-1]
    assert "--write" in rest
    assert "storage" not in rest


@pytest.mark.parametrize(("answer", "granted"), [(b"y\n", True), (b"\n", False)])
def test_offers_the_set_on_a_terminal(policies, answer, granted):
    ours, theirs = pty.openpty()
    try:
        os.write(ours, answer)
        command = [sys.executable, "-m", "safeinstall", "allow", "cypress"]
        subprocess.run(command, stdin=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}, check=True)
    finally:
        os.close(ours)
        os.close(theirs)
    assert (policies.load().suggestions_for(Package("cypress", "1.0.0")) == ()) is granted


@pytest.mark.parametrize(
    ("user", "words"),
    [
        ("deny: {hosts: '*.test'}", "host a.test has no effect"),
        ("deny: {read: ~/.ssh}", "read ~/.ssh/config has no effect"),
        ("deny: {packages: a}", "denied package"),
        ("profile: strict", "strict profile ignores"),
    ],
)
def test_says_when_a_grant_is_void(policies, user, words):
    arguments = ("a", "--host", "a.test", "--read", "~/.ssh/config")
    assert "warning" not in run(*arguments)
    policies.user.write_text(user)
    assert words in run(*arguments)
