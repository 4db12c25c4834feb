import pytest

from safeinstall.core.identity.naming import Planned, identify
from safeinstall.core.identity.sources import Source, git_host_of, leads_to
from tests.fuzz.identity import check_entry

REGISTRY = "https://registry.test"


def key_of(url, *, asked="tool", from_disk=False):
    wanted = (Source("registry", asked),)
    node = Planned("/app/node_modules/tool", "claimed", "9.9.9", "", url and Source("url", url), wanted, None, True)
    return identify(node, root="/app", is_registry=lambda each: each.startswith(REGISTRY), from_disk=from_disk).key


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/tool/-/tool-1.0.0.tgz", "tool"),
        ("/npm/private/other/-/other-1.0.0-rc.1.tgz", "other"),
        ("/@scope%2ftool/-/tool-1.0.0.tgz", "@scope/tool"),
        ("/@scope/tool/-/@scope/tool-1.0.0.tgz", "@scope/tool"),
        ("/other/-/other-1.0.0.tgz?/tool/-/tool-1.0.0.tgz", "other"),
        ("/download/tool/1.0.0/abc", "tool"),
        ("/download/@scope/tool/1.0.0/abc", None),
        ("/download/tool/../other/1.0.0/abc", None),
    ],
)
def test_a_registry_package_is_named_by_its_address(path, name):
    assert key_of(REGISTRY + path) == (name or REGISTRY + path)


def test_a_name_that_ends_like_a_tarball_is_read_as_npm_reads_it():
    address = f"{REGISTRY}/tool/-/tool-1.0.0.tgz"
    check_entry({"name": "tool", "packageName": "tool.tgz", "version": "1.0.0", "resolved": address})


@pytest.mark.parametrize("port", [0, 443, 8443])
def test_only_the_registrys_own_port_names_a_package(port):
    address = f"{REGISTRY}:{port}/alpha/-/alpha-1.0.0.tgz"
    check_entry({"name": "alpha", "packageName": "alpha", "version": "1.0.0", "resolved": address})


def test_another_host_cannot_name_a_package():
    url = "https://other.test/tool/-/tool-1.0.0.tgz"
    assert key_of(url) == url


def test_a_package_on_disk_is_believed_only_if_it_is_what_was_asked_for():
    assert key_of(f"{REGISTRY}/tool/-/tool-1.0.0.tgz", from_disk=True) == "tool"
    assert key_of(f"{REGISTRY}/other/-/other-1.0.0.tgz", from_disk=True) == "file:node_modules/tool"
    assert key_of(None, from_disk=True) == "file:node_modules/tool"
    assert key_of(None, asked="claimed", from_disk=True) == "claimed"


@pytest.mark.parametrize(
    ("place", "host", "address", "other"),
    [
        ("github:team/lib", "github.com", "ssh://git@github.com/team/lib.git", "https://github.com/team/lib2.git"),
        ("git+https://git.test/lib", "git.test", "https://me:word@git.test/lib", "https://git.test.example/lib"),
        ("git+ssh://git@git.test:22/lib", "git.test", "ssh://git@git.test:22/lib", "ssh://git@git.test:23/lib"),
        ("git+git@git.test:lib", "git.test", "git@git.test:lib", "git@git.test:other"),
        ("git+file:///srv/lib", None, "file:///srv/lib", "file:///srv/other"),
    ],
)
def test_git_goes_only_to_the_approved_repository(place, host, address, other):
    source = Source("git", place)
    assert (git_host_of(source), leads_to(address, source), leads_to(other, source)) == (host, True, False)
