"""Real Docker and Podman engines for the tests, with an image that needs no registry.

    python -m tests.support.engines install|start|stop

An engine that already works is used as it is. Otherwise a private one starts, in a network namespace of its
own, and stays until `stop`. Its images are kept for the next start.
"""

import fcntl
import functools
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import zlib
from contextlib import contextmanager, suppress
from pathlib import Path

from safeinstall.core.sandbox import engine, images
from safeinstall.core.sandbox.spec import Node
from safeinstall.errors import SandboxError
from tests.support.processes import wait_until

HOST_VARIABLES = {"docker": "DOCKER_HOST", "podman": "CONTAINER_HOST"}
STATE = Path(f"/var/tmp/safeinstall-engines-{os.getuid()}")  # Short, for it holds sockets.
SOCKET_GROUP = 64917  # Nobody's. A test gives it to the ordinary user that it runs as.
PACKAGES = ("docker.io", "podman", "runc", "uidmap")
IMAGE_PACKAGES = (
    *("bash", "coreutils", "curl", "dash", "diffutils", "findutils", "g++", "git", "grep", "gzip"),
    *("libc-bin", "libseccomp2", "make", "mawk", "procps", "python3", "sed", "strace", "tar", "util-linux"),
)
PACKAGES_TAG = f"{zlib.crc32(' '.join(IMAGE_PACKAGES).encode()):x}"  # So that an image of another list is not used.
# Chosen by update-alternatives, so no package lists them.
ALTERNATIVES = ("awk", "c++", "cc", "which")
# Manuals, this machine's settings, and npm: the user's own is the one that must run.
UNWANTED = re.compile(
    r"/usr/share/(doc|info|locale|man)/|/\.$|/etc/(?!alternatives|ld\.so|os-release|python)"
    r"|/usr/lib/node_modules/|/usr/bin/(npm|npx|corepack)$"
)
PODMAN_SETTINGS = """
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]  # For builds. Podman's own may pass the hard limit.
default_sysctls = ["net.ipv4.ping_group_range=0 0"]  # As distributions ship it.
[engine]
runtime = "runc"  # crun refuses a mix of cgroup versions.
cgroup_manager = "cgroupfs"
events_logger = "file"
"""


def engine_env(name: str) -> dict[str, str]:
    """The variables that make safeinstall use this backend, whatever HOME is."""
    return {} if name not in HOST_VARIABLES else dict(_prepared(name))


def base_image() -> str:
    """A base that has all that the Containerfile wants. `engine_env` puts it in the engine."""
    if not shutil.which("dpkg-query"):
        return images.default_base(host_node())
    return f"localhost/safeinstall-test-base:{host_node().version}-{PACKAGES_TAG}"


def connect(name: str) -> engine.Engine:
    return engine.connect_to(name, engine_env(name)[HOST_VARIABLES[name]].removeprefix("unix://"))


@functools.cache
def host_node() -> Node:
    from safeinstall.managers.known import open_manager

    return open_manager(["npm"], os.environ).project().command.node


@functools.cache
def _prepared(name: str) -> dict[str, str]:
    image = f"localhost/safeinstall-test:{host_node().version}-{PACKAGES_TAG}"
    with _locked(name):
        path = _working_socket(name) or start_private(name, STATE / name)
        client = engine.connect_to(name, path)
        if base_image().startswith("localhost/") and not images.find(client, base_image()):
            _import_base(client)
        if not images.find(client, image):
            built = images.build_unnamed(client, base_image(), lambda line: None)
            client.api.tag(built, *image.split(":"))
    return {
        "SAFEINSTALL_BACKEND": name,
        HOST_VARIABLES[name]: f"unix://{path}",
        "SAFEINSTALL_IMAGE": image,
        "SAFEINSTALL_BASE_IMAGE": base_image(),
    }


@contextmanager
def _locked(name: str):
    STATE.mkdir(exist_ok=True)
    assert STATE.lstat().st_uid == os.getuid(), f"{STATE} belongs to somebody else"
    STATE.chmod(0o755)
    with (STATE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _working_socket(name: str) -> str:
    with suppress(SandboxError):
        if (path := engine.find_socket(name)) and engine.listening(path):
            return path
    return ""


def start_private(name: str, folder: Path) -> str:
    """Start an engine that keeps everything in `folder`, unless it runs already. Returns its socket."""
    path = folder / "sock"
    if engine.listening(str(path)):
        return str(path)
    folder.mkdir(exist_ok=True)
    folder.chmod(0o755)
    shutil.rmtree(folder / "run", ignore_errors=True)
    search = os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/sbin"])
    command = _docker_command(folder) if name == "docker" else _podman_command(folder)
    assert shutil.which(command[0], path=search), f"No {name}. Run `python -m tests.support.engines install`."
    if os.getuid() == 0:
        # Engines write under /run whatever their options say.
        own_run = 'mount -t tmpfs engine /run && exec "$@"'
        command = ["unshare", "--net", "--mount", "--propagation=slave", "sh", "-c", own_run, "sh", *command]
    else:
        assert name == "podman", "No Docker engine is running, and only root can start a private one."
    env = {"PATH": search, "HOME": str(folder), "CONTAINERS_CONF": str(folder / "settings")}
    with (folder / "log").open("w") as log:
        daemon = subprocess.Popen(
            command,
            env=env,
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    (folder / "leader").write_text(str(daemon.pid))
    wait_until(lambda: daemon.poll() is not None or engine.listening(str(path)))
    assert daemon.poll() is None, (folder / "log").read_text()
    daemon.returncode = 0  # It is meant to outlive us.
    engine.connect_to(name, str(path))
    if os.getuid() == 0:
        os.chown(path, 0, SOCKET_GROUP)
        path.chmod(0o660)
    return str(path)


def _docker_command(folder: Path) -> list[str]:
    (folder / "settings").write_text("{}")
    return [
        *("dockerd", f"--host=unix://{folder}/sock", f"--config-file={folder}/settings"),
        *(f"--data-root={folder}/data", f"--exec-root={folder}/run", f"--pidfile={folder}/run.pid"),
        *("--bridge=none", "--iptables=false", "--ip6tables=false", "--ip-forward=false", "--ip-masq=false"),
    ]


def _podman_command(folder: Path) -> list[str]:
    (folder / "settings").write_text(PODMAN_SETTINGS)
    return [
        *("podman", f"--root={folder}/data", f"--runroot={folder}/run", f"--tmpdir={folder}/run/tmp"),
        *("system", "service", "--time=0", f"unix://{folder}/sock"),
    ]


def stop_private(folder: Path) -> None:
    def ours() -> bool:
        with suppress(OSError):
            return bytes(folder) in Path(f"/proc/{pid}/cmdline").read_bytes()
        return False

    if (folder / "leader").exists():
        pid = int((folder / "leader").read_text())
        if ours():
            os.kill(pid, signal.SIGTERM)
            wait_until(lambda: not ours())


def _lines(*command: str) -> list[str]:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.splitlines()


def _with_dependencies(wanted: list[str]) -> set[str]:
    """Those of these packages that are installed, and the installed ones that they need."""
    needs = {}
    for line in _lines("dpkg-query", "-Wf", "${db:Status-Status}\t${Package}\t${Pre-Depends},${Depends}\n"):
        status, package, depends = line.split("\t")
        if status == "installed":
            needs[package] = re.findall(r"(?:^|[,|])\s*([a-z0-9][a-z0-9+.-]*)", depends)
    found = set()
    while wanted:
        if (package := wanted.pop()) in needs and package not in found:
            found.add(package)
            wanted += needs[package]
    return found


def _base_files() -> list[str]:
    """This machine's own toolchain and Node, which therefore suit it."""
    node = host_node()
    node_package = [line.partition(":")[0] for line in _lines("dpkg-query", "-S", node.path)]
    paths = _lines("dpkg-query", "-L", *_with_dependencies([*IMAGE_PACKAGES, *node_package]))
    paths += [f"{folder}/{name}" for folder in ("/usr/bin", "/etc/alternatives") for name in ALTERNATIVES]
    paths += ["/bin", "/sbin", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/os-release"]
    paths += [node.path, *re.findall(r"=> (/\S+)", "\n".join(_lines("ldd", node.path)))]
    paths += map(str, Path(node.headers, "include/node").rglob("*") if node.headers else ())
    # Packages list /bin/sh although /bin is a link to /usr/bin.
    real = {os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path)) for path in paths}
    real |= {os.path.realpath(path) for path in real if os.path.isfile(path)}
    return sorted(path for path in real if not UNWANTED.match(path) and os.access(path, os.R_OK))


def _import_base(client: engine.Engine) -> None:
    with tempfile.NamedTemporaryFile(dir=STATE) as archive:
        pack = ["tar", "-C/", "-cf", archive.name, "--no-recursion", "--owner=0", "--group=0", "-T-"]
        listing = "\n".join(path[1:] for path in _base_files() if path != "/")
        subprocess.run(pack, input=listing, text=True, check=True)
        search = f"{os.path.dirname(host_node().path)}:/usr/sbin:/usr/bin:/sbin:/bin"
        # Podman ignores `tag`, so the name is given in two steps.
        repository, tag = base_image().split(":")
        client.api.import_image(archive.name, repository=repository, changes=[f"ENV PATH={search}"])
        client.api.tag(repository, repository, tag)
        client.api.remove_image(f"{repository}:latest")


def install() -> None:
    """Debian's packages for whichever engine is missing, without starting the system's daemon."""
    have = {
        "docker.io": _working_socket("docker") or shutil.which("dockerd"),
        "podman": shutil.which("podman"),
    }
    have["runc"] = have["docker.io"] and shutil.which("runc")  # Docker's own packages conflict with this one.
    missing = [package for package in PACKAGES if not have.get(package, all(have.values()))]
    if not missing:
        return
    veto = Path("/usr/sbin/policy-rc.d")
    ours = not veto.exists()
    if ours:
        veto.write_text("#!/bin/sh\nexit 101\n")
        veto.chmod(0o755)
    try:
        env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        subprocess.run(["apt-get", "update", "-qq"], check=True, env=env)
        subprocess.run(["apt-get", "install", "-qqy", "--no-install-recommends", *missing], check=True, env=env)
    finally:
        if ours:
            veto.unlink()


def start() -> None:
    for name in HOST_VARIABLES:
        print(name, engine_env(name)[HOST_VARIABLES[name]])


def stop() -> None:
    for name in HOST_VARIABLES:
        with _locked(name):
            stop_private(STATE / name)


if __name__ == "__main__":
    steps = {step.__name__: step for step in (install, start, stop)}
    if len(sys.argv) != 2 or sys.argv[1] not in steps:
        sys.exit(__doc__)
    steps[sys.argv[1]]()
