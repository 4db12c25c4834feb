"""Runs sandboxes for the tests, each from a forked child that may be another user."""

import ctypes
import os
import pickle
import shutil
import subprocess
import tempfile
import traceback
from dataclasses import dataclass, field, replace
from pathlib import Path

from safeinstall.core.sandbox.backends import choose
from safeinstall.core.sandbox.run import SandboxResult, run
from safeinstall.core.sandbox.spec import Mount, Spec
from safeinstall.policy.model import Limits
from tests.support.engines import SOCKET_GROUP, engine_env, host_node

MB = 1 << 20
ROOMY = Limits(time=60, linger=30, processes=200, memory=1000 * MB, disk=500 * MB, output=50 * MB, events=10**6)
ORDINARY_UID = 64918
PR_SET_DUMPABLE = 4


@dataclass
class Ran:
    result: SandboxResult | None = None
    streams: dict = field(default_factory=lambda: {1: b"", 2: b""})
    events: list = field(default_factory=list)

    @property
    def stdout(self) -> str:
        return self.streams[1].decode()

    def take_output(self, stream, data):
        self.streams[stream] += data

    def __repr__(self):
        return f"{self.result}\n{self.streams[1][-2000:]}\n{self.streams[2][-2000:]}"


class Boxes:
    """One backend, used by one user. `work` is a host folder that its sandboxes can write at /work."""

    def __init__(self, name: str, *, ordinary: bool, cache: Path):
        self.name = name
        self.node = host_node()
        self.switch = ordinary and os.getuid() == 0
        self.uid, self.gid = (ORDINARY_UID, ORDINARY_UID) if self.switch else (os.getuid(), os.getgid())
        self.root = Path(tempfile.mkdtemp(prefix="boxes-")).resolve()  # tmp_path is closed to other users.
        self.work = self.root / "work"
        self.work.mkdir()
        self.env = {"HOME": str(self.root), "XDG_STATE_HOME": str(cache / str(self.uid)), **engine_env(name)}
        self.groups = [SOCKET_GROUP]
        self.groups += [os.stat(v[7:]).st_gid for v in self.env.values() if v.startswith("unix://")]

    def close(self):
        subprocess.run(["chmod", "-R", "u+rwX", self.root], check=True)
        shutil.rmtree(self.root)

    def fork(self, action) -> int:
        """Start `action()` as our user, and return the pid."""
        if self.switch:
            for path in (self.root, *self.root.rglob("*")):
                os.lchown(path, self.uid, self.gid)
        if pid := os.fork():
            return pid
        try:
            if self.switch:
                os.setgroups(self.groups)
                os.setgid(self.gid)
                os.setuid(self.uid)
                ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)  # As after an exec.
            os.environ.update(self.env)
            tempfile.tempdir = str(self.root)
            action()
        finally:
            os._exit(0)

    def call(self, action):
        """What `action()` returns or raises, as our user."""

        def answer():
            try:
                pickle.dump((None, action()), file)
            except BaseException as error:
                traceback.print_exc()
                pickle.dump((type(error), getattr(error, "__dict__", None) or str(error)), file)
            file.flush()

        with tempfile.TemporaryFile() as file:
            os.waitpid(self.fork(answer), 0)
            file.seek(0)
            kind, value = pickle.load(file)
        if kind:
            raise kind(**value) if isinstance(value, dict) else kind(value)
        return value

    def backend(self):
        return choose(self.name, self.node, lambda line: None)

    def run_here(self, script, *, python=False, backend=None, mounts=(), limits=None, callbacks=None, **fields) -> Ran:
        """For use inside `call`. `limits` holds those that differ from ROOMY."""
        backend = backend or self.backend()
        spec = Spec(
            argv=("/usr/bin/env", "python3", "-c", script) if python else ("/bin/sh", "-c", script),
            cwd="/work",
            env={"PATH": backend.path, "HOME": "/tmp", "MARK": str(self.root)},
            home="/home/somebody",
            scratch=Path(tempfile.mkdtemp(prefix="scratch, with: a long name " + "x" * 100)),
            mounts=(*mounts, Mount(self.work, "/work", writable=True)),
            limits=replace(ROOMY, **limits or {}),
            metered=(self.work,),
        )
        ran = Ran()
        defaults = {"on_output": ran.take_output, "on_events": ran.events.extend}
        ran.result = run(backend, replace(spec, **fields), **defaults | (callbacks or {}))
        return ran

    def run(self, script, **options) -> Ran:
        return self.call(lambda: self.run_here(script, **options))

    def on_host(self, script, *, python=False) -> str:
        """The same script with no sandbox, as a control."""
        command = ["python3" if python else "sh", "-c", script]
        env = {"PATH": os.defpath}
        return self.call(
            lambda: (
                subprocess.run(command, cwd=self.work, env=env, stdout=subprocess.PIPE, text=True, check=False).stdout
            )
        )
