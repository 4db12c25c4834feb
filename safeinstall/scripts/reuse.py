"""When a script's result is taken from the script cache, and when it goes in."""

import os
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from safeinstall.core.access.toolchain import Toolchain
from safeinstall.core.identity.index import PackageIndex
from safeinstall.core.key import load_key
from safeinstall.core.redactor import Redactor
from safeinstall.core.tree import is_plain_file
from safeinstall.files import is_within
from safeinstall.policy.model import Policy
from safeinstall.scripts.attempt import Judgement
from safeinstall.scripts.cache import CachedScript, ScriptCache
from safeinstall.scripts.cache_inputs import CacheInputs, FileLooks
from safeinstall.scripts.planner import PreparedScript


@dataclass(frozen=True)
class CacheSlot:
    """One script's place in the cache."""

    key: str
    inputs: CacheInputs
    began: int  # Nanoseconds since the epoch, from before the script started.


class ScriptReuse:
    """The script cache, as one install uses it."""

    def __init__(self, packages: PackageIndex, toolchain: Toolchain, policy: Policy, redactor: Redactor) -> None:
        self._packages = packages
        self._toolchain = toolchain
        self._policy = policy
        self._redactor = redactor
        self._files = FileLooks()

    def slot_for(self, prepared: PreparedScript, changed_so_far: Iterable[str]) -> CacheSlot | None:
        """Return None unless the script starts from a known state: a package just unpacked from a known tarball."""
        script = prepared.script
        if not script.is_in_modules or prepared.project.checkout:
            return None
        if script.package.doubt:
            return None
        package = self._packages.planned_at(script.folder)
        if package is None or not package.integrity or not self._packages.is_unpacked(script.folder):
            return None
        if package.is_patched:
            return None
        files = self._files if script.is_probe else FileLooks(self._files)  # Probes run last, and change nothing.
        inputs = CacheInputs(prepared, self._toolchain, files)
        changed_earlier = [path for path in changed_so_far if is_within(path, script.folder)]
        key = inputs.key(integrity=package.integrity, changed_earlier=changed_earlier, limits=self._policy.limits)
        return CacheSlot(key, inputs, time.time_ns())

    def find(self, slot: CacheSlot) -> CachedScript | None:
        return self._cache.find(slot.key, slot.inputs.look)

    def store(self, slot: CacheSlot, prepared: PreparedScript, judgement: Judgement, trace: Path) -> None:
        """Keep the result of a script that passed, if its inputs can be pinned down and none of it is secret."""
        script = prepared.script
        try:
            inputs = slot.inputs.inputs(judgement.changes.kept, slot.began)
            if inputs is None or self._holds_secret(inputs, judgement.changes.kept):
                return
        except OSError:
            return  # Such as a file that it left unreadable. The script just runs again next time.
        self._cache.store(
            slot.key,
            label=self._redactor.text(f"{script.package} {script.event}"),
            inputs=inputs,
            package=prepared.project.on_host(script.folder),
            changed=[path.removeprefix(f"{script.folder}/") for path in judgement.changes.kept],
            trace=str(trace),
            stdout=self._redactor.text(judgement.result.stdout),
            stderr=self._redactor.text(judgement.result.stderr),
        )

    def _holds_secret(self, inputs: Mapping[str, str], changed: Mapping[str, str]) -> bool:
        """Whether a secret is among the inputs, or in the name, content or link text of a path that it changed."""
        texts = [*inputs, *inputs.values(), *changed]
        for on_host in changed.values():
            if os.path.islink(on_host):
                texts.append(os.readlink(on_host))
            elif is_plain_file(on_host) and self._redactor.is_in_file(on_host):
                return True
        joined = "\n".join(texts)
        return self._redactor.output(joined) != joined

    def trim(self) -> None:
        self._cache.trim(self._policy.cache_size)

    @cached_property
    def _cache(self) -> ScriptCache:
        return ScriptCache(load_key())
