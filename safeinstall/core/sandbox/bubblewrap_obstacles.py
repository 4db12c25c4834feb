"""What keeps bubblewrap from making a sandbox on a machine, and what to do about it."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

# Two AppArmor profiles for one path break the program, and from Ubuntu 25.04 on the system's bwrap has one already.
APPARMOR_COPY = "/usr/local/libexec/safeinstall/bwrap"
_PROFILE = f"abi <abi/4.0>, profile safeinstall-bwrap {APPARMOR_COPY} flags=(unconfined) {{ userns, }}"
_PROFILE_FILE = "/etc/apparmor.d/safeinstall-bwrap"
# The kernel keeps these empty for other file systems, so a mount there hides nothing.
_MOUNT_POINTS_IN_PROC = ("/proc/sys/fs/binfmt_misc", "/proc/fs/nfsd", "/proc/xen", "/proc/openprom")
_WITHOUT_NAMESPACES = "Or use `--backend landlock`, which needs none of this."


@dataclass(frozen=True, slots=True)
class NamespaceObstacles:
    """What a machine does to a user's namespaces."""

    apparmor: bool  # It withholds them, or the capabilities in them.
    masked_in_proc: tuple[str, ...]  # While anything there is covered, the kernel mounts no new /proc for a user.
    seccomp: bool  # A filter applies to this process. Docker's forbids namespaces.


def find_obstacles(root: Path = Path("/")) -> NamespaceObstacles:
    """Return those of the system at `root`."""
    return NamespaceObstacles(
        apparmor=apparmor_restricts(root),
        masked_in_proc=_masked_in_proc(_read(root / "proc/self/mountinfo")),
        seccomp="Seccomp:\t2" in _read(root / "proc/self/status").splitlines(),
    )


def apparmor_restricts(root: Path = Path("/")) -> bool:
    """Return whether AppArmor limits user namespaces: for all, as on Ubuntu 24.04, or by its profile for bwrap."""
    if _read(root / "proc/sys/kernel/apparmor_restrict_unprivileged_userns").strip() == "1":
        return True
    return os.path.exists(root / "etc/apparmor.d/bwrap-userns-restrict")  # It applies whatever that setting is.


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _masked_in_proc(mountinfo: str) -> tuple[str, ...]:
    masked = set()
    for line in mountinfo.splitlines():
        # 613 741 0:61 /null /proc/kcore rw,nosuid - tmpfs tmpfs rw,size=65536k,mode=755
        fields = line.split(" ")
        if len(fields) > 4 and fields[4].startswith("/proc/"):
            masked.add(fields[4])
    return tuple(sorted(masked.difference(_MOUNT_POINTS_IN_PROC)))


def remedy(bwrap: str, obstacles: NamespaceObstacles) -> str:
    """Return the advice for a machine on which `bwrap` cannot make its namespaces."""
    if obstacles.masked_in_proc:  # First, since a container also shows its host's AppArmor setting.
        return f"{_remedy_for_container(obstacles)} {_WITHOUT_NAMESPACES}"
    if obstacles.apparmor:
        commands = " && ".join(apparmor_commands(bwrap))
        return (
            "AppArmor restricts user namespaces on this machine. Allow them for a copy of bubblewrap, which "
            f"safeinstall then uses: `{commands}`. Repeat that when bubblewrap is upgraded."
        )
    advice = (
        "It needs unprivileged user namespaces: check that the sysctls user.max_user_namespaces and "
        "kernel.unprivileged_userns_clone are not 0."
    )
    if obstacles.seccomp:
        advice += " A seccomp filter applies here, and most containers' forbid them."
    return f"{advice} {_WITHOUT_NAMESPACES}"


def _remedy_for_container(obstacles: NamespaceObstacles) -> str:
    advice = (
        f"Parts of /proc are masked here, such as {obstacles.masked_in_proc[0]}, as Docker and Podman do by default. "
        "The kernel then refuses a sandbox its own /proc. "
    )
    if obstacles.seccomp:
        advice += "A seccomp filter applies too, and Docker's forbids user namespaces. "
    return (
        f"{advice}The container needs `--security-opt` with each of seccomp=unconfined, apparmor=unconfined and "
        "systempaths=unconfined (on Podman, unmask=ALL)."
    )


def apparmor_commands(bwrap: str) -> list[str]:
    """Return the shell commands that give a copy of `bwrap` a profile of its own."""
    return [
        f"sudo install -D {shlex.quote(bwrap)} {APPARMOR_COPY}",
        f"echo '{_PROFILE}' | sudo tee {_PROFILE_FILE}",
        f"sudo apparmor_parser -r {_PROFILE_FILE}",
    ]
