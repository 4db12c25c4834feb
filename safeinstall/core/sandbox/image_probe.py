"""Runs inside an image, on any Python from 3.8, and prints as JSON what we need to know of it."""

import _ctypes  # noqa: F401  The launcher needs it.
import json
import os
import shutil
import subprocess
import sys

ASK_NODE = """JSON.stringify({
  path: process.execPath, version: process.versions.node, abi: process.versions.modules,
  platform: process.platform, arch: process.arch,
  glibc: process.report.getReport().header.glibcVersionRuntime || "",
})"""


def links() -> "dict[str, str]":
    found = {}
    for folder, folders, files in os.walk("/"):
        if folder == "/":
            folders[:] = set(folders) - {"proc", "sys", "dev"}
        for name in (*folders, *files):
            if os.path.islink(path := os.path.join(folder, name)):
                found[path] = os.readlink(path)
    return found


def main() -> None:
    missing = [tool for tool in ("node", "strace") if not shutil.which(tool)]
    if missing:
        sys.exit(f"it has no {' and no '.join(missing)}")
    node = json.loads(subprocess.check_output(["node", "-p", ASK_NODE]))
    prefix = os.path.dirname(os.path.dirname(node["path"]))
    node["headers"] = prefix if os.path.exists(f"{prefix}/include/node/node.h") else ""
    facts = {
        "node": node,
        "python": os.path.realpath(sys.executable),
        "strace": shutil.which("strace"),
        "path": os.environ["PATH"],
        "links": links(),
    }
    print(json.dumps(facts))


if __name__ == "__main__":
    main()
