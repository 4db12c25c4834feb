"""Fetching git dependencies on the host, so that SSH keys and credential helpers work and stay out of the sandbox.

Nothing is checked out here: the sandbox clones from a bare mirror.
"""

import os
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from safeinstall.cancel import Cancel
from safeinstall.core.redactor import scrub
from safeinstall.core.stage.tree import system_env
from safeinstall.core.stage.workspace import short_hash
from safeinstall.install.ledger import Refused
from safeinstall.managers.npm.invocation import Source

MIRRORS = "/run/safeinstall/git"
# Each forge that npm has a shorthand for: its domain, and the host that serves its archives.
FORGES = {
    "github": ("github.com", "codeload.github.com"),
    "gitlab": ("gitlab.com", "gitlab.com"),
    "bitbucket": ("bitbucket.org", "bitbucket.org"),
    "gist": ("gist.github.com", "codeload.github.com"),
    "sourcehut": ("git.sr.ht", "git.sr.ht"),
}
_DEFAULTS = (
    ("core.askpass", "GIT_ASKPASS", "echo"),
    ("core.sshcommand", "GIT_SSH_COMMAND", "ssh -oStrictHostKeyChecking=accept-new"),
)


def host_of(source: Source) -> str:
    """Empty for a repository on this machine."""
    forge = FORGES.get(source.place.partition(":")[0])
    address = re.match(r"git\+(?:\w+://)?(?:[^/@]*@)?(\[[^]]*]|[^/:]*)", source.place)
    return forge[0] if forge else address[1].strip("[]") if address else ""


def leads_to(url: str, source: Source) -> bool:
    """Whether `url` is an address of the repository that was approved."""
    forge, _, path = source.place.partition(":")
    if forge not in FORGES:
        return source.place == "git+" + re.sub(r"^(https?://)[^/]*@", r"\1", url)
    path = path.rpartition("/")[2] if forge == "gist" else path
    start = r"(https://([^/@]*@)?|ssh://git@|git@)"
    return re.fullmatch(rf"{start}{re.escape(FORGES[forge][0])}[:/]{re.escape(path)}(\.git)?", url) is not None


class GitSources:
    def __init__(self, folder: Path, env: Mapping[str, str], stop: Cancel) -> None:
        self.folder = folder
        self._stop = stop
        self._locks: dict[str, threading.Lock] = {}
        # Under a git hook, GIT_DIR and its kin would point git at the project's own repository.
        self._env = {
            name: value for name, value in env.items() if name not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
        }
        self._env |= system_env() | {"GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file"}
        self._interactive = sys.stdin is not None and sys.stdin.isatty()

    @cached_property
    def _defaults(self) -> dict[str, str]:
        """What npm gives git, unless the user has chosen otherwise."""
        chosen = self._git("config", "--list", "--name-only", defaults=False).split()
        return {name: value for setting, name, value in _DEFAULTS if setting not in chosen}

    def refs(self, url: str, source: Source) -> str:
        return self._git("ls-remote", "--", self._checked(url, source))

    def mirror(self, url: str, source: Source) -> str:
        """Its address inside the sandbox."""
        name = short_hash(url)
        with self._locks.setdefault(name, threading.Lock()):
            if not (self.folder / name).exists():
                flags = ("--quiet", "--mirror", "--no-hardlinks", "--template=")
                self._git("clone", *flags, "--", self._checked(url, source), name)
                self._git("--git-dir", name, "config", "--remove-section", "remote.origin")  # It may hold a login.
        return f"file://{MIRRORS}/{name}"

    @staticmethod
    def _checked(url: str, source: Source) -> str:
        url = url.removeprefix("git+").partition("#")[0]
        if not leads_to(url, source):
            raise Refused(f"{scrub(url)} is not an address of {source.place}")
        return url

    def _git(self, *args: str, defaults: bool = True) -> str:
        # With no terminal, ssh has nobody to ask, and fails at once.
        session = not self._interactive
        try:
            process = subprocess.Popen(
                ["git", *args],
                cwd=self.folder,
                env=(self._defaults if defaults else {}) | self._env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=session,
            )
        except FileNotFoundError:
            raise Refused("git is not installed, and a dependency needs it") from None
        with process:
            while not self._stop.is_set():
                try:
                    output, complaint = process.communicate(timeout=0.1)
                except subprocess.TimeoutExpired:
                    continue
                if process.returncode:
                    raise Refused(scrub(f"git {args[0]} failed: {complaint.decode(errors='replace').strip()}"))
                return output.decode(errors="replace")
            (os.killpg if session else os.kill)(process.pid, signal.SIGKILL)
        raise Refused("safeinstall ended the install")
