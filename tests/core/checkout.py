"""A project on disk with a real stage, which a test changes as a script would. No sandbox is started."""

import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import yaml

from safeinstall.core.access.facts import ProjectFacts
from safeinstall.core.access.plan import AccessPlan, GrantedPath, PathRule
from safeinstall.core.decoys import Decoys
from safeinstall.core.delivery.destinations import Destinations
from safeinstall.core.delivery.hooks.setup import EarlierScripts, HookLender
from safeinstall.core.delivery.review import DeliveryReview
from safeinstall.core.delivery.script_changes import ScriptReview
from safeinstall.core.file_changes import FileChanges
from safeinstall.core.layout import Layout
from safeinstall.core.repository import find_repository
from safeinstall.core.script import HookInstaller, Script
from safeinstall.core.stage.stage import Stage
from safeinstall.core.tree import changed_since, snapshot
from safeinstall.policy.findings import Package
from safeinstall.policy.load import load_policy

APP = Package("app", "1.0.0", "project", ".")
GONE = None


def use_home(monkeypatch, home):
    monkeypatch.setenv("HOME", str(home))
    for variable in ("XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "GIT_CONFIG_GLOBAL"):
        monkeypatch.delenv(variable, raising=False)


def remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def put(top, files):
    """Write each text, make a link of each `-> target`, and remove what is GONE. Links on the way are followed."""
    for name, content in files.items():
        path = Path(top, name)
        if content is GONE:
            remove(path)
            continue
        Path(os.path.realpath(path.parent)).mkdir(parents=True, exist_ok=True)
        if content.startswith("-> "):
            remove(path)
            path.symlink_to(content.removeprefix("-> "))
        else:
            path.write_text(content)


class KnownPackages:
    """Stands in for the index: each package by its folder."""

    def __init__(self, by_folder):
        self._by_folder = by_folder

    def packages(self):
        return self._by_folder

    def local(self, folder):
        return self._by_folder.get(folder)

    def folder_of(self, path):
        folders = [folder for folder in self._by_folder if Path(path).is_relative_to(folder)]
        return max(folders, key=len, default=None)

    def owner(self, path):
        return self._by_folder.get(self.folder_of(path))

    def unpacked(self):
        return ()


class Checkout:
    """`root/home` must be the home folder. Paths are relative to the project."""

    def __init__(self, root):
        self.root = Path(root)
        self.home = self.root / "home"
        self.project = self.home / "code/app"
        self.packages = {".": APP}
        self.policy_options = {}
        self.command = "make"
        self.installers = {}  # The proved hook installers: the folders of each one's code, its own first.
        self.earlier = EarlierScripts()
        self.is_nested = False
        self._stages = 0
        self.put({"package.json": "{}"})

    def put(self, files):
        put(self.project, files)

    def policy(self, **sections):
        put(self.home, {".config/safeinstall/policy.yaml": yaml.safe_dump({"version": 1, **sections})})

    def git(self, *args, cwd="."):
        identity = ["-c", "user.name=Tester", "-c", "user.email=tester@users.example"]
        subprocess.run(["git", *identity, *args], cwd=self.project / cwd, check=True, capture_output=True)

    def change(self, files, by="."):
        """Stage the project, and let the package in the folder `by` change it. None is the package manager."""
        self._stages += 1
        folder = self.root / f"stage-{self._stages}"
        folder.mkdir()
        return Changed(self, Stage(str(folder)), files, by)

    def verdicts(self, files, by="."):
        """Return the action, rule and subject of what the final review finds, having checked the script's own."""
        changed = self.change(files, by)
        final = verdicts_of(changed.final_findings())
        if by is not None:
            assert set(verdicts_of(changed.script_findings())) <= set(final)
        return final


def verdicts_of(findings):
    return sorted({f"{finding.action} {finding.rule} {finding.subject}" for finding in findings})


class Changed:
    """One stage with its changes, ready for both reviews."""

    def __init__(self, checkout, stage, files, by):
        project = str(checkout.project)
        packages = {os.path.normpath(f"{project}/{folder}"): each for folder, each in checkout.packages.items()}
        local = frozenset(folder for folder, each in packages.items() if each.source in ("project", "file"))
        self.stage = stage
        self.layout = Layout(project, project, str(checkout.home), local, local, None, find_repository(project))
        if checkout.is_nested:
            self.layout = replace(self.layout, outer_root=project)
        self.policy = load_policy(checkout.project, **checkout.policy_options)
        self.packages = KnownPackages(packages)
        self.destinations = Destinations(self.layout, self.policy, self.packages, stage)

        stage.add_root(project)
        stage.add(project, lambda path: "omit" if path.endswith("/.git") and os.path.isdir(path) else "copy")
        staged = stage.path(project)
        self.script = None
        if by is not None:
            folder = os.path.normpath(f"{project}/{by}")
            script = Script(packages[folder], folder, "prepare", checkout.command, cwd=folder)
            self.script = replace(script, hooks=self._hook_setup(checkout, script))
        before = snapshot(staged)
        if callable(files):
            files(Path(staged))
        else:
            put(staged, files)
        self.changes = FileChanges({f"{project}/{name}": f"{staged}/{name}" for name in changed_since(before, staged)})

    def _hook_setup(self, checkout, script):
        if not checkout.installers:
            return None
        installers = []
        for name, folders in checkout.installers.items():
            code = [str(checkout.project / folder) for folder in folders]
            installers.append(HookInstaller(name, code[0], frozenset(code)))
        ignored = self.layout.places.patterns(self.policy.grants_for(script.package).ignore)
        lender = HookLender(
            self.layout, self.layout.repository, checkout.earlier, ignored, self.stage.path, self.stage.path
        )
        return lender.setup_for(script, installers)

    def script_review(self):
        grants = self.policy.grants_for(self.script.package)
        rules = {}
        for granted in map(self.layout.places.expand, grants.write):
            real = os.path.realpath(granted)
            rules[real] = PathRule(real, "writable", self.stage.path(real), GrantedPath(real))
        facts = ProjectFacts(self.layout, self.stage.path(""))
        plan = AccessPlan(self.layout.home, rules)
        return ScriptReview(self.script, grants, self.policy.deny, plan, facts, Decoys(), self.destinations)

    def script_findings(self):
        return self.script_review().check(self.changes)

    def notable(self):
        review = self.script_review()
        return review.notable(review.arrivals(self.changes))

    def final_findings(self, reported=()):
        authors = {}
        if self.script:
            authors = {arrival.real: [self.script] for arrival in self.script_review().arrivals(self.changes)}
        staging = SimpleNamespace(stage=self.stage, global_links=None, left_out=set())
        review = DeliveryReview(staging, self.layout, self.packages, self.policy, (), (), self.destinations, authors)
        return review.check(self.stage.changes(), reported)

    def deliver(self):
        for change in self.stage.changes():
            remove(Path(change.real))
            if change.staged:
                os.rename(change.staged, change.real)
