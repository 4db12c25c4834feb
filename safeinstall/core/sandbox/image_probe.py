"""Runs inside an image, on any Python from 3.8, and prints as JSON what we need to know of it."""

import _ctypes  # noqa: F401  The launcher needs it.
import glob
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


def program_names(folders: "list[str]") -> "dict[str, list[str]]":
    """Return the names in these folders that lead to each file, by links of either kind."""
    by_inode: dict[tuple[int, int], set[str]] = {}
    by_file = {}
    for folder in filter(os.path.isabs, folders):
        for path in glob.glob(f"{glob.escape(folder)}/*"):
            if os.path.isfile(path):
                status = os.stat(path)
                names = by_inode.setdefault((status.st_dev, status.st_ino), set())
                names.add(os.path.basename(path))
                by_file[os.path.realpath(path)] = names
    return {file: sorted(names) for file, names in by_file.items()}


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
        "program_names": program_names(os.get_exec_path()),
    }
    print(json.dumps(facts))


if __name__ == "__main__":
    main()
