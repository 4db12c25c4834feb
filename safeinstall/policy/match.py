"""Whether a host or a package is one that a policy names."""

import ipaddress
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from safeinstall.policy.findings import PROJECT_KEY, Package

_WEB_PORTS = (80, 443)
_MASKED_VALUE = "=***"
_PORT = re.compile(r"\*|[0-9]{1,5}")
# `file:../a`, `https://...`, `git@host:a/b` and `bundler>name`, but not `name@>1`.
_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*:.|git@[\w.-]+:.|@?[^@>\s]+>[^\s=]")


def split_host(pattern: str) -> tuple[str, int | None]:
    """Return the host in its one spelling, and the port if one is named: `host` and `host:*` name none."""
    host, colon, port = pattern.rpartition(":")
    if not colon or not _PORT.fullmatch(port):
        return _canonical_host(pattern), None
    if ":" in host and not host.endswith("]"):  # A bare IPv6 address, whose last group is no port.
        return _canonical_host(pattern), None
    if port == "*":
        return _canonical_host(host), None
    return _canonical_host(host), int(port)


def spell_host(host: str, port: int | None) -> str:
    """Return the host and port as a grant would name them."""
    name = f"[{host}]" if ":" in host else host
    if port is None or port in _WEB_PORTS:
        return name
    return f"{name}:{port}"


def host_matches(patterns: Iterable[str], host: str, port: int | None = None) -> bool:
    """Whether a grant covers the host. `port` is None for a name look-up, which any port's grant covers."""
    return _any_covers(patterns, host, port, is_default_port=port in _WEB_PORTS)


def host_denied(patterns: Iterable[str], host: str, port: int | None = None) -> bool:
    """Whether a `deny` list covers the host. Unlike in a grant, a pattern with no port covers every port."""
    return _any_covers(patterns, host, port, is_default_port=True)


def _any_covers(patterns: Iterable[str], host: str, port: int | None, *, is_default_port: bool) -> bool:
    """Whether some pattern covers the host and port. One that names no port covers only a default port."""
    host = _canonical_host(host)
    for pattern in patterns:
        pattern_host, pattern_port = split_host(pattern)
        if not _covers_host(pattern_host, host):
            continue
        if port in (None, pattern_port) or pattern.endswith(":*"):
            return True
        if pattern_port is None and is_default_port:
            return True
    return False


def _covers_host(pattern_host: str, host: str) -> bool:
    if pattern_host.startswith("*."):
        return host.endswith(pattern_host.removeprefix("*"))
    return pattern_host in (host, "*")


def _canonical_host(host: str) -> str:
    """Return the one spelling of a host: lower case, with no final dot, and an IPv6 address at its shortest."""
    host = host.lower().rstrip(".")
    if ":" not in host:
        return host
    is_bracketed = host.startswith("[") and host.endswith("]")
    try:
        address = ipaddress.IPv6Address(host[1:-1] if is_bracketed else host)
    except ValueError:
        return host
    return str(address.ipv4_mapped or address)


def is_origin(selector: str) -> bool:
    """Whether the selector says where a package came from, rather than naming one in a registry."""
    return selector == PROJECT_KEY or _ORIGIN.match(selector) is not None


def split_selector(selector: str) -> tuple[str, str | None]:
    """Return the name (or wildcard, or origin less its query), and the version range if there is one."""
    if is_origin(selector):
        return selector.partition("?")[0], None
    at_sign = selector.find("@", 1)  # A leading @ starts a scope.
    if at_sign < 0:
        return selector, None
    return selector[:at_sign], selector[at_sign + 1 :]


def names_covering(name: str) -> tuple[str, ...]:
    """Return every way in which a selector can name this registry package, or this origin."""
    name = name.partition("?")[0]
    scope, slash, _ = name.partition("/")
    if slash:
        return (name, f"{scope}/*", "*")
    return (name, "*")


def is_same_origin(selector: str, origin: str) -> bool:
    """Whether the selector names this origin. A `***` in its query stands for one value, such as a token."""
    address, _, query = selector.partition("?")
    if _MASKED_VALUE not in query:
        return selector == origin
    parts = [re.escape(part) for part in query.split(_MASKED_VALUE)]
    expression = re.escape(f"{address}?") + "=[^&#]*".join(parts)
    return re.fullmatch(expression, origin) is not None


def source_matches(patterns: Iterable[str], source: str) -> bool:
    """Whether an item of `fetch.sources` covers the source. A `*` is a wildcard, unless it masks a query's value."""
    for pattern in patterns:
        has_wildcard = "*" in pattern.replace(_MASKED_VALUE, "=")
        if is_same_origin(pattern, source) or (has_wildcard and fnmatchcase(source, pattern)):
            return True
    return False


def package_matches(selector: str, package: Package) -> bool:
    """Whether grants under this selector are the package's."""
    if package.source != "registry":
        # Such a package chooses its own name, so the name earns it nothing.
        return is_origin(selector) and is_same_origin(selector, package.key)
    if is_origin(selector):
        return False
    return _matches_by_name(selector, package, broadly=False)


def package_denied(selector: str, package: Package) -> bool:
    """Whether a selector under `deny` covers the package.

    Unlike in a grant, a name also covers copies from elsewhere, and a range its prereleases.
    """
    if is_origin(selector):
        return package_matches(selector, package)
    if package.source == "project":
        return False
    return _matches_by_name(selector, package, broadly=True)


def _matches_by_name(selector: str, package: Package, *, broadly: bool) -> bool:
    """Whether the selector covers the package's name and version.

    `broadly` lets a range cover prereleases, and versions that cannot be compared.
    """
    name, version_range = split_selector(selector)
    if name not in names_covering(package.name):
        return False
    if version_range in (None, package.version):
        return True

    import nodesemver

    if not nodesemver.valid(package.version, loose=False):
        return broadly
    return bool(nodesemver.satisfies(package.version, version_range, loose=False, include_prerelease=broadly))
