"""Addresses that a granted name must not lead to: this machine, and its cloud's credential service."""

import socket
from collections.abc import Collection
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

IpAddress = IPv4Address | IPv6Address

_SPECIAL_NETWORKS = (
    ip_network("0.0.0.0/8"),  # "This host".
    ip_network("255.255.255.255"),  # Broadcast.
    ip_network("100.100.100.200"),  # Alibaba's metadata service. Most clouds' are link-local.
    ip_network("168.63.129.16"),  # Azure's host agent.
    ip_network("192.0.0.192"),  # Oracle's.
    ip_network("fd00:ec2::/32"),  # Amazon's.
    ip_network("fd20:ce::254"),  # Google's.
    ip_network("fd00:c1::a9fe:a9fe"),  # Oracle's.
    ip_network("fd00:a9fe:a9fe::1"),  # Akamai's.
)
# IPv6 ranges whose last 32 bits are an IPv4 address.
_IPV4_CARRIERS = (
    ip_network("::ffff:0:0/96"),  # Mapped.
    ip_network("::ffff:0:0:0/96"),  # Translated.
    ip_network("::/96"),  # Compatible.
    ip_network("64:ff9b::/96"),  # NAT64.
    ip_network("64:ff9b:1::/48"),  # NAT64 within one network.
)


def is_forbidden(text: str, *, named: Collection[str] = (), trusted: bool = False) -> bool:
    """Return whether a connection to the address `text` must be refused, although its host is allowed.

    `named` holds the hosts that the grants spell out. Only an address's usual spelling counts there, so that
    nobody grants one without recognising it. A `trusted` host is a registry that the user configured.
    """
    address = parse_address(text)
    if address is None:
        return True
    if str(address) in named:
        return False
    if address.is_loopback:
        return not (trusted or "localhost" in named)
    if address.is_unspecified:
        return not trusted  # Local registries print http://0.0.0.0:PORT as their address, and it works.
    if address.is_link_local or address.is_multicast:
        return True
    return any(address in network for network in _SPECIAL_NETWORKS)


def parse_address(text: str) -> IpAddress | None:
    """Return the address that `text` leads to, in any spelling that a resolver accepts, or None for a name."""
    without_zone = text.partition("%")[0]
    try:
        address = ip_address(without_zone)
    except ValueError:
        return _parse_unusual_ipv4(text)
    if isinstance(address, IPv6Address):
        return _unwrap_ipv4(address)
    return address


def _parse_unusual_ipv4(text: str) -> IPv4Address | None:
    """Return the address that `text` spells in octal, in hexadecimal or with fewer than four parts, if any."""
    try:
        packed = socket.inet_aton(text)
    except (OSError, ValueError):
        return None
    return IPv4Address(packed)


def _unwrap_ipv4(address: IPv6Address) -> IpAddress:
    """Return the IPv4 address that `address` carries, or else `address` itself."""
    if address.is_loopback or address.is_unspecified:
        return address  # These two lie in the compatible range, but carry nothing.
    for carrier in _IPV4_CARRIERS:
        if address in carrier:
            return IPv4Address(address.packed[-4:])
    if address.sixtofour is not None:
        return address.sixtofour
    return address
