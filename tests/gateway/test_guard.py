import pytest

from safeinstall.core.gateway.access import HostAccess
from safeinstall.core.gateway.guard import is_forbidden
from safeinstall.core.gateway.service import PROXY_PORT, transparent_ports

LOOPBACK = [
    "127.0.0.1",
    "127.9.9.9",
    "::1",
    "::ffff:127.0.0.1",
    "2130706433",
    "0x7f.1",
    "0177.0.0.1",
    "127.1",
]
SPECIAL = [
    *("169.254.169.254", "169.254.170.2", "fe80::1%eth0", "224.0.0.1", "ff02::1", "255.255.255.255"),
    *("100.100.100.200", "168.63.129.16", "fd00:ec2::254", "0.1.2.3", "0xa9fea9fe", "not an address"),
    *("::ffff:a9fe:a9fe", "64:ff9b::169.254.169.254", "64:ff9b:1::a9fe:a9fe", "2002:a9fe:a9fe::1"),
]


@pytest.mark.parametrize("address", [*LOOPBACK, *SPECIAL, "0.0.0.0", "0", "::", "::ffff:0.0.0.0"])
def test_special_addresses_are_forbidden(address):
    assert is_forbidden(address)


@pytest.mark.parametrize("address", ["192.0.2.1", "10.1.2.3", "2001:db8::1", "64:ff9b::192.0.2.1"])
def test_ordinary_and_private_addresses_are_not(address):
    assert not is_forbidden(address)


@pytest.mark.parametrize("exception", [{"named": {"localhost"}}, {"trusted": True}])
def test_localhost_and_registries_open_loopback_and_no_more(exception):
    assert not any(is_forbidden(address, **exception) for address in LOOPBACK)
    assert all(is_forbidden(address, **exception) for address in SPECIAL)


def test_an_address_is_granted_only_in_its_usual_spelling():
    assert not is_forbidden("169.254.1.1", named={"169.254.1.1"})
    assert is_forbidden("169.254.1.2", named={"169.254.1.1"})
    assert is_forbidden("169.254.1.1", named={"0xa9fe0101"})


@pytest.mark.parametrize("host", ["a\r\nb.cdn.test", "a/b.cdn.test", "a@b.cdn.test", ".cdn.test", "é.cdn.test"])
def test_a_wildcard_matches_only_well_formed_names(host):
    access = HostAccess(allow=("*.cdn.test",))
    assert access.permits("a_b-c.cdn.test", 443)
    assert not access.permits(host, 443)


def test_loopback_has_one_grant_and_one_denial_under_all_its_names():
    assert HostAccess(allow=("localhost:81",)).permits("127.0.0.1", 81)
    assert not HostAccess(allow=("localhost:81",)).permits("127.0.0.1", 82)
    assert not HostAccess(allow=("localhost:81",), deny=("127.0.0.1",)).permits("localhost", 81)
    assert not HostAccess(allow=("*",)).permits("localhost", 80)


def test_ports_follow_the_grants():
    assert transparent_ports(HostAccess()) == (PROXY_PORT,)
    assert transparent_ports(HostAccess(allow=("a.test", "b.test:8443"))) == (80, 443, 8443, PROXY_PORT)
    assert transparent_ports(HostAccess(allow=("a.test:*",))) == (80, 443, PROXY_PORT)
