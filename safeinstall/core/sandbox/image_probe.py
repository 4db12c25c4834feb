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
    """Return the text of every symbolic link in the image, by its path."""
    found = {}
    for folder, folders, files in os.walk("/"):
        if folder == "/":
            folders[:] = set(folders) - {"proc", "sys", "dev"}
        for name in (*folders, *files):
            path = os.path.join(folder, name)
            if os.path.islink(path):
                found[path] = os.readlink(path)
    return found


def describe_node() -> "dict[str, str]":
    """Return the fields of a spec.Node for the image's Node."""
    node: dict[str, str] = json.loads(subprocess.check_output(["node", "-p", ASK_NODE]))
    prefix = os.path.dirname(os.path.dirname(node["path"]))
    node["headers"] = ""
    if os.path.exists(f"{prefix}/include/node/node.h"):
        node["headers"] = prefix
    return node


def python_env() -> "dict[str, str]":
    """Return those of the image's variables that its Python may need in order to start."""
    if "LD_LIBRARY_PATH" in os.environ:
        return {"LD_LIBRARY_PATH": os.environ["LD_LIBRARY_PATH"]}
    return {}


def main() -> None:
    if not shutil.which("node"):
        sys.exit("it has no node")
    strace = shutil.which("strace")
    facts = {
        "node": describe_node(),
        "python": os.path.realpath(sys.executable),
        "python_env": python_env(),
        "strace": strace,
        "strace_banner": subprocess.check_output([strace, "-V"], text=True) if strace else "",
        "path": os.environ["PATH"],
        "links": links(),
    }
    print(json.dumps(facts))


if __name__ == "__main__":
    main()
