"""A project and a home folder to write policies in."""

from safeinstall.policy.amendment import Amendment
from safeinstall.policy.edit import amend
from safeinstall.policy.findings import Package
from safeinstall.policy.load import load_policy


class Policies:
    def __init__(self, tmp_path, monkeypatch):
        self.home = tmp_path / "home"
        self.root = self.home / "project"
        self.project = self.root / "safeinstall.yaml"
        self.user = self.home / "config/safeinstall/policy.yaml"
        self.machine = tmp_path / "etc/safeinstall/policy.yaml"
        self.machine.parent.mkdir(parents=True)
        self.root.mkdir(parents=True)
        self.user.parent.mkdir(parents=True)
        (self.root / "package.json").write_text('{"name": "my-app"}')
        monkeypatch.chdir(self.root)
        monkeypatch.setenv("HOME", str(self.home))
        for kind in ("config", "state", "cache", "data"):
            monkeypatch.setenv(f"XDG_{kind.upper()}_HOME", str(self.home / kind))
        for name in ("SAFEINSTALL_POLICY", "SAFEINSTALL_POLICY_REF", "SAFEINSTALL_PROFILE"):
            monkeypatch.delenv(name, raising=False)

    def load(self, project=None, user=None, machine=None, **options):
        for path, content in ((self.project, project), (self.user, user), (self.machine, machine)):
            if content is not None:
                path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_policy(self.root, machine_file=self.machine, **options)

    def grants(self, name, version="1.0.0"):
        return self.load().grants_for(Package(name, version))


def add_grants(path, key, grants, *, offline=False, skip=False, ignore=()):
    """Amend a policy for one package, and return what was added."""
    return amend(path, [Amendment(key, tuple(grants), offline, skip, tuple(ignore))])[0]
