import os
import pty
import struct
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from safeinstall.cli.app import app
from safeinstall.cli.options import GlobalOptions
from safeinstall.errors import UsageError
from safeinstall.files import ACL
from safeinstall.policy.findings import Package
from safeinstall.policy.match import source_matches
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


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("--write", ".", "whole project"),
        ("--write", "~/project", "whole project"),
        ("--write", "x" * 300, "too long"),
        ("--read", "../outside", "climbs out"),
        ("--ignore", "../outside", "climbs out"),
        ("--host", "[::1", "not a host"),
        ("--host", "::1]", "not a host"),
    ],
)
def test_refuses_a_grant_that_would_stop_the_next_install(policies, option, value, cause):
    with pytest.raises(UsageError, match=cause):
        run("a", option, value)
    assert not policies.project.exists()


def test_the_projects_own_scripts_may_be_granted_all_of_it(policies):
    run(".", "--write", ".")
    assert policies.load().project.write == (".",)


def test_an_expanded_path_in_the_repository_is_written_relative(policies, monkeypatch):
    subprocess.run(["git", "init", "-q", policies.root], check=True)
    app = policies.root / "app"
    app.mkdir()
    (app / "package.json").write_text("{}")
    monkeypatch.chdir(app)
    assert "read ../shared/a.json" in run(".", "--read", policies.root / "shared/a.json")


def test_a_token_in_an_address_stays_out_of_the_policy_and_matches_any_other(policies):
    address = "https://files.test/a.tgz?v=1&token="
    run(f"{address}made-up-one", "--host", "a.test", "--fetch-source", f"{address}made-up-one")
    assert "made-up" not in policies.project.read_text()
    policy = policies.load()
    for origin, is_granted in {
        f"{address}made-up-two": True,
        f"{address}x&v=2": False,
        "https://files.test/a.tgz?v=2&token=x": False,
        "https://files.test/a.tgz/v=1&token=/../b.tgz": False,
    }.items():
        assert bool(policy.grants_for(Package("a", "1.0.0", "url", origin)).hosts) is is_granted
        assert source_matches(policy.fetch.sources, origin) is is_granted


def test_the_policy_keeps_its_acl(policies):
    entries = [(0x01, 6, -1), (0x02, 6, 4321), (0x04, 4, -1), (0x10, 6, -1), (0x20, 0, -1)]  # One further user.
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    policies.project.write_text("version: 1\n")
    os.setxattr(policies.project, ACL, acl)
    run("a", "--skip")
    assert os.getxattr(policies.project, ACL) == acl
