"""Our own options, which go before the command. Each can also be set as a SAFEINSTALL_* variable.

Every command passes through here, so this loads nothing at import beyond `os`.
"""

from __future__ import annotations

import os

from safeinstall.errors import UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from pathlib import Path

VALUED = ("backend", "profile", "policy", "policy-ref", "report", "sarif")
SWITCHES = ("no-cache", "probe-imports")

_PATHS = ("policy", "report", "sarif")
_ON = ("1", "true", "yes", "on")
_OFF = ("", "0", "false", "no", "off")


class GlobalOptions:
    """The options of one run. They are read once, and then travel as an argument."""

    def __init__(self, flags: Mapping[str, str], env: Mapping[str, str]) -> None:
        self._values = {name: flags.get(name, env.get(_variable(name), "")) for name in (*VALUED, *SWITCHES)}

    @property
    def backend(self) -> str:
        return self._values["backend"] or "auto"

    @property
    def profile(self) -> str | None:
        return self._values["profile"] or None

    @property
    def policy(self) -> Path | None:
        return self._path("policy")

    @property
    def policy_ref(self) -> str | None:
        return self._values["policy-ref"] or None

    @property
    def report(self) -> Path | None:
        return self._path("report")

    @property
    def sarif(self) -> Path | None:
        return self._path("sarif")

    @property
    def no_cache(self) -> bool:
        return self._switch("no-cache")

    @property
    def probe_imports(self) -> bool:
        return self._switch("probe-imports")

    @property
    def wants_reports(self) -> bool:
        return bool(self._values["report"] or self._values["sarif"])

    def without_policy_ref(self) -> GlobalOptions:
        """Return the same options for the working copy's own policy."""
        return GlobalOptions({**self._values, "policy-ref": ""}, {})

    def as_flags(self) -> list[str]:
        """Return them for a second safeinstall, which may start in another folder."""
        flags = []
        for name in VALUED:
            value = self._values[name]
            if value and name in _PATHS:
                value = os.path.abspath(value)
            flags.append(f"--{name}={value}")  # Even if empty, since that overrides the variable.
        for name in SWITCHES:
            if self._values[name].lower() in _ON:
                flags.append(f"--{name}")
        return flags

    def _path(self, name: str) -> Path | None:
        from pathlib import Path

        return Path(self._values[name]) if self._values[name] else None

    def _switch(self, name: str) -> bool:
        value = self._values[name]
        if value.lower() not in (*_ON, *_OFF):
            raise UsageError(f"{_variable(name)} is {value!r}, which is neither on nor off.", "Set it to 1 or 0.")
        return value.lower() in _ON


def _variable(option: str) -> str:
    return "SAFEINSTALL_" + option.upper().replace("-", "_")
