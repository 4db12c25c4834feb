"""What npm's configuration says about the network, and which parts of it are secret."""

import re
from collections.abc import Iterator
from urllib.parse import unquote, urlsplit

from safeinstall.core.gateway.upstream import Upstream
from safeinstall.managers.npm.invocation import Invocation

_SECRET_KEY = re.compile(r"(^|:)(_auth|_authToken|_password|key|otp)$", re.IGNORECASE)
_SHORTEST_SECRET = 6  # Anything shorter would match by chance.


def endpoint(url: str) -> str:
    """`host:port`, or "" for text that is no web address."""
    try:
        parts = urlsplit(url)
        port = parts.port or {"http": 80, "https": 443}[parts.scheme]
    except (ValueError, KeyError):
        return ""
    host = parts.hostname or ""
    return host and (f"[{host}]:{port}" if ":" in host else f"{host}:{port}")


def registry_for(invocation: Invocation, name: str) -> str:
    scoped = invocation.scoped.get(f"{name.partition('/')[0]}:registry")
    return str(scoped or invocation.settings["registry"])


def registries(invocation: Invocation) -> list[str]:
    scoped = [str(url) for key, url in invocation.scoped.items() if key.startswith("@")]
    return [str(invocation.settings["registry"]), *scoped]


def registry_endpoints(invocation: Invocation) -> tuple[str, ...]:
    return tuple(sorted({endpoint(url) for url in registries(invocation)} - {""}))


def upstream(invocation: Invocation) -> Upstream:
    """The proxies that npm would use: its settings first, then the usual variables."""
    env = {name.lower(): value for name, value in sorted(invocation.npm.env.items()) if value}
    settings = invocation.settings
    secure = settings["https-proxy"] or settings["proxy"] or env.get("https_proxy", "")
    exempt = settings["noproxy"]
    exempt = ",".join(exempt) if isinstance(exempt, list) else exempt
    return Upstream(
        http=secure or env.get("http_proxy", ""),
        https=secure,
        no_proxy=exempt or env.get("no_proxy", ""),
        cafile=settings["cafile"] or invocation.npm.env.get("NODE_EXTRA_CA_CERTS", ""),
    )


def credential_files(invocation: Invocation) -> dict[str, str]:
    """Certificates and keys that npm reads by path, by the setting or variable that names each."""
    named = {
        key: value for key, value in invocation.scoped.items() if key.endswith((":certfile", ":keyfile", ":cafile"))
    }
    named |= {
        "cafile": invocation.settings["cafile"],
        "NODE_EXTRA_CA_CERTS": invocation.npm.env.get("NODE_EXTRA_CA_CERTS"),
    }
    return {key: str(path) for key, path in named.items() if path}


def secrets(invocation: Invocation) -> frozenset[str]:
    """Every token and password that npm holds, so that they can be kept out of what we pass on or write."""

    def candidates() -> Iterator[str]:
        yield from (str(value) for key, value in invocation.scoped.items() if value and _SECRET_KEY.search(key))
        proxies = upstream(invocation)
        for url in (*registries(invocation), proxies.http, proxies.https):
            if login := re.match(r"\w+://[^/:]*:([^/]*)@", url):
                yield from (login[1], unquote(login[1]))

    return frozenset(secret for secret in candidates() if len(secret) >= _SHORTEST_SECRET)


def npmrc_for(invocation: Invocation, endpoints: frozenset[str]) -> str:
    """The merged config files, with only the credentials of hosts that npm can reach."""

    def is_needed(key: str) -> bool:
        return not key.startswith("//") or any(endpoint(f"{scheme}:{key}") in endpoints for scheme in ("http", "https"))

    return "".join(line for key, line in invocation.npmrc.items() if is_needed(key))
