"""Addresses that a granted name must not lead to: this machine, and its cloud's credential service."""

import socket
from collections.abc import Collection
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

Address = IPv4Address | IPv6Address

_SPECIAL = tuple(
    map(
        ip_network,
        (
            "0.0.0.0/8",  # "This host".
            "255.255.255.255",
            "100.100.100.200",  # Alibaba's metadata service. Most clouds' are link-local.
            "168.63.129.16",  # Azure's host agent.
            "192.0.0.192",  # Oracle's.
            "fd00:ec2::/32",  # Amazon's.
            "fd20:ce::254",  # Google's.
            "fd00:c1::a9fe:a9fe",  # Oracle's.
            "fd00:a9fe:a9fe::1",  # Akamai's.
        ),
    )
)
# IPv6 ranges whose last 32 bits are an IPv4 address: mapped, translated, compatible, and NAT64's two.
_CARRIERS = tuple(map(ip_network, ("::ffff:0:0/96", "::ffff:0:0:0/96", "::/96", "64:ff9b::/96", "64:ff9b:1::/48")))


def parse_address(text: str) -> Address | None:
    """The address that `text` spells, in any way that a resolver accepts, or None for a name."""
    try:
        address = ip_address(text.partition("%")[0])
    except ValueError:
        try:
            return IPv4Address(socket.inet_aton(text))  # Octal, hexadecimal, and fewer than four parts.
        except (OSError, ValueError):
            return None
    if isinstance(address, IPv4Address) or address.is_loopback or address.is_unspecified:
        return address
    if any(address in carrier for carrier in _CARRIERS):
        return IPv4Address(address.packed[-4:])
    return address.sixtofour or address


def is_forbidden(text: str, *, named: Collection[str] = (), trusted: bool = False) -> bool:
    """Whether a connection to the address `text` must be refused, although its host is allowed.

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
    return address.is_link_local or address.is_multicast or any(address in block for block in _SPECIAL)
