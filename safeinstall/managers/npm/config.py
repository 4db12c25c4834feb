"""What npm's configuration says about the network, and which parts of it are secret."""

import base64
import contextlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from safeinstall.core.gateway.upstream import Upstream
from safeinstall.core.identity.sources import Registries, endpoint_of
from safeinstall.core.secret_values import address_secrets, evident_secrets, granted_secrets, is_secret_name
from safeinstall.managers.npm.settings import VARIABLE_PREFIX, as_exported, is_harmless, setting_in

_FILE_KEYS = (":certfile", ":keyfile", ":cafile")
# npm reads these without defining them, alone or after a registry's address.
_LOGIN_KEYS = (
    "_auth",
    "_authToken",
    "_authtoken",
    "-authtoken",
    "_password",
    "username",
    "email",
    "certfile",
    "keyfile",
)


@dataclass(frozen=True)
class NpmConfig:
    """npm's configuration, from all of its layers."""

    settings: Mapping[str, Any]  # Those that js/probe.js asks for.
    scoped: Mapping[str, Any]  # Scoped registries and credentials.
    default_registry: str
    files: tuple[str, ...]  # The global config file and the user's, which may have any name.
    npmrc: Mapping[str, str]  # By key, the lines of all config files merged.
    from_variables: frozenset[str]  # The keys among them that `${VAR}` filled in.
    bare_keys: frozenset[str]  # Those that stand alone on their line, with no value.
    variables_used: frozenset[str]  # The names that stand in a `${VAR}`.
    given: Sequence[tuple[str, str]]  # Each key and value, also those that a later layer overrides.
    exported: Mapping[str, str]  # The settings as the variables that npm would give a script.
    options: frozenset[str]  # Those that this npm defines.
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
            cafile=self.settings["cafile"] or "",
            authorities=self.inline_authorities(),
            extra_cafile=self.env.get("NODE_EXTRA_CA_CERTS", ""),
            checks_certificate=self.settings["strict-ssl"] is not False,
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

    def inline_authorities(self) -> str:
        """Return the certificates of the `ca` setting, which holds one or a list."""
        setting = self.settings["ca"] or []
        certificates = setting if isinstance(setting, list) else [setting]
        return "\n".join(map(str, certificates))

    def authority_files(self) -> dict[str, str]:
        """Return the user's files of certificate authorities, by the setting or variable that names each."""
        named = {"cafile": self.settings["cafile"], "NODE_EXTRA_CA_CERTS": self.env.get("NODE_EXTRA_CA_CERTS")}
        return {key: str(path) for key, path in named.items() if path}

    def credential_files(self) -> dict[str, str]:
        """Return all certificates and keys that npm reads by path, by the setting or variable that names each."""
        named = {key: str(path) for key, path in self.scoped.items() if path and key.endswith(_FILE_KEYS)}
        return named | self.authority_files()

    # Secrets

    def is_harmless(self, key: str) -> bool:
        """Whether a setting of this name holds no secret as a rule."""
        return is_harmless(as_exported(key), self._exported_options)

    @cached_property
    def _exported_options(self) -> frozenset[str]:
        return frozenset(map(as_exported, self.options))

    @cached_property
    def build_settings(self) -> dict[str, bool]:
        """The harmless settings that npm does not define, as variables, each with whether a `${VAR}` filled it in."""
        filled_in = set(map(as_exported, self.from_variables))
        settings = {}
        for name in (*self.env, *self.exported):
            setting = setting_in(name)
            if setting and setting not in self._exported_options and self.is_harmless(setting):
                settings[name] = setting in filled_in
        return settings

    def secrets(self) -> frozenset[str]:
        """Return every token and password in the settings, and in the variables that they use."""
        secrets = address_secrets(self._http_proxy()) | address_secrets(self._https_proxy())
        for key, value in self.given:
            secrets |= self._secrets_of(key, value)
        for name in self.variables_used:
            secrets |= evident_secrets(name, self.env.get(name, ""))
        return frozenset(secrets)

    def _secrets_of(self, key: str, value: str) -> set[str]:
        name = key.rpartition(":")[2]
        if name in ("_auth", "_password"):
            return {value, _password_in(value)}
        if name == "node-options":  # It is free text, and every script gets it.
            return evident_secrets(name, value)
        if name in self.options or name in _LOGIN_KEYS:
            return {value} if is_secret_name(name) else address_secrets(value)
        if self.is_harmless(name):
            return address_secrets(value)
        if key in self.from_variables:
            return granted_secrets(name, value)
        return evident_secrets(name, value)

    # The keys of the config files. Any text can be one: a line of a secret file is, and so is a filled-in variable.

    def names_to_show(self, keys: Iterable[str]) -> list[str]:
        """Return the keys as a message may list them. Only npm's own words are spelled out."""
        names = []
        others = 0
        for key in keys:
            if self._is_npms_own(key):
                scope, _, name = key.rpartition(":")
                names.append(f"a scoped {name}" if scope else name)
            else:
                others += 1
        names = list(dict.fromkeys(names))
        if others:
            names.append(f"{others} that npm does not define")
        return names

    def _is_npms_own(self, key: str) -> bool:
        scope, colon, name = key.rpartition(":")
        if colon and not scope.startswith(("//", "@")):
            return False
        return name in self.options or name in _LOGIN_KEYS

    def _is_for_npm(self, key: str) -> bool:
        """Whether npm's sandbox gets this key. npm has no use for the rest, and would print each in a warning."""
        if self._is_npms_own(key):
            return True
        return self.is_harmless(key) and key not in self.from_variables

    def kept_from_npm(self) -> dict[str, str]:
        """Return the variables that npm would have made of the settings that its sandbox does not get."""
        variables = {}
        for key in self.npmrc:
            name = VARIABLE_PREFIX + as_exported(key)
            if name in self.exported and key not in self.bare_keys and not self._is_for_npm(key):
                variables[name] = self.exported[name]
        return variables

    def npmrc_for(self, endpoints: Collection[str]) -> str:
        """Return the merged config files, with only the credentials of hosts that npm can reach."""
        lines = []
        for key, line in self.npmrc.items():
            if not self._is_for_npm(key):
                continue
            is_for_one_host = key.startswith("//")
            if not is_for_one_host or any(endpoint_of(f"{scheme}:{key}") in endpoints for scheme in ("http", "https")):
                lines.append(line)
        return "".join(lines)


def _password_in(encoded: str) -> str:
    """Return the password in the Base64 of `password` or of `user:password`."""
    with contextlib.suppress(ValueError):
        user, colon, password = base64.b64decode(encoded).decode().partition(":")
        return password if colon else user
    return encoded
