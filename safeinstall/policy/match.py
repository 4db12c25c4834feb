"""Whether a host or a package is one that a policy names."""

import ipaddress
import re
from collections.abc import Iterable

from safeinstall.policy.findings import PROJECT_KEY, Package

_WEB_PORTS = (80, 443)
# `file:../a`, `https://...`, `git@host:a/b` and `bundler>name`, but not `name@>1`.
_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*:.|git@[\w.-]+:.|@?[^@>\s]+>[^\s=]")


def split_host(pattern: str) -> tuple[str, int | None]:
    """The host in its one spelling, and the port if one is named: `host` and `host:*` name none."""
    host, colon, port = pattern.rpartition(":")
    bare_ipv6 = ":" in host and not host.endswith("]")
    if colon and not bare_ipv6 and re.fullmatch(r"\*|[0-9]{1,5}", port):
        return _canonical(host), None if port == "*" else int(port)
    return _canonical(pattern), None


def spell_host(host: str, port: int | None) -> str:
    """Return the host and port as a grant would name them."""
    name = f"[{host}]" if ":" in host else host
    if port is None or port in _WEB_PORTS:
        return name
    return f"{name}:{port}"


def host_matches(patterns: Iterable[str], host: str, port: int | None = None) -> bool:
    """Whether a grant covers the host. `port` is None for a name look-up, which any port's grant covers."""
    return _covered(patterns, host, port, by_default=port in _WEB_PORTS)


def host_denied(patterns: Iterable[str], host: str, port: int | None = None) -> bool:
    """Like `host_matches`, but a pattern with no port covers every port."""
    return _covered(patterns, host, port, by_default=True)


def _covered(patterns: Iterable[str], host: str, port: int | None, *, by_default: bool) -> bool:
    host = _canonical(host)
    for pattern in patterns:
        name, named_port = split_host(pattern)
        right_host = name in (host, "*") or (name.startswith("*.") and host.endswith(name[1:]))
        right_port = by_default if named_port is None else named_port == port
        if right_host and (port is None or right_port or pattern.endswith(":*")):
            return True
    return False


def _canonical(host: str) -> str:
    host = host.lower().rstrip(".")
    if ":" not in host:
        return host
    try:
        address = ipaddress.IPv6Address(host.removeprefix("[").removesuffix("]"))
    except ValueError:
        return host
    return str(address.ipv4_mapped or address)


def is_origin(selector: str) -> bool:
    """Whether the selector says where a package came from, rather than naming one in a registry."""
    return selector == PROJECT_KEY or _ORIGIN.match(selector) is not None


def split_selector(selector: str) -> tuple[str, str | None]:
    """The name (or wildcard, or origin) and the version range, if there is one."""
    at = selector.find("@", 1)
    if at < 0 or is_origin(selector):
        return selector, None
    return selector[:at], selector[at + 1 :]


def names_covering(name: str) -> tuple[str, ...]:
    """Every way in which a selector can name this registry package."""
    scope, slash, _ = name.partition("/")
    return (name, f"{scope}/*", "*") if slash else (name, "*")


def package_matches(selector: str, package: Package) -> bool:
    """Whether grants under this selector are the package's."""
    if package.source != "registry":
        # Such a package chooses its own name, so the name earns it nothing.
        return is_origin(selector) and selector == package.key
    return not is_origin(selector) and _named(selector, package, broadly=False)


def package_denied(selector: str, package: Package) -> bool:
    """Like `package_matches`, but a name also covers copies from elsewhere, and a range its prereleases."""
    if is_origin(selector):
        return package_matches(selector, package)
    return package.source != "project" and _named(selector, package, broadly=True)


def _named(selector: str, package: Package, *, broadly: bool) -> bool:
    name, versions = split_selector(selector)
    if name not in names_covering(package.name):
        return False
    if versions is None or versions == package.version:
        return True
    import nodesemver

    if not nodesemver.valid(package.version, False):
        return broadly
    return bool(nodesemver.satisfies(package.version, versions, False, include_prerelease=broadly))
