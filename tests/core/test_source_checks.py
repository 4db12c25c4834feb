"""Which git commits and addresses may be fetched, given a lockfile."""

import pytest

from safeinstall.core.identity.approval import SourceChecks, local_repository_of
from safeinstall.core.identity.index import PackageIndex
from safeinstall.core.identity.sources import Registries, Source
from safeinstall.core.layout import Layout
from safeinstall.managers.npm.lockfile import parse_locked
from safeinstall.policy.findings import Package
from safeinstall.policy.load import load_policy

COMMIT = "a" * 40
LIB = "github:team/lib"
ADDRESS = "git+ssh://git@github.com/team/lib.git"
TARBALL = "https://packages.test/tool/-/tool-1.0.0.tgz"


@pytest.fixture
def may_resolve(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))

    def check(source, lockfile):
        registries = Registries("https://packages.test/", {}, "https://packages.test/")
        packages = PackageIndex(Layout("/app", "/app", "/home/u"), registries, ())
        declared = [Source("git", source.place, "main")] if source.type == "git" else []
        checks = SourceChecks(load_policy(None), packages, declared, lambda: parse_locked(lockfile))
        return checks.check_resolving(source, Package("lib", "")) is None

    return check


def locking(**entry):
    return {"packages": {"node_modules/lib": entry}}


@pytest.mark.parametrize(
    ("place", "address"),
    [
        (LIB, ADDRESS),
        (LIB, LIB),
        (LIB, "git+https://github.com/team/lib.git"),
        (LIB, "git://github.com/team/lib.git"),
        ("git+https://git.test/lib", "git+https://me:word@git.test/lib"),
        ("git+git://git.test/lib", "git://git.test/lib"),
        ("git+git@git.test:lib", "git+ssh://git@git.test:lib"),
        ("git+file:///srv/lib", "git+file:///srv/lib"),
    ],
)
def test_the_locked_commit_of_a_declared_repository_passes(may_resolve, place, address):
    source = Source("git", place, COMMIT)
    assert may_resolve(source, locking(resolved=f"{address}#{COMMIT}"))
    assert may_resolve(source, {"dependencies": {"a": {"dependencies": {"lib": {"version": f"{address}#{COMMIT}"}}}}})
    assert not may_resolve(source, {})


@pytest.mark.parametrize(
    "lockfile",
    [
        locking(funding=f"https://fund.test/#{COMMIT}"),
        locking(deprecated=f"see {ADDRESS}#{COMMIT}"),
        locking(dependencies={"other": f"{LIB}#{COMMIT}"}),
        locking(version=f"{ADDRESS}#{COMMIT}"),
        locking(resolved=f"git+ssh://git@github.com/team/other.git#{COMMIT}"),
        locking(resolved=f"{ADDRESS}#{COMMIT}b"),
    ],
)
def test_a_commit_that_the_lockfile_only_mentions_is_held(may_resolve, lockfile):
    assert not may_resolve(Source("git", LIB, COMMIT), lockfile)


def test_only_a_version_1_lockfile_has_its_tarballs_read_again(may_resolve):
    source = Source("url", TARBALL)
    assert may_resolve(source, {"dependencies": {"tool": {"resolved": TARBALL}}})
    assert not may_resolve(source, {"dependencies": {"tool": {"requires": {"resolved": TARBALL}}}})
    assert not may_resolve(source, locking(resolved=TARBALL))


@pytest.mark.parametrize(
    ("place", "path"),
    [
        ("git+file:///srv/lib", "/srv/lib"),
        ("git+file://localhost/srv/%2Essh", "/srv/.ssh"),
        ("git+FILE:///srv/lib", "/srv/lib"),
        ("git+/srv/a:b", "/srv/a:b"),
        ("git+../lib", "../lib"),
        ("git+git@git.test:lib", None),
        ("git+ssh://git.test/srv/lib", None),
        ("git+https://git.test/lib", None),
        (LIB, None),
    ],
)
def test_which_repositories_are_on_this_machine(place, path):
    assert local_repository_of(Source("git", place)) == path
