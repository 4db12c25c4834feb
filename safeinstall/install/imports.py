"""Import probes: loading each new package once in the sandbox, to see what it does before it is ever called."""

import os
import shlex
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import cache, partial

from safeinstall.core.manifest import read_json, table
from safeinstall.core.stage.tree import is_folder, is_plain_path
from safeinstall.install.context import Context
from safeinstall.install.script import Scripts
from safeinstall.install.script_types import IMPORT_EVENT, Reply, Request
from safeinstall.install.toolchain import JS
from safeinstall.managers.npm.identity import folder_name
from safeinstall.policy.findings import Finding, Grant

_NEEDS = ("dependencies", "optionalDependencies", "peerDependencies")
_HARMLESS = ("hidden-file", "dropped-write")  # A library looks for its configuration and keeps caches.


def probe_imports(context: Context, scripts: Scripts) -> None:
    _Probes(context).run(scripts)


class _Probes:
    """Importing a package loads its dependencies too. They go first, so that each answers for what it does."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._manifest = cache(lambda path: read_json(f"{context.on_host(path)}/package.json", follow=False))
        self._needs = cache(lambda path: list(self._dependencies(path)))
        self._did: dict[str, set[tuple[str, str]]] = {}  # The rule and subject of each package's findings.

    def run(self, scripts: Scripts) -> None:
        context = self._context
        wanted = {path for path in context.packages.unpacked if self._has_entry(path) and not self._is_excepted(path)}
        # One with an exception is imported only to learn what its dependents are not to be blamed for.
        paths = wanted | {path for path in self._reach(wanted) if self._is_excepted(path) and self._has_entry(path)}
        reach = {path: self._reach([path]) for path in sorted(paths)}
        context.progress.step(f"importing {len(paths)} packages")
        started: dict[str, Future[Reply]] = {}

        def probe(path: str, after: list[Future[Reply]]) -> Reply:
            wait(after)
            return scripts.run(self._request(path))

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            try:
                for path in sorted(reach, key=lambda path: len(reach[path])):
                    started[path] = pool.submit(probe, path, [started[each] for each in reach[path] if each in started])
                for future in started.values():
                    future.result()
            except BaseException:
                context.ledger.stop.set()
                raise

    def _dependencies(self, path: str) -> Iterator[str]:
        """Where Node would find each."""
        for name in {name for field in _NEEDS for name in table(self._manifest(path), field)}:
            folder = path
            while len(folder) > 1 and f"{folder}/node_modules/{name}" not in self._context.packages.by_path:
                folder = os.path.dirname(folder)
            if len(folder) > 1:
                yield f"{folder}/node_modules/{name}"

    def _reach(self, paths: Iterable[str]) -> set[str]:
        """These and all that they depend on."""
        found, fresh = set(paths), set(paths)
        while fresh := {each for path in fresh for each in self._needs(path)} - found:
            found |= fresh
        return found

    def _has_entry(self, path: str) -> bool:
        packages, host = self._context.packages, self._context.on_host(path)
        if path not in packages.by_path or packages.checkout_of(path) or not is_folder(host) or not is_plain_path(host):
            return False
        named = self._manifest(path).get("main") or self._manifest(path).get("exports")
        return bool(named) or any(os.path.exists(f"{host}/index.{kind}") for kind in ("js", "node"))

    def _is_excepted(self, path: str) -> bool:
        return "imports" in self._context.policy.grants_for(self._context.packages.by_path[path]).trust

    def _request(self, path: str) -> Request:
        context = self._context
        dependent = path.rpartition("/node_modules/")[0]
        entries = "many" if self._manifest(path).get("exports") else "one"
        command = shlex.join(["exec", "node", f"{JS}/import.js", folder_name(path), dependent, entries])
        env = {"INIT_CWD": context.layout.project or path}
        return Request(context.packages.by_path[path], path, IMPORT_EVENT, command, env, partial(self._sift, path))

    def _sift(self, path: str, findings: list[Finding]) -> list[Finding]:
        theirs = {mark for each in self._reach([path]) for mark in self._did.get(each, ())}
        own = [each for each in findings if each.rule not in _HARMLESS and (each.rule, each.subject) not in theirs]
        self._did[path] = {(each.rule, each.subject) for each in own}
        if self._is_excepted(path):
            return [each for each in own if each.action == "error"]
        # Granting the host or path itself would open it to the package's install scripts.
        return [replace(each, grant=Grant("trust", "imports")) if each.grant else each for each in own]
