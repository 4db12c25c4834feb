"""Which hosts one sandbox may reach."""

import re
from dataclasses import dataclass, field

from safeinstall.core.gateway.upstream import Upstream
from safeinstall.policy.match import host_denied, host_matches, split_host

LOOPBACK_ADDRESSES = ("127.0.0.1", "::1")
LOOPBACK_HOSTS = ("localhost", *LOOPBACK_ADDRESSES)

_NAME = re.compile(r"[\w-]{1,63}(\.[\w-]{1,63})*", re.ASCII)
_MAX_NAME_LENGTH = 253
_IPV6_ADDRESS = re.compile(r"[0-9a-f]*:[0-9a-f:.]{1,44}")


@dataclass(frozen=True, slots=True)
class HostAccess:
    """The hosts that a sandbox may and may not reach, as the patterns of a policy.

    The methods take a host in lower case, without brackets or a final dot.
    """

    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()  # Beats both `allow` and `trusted`.
    upstream: Upstream = field(default_factory=Upstream)
    trusted: tuple[str, ...] = ()  # The user's registries: allowed, even on loopback.

    def permits(self, host: str, port: int | None = None) -> bool:
        """Return whether `host` may be connected to or, without a port, looked up."""
        if not _is_well_formed(host):
            return False
        if self.denies(host, port):
            return False
        if host in LOOPBACK_HOSTS:
            return "localhost" in self.named_hosts(port)  # No wildcard opens the user's own machine.
        return host_matches(self.allow + self.trusted, host, port)

    def denies(self, host: str, port: int | None) -> bool:
        """Return whether `deny` covers the host, under any of its spellings."""
        return any(host_denied(self.deny, spelling, port) for spelling in _spellings(host))

    def trusts(self, host: str, port: int) -> bool:
        """Return whether the host is one of the user's registries, under any of its spellings."""
        return any(host_matches(self.trusted, spelling, port) for spelling in _spellings(host))

    def named_hosts(self, port: int | None) -> set[str]:
        """Return the hosts that are allowed on `port` by name, rather than by a wildcard."""
        hosts: set[str] = set()
        for pattern in self.allow + self.trusted:
            host, _ = split_host(pattern)
            if "*" in host:
                continue
            if host_matches([pattern], host, port):
                hosts.update(_spellings(host))
        return hosts


def _is_well_formed(host: str) -> bool:
    """Return whether `host` looks like a name or an address.

    Nothing else may match a wildcard: it would go on to a resolver or a proxy.
    """
    if _NAME.fullmatch(host):
        return len(host) <= _MAX_NAME_LENGTH
    return _IPV6_ADDRESS.fullmatch(host) is not None


def _spellings(host: str) -> tuple[str, ...]:
    """Return each way in which a pattern can name `host`. Only loopback has several."""
    if host in LOOPBACK_HOSTS:
        return LOOPBACK_HOSTS
    return (host,)
