"""The parts of the host that a bubblewrap sandbox shows: the toolchain, and nothing of the user's."""

import glob
import os
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from safeinstall.core.sandbox.backend import OWN_FILES, STANDARD_PATH
from safeinstall.core.sandbox.spec import Mount, Node
from safeinstall.files import is_within

# These run with capabilities, so they lie where none of the caller's mounts can cover them.
PYTHON = f"{OWN_FILES}/python/bin/python3"
STRACE = f"{OWN_FILES}/strace/bin/strace"
_PYTHON_LIB = f"{OWN_FILES}/python/{sys.platlibdir}"
_STRACE_LIB = f"{OWN_FILES}/strace/lib"

_PROGRAM_PREFIXES = ("", "/usr", "/usr/local")
# Named one by one: people keep projects in /usr/src, and registries' tokens in /usr/etc and /usr/local/etc.
_PROGRAM_FOLDERS = ("bin", "sbin", "lib", "lib32", "lib64", "libx32", "libexec", "include", "share")
_SHOWN = (
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/os-release",
    "/etc/alpine-release",
    "/etc/debian_version",
    "/etc/protocols",
    "/etc/services",
    "/etc/ssl/certs",
    "/etc/ssl/cert.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ca-certificates/extracted",
    "/etc/pki/ca-trust/extracted",
    "/etc/pki/tls/cert.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/crypto-policies",
    "/var/lib/ca-certificates",
    "/sys/devices/system/cpu",
)
_SHOWN_PATTERNS = ("/usr/*-linux-*", "/etc/ld-musl-*.path")
# Package stores, whose programs name their loader and libraries by absolute path.
# A program whose path holds the key needs these folders, below what comes before the key.
_STORES = {"/nix/store/": ("nix/store",), "/gnu/store/": ("gnu/store",), "/Cellar/": ("Cellar", "opt", "lib")}
# conda's Node shares these libraries, so their headers lie beside include/node. Here is where node-gyp looks.
_DEPENDENCY_HEADERS = {
    "uv.h": "uv/include",
    "uv": "uv/include",
    "zlib.h": "zlib",
    "zconf.h": "zlib",
    "openssl": "openssl/openssl/include",
}
_DEVICE_LINKS = {
    "/dev/fd": "/proc/self/fd",
    "/dev/stdin": "/proc/self/fd/0",
    "/dev/stdout": "/proc/self/fd/1",
    "/dev/stderr": "/proc/self/fd/2",
}


@dataclass(frozen=True, slots=True)
class HostSystem:
    """The system that a bubblewrap sandbox shows."""

    mounts: tuple[Mount, ...]
    links: dict[str, str]  # Each one's path, and its text.
    search_path: tuple[str, ...]
    python: str  # Our own interpreter, on the host.
    python_env: dict[str, str]  # What it needs, to run from where it is mounted.


@dataclass(frozen=True, slots=True)
class _ShownPaths:
    """The files and folders that are mounted at their own path."""

    paths: list[str]

    def cover(self, path: str) -> bool:
        """Return whether the sandbox sees `path` through one of them."""
        return any(is_within(path, shown) for shown in self.paths)


def survey(node: Node, strace: str | None) -> HostSystem:
    """Return what a sandbox needs of this host to compile, and to run Node, our Python and any strace."""
    python = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
    real_paths = []
    link_paths = []
    for path in _system_paths(filter(None, [node.path, python, strace, find_program("sh")])):
        if os.path.islink(path):
            link_paths.append(path)
        else:
            real_paths.append(path)
    shown = _ShownPaths(real_paths)

    mounts = [Mount(Path(path), path) for path in real_paths]
    links = dict(_DEVICE_LINKS)
    for path in link_paths:
        destination = os.path.realpath(path)
        if shown.cover(destination):
            links[path] = destination
        else:
            mounts.append(Mount(Path(destination), path))
    mounts += _node_mounts(node, shown)
    mounts += _blanked_settings(node, shown)
    mounts += _python_mounts(python, shown)
    if strace:
        mounts += _strace_mounts(strace, shown)

    python_env = {}
    if not shown.cover(python):
        python_env["LD_LIBRARY_PATH"] = _PYTHON_LIB
    return HostSystem(tuple(mounts), links, _search_path(node, shown), python, python_env)


def find_program(name: str, folders: Iterable[str] | None = None) -> str | None:
    """Return the file behind a program on the standard PATH, or in the first of `folders` that has it."""
    for folder in folders or STANDARD_PATH:
        path = f"{folder}/{name}"
        if os.access(path, os.X_OK):
            return os.path.realpath(path)
    return None


def _system_paths(programs: Iterable[str]) -> list[str]:
    """Return those of the standard paths that exist here, and the package stores that `programs` come from."""
    paths = []
    for prefix in _PROGRAM_PREFIXES:
        for name in _PROGRAM_FOLDERS:
            paths.append(f"{prefix}/{name}")
    paths += _SHOWN
    for pattern in _SHOWN_PATTERNS:
        paths += glob.glob(pattern)
    stores = set()
    for program in programs:
        stores.update(_store_folders(program))
    paths += sorted(stores)
    return [path for path in paths if os.path.exists(path)]


def _store_folders(program: str) -> list[str]:
    """Return the folders of the package store that `program` lies in, if any."""
    found = []
    for marker, folders in _STORES.items():
        if marker in program:
            prefix, _, _ = program.partition(marker)
            for folder in folders:
                found.append(f"{prefix}/{folder}")
    return found


def _node_mounts(node: Node, shown: _ShownPaths) -> list[Mount]:
    """Return mounts for Node's binary, headers and libraries, where the system does not hold them already."""
    paths = [node.path]
    if node.headers:
        paths.append(f"{node.headers}/include/node")
    if not is_within(node.path, "/usr/bin"):
        paths += _libraries(node.path)
    mounts = []
    for path in paths:
        if not shown.cover(os.path.realpath(path)):
            mounts.append(Mount(Path(path), path))
    if node.headers and not shown.cover(f"{node.headers}/include"):
        mounts += _unbundled_headers(node.headers)
    return mounts


def _unbundled_headers(prefix: str) -> list[Mount]:
    """Return mounts that put the headers of Node's shared dependencies where node-gyp looks for them."""
    mounts = []
    for name, folder in _DEPENDENCY_HEADERS.items():
        source = Path(prefix, "include", name)
        bundled = Path(prefix, "include/node", name)
        if source.exists() and not bundled.exists():
            mounts.append(Mount(source, f"{prefix}/deps/{folder}/{name}"))
    return mounts


def _blanked_settings(node: Node, shown: _ShownPaths) -> list[Mount]:
    """Return mounts that blank the files in the `etc` of Node's prefix, if the system would show that folder.

    A package manager keeps its global settings there, which may hold tokens.
    """
    etc = Path(node.path).parent.parent / "etc"
    if not shown.cover(str(etc)):
        return []
    mounts = []
    for file in sorted(etc.glob("*")):
        if file.is_file():
            mounts.append(Mount(Path(os.devnull), os.path.realpath(file)))
    return mounts


def _python_mounts(python: str, shown: _ShownPaths) -> list[Mount]:
    """Return mounts for the launcher's Python, with its libraries."""
    python_lib = Path(sys.base_prefix, sys.platlibdir)
    mounts = [Mount(Path(python), PYTHON), Mount(python_lib, _PYTHON_LIB)]
    if not shown.cover(python):
        # Its loader may search the real path too, which could otherwise lie in a home that scripts write.
        mounts.append(Mount(python_lib, str(python_lib)))
    return mounts


def _strace_mounts(strace: str, shown: _ShownPaths) -> list[Mount]:
    mounts = [Mount(Path(strace), STRACE)]
    if not shown.cover(strace):
        for library in _libraries(strace):
            if not shown.cover(os.path.realpath(library)):
                mounts.append(Mount(Path(library), f"{_STRACE_LIB}/{os.path.basename(library)}"))
    return mounts


def _search_path(node: Node, shown: _ShownPaths) -> tuple[str, ...]:
    """Return the folders of a PATH on which the sandbox finds this Node, a Python and the usual tools."""
    folders = list(STANDARD_PATH)
    if find_program("mkdir") is None:  # NixOS and Guix have only `sh` and `env` there.
        folders += _shown_folders_of_users_path(shown)
    system_python = find_program("python3", folders)
    if find_program("node", folders) != node.path:
        folders.insert(0, os.path.dirname(node.path))
    if system_python is None or not shown.cover(system_python):
        folders.append(os.path.dirname(PYTHON))
    return tuple(dict.fromkeys(folders))


def _shown_folders_of_users_path(shown: _ShownPaths) -> list[str]:
    """Return the real path of each folder on the user's PATH that the sandbox sees, such as a profile in a store."""
    folders = []
    for folder in filter(os.path.isabs, os.get_exec_path()):
        real_folder = os.path.realpath(folder)
        if shown.cover(real_folder):
            folders.append(real_folder)
    return folders


def _libraries(program: str) -> list[str]:
    """Return the shared libraries of one of the user's own programs, as glibc's loader finds them."""
    listing = subprocess.run(
        [program, "--version"],
        env={"LD_TRACE_LOADED_OBJECTS": "1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    ).stdout
    libraries = []
    for line in os.fsdecode(listing).splitlines():
        # "\tlibuv.so.1 => /opt/conda/bin/../lib/libuv.so.1 (0x00007f...)"
        before_address, _, _ = line.rpartition(" (")
        path = before_address.split(" => ")[-1].strip()
        if path.startswith("/"):
            libraries.append(os.path.normpath(path))
    return libraries
