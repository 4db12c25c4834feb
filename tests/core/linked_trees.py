"""A made-up home with a project in it, and the real staging and planning run over them. No sandbox is started."""

import functools
import os
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from unittest import mock

from safeinstall.core.access.facts import MachineFacts
from safeinstall.core.access.grants import grants_in_force
from safeinstall.core.access.manager import ManagerNeeds, plan_for_manager
from safeinstall.core.access.script import plan_for_script
from safeinstall.core.access.survey import Survey
from safeinstall.core.decoys import Decoys
from safeinstall.core.gateway.access import HostAccess
from safeinstall.core.identity.index import PackageIndex
from safeinstall.core.identity.sources import Registries, Source
from safeinstall.core.layout import find_layout
from safeinstall.core.redactor import Redactor
from safeinstall.core.script import Script
from safeinstall.core.stage.for_scripts import ScriptStaging
from safeinstall.core.stage.stage import Stage
from safeinstall.core.stage.staging import ManagerFiles, Staging
from safeinstall.dirs import our_folders
from safeinstall.policy.findings import Package
from safeinstall.policy.load import load_policy
from safeinstall.policy.model import Deny, Grants

SECRET = "made-up-secret"
MANIFESTS = ("package.json", "package-lock.json", "yarn.lock", "binding.gyp")
DENY = Deny(read=("private", "vault", "~/diary"))
GIT_CONFIG = f"[http]\nextraheader = {SECRET}\n"

# By their paths from the project, which is ~/app. Each holds SECRET.
PROTECTED = (
    ".env", ".env.json", ".npmrc", ".aws/credentials", ".aws/package.json", ".ssh/keys/a.tgz", "lib/.env",
    "lib/.aws/deep/config", "private/package.json", "private/notes.gyp", "behind-vault/a.json", ".git/package.json",
    ".git/hooks/token.gyp", "nested/.git/config", "../.npmrc", "../.ssh/id_ed25519", "../.ssh/pkg/package.json",
    "../.docker/config.json", "../dotfiles/kube/package.json", "../diary/package.json",
    "../.local/state/safeinstall/key", "../.local/state/safeinstall/package.json", "../other/.git/objects/ab",
    "../other/.git/packed-refs", "../other/.git/index", "../shared/.env",
)  # fmt: skip
ORDINARY = (
    "src/index.js", "lib/package.json", "vendor/a.tgz", "other.json", "../shared/package.json", "../shared/yarn.lock",
    ".git/HEAD", "../other/.git/HEAD", "../package.json", ".git/objects/cd", "../.bashrc", "safeinstall.lock",
    ".github/workflows/ci.json",
)  # fmt: skip
USERS_LINKS = {"vault": "behind-vault", "../.kube": "dotfiles/kube"}


@dataclass(frozen=True)
class Checkout:
    """What a checkout can choose, by paths from the project."""

    links: dict = field(default_factory=dict)  # Each with the path that it leads to.
    sources: tuple = ()  # `file:` dependencies.
    named: tuple = ()  # In `bin`, `man` and the like.
    is_strict: bool = False
    grants: Grants = field(default_factory=Grants)  # These two are the user's.
    chosen: tuple = ()


class LinkedTree:
    def __init__(self, root: Path, checkout: Checkout):
        self.root = root
        self.project = root / "home/app"
        self.checkout = checkout
        for name in PROTECTED:
            self.write(name, SECRET)
        for name in ORDINARY:
            self.write(name, "{}")
        for name in (".git/config", "../other/.git/config"):
            self.write(name, GIT_CONFIG)
        Path(self.path("node_modules")).mkdir()
        for name, text in USERS_LINKS.items():
            Path(self.path(name)).symlink_to(text)
        for name, target in checkout.links.items():
            self._link(Path(self.path(name)), self.path(target))
        if not os.path.lexists(self.path("package.json")):
            self.write("package.json", "{}")

    def path(self, name):
        return os.path.normpath(self.project / name)

    def write(self, name, text):
        path = Path(self.path(name))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def _link(self, link, target):
        """Put a link in place of whatever is there, unless another link is on the way."""
        if any(parent.is_symlink() for parent in link.parents):
            return
        link.parent.mkdir(parents=True, exist_ok=True)
        if os.path.lexists(link):
            link.rename(Path(tempfile.mkdtemp(dir=self.root), "replaced"))
        link.symlink_to(os.path.relpath(target, link.parent))

    def plan(self):
        """Stage the project, and return the plans of the manager, the project's own script and a dependency's."""
        checkout, project = self.checkout, str(self.project)
        places = [self.path(name) for name in checkout.sources]
        sources = tuple(Source("file" if place.endswith(".tgz") else "directory", place) for place in places)
        folders = {project, *(os.path.realpath(place) for place in places if os.path.exists(f"{place}/package.json"))}
        layout = find_layout(
            root=project, project=project, own_folders=[project], local_folders=folders, global_lib=None
        )
        policy = replace(_standard_policy(), deny=DENY, project=checkout.grants, trust_project=not checkout.is_strict)
        files = ManagerFiles(
            manifest_names=MANIFESTS,
            beside_manifests=dict.fromkeys(folders, checkout.named),
            with_modules=frozenset(folders),
            local_sources=sources,
            cwd=project,
            global_prefix="/",
            starts_empty=False,
            edits_modules=False,
            runs_project_scripts=False,
            chosen=tuple(map(self.path, checkout.chosen)),
        )
        packages = PackageIndex(layout, Registries("", {}, ""), ())
        self.stage = Stage(tempfile.mkdtemp(dir=self.root), hidden=our_folders())
        staging = Staging(self.stage, layout, files, policy, packages)

        for_manager = plan_for_manager(
            ManagerNeeds((), {}, {}, broker_port=1),
            staged=staging.add_manifests(),
            mirrors=tempfile.mkdtemp(dir=self.root),
            hosts=HostAccess(),
            home=layout.home,
            cwd=project,
            system_path="/bin",
        )
        staging.make_room(rule.path for rule in for_manager.rules.values() if rule.source == rule.path)
        staging.fill_modules(from_nothing=False)

        dependency = f"{project}/node_modules/pkg"
        scripts = [Script(Package("app", "1.0.0", "project", "."), project, "prepare", "make", cwd=project)]
        if not os.path.islink(self.stage.path(f"{project}/node_modules")):
            os.makedirs(self.stage.path(dependency))
            scripts.append(Script(Package("pkg", "1.0.0"), dependency, "install", "make", cwd=dependency))
        return [for_manager, *(self._plan_script(script, staging, layout, packages) for script in scripts)]

    def _plan_script(self, script, staging, layout, packages):
        grants = grants_in_force(script, self.checkout.grants, layout)
        for_scripts = ScriptStaging(staging, layout, packages, DENY, from_nothing=False)
        for_scripts.add_sources(script)
        facts = Survey(layout, staging, DENY, "npm").facts_for(script, grants, checkout=None, git_changes={})
        plan = plan_for_script(
            script,
            grants=grants,
            deny=DENY,
            project=facts,
            machine=MachineFacts("/bin/node", "/bin"),
            decoys=Decoys(),
            redactor=Redactor(()),
        )
        for_scripts.prepare(script, facts, plan)
        return plan

    def exposed(self):
        """Return the files with a secret that the plans show, or that a change to a manifest would overwrite."""
        shown = []
        for plan in self.plan():
            shown += [rule.source for rule in plan.rules.values() if rule.source]
            shown += [stand_in.origin for stand_in in plan.stand_ins if stand_in.kind == "copy"]
            assert not any(SECRET.encode() in stand_in.content for stand_in in plan.stand_ins)
        found = [file for source in shown for file in _secrets_at(source)]
        for name in MANIFESTS:
            staged = Path(self.stage.path(self.path(name)))
            if staged.is_file() and not staged.is_symlink():
                staged.write_text("changed")
        return found + [file for change in self.stage.changes() for file in _secrets_at(change.real)]

    def staged(self, name):
        return Path(self.stage.path(self.path(name))).read_text()


def _secrets_at(source):
    """A mount follows a link at its source. Links below that are resolved in the sandbox, so lead nowhere new."""
    top = Path(os.path.realpath(source))
    files = [Path(folder, name) for folder, _, names in os.walk(top) for name in names]
    return [file for file in (top, *files) if not file.is_symlink() and file.is_file() and SECRET in file.read_text()]


@functools.cache
def _standard_policy():
    return load_policy(None)


@contextmanager
def linked_tree(**choices):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        with mock.patch.dict(os.environ, {"HOME": str(root / "home"), "PATH": os.environ["PATH"]}, clear=True):
            yield LinkedTree(root, Checkout(**choices))
