"""Import probes: loading each new package once in the sandbox, to see what it does before it is ever called."""

import os
import shlex
from concurrent.futures import ThreadPoolExecutor

from safeinstall.install.context import Context
from safeinstall.install.script import Scripts
from safeinstall.install.script_types import IMPORT_EVENT, Request
from safeinstall.install.toolchain import JS
from safeinstall.npm.identity import folder_name
from safeinstall.npm.lockfile import read_json
from safeinstall.project.tree import is_folder, is_plain_path


def probe_imports(context: Context, scripts: Scripts) -> None:
    requests = [request for path in sorted(context.packages.unpacked) if (request := _request(context, path))]
    context.progress.step(f"importing {len(requests)} packages")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        try:
            for _ in pool.map(scripts.run, requests):
                pass
        except BaseException:
            context.ledger.stop.set()
            raise


def _request(context: Context, path: str) -> Request | None:
    package = context.packages.by_path.get(path)
    host = context.on_host(path)
    if not package or context.packages.checkout_of(path) or not is_folder(host) or not is_plain_path(host):
        return None
    manifest = read_json(f"{host}/package.json", follow=False)
    has_entry = (
        manifest.get("main")
        or manifest.get("exports")
        or any(os.path.exists(f"{host}/index.{kind}") for kind in ("js", "node"))
    )
    if not has_entry or "imports" in context.policy.grants_for(package).trust:
        return None
    command = shlex.join(["exec", "node", f"{JS}/import.js", folder_name(path), path.rpartition("/node_modules/")[0]])
    return Request(package, path, IMPORT_EVENT, command, {"INIT_CWD": context.layout.project or path})
