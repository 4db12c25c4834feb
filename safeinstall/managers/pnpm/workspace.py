"""pnpm's file of workspaces and settings, and the project's code that it names."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any

from safeinstall.core.identity.manager_code import ManagerCode
from safeinstall.core.manifest import table
from safeinstall.managers.stubbed.documents import Table, read_text, tables_in, texts_in
from safeinstall.managers.stubbed.local_packages import find_workspaces

WORKSPACE_FILE = "pnpm-workspace.yaml"
LOCKFILE = "pnpm-lock.yaml"

_DEFAULT_PNPMFILES = (".pnpmfile.mjs", ".pnpmfile.cjs")


def workspaces_of(root: str, workspace: Table) -> list[str]:
    return find_workspaces(root, texts_in(workspace.get("packages")))


def dashed(key: str) -> str:
    """Return a setting's name as an .npmrc has it: `nodeLinker` as `node-linker`."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", key).replace("_", "-").lower()


def pnpmfiles(root: str, named: object) -> list[str]:
    """Return the real files that pnpm may load, given its `pnpmfile` settings."""
    paths = [os.path.normpath(os.path.join(root, name)) for name in (*texts_in(named), *_DEFAULT_PNPMFILES)]
    return [path for path in dict.fromkeys(paths) if "\0" not in path and os.path.isfile(path)]


def code_of_config_dependencies(root: str, dependencies: Mapping[str, Any]) -> list[ManagerCode]:
    """Return each by its hashes: that in its spec, or those in the lockfile's first document."""
    if not dependencies:
        return []
    documents = tables_in(read_text(f"{root}/{LOCKFILE}", shown_as=LOCKFILE) or "", shown_as=LOCKFILE)
    locked = table(documents[0], "packages") if len(documents) > 1 else {}
    code = []
    for name, spec in dependencies.items():
        content = json.dumps([spec, locked], sort_keys=True).encode()
        code.append(ManagerCode.of(f"configDependencies/{name}", content))
    return code
