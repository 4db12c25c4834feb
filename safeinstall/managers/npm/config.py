"""What npm's configuration says about the network, and which parts of it are secret."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from safeinstall.core.gateway.upstream import Upstream
from safeinstall.core.identity.sources import Registries, endpoint_of

_SECRET_KEY = re.compile(r"(^|:)(_auth|_authToken|_password|key|otp)$", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"\w+://[^/:]*:([^/]*)@")
_FILE_KEYS = (":certfile", ":keyfile", ":cafile")


@dataclass(frozen=True)
class NpmConfig:
    """npm's configuration, from all of its layers."""

    settings: Mapping[str, Any]  # Those that js/probe.js asks for.
    scoped: Mapping[str, Any]  # Scoped registries and credentials.
    default_registry: str
    npmrc: Mapping[str, str]  # By key, the lines of all config files merged.
    from_variables: frozenset[str]  # The keys among them that `${VAR}` filled in.
    env: Mapping[str, str]  # The environment that npm would have had.

    def registries(self) -> Registries:
        by_scope = {}
        for key, url in self.scoped.items():
            if key.startswith("@"):
                by_scope[key.removesuffix(":registry")] = str(url or "")
        return Registries(str(self.settings["registry"]), by_scope, self.default_registry)

    def upstream(self) -> Upstream:
        """Return the proxies that npm would use: its settings first, then the usual variables."""
        exempt = self.settings["noproxy"]
        if isinstance(exempt, list):
            exempt = ",".join(exempt)
        return Upstream(
            http=self._http_proxy(),
            https=self._https_proxy(),
            no_proxy=exempt or self._variable("no_proxy"),
            cafile=self.settings["cafile"] or self.env.get("NODE_EXTRA_CA_CERTS", ""),
        )

    def _https_proxy(self) -> str:
        return str(self.settings["https-proxy"] or self.settings["proxy"] or self._variable("https_proxy"))

    def _http_proxy(self) -> str:
        return self._https_proxy() or self._variable("http_proxy")

    def _variable(self, wanted: str) -> str:
        """Return a proxy variable, which may be spelt in any case. Lower case wins."""
        for name in sorted(self.env, reverse=True):
            if name.lower() == wanted and self.env[name]:
                return self.env[name]
        return ""

    def authority_files(self) -> dict[str, str]:
        """Return the user's files of certificate authorities, by the setting or variable that names each."""
        named = {"cafile": self.settings["cafile"], "NODE_EXTRA_CA_CERTS": self.env.get("NODE_EXTRA_CA_CERTS")}
        return {key: str(path) for key, path in named.items() if path}

    def credential_files(self) -> dict[str, str]:
        """Return all certificates and keys that npm reads by path, by the setting or variable that names each."""
        named = {key: str(path) for key, path in self.scoped.items() if path and key.endswith(_FILE_KEYS)}
        return named | self.authority_files()

    def secrets(self) -> frozenset[str]:
        """Return every token and password that npm holds."""
        secrets = {str(value) for key, value in self.scoped.items() if value and _SECRET_KEY.search(key)}
        registries = self.registries()
        for url in (registries.default, *registries.by_scope.values(), self._http_proxy(), self._https_proxy()):
            password = _PASSWORD_IN_URL.match(url)
            if password:
                secrets.update((password[1], unquote(password[1])))
        return frozenset(secrets)

    def npmrc_for(self, endpoints: Collection[str]) -> str:
        """Return the merged config files, with only the credentials of hosts that npm can reach."""
        lines = []
        for key, line in self.npmrc.items():
            is_for_one_host = key.startswith("//")
            if not is_for_one_host or any(endpoint_of(f"{scheme}:{key}") in endpoints for scheme in ("http", "https")):
                lines.append(line)
        return "".join(lines)
