"""Asking the registries what the gate wants to know. npm's libraries do that, in a sandbox of their own."""

import json
import os
import socket
from collections.abc import Iterable

from safeinstall.core.access.manager import ManagerNeeds
from safeinstall.core.access.plan import PathRule
from safeinstall.core.access.tools import HOOK_FOLDER
from safeinstall.core.gateway.service import PROXY_URL
from safeinstall.errors import ManagerError
from safeinstall.managers.fields import Fields
from safeinstall.managers.interface import BuildAnswers, BuildQuery, StagedProject
from safeinstall.managers.npm import environment
from safeinstall.managers.npm.broker import BROKER_PORT
from safeinstall.managers.npm.certificates import certificates_for_sandbox
from safeinstall.managers.npm.locate import JS_DIR
from safeinstall.managers.npm.messages import parse_answers, query_json
from safeinstall.managers.npm.sandboxed import node_flags_for
from safeinstall.managers.stubbed.dialect import Dialect
from safeinstall.managers.stubbed.own_cache import project_cache
from safeinstall.releases.checks import ReleaseQuery, WantedHistory
from safeinstall.releases.history import History

_NPM = "/run/safeinstall/npm"
_CACHE = "/run/safeinstall/cache/metadata"


class RegistryClient:
    """One for each install. It asks for no history twice."""

    def __init__(self, manager: str, dialect: Dialect, stage: StagedProject) -> None:
        self._manager = manager
        self._dialect = dialect
        self._stage = stage
        self._histories: dict[tuple[str, str], History] = {}
        self._asked: set[WantedHistory] = set()

    def histories(self, wanted: Iterable[WantedHistory]) -> list[History]:
        """Return those that can be had, and any that were fetched before."""
        return list(self._find_out(BuildQuery(ReleaseQuery(), ()), wanted).histories)

    def answer(self, query: BuildQuery) -> BuildAnswers:
        needed = [question for question in query.tarballs if question.is_needed]
        return self._find_out(query._replace(tarballs=needed), query.releases.wanted())

    def _find_out(self, query: BuildQuery, wanted: Iterable[WantedHistory]) -> BuildAnswers:
        missing = [each for each in wanted if each not in self._asked]
        self._asked.update(missing)
        answers = BuildAnswers((), (), ())
        if missing or query.tarballs or query.namesakes:
            answers = self._ask(query_json(query, missing))
        for history in answers.histories:
            self._histories[history.name, history.release.version] = history
        return answers._replace(histories=list(self._histories.values()))

    def _ask(self, query: dict[str, object]) -> BuildAnswers:
        npm, stage = self._dialect.npm, self._stage
        cache = f"{project_cache(self._manager, stage.layout.root)}/packuments"
        os.makedirs(cache, exist_ok=True)
        certificates = certificates_for_sandbox(npm)
        job = {"npm": _NPM, "query": query, "options": self._options() | certificates.settings}
        rules = (
            PathRule(HOOK_FOLDER, "readable", JS_DIR),
            PathRule(_NPM, "readable", npm.npm.root),
            PathRule(_CACHE, "writable", cache),
        )
        files = {**certificates.files, "job.json": json.dumps(job).encode()}
        needs = ManagerNeeds(rules, files, environment.for_npm(npm.npm.env) | certificates.variables, BROKER_PORT)
        argv = [stage.system.node, *node_flags_for(npm), f"{HOOK_FOLDER}/ask-registries.js"]
        ended = stage.run_aside(argv, needs, socket.socket.close, copy=None)
        try:
            return parse_answers(Fields(json.loads(ended.stdout)))
        except ValueError:
            if stage.cancel.is_set() and ended.code:
                return BuildAnswers((), (), ())  # Missing answers are never taken for good ones.
            cause = f"npm {npm.version}'s libraries could not ask the registry (exit code {ended.code})."
            raise ManagerError(cause, "Reinstall npm, or switch to another version of it.") from None

    def _options(self) -> dict[str, object]:
        """Return the settings as npm hands them to its libraries."""
        npm = self._dialect.npm
        registries = self._dialect.registries()
        authorities = npm.authorities.configured().decode(errors="replace")
        return {
            **npm.config.scoped,
            **{f"{scope}:registry": address for scope, address in registries.by_scope.items()},
            "registry": registries.default,
            "cache": _CACHE,
            "offline": self._dialect.is_offline,
            "proxy": PROXY_URL,
            "strictSSL": npm.settings["strict-ssl"] is not False,
            "ca": authorities or None,
        }
