"""The parts of the host that a bubblewrap sandbox shows: the toolchain, and nothing of the user's."""

import glob
import os
import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from safeinstall.core.sandbox.backend import OWN, STANDARD_PATH
from safeinstall.core.sandbox.spec import Mount, Node
from safeinstall.files import is_within

PYTHON = f"{OWN}/python/bin/python3"
STRACE = f"{OWN}/strace/bin/strace"
_PYTHON_LIB = f"{OWN}/python/{sys.platlibdir}"

_PROGRAM_FOLDERS = ("bin", "sbin", "lib", "lib32", "lib64", "libx32", "libexec", "include", "share")
# Named one by one: people keep projects in /usr/src, and npm's tokens in /usr/etc and /usr/local/etc.
_SHOWN = (
    *(f"{prefix}/{name}" for prefix in ("", "/usr", "/usr/local") for name in _PROGRAM_FOLDERS),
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
class System:
    mounts: tuple[Mount, ...]
    links: dict[str, str]  # Each one's path, and its text.
    path: tuple[str, ...]
    python_env: dict[str, str]  # What our own interpreter needs, to run from where it is mounted.


def survey(node: Node, strace: str) -> System:
    python = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
    shown = [*_SHOWN, *(path for pattern in _SHOWN_PATTERNS for path in glob.glob(pattern))]
    shown += {store for program in (node.path, python, strace) for store in _stores(program)}
    shown = [path for path in shown if os.path.exists(path)]
    real = [path for path in shown if not os.path.islink(path)]

    def visible(path: str) -> bool:
        return any(is_within(path, folder) for folder in real)

    links = dict(_DEVICE_LINKS)
    mounts = [Mount(Path(path), path) for path in real]
    for path in filter(os.path.islink, shown):
        if visible(destination := os.path.realpath(path)):
            links[path] = destination
        else:
            mounts.append(Mount(Path(destination), path))

    node_files = [node.path, *([f"{node.headers}/include/node"] if node.headers else [])]
    if not is_within(node.path, "/usr/bin"):
        node_files += _libraries(node.path)
    mounts += [Mount(Path(path), path) for path in node_files if not visible(os.path.realpath(path))]
    if node.headers and not visible(f"{node.headers}/include"):
        mounts += _unbundled_headers(node.headers)
    npmrc = Path(node.path).parent.parent / "etc/npmrc"
    if visible(str(npmrc)) and npmrc.is_file():
        mounts.append(Mount(Path(os.devnull), os.path.realpath(npmrc)))

    mounts += _supervisors(python, strace, visible)

    search = list(STANDARD_PATH)
    if find("node") != node.path:
        search.insert(0, os.path.dirname(node.path))
    if not visible(find("python3")):
        search.append(os.path.dirname(PYTHON))
    if not find("sh"):  # NixOS has no /bin to speak of.
        search += [path for path in map(os.path.realpath, os.get_exec_path()) if visible(path)]
    python_env = {} if visible(python) else {"LD_LIBRARY_PATH": _PYTHON_LIB}
    return System(tuple(mounts), links, tuple(search), python_env)


def _supervisors(python: str, strace: str, visible: Callable[[str], bool]) -> Iterable[Mount]:
    """These two run with capabilities, so they go where none of the caller's mounts can cover them."""
    lib = Path(sys.base_prefix, sys.platlibdir)
    yield from (Mount(Path(python), PYTHON), Mount(lib, _PYTHON_LIB), Mount(Path(strace), STRACE))
    if not visible(python):
        # Its loader may search the real path too, which could otherwise lie in a home that scripts write.
        yield Mount(lib, str(lib))
    if not visible(strace):
        for library in map(Path, _libraries(strace)):
            if not visible(str(library.resolve())):
                yield Mount(library, f"{OWN}/strace/lib/{library.name}")


def find(program: str) -> str:
    """The file behind a program on the standard PATH, or ""."""
    candidates = (f"{folder}/{program}" for folder in STANDARD_PATH)
    return next((os.path.realpath(path) for path in candidates if os.access(path, os.X_OK)), "")


def _unbundled_headers(prefix: str) -> Iterable[Mount]:
    for name, folder in _DEPENDENCY_HEADERS.items():
        source = Path(prefix, "include", name)
        if source.exists() and not Path(prefix, "include/node", name).exists():
            yield Mount(source, f"{prefix}/deps/{folder}/{name}")


def _stores(program: str) -> Iterable[str]:
    for marker, folders in _STORES.items():
        prefix, found, _ = program.partition(marker)
        if found:
            yield from (f"{prefix}/{folder}" for folder in folders)


def _libraries(program: str) -> list[str]:
    """The shared libraries of one of the user's own programs, as glibc's loader finds them."""
    listing = subprocess.run(
        [program, "--version"],
        env={"LD_TRACE_LOADED_OBJECTS": "1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    ).stdout
    # "\tlibuv.so.1 => /opt/conda/bin/../lib/libuv.so.1 (0x00007f...)"
    paths = (line.rpartition(" (")[0].split(" => ")[-1].strip() for line in os.fsdecode(listing).splitlines())
    return [os.path.normpath(path) for path in paths if path.startswith("/")]
