import json
from dataclasses import replace

import pytest

from safeinstall.errors import PolicyError
from safeinstall.policy.findings import Package
from safeinstall.rules.behaviour import Behaviour
from safeinstall.rules.lock import lock_of, read_lock, render_lock

OLD, NEW = Package("a", "1.2.3"), Package("a", "4.5.6")
SCRIPTS = [
    (OLD, "install", "node a.js", Behaviour(programs=("node", "sh"), hosts=("a.example",))),
    (NEW, "install", "node b.js", Behaviour(programs=("make", "node"), writes=("~/.cache/\u202e",))),
    (Package("app", "7.8.9", "project", "."), "prepare", "true", Behaviour()),
]
LOCK = lock_of(SCRIPTS)


def test_is_sorted_merged_and_free_of_versions():
    text = render_lock(LOCK)
    assert text == render_lock(lock_of(reversed(SCRIPTS)))
    assert LOCK.packages["a"]["install"].programs == ("make", "node", "sh")
    assert text.isascii()
    assert b"1.2.3" not in text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_reads_back(tmp_path, encoding):
    path = tmp_path / "safeinstall.lock"
    assert read_lock(path) is None
    path.write_bytes(render_lock(LOCK).decode().replace("\n", "\r\n").encode(encoding))
    assert read_lock(path) == LOCK


def test_a_command_may_differ_only_by_the_version():
    lock = lock_of([(OLD, "install", "node a.js 1.2.3", Behaviour())])
    assert lock.check(NEW, "install", "node a.js 4.5.6", Behaviour()) is None
    assert lock.check(NEW, "install", "node c.js", Behaviour()).message.endswith(": + command node c.js")


@pytest.mark.parametrize(
    ("package", "event", "behaviour", "diff"),
    [
        (NEW, "install", Behaviour(("curl", "node"), ("b.example",)), ": + program curl, + host b.example"),
        (NEW, "install", Behaviour(reads=tuple("abcdefghij")), "+ read h and 2 more"),
        (NEW, "postinstall", Behaviour(), ": + script postinstall, + command node a.js"),
        (Package("b", "1.0.0"), "install", Behaviour(), ": + script install, + command node a.js"),
        (Package("a", "1.2.3", "file", "file:a"), "install", Behaviour(), ": + script install, + command node a.js"),
    ],
)
def test_anything_new_holds(package, event, behaviour, diff):
    finding = LOCK.check(package, event, "node a.js", behaviour)
    assert (finding.rule, finding.action, finding.package) == ("new-behaviour", "hold", package)
    assert finding.message.endswith(diff)
    assert "safeinstall lock" in finding.remedy


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "not valid JSON"),
        ("[]", "not an object"),
        ("{\n<<<<<<< ours\n", "line 2: a merge conflict"),
        ('{"version": 3, "novel": 1}', "Upgrade"),
        ('{"version": 1}', "damaged"),
        ('{"version": 1, "packages": {"a": {}, "a": {}}}', "twice"),
        ('{"version": 1, "packages": {"a": {"install": {"hosts": "x"}}}}', "list of strings"),
        ('{"version": 1, "packages": {"a": {"install": {"host": []}}}}', "unknown key"),
    ],
)
def test_damage_is_an_error(tmp_path, text, words):
    path = tmp_path / "safeinstall.lock"
    path.write_text(text)
    with pytest.raises(PolicyError, match=words):
        read_lock(path)


def test_an_old_lock_passes_what_it_could_not_list_until_that_script_is_accepted(tmp_path):
    path = tmp_path / "safeinstall.lock"
    entry = {"commands": ["sh configure"], "programs": ["sh"], "writes": [".git/hooks"]}
    path.write_text(json.dumps({"version": 1, "packages": {"a": {"install": entry, "postinstall": entry}}}))
    hook = ".git/hooks/pre-push"
    same = Behaviour(("perl", "sh"), writes=(".git/hooks", hook), indirect_programs=("perl",), hooks=(hook,))
    with_host = replace(same, hosts=("a.example",))
    with_git = replace(same, programs=("git", "perl", "sh"), indirect_programs=("git", "perl"))

    old = read_lock(path)
    assert old.check(NEW, "install", "sh configure", same) is None
    assert old.unchecked(NEW, "install", same).message.endswith(f": + program perl, + write {hook}")
    assert old.check(NEW, "install", "sh configure", with_host).message.endswith(": + host a.example")

    path.write_bytes(render_lock(lock_of([(NEW, "install", "sh configure", with_host)], old)))
    accepted = read_lock(path)
    assert accepted.check(NEW, "install", "sh configure", with_host) is None
    assert accepted.unchecked(NEW, "install", with_git) is None
    assert accepted.check(NEW, "install", "sh configure", with_git).message.endswith(": + program git")
    assert accepted.check(NEW, "postinstall", "sh configure", with_git) is None


def test_a_lock_from_before_huskys_hooks_were_listed_warns_of_them_and_a_later_one_holds():
    app = Package("app", "1.0.0", "project", ".")
    one_hook = Behaviour(writes=(".husky/_", ".husky/_/pre-commit"))
    two_hooks = Behaviour(writes=(*one_hook.writes, ".husky/_/pre-push"))

    old = lock_of([(app, "prepare", "husky", Behaviour())])
    assert old.check(app, "prepare", "husky", one_hook) is None
    assert old.unchecked(app, "prepare", one_hook).message.endswith("+ write .husky/_/pre-commit")
    assert old.check(app, "prepare", "husky", Behaviour(writes=(".git/hooks",))).action == "hold"

    later = lock_of([(app, "prepare", "husky", one_hook)])
    assert later.unchecked(app, "prepare", one_hook) is None
    assert later.check(app, "prepare", "husky", two_hooks).message.endswith(": + write .husky/_/pre-push")


def test_a_lock_may_be_larger_than_a_policy_up_to_its_own_limit(tmp_path):
    path = tmp_path / "safeinstall.lock"
    path.write_bytes(render_lock(LOCK).ljust(16 * 2**20))
    assert read_lock(path) == LOCK
    path.write_bytes(render_lock(LOCK).ljust(16 * 2**20 + 1))
    with pytest.raises(PolicyError, match="larger than 16 MB"):
        read_lock(path)
