"""Has a released safeinstall write its files, and keeps them in tests/released/COMMIT for the upgrade tests.

python -m tests.released COMMIT
"""

import argparse
import json
import signal
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from tests.released import bundle
from tests.released.packages import publish_packages
from tests.support import crash
from tests.support.dropin import BUILD, publish_tool
from tests.support.network import loopback_only
from tests.support.snapshot import remove
from tests.support.tools import CHECKOUT
from tests.support.world import World

STATE = "~/.local/state/safeinstall"
# The audit log's hashes cover the project's path, so no placeholder can stand for it.
AUDITED_PROJECT = Path("/tmp/example-app")
KILL_STEP = 13  # By then one package is replaced, the other is only set aside, and package.json is still to come.


class Recorder:
    """Runs the release that is installed in `venv`, and saves what it writes in `world` to `folder`."""

    def __init__(self, world: World, venv: Path, folder: Path):
        self.world = world
        self.python = venv / "bin/python"
        self._program = venv / "bin/safeinstall"
        self._folder = folder
        library = Path(sysconfig.get_path("purelib", "venv", {"base": venv}))
        self._values = bundle.placeholders(world, python=self.python, library=library)
        self._local_names = (str(venv.parent), str(CHECKOUT), f"{Path.home()}/", world.registry.origin)

    def safeinstall(self, *args, expect: int = 0, **options) -> None:
        result = self.world.run(self._program, *args, **options)
        assert result.code == expect, result

    def save(self, name: str, *paths: str | Path, with_marks: bool = False) -> None:
        """Keep `paths`, and all that is under them, as the bundle `name`."""
        text = bundle.pack(self.world, map(self.world.path, paths), self._values, with_marks=with_marks)
        for local_name in self._local_names:
            assert local_name not in text, f"{name} holds {local_name}, which means nothing on another machine"
        (self._folder / f"{name}.yaml").write_text(text)


def record_policy(release: Recorder) -> None:
    release.safeinstall("allow", "cacher@1", "--write", "~/.cache/cacher")
    release.safeinstall("allow", "caller", "--offline", "--host", "downloads.example", "--env", "CALLER_MIRROR")
    release.safeinstall("allow", "nagger", "--skip", "--user")
    release.save("policy", "safeinstall.yaml", "~/.config/safeinstall/policy.yaml")


def record_behaviour_lock(release: Recorder) -> None:
    release.world.manifest({"builder": "1.0.0"})
    release.safeinstall("lock")
    release.save("behaviour-lock", "safeinstall.lock")


def record_install(release: Recorder) -> None:
    """Save a project with its record, the key that sealed that, and the tarball that its lockfile pins."""
    tool = publish_tool(release.world, script=f"{BUILD}; rm tool.1")
    release.world.write("~/tool.tgz", tool.tarball)
    release.world.write(f"{STATE}/key", "not-a-real-key-only-for-the-upgrade-tests", mode=0o600)
    release.safeinstall("npm", "install", "tool")
    release.save("record", release.world.project, f"{STATE}/key", "~/tool.tgz")


def record_audit_log(release: Recorder) -> None:
    AUDITED_PROJECT.mkdir()
    try:
        release.world.write(AUDITED_PROJECT / "package.json", {})
        release.safeinstall("npm", "install", "builder", cwd=AUDITED_PROJECT)
        release.safeinstall("npm", "install", "caller", cwd=AUDITED_PROJECT, expect=75)
    finally:
        remove(AUDITED_PROJECT)
    assert str(release.world.root) not in release.world.read(f"{STATE}/audit.jsonl")
    release.save("audit-log", f"{STATE}/audit.jsonl", f"{STATE}/audit.head")


def record_last_run(release: Recorder) -> None:
    release.safeinstall("npm", "install", "nagger", expect=75, env={"LANG": "C"})  # A locale triples the trace.
    release.save("last-run", f"{STATE}/reports", f"{STATE}/traces")


def record_advisory_index(release: Recorder) -> None:
    affected = {
        "package": {"ecosystem": "npm", "name": "flagged"},
        "ranges": [{"type": "SEMVER", "events": [{"introduced": "2.0.0"}, {"fixed": "3.0.0"}]}],
    }
    advisory = {"id": "MAL-0000-1", "summary": "A made-up report", "affected": [affected]}
    release.safeinstall("advisories", "update", "--from", release.world.write("~/MAL-0000-1.json", advisory))
    release.save("advisory-index", "~/.local/share/safeinstall/advisories.sqlite")


def record_killed_commit(release: Recorder) -> None:
    """Save a project, then the same half-way through a commit, with the journal and what it names in the stage."""
    world = release.world
    release.safeinstall("npm", "install", "moved@1", "flagged@1")
    release.save("before-commit", world.project)

    command = ["npm", "install", "moved@2", "flagged@2"]
    killed = world.run(release.python, crash.__file__, KILL_STEP, "journals/", int(signal.SIGKILL), *command)
    assert killed.code == -signal.SIGKILL, killed
    assert "2.0.0" in world.read("node_modules/flagged/package.json"), "raise KILL_STEP"
    assert not world.path("node_modules/moved").exists(), "change KILL_STEP"

    [journal] = (world.root / bundle.JOURNALS).glob("*.json")
    moves = json.loads(journal.read_text())["moves"]
    set_aside = {Path(move["old"]).parent for move in moves}
    staged = {Path(move["new"]).parent for move in moves if move["new"]}
    release.save("killed-commit", world.project, journal, *sorted(set_aside), *sorted(staged), with_marks=True)


def record_shims(release: Recorder) -> None:
    release.safeinstall("shim", "install")
    release.save("shims", "~/.local/share/safeinstall/bin")


RECORDINGS = (
    record_policy,
    record_behaviour_lock,
    record_install,
    record_audit_log,
    record_last_run,
    record_advisory_index,
    record_killed_commit,
    record_shims,
)


def install_release(commit: str, scratch: Path) -> Path:
    """Install safeinstall as it was at `commit`, and return its virtual environment."""
    source, venv = scratch / "source.tar", scratch / "venv"
    subprocess.run(["git", "archive", "--prefix=source/", f"--output={source}", commit], cwd=CHECKOUT, check=True)
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    # Not bin/pip, which would make the shims name the interpreter with its version.
    subprocess.run([venv / "bin/python", "-m", "pip", "install", "-qq", source], check=True)
    return venv


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.released")
    parser.add_argument("commit", help="the release's short commit hash, which also names the folder")
    commit = parser.parse_args().commit
    with tempfile.TemporaryDirectory() as scratch:
        venv = install_release(commit, Path(scratch).resolve())
        loopback_only()
        folder = bundle.FOLDER / commit
        folder.mkdir(exist_ok=True)
        for record in RECORDINGS:
            with World() as world:
                publish_packages(world)
                record(Recorder(world, venv, folder))


if __name__ == "__main__":
    main()
