"""--policy-ref, on real repositories."""

import json
import os
import shutil
import subprocess

import pytest

from safeinstall.cli import commit_files
from safeinstall.cli.options import GlobalOptions
from safeinstall.cli.policies import policy_at
from safeinstall.errors import PolicyError
from safeinstall.install.in_force import behaviour_lock_of
from safeinstall.policy.findings import Package
from safeinstall.report.policy_use import change_text
from tests.policy.test_allow import run as allow

TOOL = Package("tool", "1.0.0")
BASE = "cooldown: 48h\npackages: {tool: {hosts: [a.example]}}\ndeny: {env: [TOKEN]}\n"


def git(*args, cwd="."):
    command = ["git", "-c", "user.name=Tester", "-c", "user.email=tester@users.example", *map(str, args)]
    return subprocess.run(command, cwd=cwd, check=True, capture_output=True, text=True).stdout.strip()


def lock_text(**packages):
    return json.dumps({"version": 2, "packages": packages})


@pytest.fixture
def commit(policies):
    """Return a function that writes files, by path, and commits all that is in the project to `main`."""
    git("init", "--initial-branch=main")

    def write_and_commit(files):
        for name, content in files.items():
            path = policies.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        git("add", "--all")
        git("commit", "--allow-empty", "--message=A change")

    return write_and_commit


def at(ref, project=".", **flags):
    commit_files.files_at.cache_clear()
    return policy_at(os.path.abspath(project), GlobalOptions({"policy-ref": ref, **flags}, {}))


def changes(policy):
    return [change_text(change) for change in policy.ref.changes]


def test_the_refs_policy_counts_and_the_working_copys_changes_are_listed(policies, commit):
    commit({"safeinstall.yaml": BASE})
    assert changes(at("main")) == []
    policies.project.write_text(
        "cooldown: 0\npackages: {tool: {env: ['*'], offline: true}}\nproject: {read: .env}\n"
        "fetch: {hosts: cdn.example}\ndeny: {packages: bad}\nlimits: {memory: 8GB}\n"
    )
    assert at("").grants_for(TOOL).env == ("*",)

    policy = at("main")
    assert (policy.grants_for(TOOL).env, policy.grants_for(TOOL).hosts) == ((), ("a.example",))
    assert (policy.cooldown, policy.deny.env, policy.ref.commit) == (48 * 3600, ("TOKEN",), git("rev-parse", "main"))
    assert changes(policy) == [
        "+ grant for tool: env *",
        "+ grant for tool: offline",
        "+ grant for the project: read .env",
        "+ grant for the package manager: fetch-host cdn.example",
        "- deny: env TOKEN",
        "- setting: cooldown 2d",
        "+ setting: cooldown 0",
        "+ setting: limits.memory 8GB",
        "- grant for tool: host a.example",
        "+ deny: packages bad",
    ]


def test_the_refs_lock_counts_even_if_the_working_copy_deletes_it(policies, commit):
    commit({"safeinstall.lock": lock_text(tool={"install": {"commands": ["make"]}})})
    lock = policies.root / "safeinstall.lock"
    wider = {"commands": ["make"], "hosts": ["a.example"], "partial": True}
    lock.write_text(lock_text(tool={"install": wider}, new={"install": {"commands": ["sh"]}}))
    assert set(behaviour_lock_of(".", at("")).packages) == {"tool", "new"}
    assert set(behaviour_lock_of(".", at("main")).packages) == {"tool"}
    assert changes(at("main")) == [
        "+ lock for new: script install",
        "+ lock for new: install command sh",
        "+ lock for tool: install partial",
        "+ lock for tool: install host a.example",
    ]

    lock.unlink()
    assert set(behaviour_lock_of(".", at("main")).packages) == {"tool"}
    assert changes(at("main")) == ["- safeinstall.lock, as a whole"]


def test_files_that_the_ref_lacks_are_no_policy_and_no_lock(policies, commit):
    commit({})
    policies.project.write_text(BASE)
    (policies.root / "safeinstall.lock").write_text(lock_text())
    policy = at("main")
    assert (policy.grants_for(TOOL).hosts, behaviour_lock_of(".", policy)) == ((), None)
    assert (policy.ref.has_policy, policy.ref.has_lock) == (False, False)
    assert "+ grant for tool: host a.example" in changes(policy)


def test_a_project_in_a_subfolder_or_a_linked_worktree_has_its_own(policies, commit):
    commit({"safeinstall.yaml": "cooldown: 1h", "web [1]/app/safeinstall.yaml": "cooldown: 2h"})
    git("worktree", "add", "--detach", "../second")
    (policies.root / "new").mkdir()
    assert at("main", "web [1]/app").cooldown == at("main", "../second/web [1]/app").cooldown == 2 * 3600
    assert not at("main", "new").ref.has_policy


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_means_the_same_at_a_ref(policies, commit, encoding):
    files = {"safeinstall.yaml": BASE, "safeinstall.lock": lock_text(tool={}) + "\n"}
    commit({name: text.replace("\n", "\r\n").encode(encoding) for name, text in files.items()})
    from_ref, from_disk = at("main"), at("")
    assert from_ref.grants_for(TOOL) == from_disk.grants_for(TOOL)
    assert from_ref.grants_for(TOOL).hosts == ("a.example",)
    assert behaviour_lock_of(".", from_ref) == behaviour_lock_of(".", from_disk)
    assert changes(from_ref) == []


@pytest.mark.parametrize("name", ["safeinstall.yaml", "safeinstall.lock"])
def test_a_broken_file_stops_the_run_only_at_the_ref(policies, commit, name):
    commit({"safeinstall.yaml": BASE, "safeinstall.lock": lock_text()})
    (policies.root / name).write_text("{unfinished")
    policy = at("main")
    assert policy.grants_for(TOOL).hosts == ("a.example",)
    assert [name in problem for problem in policy.ref.problems] == [True]

    commit({})
    with pytest.raises(PolicyError, match=f"main:{name}, line "):
        at("main")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"safeinstall.yml": BASE}, "by this name is not read"),
        ({"safeinstall.yaml/file": ""}, "not a file"),
        ({"safeinstall.yaml": "#" * 2**20 + "\n"}, "larger than 1 MB"),
        ({"safeinstall.yaml": "webhook: {url: 'https://a.example', secret: s}"}, "only in your own policy"),
        ({"safeinstall.yaml": "project: {read: ../other}"}, "climbs out"),
        ({"safeinstall.lock": ""}, "not valid JSON"),
    ],
    ids=["misnamed", "folder", "large", "webhook", "climbing", "empty lock"],
)
def test_what_is_refused_on_disk_is_refused_at_a_ref(commit, files, cause):
    commit(files)
    git("switch", "--create", "work")
    git("rm", "-r", "safeinstall.*")
    with pytest.raises(PolicyError, match=cause):
        at("main")


def test_a_link_is_followed_within_the_commit(policies, commit):
    (policies.root / "app").mkdir()
    (policies.root / "app/safeinstall.yaml").symlink_to("../settings/shared.yaml")
    (policies.root / "settings").symlink_to("real")
    commit({"real/shared.yaml": BASE})
    (policies.root / "real/shared.yaml").write_text("packages: {tool: {hosts: [b.example]}}")
    assert at("", "app").grants_for(TOOL).hosts == ("b.example",)
    assert at("main", "app").grants_for(TOOL).hosts == ("a.example",)


@pytest.mark.parametrize("target", ["../outside.yaml", "/outside.yaml", "nowhere.yaml", "safeinstall.yaml"])
def test_a_link_that_leads_to_no_file_of_the_commit_is_an_error(policies, commit, target):
    policies.project.symlink_to(target)
    commit({})
    policies.project.unlink()
    with pytest.raises(PolicyError, match="a link leads"):
        at("main")


def test_a_chosen_policy_comes_from_the_ref_unless_it_lies_outside_the_repository(policies, commit):
    commit({"ci/policy.yaml": BASE})
    outside = policies.home / "policy.yaml"
    outside.write_text("cooldown: 1h")
    shutil.rmtree("ci")
    (policies.root / "ci").symlink_to(policies.home)
    assert at("", policy="ci/policy.yaml").cooldown == 3600
    assert at("main", policy="ci/policy.yaml").cooldown == 48 * 3600
    assert at("main", policy="../policy.yaml").cooldown == 3600
    (policies.root / "untracked.yaml").write_text(BASE)
    with pytest.raises(PolicyError, match=r"main:untracked\.yaml does not exist"):
        at("main", policy="untracked.yaml")


@pytest.mark.parametrize("ref", ["origin/", "--output=made", "-h", "^main", "main:package.json", "main..main", "a\nb"])
def test_what_is_no_commit_is_refused(policies, commit, ref):
    commit({})
    with pytest.raises(PolicyError, match="--policy-ref"):
        at(ref)


def test_a_tag_cannot_pose_as_the_base_branch(policies, commit):
    commit({"safeinstall.yaml": BASE})
    git("update-ref", "refs/remotes/origin/main", "HEAD")
    commit({"safeinstall.yaml": "cooldown: 0"})
    git("config", "core.warnAmbiguousRefs", "false")
    assert at("origin/main").cooldown == 48 * 3600
    git("tag", "origin/main")
    with pytest.raises(PolicyError, match="ambiguous"):
        at("origin/main")
    assert at("refs/remotes/origin/main").cooldown == 48 * 3600


def test_a_shallow_clone_is_told_what_to_fetch_and_that_works(policies, commit):
    commit({"safeinstall.yaml": BASE})
    git("switch", "--create", "work")
    commit({"safeinstall.yaml": ""})
    git("clone", "--depth=1", f"file://{policies.root}", "../clone")
    with pytest.raises(PolicyError) as refusal:
        at("origin/main", "../clone")
    program, *arguments = refusal.value.remedy.split("`")[1].replace("BRANCH", "main").split()
    assert program == "git"
    git(*arguments, cwd="../clone")
    assert at("origin/main", "../clone").cooldown == 48 * 3600


def test_it_needs_a_repository_and_git(policies, commit, monkeypatch, tmp_path):
    commit({})
    with pytest.raises(PolicyError, match="needs a git repository"):
        at("main", tmp_path)
    monkeypatch.setattr(commit_files, "system_env", lambda: {"PATH": str(tmp_path)})
    with pytest.raises(PolicyError, match="Install git"):
        at("main")


def test_replacements_and_gits_variables_change_nothing(policies, commit, monkeypatch):
    commit({"safeinstall.yaml": BASE, "other.yaml": "cooldown: 0"})
    git("replace", git("rev-parse", "main:safeinstall.yaml"), git("rev-parse", "main:other.yaml"))
    git("config", "core.useReplaceRefs", "true")
    assert git("show", "main:safeinstall.yaml") == "cooldown: 0"
    monkeypatch.setenv("GIT_OBJECT_DIRECTORY", "/no/such/folder")
    assert at("main").cooldown == 48 * 3600


def test_a_missing_object_is_no_missing_file_and_starts_no_program(policies, commit):
    commit({"safeinstall.yaml": BASE})
    blob = git("rev-parse", "main:safeinstall.yaml")
    (policies.root / ".git/objects" / blob[:2] / blob[2:]).unlink()
    mark = policies.home / "ran"
    settings = {"url": policies.home, "promisor": "true", "uploadpack": f"touch {mark}; false"}
    for key, value in settings.items():
        git("config", f"remote.origin.{key}", value)
    git("config", "protocol.file.allow", "always")
    with pytest.raises(PolicyError, match="git cannot read it"):
        at("main")
    assert not mark.exists()

    with pytest.raises(subprocess.CalledProcessError):
        git("cat-file", "blob", blob)
    assert mark.exists()


def test_allow_edits_the_working_copy_and_says_when_that_will_count(policies, commit, monkeypatch):
    commit({})
    assert "counts only once" not in allow("tool", "--env", "A")
    monkeypatch.setenv("SAFEINSTALL_POLICY_REF", "main")
    assert "counts only once main has it" in allow("tool", "--env", "B")
    assert "counts only once" not in allow("tool", "--env", "C", "--user")
    assert (policies.grants("tool").env, at("main").grants_for(TOOL).env) == (("C", "A", "B"), ("C",))


def test_a_branch_cannot_leave_its_policy_behind_by_making_another_folder_the_project(policies, commit, monkeypatch):
    commit({"app/safeinstall.yaml": BASE, "lax/safeinstall.yaml": "cooldown: 0\n"})
    assert at("main", "app").deny.env == ("TOKEN",)
    assert at("main").deny.env == ()

    monkeypatch.chdir("app")  # As if the branch had listed it under `workspaces` at the top.
    with pytest.raises(PolicyError, match="main:app has a policy"):
        at("main", policies.root)

    monkeypatch.chdir(policies.root)
    os.rename("app", "moved")
    for destination in ("moved", "lax"):
        os.symlink(destination, "app")
        with pytest.raises(PolicyError, match="main:app has a policy"):
            at("main", destination)
        os.unlink("app")
