"""Fetching git dependencies on the host, so that SSH keys and credential helpers work and stay out of the sandbox.

Nothing is checked out here: the manager clones from a bare mirror, in its sandbox.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from safeinstall.cancel import Cancel
from safeinstall.core.access.manager import MIRRORS_FOLDER
from safeinstall.core.identity.approval import local_repository_of
from safeinstall.core.identity.sources import Source, leads_to
from safeinstall.core.redactor import scrub
from safeinstall.core.stage.workspace import short_hash
from safeinstall.core.tree import system_env
from safeinstall.errors import Refused

# Under a git hook, these would point git at the project's own repository.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
_PROTOCOLS = "https:http:ssh:git:file"
_MIRROR_FLAGS = ("--quiet", "--mirror", "--no-hardlinks", "--template=")
_POLL_SECONDS = 0.1


class GitMirrors:
    """The mirrors of one install. The caller has checked each source; each address is checked against it here."""

    def __init__(self, folder: Path, user_variables: Mapping[str, str], cancel: Cancel) -> None:
        self._folder = folder
        self._cancel = cancel
        self._locks: dict[str, threading.Lock] = {}
        self._variables = {name: value for name, value in user_variables.items() if name not in _HOOK_VARIABLES}
        self._variables |= system_env()
        self._variables["GIT_ALLOW_PROTOCOL"] = _PROTOCOLS
        # Our cache may lie in the checkout, whose own git settings must not apply.
        self._variables["GIT_CEILING_DIRECTORIES"] = str(folder.parent)

    def list_refs(self, url: str, source: Source) -> str:
        """Return the output of `git ls-remote`."""
        return self._git("ls-remote", "--", _checked(url, source))

    def mirror(self, url: str, source: Source) -> str:
        """Fetch the repository, once, and return the mirror's address inside the manager's sandbox."""
        address = _checked(url, source)
        name = short_hash(url)
        with self._locks.setdefault(name, threading.Lock()):
            if not (self._folder / name).exists():
                self._git("clone", *_MIRROR_FLAGS, "--", address, name)
                self._git("--git-dir", name, "config", "--remove-section", "remote.origin")  # It may hold a login.
        return f"file://{MIRRORS_FOLDER}/{name}"

    @cached_property
    def _defaults(self) -> dict[str, str]:
        """The variables that package managers give git, unless the user has chosen otherwise."""
        chosen = self._run(["config", "--list", "--name-only"], self._variables).split()
        defaults = {}
        if "core.askpass" not in chosen:
            defaults["GIT_ASKPASS"] = "echo"
        if "core.sshcommand" not in chosen:
            defaults["GIT_SSH_COMMAND"] = "ssh -oStrictHostKeyChecking=accept-new"
        return defaults

    def _git(self, *args: str) -> str:
        return self._run(args, self._defaults | self._variables)

    def _run(self, args: Sequence[str], variables: Mapping[str, str]) -> str:
        # In a session of its own ssh has nobody to ask, and fails at once.
        is_interactive = sys.stdin is not None and sys.stdin.isatty()
        try:
            process = subprocess.Popen(
                ["git", *args],
                cwd=self._folder,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=not is_interactive,
            )
        except FileNotFoundError:
            raise Refused("git is not installed, and a dependency needs it") from None
        with process:
            while not self._cancel.is_set():
                try:
                    output, complaint = process.communicate(timeout=_POLL_SECONDS)
                except subprocess.TimeoutExpired:
                    continue
                if process.returncode:
                    reason = complaint.decode(errors="replace").strip()
                    raise Refused(scrub(f"git {args[0]} failed: {reason}"))
                return output.decode(errors="replace")
            if is_interactive:
                process.kill()
            else:
                os.killpg(process.pid, signal.SIGKILL)
        raise Refused("safeinstall ended the install")


def _checked(url: str, source: Source) -> str:
    """Return the address as git takes it, provided that it leads to the approved repository."""
    address = url.removeprefix("git+").partition("#")[0]
    if not leads_to(address, source):
        raise Refused(f"{scrub(address)} is not an address of {source.place}")
    path = local_repository_of(source)
    if path is not None and not os.path.isabs(path):  # git would look for it beside the mirrors, in our own cache.
        raise Refused(f"{scrub(address)} is a relative path, and a git dependency needs a full one")
    return address
