"""What one script is told, and what the rules are told about it."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from safeinstall.core.gateway.service import PROXY_PORT
from safeinstall.core.manifest import bins_of, table
from safeinstall.files import is_within
from safeinstall.install.context import Context
from safeinstall.install.script_types import Request
from safeinstall.install.toolchain import JS, Toolchain
from safeinstall.install.view import View
from safeinstall.managers.npm import environment
from safeinstall.managers.npm.nested import NpmHabits
from safeinstall.policy.knowledge import knowledge, matches
from safeinstall.policy.match import split_host
from safeinstall.policy.model import Grants
from safeinstall.rules.facts import ScriptFacts


def scene_for(
    context: Context, toolchain: Toolchain, request: Request, grants: Grants, view: View, manifest: Mapping[str, Any]
) -> ScriptFacts:
    repository = context.layout.repository

    def is_blanked(path: str) -> bool:
        return repository.has_login if repository and path == repository.config else path in context.stage.withheld

    def is_hidden(path: str) -> bool:
        if request.is_project and is_within(path, view.folder):
            return False  # The project's own scripts see the stage, where a missing file is one that a script removed.
        # Tools ask after their own dot folders by habit, and make them if need be.
        is_dotted = "/." in "/" + context.layout.places.short(path)
        return os.path.isfile(path) or (os.path.isdir(path) and not is_dotted)

    return ScriptFacts(
        package=request.package,
        event=request.event,
        command=request.command,
        folder=view.folder,
        places=replace(context.layout.places, modules=view.modules),
        toolchain=toolchain.folders,
        grants=view.grants,
        deny=context.policy.deny,
        dependencies=frozenset({*table(manifest, "dependencies"), *table(manifest, "optionalDependencies")}),
        bins=bins_of(manifest),
        owner=context.packages.owner,
        is_hidden=is_hidden,
        missed_program=toolchain.missed_program,
        is_blanked=is_blanked,
        has_decoy=context.decoys.in_text,
        manager=NpmHabits(context.invocation.words, context.invocation.valued_options),
    )


def variables_for(
    context: Context, toolchain: Toolchain, request: Request, grants: Grants, manifest: Mapping[str, Any]
) -> dict[str, str]:
    """All but the decoys, which differ from run to run."""
    env = {"JOBS": environment.parallel_jobs(context.policy.limits.memory), **knowledge().fixed_variables}
    env |= environment.for_script(context.invocation, request.env, granted=grants.env, denied=context.policy.deny.env)
    env |= toolchain.variables(grants, request.env)
    if (table(manifest, "optionalDependencies") or grants.hosts or grants.write) and not request.is_project:
        env["NODE_OPTIONS"] = f"--require {JS}/across-mounts.js {env.get('NODE_OPTIONS', '')}".strip()
    if any(map(_needs_proxy, grants.hosts)):
        env |= dict.fromkeys(
            ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), f"http://127.0.0.1:{PROXY_PORT}"
        )
    return env


def decoy_variables(context: Context, grants: Grants) -> dict[str, str]:
    """A granted variable that the user has not set must be unset, not made up."""
    # Downloaders send their token to GitHub, which would turn a made-up one away.
    spared = (*grants.env, *(["GITHUB_TOKEN"] if grants.hosts else []))
    return {name: value for name, value in context.decoys.variables().items() if not matches(name, spared)}


def _needs_proxy(pattern: str) -> bool:
    """The gateway catches connections to names and to loopback. A bare address can only be asked for."""
    host = split_host(pattern)[0]
    return (":" in host and host != "::1") or (
        re.fullmatch(r"[\d.]+", host) is not None and not host.startswith("127.")
    )
