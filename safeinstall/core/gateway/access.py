"""Which hosts one sandbox may reach."""

import re
from dataclasses import dataclass, field

from safeinstall.core.gateway.upstream import Upstream
from safeinstall.policy.match import host_denied, host_matches, split_host

LOOPBACK = ("localhost", "127.0.0.1", "::1")

# A name or an IPv6 address. Nothing else may match a wildcard: it would go on to a resolver or a proxy.
_WELL_FORMED = re.compile(r"(?=.{1,253}\Z)[\w-]{1,63}(\.[\w-]{1,63})*|[0-9a-f]*:[0-9a-f:.]{1,44}", re.ASCII)


@dataclass(frozen=True, slots=True)
class HostAccess:
    """Host patterns, as in a policy. Hosts are asked about in lower case, without brackets or a final dot."""

    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()  # Beats the other two.
    upstream: Upstream = field(default_factory=Upstream)
    trusted: tuple[str, ...] = ()  # The user's registries: allowed, even on loopback.

    def permits(self, host: str, port: int | None = None) -> bool:
        """Whether `host` may be connected to or, without a port, looked up."""
        if not _WELL_FORMED.fullmatch(host) or self.denies(host, port):
            return False
        if host in LOOPBACK:
            return "localhost" in self.named(port)  # No wildcard opens the user's own machine.
        return host_matches(self.allow + self.trusted, host, port)

    def denies(self, host: str, port: int | None) -> bool:
        return any(host_denied(self.deny, spelling, port) for spelling in _spellings(host))

    def trusts(self, host: str, port: int) -> bool:
        return any(host_matches(self.trusted, spelling, port) for spelling in _spellings(host))

    def named(self, port: int | None) -> set[str]:
        """The hosts that are spelt out for `port`, with no wildcard."""
        hosts = ((pattern, split_host(pattern)[0]) for pattern in self.allow + self.trusted)
        return {
            spelling
            for pattern, host in hosts
            if "*" not in host and host_matches((pattern,), host, port)
            for spelling in _spellings(host)
        }


def _spellings(host: str) -> tuple[str, ...]:
    return LOOPBACK if host in LOOPBACK else (host,)
