"""The final review judges every change by its real destination. There is no trace, and no sandbox is started."""

import errno
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from random import Random

import pytest

from safeinstall.policy.findings import Package
from tests.core.checkout import GONE, Checkout, put, remove, use_home, verdicts_of

POLICY = "version: 1\n"
CHANGED_POLICY = "version: 1\ncooldown: 0\n"


def assert_held_until_granted(checkout, files, subject, by="."):
    findings = checkout.change(files, by).final_findings()
    assert verdicts_of(findings) == [f"hold persistence {subject}"]
    checkout.policy(project={"write": [finding.grant.value for finding in findings]})
    assert checkout.verdicts(files, by) == []


# Shapes

CONFIGURATION = """
    lefthook.yml .lintstagedrc.js .pnpmfile.cjs mise.local.toml opencode.json Jenkinsfile Makefile Taskfile.yml justfile
    AGENTS.md app.code-workspace eslint.config.mjs karma.conf.js bazelrc tsconfig.json .env .gitattributes
    .made-up-rc made-up.yml made-up.json web/made-up.yaml web/app.config.js src/deep/.made-up src/deep/made-up.toml
    src/deep/vite.config.ts dist/.mcp.json dist/deep/CLAUDE.md .nuxt/.envrc public/lefthook.yml
    .made-up/:a/b.js .made-up/:dist/a.js .made-up/:.gitignore .made-up/:node_modules/a.js web/.storybook/:main.js
    .github/:dependabot.yml .github/workflows/:ci.yml ci/:run.sh .husky/:pre-push dist/.vscode/:tasks.json
    src/.git/config/:a .yarn/:releases/a.cjs src/lib/.made-up dist/eslint.config.js src/bare/HEAD
    src/assets/HEAD gulpfile.js/:index.js web/babel.config.js/:lib/a.js
"""
ORDINARY = """
    dist/index.js dist/package.json dist/tsconfig.json dist/vite.config.js dist/.vite/manifest.json build/Makefile
    build/Release/.deps/a.d lib/a.config.js public/.well-known/a.json public/.htaccess public/manifest.json
    src/generated/client/package.json src/generated/.openapi-generator/FILES src/locales/en.yml src/data.json
    src/app/app.config.ts src/a.config.d.ts prisma/client/package.json prisma/client/index.js .gitignore tmp/.gitkeep
    src.js lib/crc.js docs/HEAD/index.html src/chart.js/index.js node_modules/ms/HEAD
    tsconfig.tsbuildinfo .eslintcache .svelte-kit/tsconfig.json .nuxt/app.config.mjs web/.next/.babelrc .astro/a.json
    .wxt/tsconfig.json .react-router/types/a.ts .turbo/a.log .nx/cache/a .angular/cache/a .cache/a
    env.d.ts version.json notes.txt package-lock.json node_modules/.prisma/client/a.js node_modules/ms/.vscode/a.json
    node_modules/ms/safeinstall.yaml web/node_modules/.cache/a web/src/ci/a.js docs/.vitepress/dist/a
"""


@pytest.mark.parametrize("case", CONFIGURATION.split())
def test_configuration_needs_a_grant_at_any_depth(checkout, case):
    """A colon marks the end of the folder that the grant names."""
    checkout.put({"web/package.json": "{}"})
    assert_held_until_granted(checkout, {case.replace(":", ""): "new"}, case.partition("/:")[0])


def test_build_output_and_ordinary_sources_pass(checkout):
    checkout.put({"web/package.json": "{}"})
    assert checkout.verdicts(dict.fromkeys(ORDINARY.split(), "new")) == []


def test_configuration_that_is_written_as_it_was_passes(checkout):
    checkout.put({"eslint.config.js": "old", "web/.made-up/a": "old"})
    assert checkout.verdicts({"web": GONE, "web/.made-up/a": "old", "eslint.config.js": "old"}) == []
    assert checkout.verdicts({"web": GONE}) == ["hold persistence web/.made-up"]
    assert checkout.verdicts({"web": "-> src"}) == ["hold persistence web/.made-up"]
    make_program = lambda stage: (stage / "eslint.config.js").chmod(0o755)  # noqa: E731
    assert checkout.verdicts(make_program) == ["hold persistence eslint.config.js"]


def test_a_copy_of_the_env_example_passes(checkout):
    checkout.put({".env.example": "KEY=example"})
    assert checkout.verdicts({".env": "KEY=example"}) == []
    assert checkout.verdicts({".env": "KEY=other", ".env.example": "KEY=other"}) == ["hold persistence .env"]


def test_sources_in_a_folder_that_is_named_like_output_are_no_output(checkout):
    checkout.packages["packages/out"] = Package("lib", "1.0.0", "project", ".")
    checkout.put({"build/webpack.config.js": "old", "www/package.json": '{"scripts": {"dev": "vite"}}'})
    files = dict.fromkeys(["build/webpack.config.js", "packages/out/vite.config.js", "www/vite.config.js"], "new")
    assert checkout.verdicts(files) == ["hold persistence packages/out/vite.config.js"]
    checkout.git("init")
    checkout.git("add", ".")
    assert checkout.verdicts(files) == [f"hold persistence {name}" for name in files]


def test_a_tracked_dot_folder_is_configuration_under_a_name_of_output_too(checkout):
    checkout.put({"lib/.made-up/run.js": "old", ".nuxt/app.config.mjs": "old"})
    files = dict.fromkeys(["lib/.made-up/run.js", ".nuxt/app.config.mjs"], "new")
    assert checkout.verdicts(files) == []
    checkout.git("init")
    checkout.git("add", ".")
    assert checkout.verdicts(files) == ["hold persistence lib/.made-up/run.js"]


def test_a_workspace_in_a_dot_folder_may_build(checkout):
    checkout.packages[".tools/maker"] = Package("maker", "1.0.0", "project", ".")
    assert checkout.verdicts({".tools/maker/dist/a.js": "new"}) == []
    assert checkout.verdicts({".tools/other/dist/a.js": "new"}) == ["hold persistence .tools"]


# The policy and the lock


@pytest.mark.parametrize(
    ("files", "subject"),
    [
        ({"conf/v1/policy.txt": CHANGED_POLICY}, "conf/v1/policy.txt"),
        ({"conf/v2/policy.txt": CHANGED_POLICY, "conf/now": "-> v2"}, "conf/now"),
        ({"conf/now": GONE, "conf/now/policy.txt": CHANGED_POLICY}, "conf/now"),
        ({"conf/v1": GONE}, "conf/v1/policy.txt"),
    ],
)
@pytest.mark.parametrize("use", ["chosen", "user", "safeinstall.yaml", "safeinstall.lock", "web/a/safeinstall.yaml"])
def test_a_policy_or_lock_is_guarded_wherever_it_lies(checkout, use, files, subject):
    checkout.put({"conf/v1/policy.txt": POLICY, "conf/now": "-> v1"})
    assert checkout.verdicts(files) == []

    policy = checkout.project / "conf/now/policy.txt"
    if use == "chosen":
        checkout.policy_options["policy_file"] = policy
    elif use == "user":
        put(checkout.home, {".config/safeinstall/policy.yaml": f"-> {policy}"})
    else:
        link = checkout.project / use
        checkout.put({use: f"-> {os.path.relpath(policy, link.parent)}"})
    assert f"block policy-tampering {subject}" in checkout.verdicts(files)
    assert checkout.verdicts({"conf/v1/other.txt": "new"}) == []


@pytest.mark.parametrize("name", ["web/safeinstall.yaml", "a/b/c/safeinstall.lock", "dist/safeinstall.yml"])
def test_no_grant_opens_a_subprojects_policy_or_lock(checkout, name):
    checkout.policy(project={"write": [name]})
    assert checkout.verdicts({name: POLICY}) == [f"block policy-tampering {name}"]


# git's hooks


def point_git_at_tools(checkout, how):
    setting = "[core]\nhooksPath = tools/hooks\n"
    if how == "config":
        checkout.git("config", "core.hooksPath", "tools/hooks")
    elif how == "include":
        checkout.git("config", "includeIf.onbranch:later.path", "../conf/first.txt")
        checkout.put({"conf/first.txt": "[include]\npath = second.txt\npath = first.txt\n", "conf/second.txt": setting})
    elif how in (".gitconfig", ".config/git/config"):
        put(checkout.home, {how: setting})
    elif how == "absolute":
        put(checkout.home, {".gitconfig": "[core]\nhooksPath = ~/code/app/tools/hooks\n"})
    elif how == "link":
        checkout.put({".git/hooks": "-> ../tools/hooks"})
    elif how == "outer repository":
        checkout.git("init", cwd="..")
        checkout.git("config", "core.hooksPath", "app/tools/hooks", cwd="..")
    else:
        checkout.put({"tools/readme.txt": ""})
        apart = ["--separate-git-dir", str(checkout.project / ".git/apart")] if how == "submodule" else []
        checkout.git("init", *apart, cwd="tools")
        checkout.git("config", "core.hooksPath", "hooks", cwd="tools")


HOOK_SETTINGS = (
    "config,include,.gitconfig,.config/git/config,absolute,link,outer repository,nested repository,submodule"
)


@pytest.mark.parametrize("how", HOOK_SETTINGS.split(","))
def test_the_hooks_folder_in_use_needs_a_grant_of_its_own(checkout, how):
    hook = {"tools/hooks/post-checkout": "new"}
    checkout.git("init")
    assert checkout.verdicts(hook) == []

    point_git_at_tools(checkout, how)
    assert checkout.verdicts({"tools/other": "new"}) == []
    assert checkout.verdicts({"tools/hooks": "-> ../src"}) == ["hold persistence tools/hooks"]
    checkout.policy(project={"write": ["tools"]})
    assert_held_until_granted(checkout, hook, "tools/hooks")


@pytest.mark.parametrize(
    ("setting", "existing", "changed"),
    [
        (("include.path", "../conf/git.txt"), {}, "conf/git.txt"),
        (("core.hooksPath", "."), {}, "pre-commit"),
        (("core.hooksPath", "tools/_"), {}, "tools/pre-commit"),
        (("core.pager", "less"), {".git/hooks/pre-commit": "-> ../../tools/check.sh"}, "tools/check.sh"),
    ],
)
def test_other_files_that_git_obeys_need_a_grant(checkout, setting, existing, changed):
    checkout.git("init")
    assert checkout.verdicts({changed: "new"}) == []
    checkout.git("config", *setting)
    checkout.put(existing)
    assert checkout.verdicts({"src/a.js": "new"}) == []
    assert_held_until_granted(checkout, {changed: "new"}, changed)


@pytest.mark.parametrize("changed", ["server/hooks/post-receive", "server/config"])
def test_a_bare_repository_needs_a_grant(checkout, changed):
    assert checkout.verdicts({changed: "new"}) == []
    checkout.git("init", "--bare", "server")
    assert_held_until_granted(checkout, {changed: "new"}, changed.removesuffix("/post-receive"))


def test_no_repository_is_made_around_a_file_called_head(checkout):
    assert checkout.verdicts({"src/config": "new"}) == []
    checkout.put({"src/HEAD": "ref: refs/heads/main"})
    assert checkout.verdicts({"src/a.js": "new"}) == []
    assert_held_until_granted(checkout, {"src/config": "new"}, "src/config")


def test_the_hooks_folder_of_another_worktree_needs_a_grant(checkout):
    hook = {"tools/hooks/pre-commit": "new"}
    checkout.git("init")
    assert checkout.verdicts(hook) == []
    checkout.put({".git/worktrees/other/config.worktree": f"[core]\nhooksPath = {checkout.project}/tools/hooks\n"})
    assert_held_until_granted(checkout, hook, "tools/hooks")


def test_a_grant_of_the_hooks_folder_holds_good_where_that_is_a_link(checkout):
    checkout.git("init")
    checkout.put({".git/hooks": "-> ../tools/hooks"})
    checkout.policy(project={"write": [".git/hooks"]})
    assert checkout.verdicts({"tools/hooks/pre-commit": "new"}) == []


# Links


@pytest.mark.parametrize(
    ("links", "changed", "subject"),
    [
        ({".vscode": "-> cfg"}, "cfg/tasks.json", "cfg"),
        ({".mcp.json": "-> src/data.json"}, "src/data.json", "src/data.json"),
        ({"web/.made-up": "-> ../dist/a"}, "dist/a/b.js", "dist/a"),
        ({"web/vite.config.js": "-> ../src/a.js"}, "src/a.js", "src/a.js"),
        ({".vscode": "-> cfg", "cfg/tasks.json": "-> ../src/a.txt"}, "src/a.txt", "src/a.txt"),
        ({".claude": "-> ."}, "notes.txt", "notes.txt"),
        ({".github": "-> ."}, "notes.txt", "notes.txt"),
        ({".claude": "-> tools/node_modules"}, "tools/node_modules/commands/a.md", "tools/node_modules"),
        ({"web": "-> node_modules"}, "node_modules/AGENTS.md", "node_modules/AGENTS.md"),
        ({"web": "-> node_modules"}, "node_modules/.vscode/tasks.json", "node_modules/.vscode"),
        ({"web": "-> node_modules/pkg"}, "node_modules/pkg/.mcp.json", "node_modules/pkg/.mcp.json"),
        ({".vscode": "-> node_modules/pkg/editor"}, "node_modules/pkg/editor/tasks.json", "node_modules/pkg/editor"),
    ],
)
@pytest.mark.parametrize("by", [".", None], ids=["script", "manager"])
def test_a_file_is_guarded_by_the_name_of_a_link_that_leads_to_it(checkout, links, changed, subject, by):
    assert checkout.verdicts({changed: "new"}, by) == []
    checkout.put(links)
    assert_held_until_granted(checkout, {changed: "new"}, subject, by)


def test_a_link_above_the_project_guards_its_target(checkout):
    checkout.git("init", cwd="..")
    assert checkout.verdicts({"cfg/tasks.json": "new"}) == []
    checkout.put({"../.vscode": "-> app/cfg"})
    assert_held_until_granted(checkout, {"cfg/tasks.json": "new"}, "cfg")


def test_everyday_links_guard_nothing(checkout):
    checkout.put({"site": "-> dist", ".tools/up": "-> ..", ".claude/tree/node_modules": "-> ../../node_modules"})
    checkout.put({"public/all": "-> ../node_modules", "src/shared": "-> ../common", "common/.eslintrc": "old"})
    files = dict.fromkeys(["dist/a.config.js", "src/a.js", "node_modules/pkg/.vscode/a.json", "common/a.js"], "new")
    assert checkout.verdicts({**files, "web/shared": "-> ../common"}) == []


@pytest.mark.parametrize(
    "brought",
    ["node_modules/pkg/.mcp.json", "dist/pkg/vite.config.js", "node_modules/AGENTS.md", "a/node_modules/b.toml"],
)
def test_a_new_link_answers_for_what_it_brings_into_the_sources(checkout, brought):
    folder = os.path.dirname(brought)
    assert checkout.verdicts({f"{folder}/a.js": "new", "web": f"-> {folder}"}) == []
    assert_held_until_granted(checkout, {brought: "new", "web": f"-> {folder}"}, "web")


def test_a_link_to_a_whole_node_modules_does_not_name_what_is_installed(checkout):
    installed = ["pkg/.vscode/a.json", "@scope/pkg/AGENTS.md", ".bin/maker", ".package-lock.json", ".cache/a"]
    files = {f"node_modules/{name}": "new" for name in installed}
    link = {"src/vendor": "-> ../node_modules"}
    assert checkout.verdicts({**files, **link}) == []
    checkout.put(link)
    assert checkout.verdicts(files) == []


def test_a_new_link_answers_for_a_further_link_behind_it(checkout):
    files = {
        "dist/inner/vite.config.js": "new",
        "dist/outer/a.js": "-> ../inner/vite.config.js",
        "apps": "-> dist/outer",
    }
    assert checkout.verdicts(files) == []
    assert_held_until_granted(checkout, {**files, "dist/outer/web": "-> ../inner"}, "apps")


@pytest.mark.parametrize("name", ["mise", "ci", ".github"])
def test_a_new_link_to_a_folder_above_it_answers_for_what_it_names(checkout, name):
    assert checkout.verdicts({"tasks/build": "new", "web/up": "-> .."}) == []
    assert_held_until_granted(checkout, {"tasks/build": "new", name: "-> ."}, name)


def test_a_new_link_cannot_bring_a_policy(checkout):
    checkout.put({"node_modules/pkg/safeinstall.yaml": POLICY})
    checkout.policy(project={"write": ["web"]})
    assert checkout.verdicts({"web": "-> node_modules/pkg"}) == ["block policy-tampering web"]


@pytest.mark.parametrize("now", ["-> loose", "-> empty", GONE])
def test_a_link_cannot_be_turned_away_from_a_subprojects_policy(checkout, now):
    checkout.put({"web": "-> tight", "tight/a.js": "old", "loose/a.js": "old", "empty/a.js": "old"})
    assert checkout.verdicts({"web": now}) == []
    checkout.put({"tight/safeinstall.yaml": POLICY, "loose/safeinstall.yaml": CHANGED_POLICY})
    assert checkout.verdicts({"web": now}) == ["block policy-tampering web"]


def test_a_dependencys_grant_does_not_cover_what_a_link_has_made_of_it(checkout):
    checkout.packages["node_modules/pkg"] = Package("pkg", "1.0.0")
    checkout.policy(packages={"pkg": {"write": ["public"]}})
    files = {"public/cfg/tasks.json": "new"}
    assert checkout.verdicts(files, "node_modules/pkg") == []
    checkout.put({".vscode": "-> public/cfg"})
    [finding] = checkout.change(files, "node_modules/pkg").final_findings()
    assert (finding.package.name, finding.event, finding.grant.value) == ("pkg", "prepare", "public/cfg")


def test_deny_goes_by_real_destination_and_leaves_the_manager_its_files(checkout):
    checkout.put({"conf": "-> src/conf", "../outside": "-> app/src/other"})
    checkout.policy(deny={"write": ["conf/*.txt", "~/code/outside", "package.json", "node_modules"]})
    assert checkout.verdicts({"src/conf/a.txt": "new"}) == ["block denied src/conf/a.txt"]
    assert "block denied src/other/a" in checkout.verdicts({"src/other/a": "new"}, by=None)
    assert checkout.verdicts({"src/conf/a.js": "new"}) == []
    files = {"package.json": "{ }", "node_modules/pkg/a.js": "new"}
    assert checkout.verdicts(files, by=None) == []
    assert {"block denied package.json", "block denied node_modules/pkg/a.js"} <= set(checkout.verdicts(files))


def test_the_final_review_does_not_repeat_a_scripts_findings(checkout):
    changed = checkout.change({".vscode/a.json": "new", ".vscode/b.json": "new"})
    assert len(changed.final_findings()) == 1
    assert changed.final_findings(reported=changed.script_findings()) == []


# Bins


@pytest.mark.parametrize(
    ("existing", "files", "holder"),
    [
        ({}, {"node_modules/.bin/NAME": "new"}, ""),
        ({}, {"node_modules/.bin": "-> ../tools", "tools/NAME": "new"}, ""),
        ({"tools/NAME": "old"}, {"node_modules/.bin": "-> ../tools"}, ""),
        ({"node_modules/.bin": "-> ../tools"}, {"tools/NAME": "new"}, ""),
        ({"node_modules/.bin/NAME": "-> ../../tools/a"}, {"tools/a": "new"}, ""),
        ({"node_modules/.bin/NAME": "-> ../pkg/a", "node_modules/pkg/a": "old"}, {"node_modules/pkg/a": "new"}, ""),
        ({}, {"web/node_modules/.bin/NAME": "new"}, "web/"),
        ({"web/node_modules/.bin": "-> ../../tools"}, {"tools/NAME": "new"}, "web/"),
        ({"web/node_modules": "-> ../dist"}, {"dist/.bin/NAME": "new"}, "web/"),
        ({"dist/.bin/NAME": "old"}, {"web/node_modules": "-> ../dist"}, "web/"),
    ],
)
@pytest.mark.parametrize(("name", "is_vital"), [("git", True), ("maker", False)])
def test_a_vital_bin_is_blocked_however_it_is_reached(checkout, existing, files, holder, name, is_vital):
    checkout.put({path.replace("NAME", name): content for path, content in existing.items()})
    found = checkout.verdicts({path.replace("NAME", name): content for path, content in files.items()})
    assert found == [f"block shadowed-program {holder}node_modules/.bin/git"] * is_vital


def test_an_honest_bin_may_be_changed_only_by_its_own_package(checkout):
    checkout.packages["node_modules/node"] = Package("node", "22.0.0")
    checkout.put({"node_modules/.bin/node": "-> ../node/bin/node", "node_modules/node/bin/node": "old"})
    changed = {"node_modules/node/bin/node": "new"}
    assert checkout.verdicts(changed, by=None) == ["warn shadowed-program node_modules/.bin/node"]
    assert checkout.verdicts(changed) == ["block shadowed-program node_modules/.bin/node"]
    assert checkout.verdicts({"node_modules/node/bin/node": "old", "src/a.js": "new"}) == []


@pytest.mark.parametrize(("doubt", "action"), [(None, "warn"), ("its tarball is another's", "block")])
def test_a_vital_bin_is_honest_only_if_its_package_is_beyond_doubt(checkout, doubt, action):
    checkout.packages["node_modules/node"] = Package("node", "22.0.0", doubt=doubt)
    files = {"node_modules/.bin/node": "-> ../node/bin/node", "node_modules/node/bin/node": "new"}
    assert checkout.verdicts(files, by=None) == [f"{action} shadowed-program node_modules/.bin/node"]


# Any tree

TREES = 200
FOLDERS = ["a", "b", "a/b", "dist", "web", "node_modules/pkg"]
FILES = ["x", "tasks.json", "pre-commit", "git", "policy.txt"]
# What a tool would open. The kernel's answer for these paths is the oracle.
PROTECTED = [
    ".vscode/tasks.json",
    "web/.mcp.json",
    "web/safeinstall.yaml",
    "safeinstall.lock",
    "conf/policy.txt",
    "tools/hooks/pre-commit",
    "node_modules/.bin/git",
]
ON_THE_WAY = [".vscode", "conf", "tools", "tools/hooks", "node_modules/.bin"]


def any_path(random):
    if random.random() < 0.4:
        return random.choice(FOLDERS)
    return f"{random.choice(FOLDERS)}/{random.choice(FILES)}"


def scramble(top, random, steps, names):
    """Write, link, move and remove at random below `top`. Links lead to places in it, and are followed."""
    for _ in range(steps):
        name = random.choice(names) if names and random.random() < 0.6 else any_path(random)
        kind = random.choice(["write", "link", "link"] if names else ["write"] * 4 + ["link", "move", "remove"])
        other = top / any_path(random)
        if name in ON_THE_WAY:
            kind, other = "link", top / random.choice(FOLDERS)
        path = Path(os.path.realpath((top / name).parent), Path(name).name)
        if not Path(os.path.realpath(path)).is_relative_to(top) or not path.is_relative_to(top):
            continue
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            if kind == "write":
                path.write_text(f"{POLICY}# {random.random()}\n")
            elif kind == "link":
                put(top, {path: f"-> {os.path.relpath(other, path.parent)}"})
            elif kind == "move" and not other.parent.is_symlink() and not list(filter(Path.is_symlink, other.parents)):
                other.rename(path)
            elif kind == "remove":
                remove(path)


def protected_contents(project):
    contents = {}
    for name in PROTECTED:
        with suppress(OSError):
            contents[name] = (project / name).read_text()
    return contents


def try_one_tree(root, random, monkeypatch):
    """Return whether the review passes a random change, and the protected files that delivering it would write."""
    use_home(monkeypatch, root / "home")
    monkeypatch.setenv("XDG_STATE_HOME", str(root.parent / "state"))  # So that the profiles are parsed only once.
    checkout = Checkout(root)
    checkout.put({".git/HEAD": "", ".git/objects/a": "", ".git/config": "[core]\nhooksPath = tools/hooks\n"})
    scramble(checkout.project, random, 10, PROTECTED + ON_THE_WAY * 2)
    before = protected_contents(checkout.project)
    if "conf/policy.txt" in before:
        checkout.policy_options["policy_file"] = checkout.project / "conf/policy.txt"

    changed = checkout.change(lambda stage: scramble(stage, random, 3, []), by=random.choice([".", None]))
    try:
        changed.stage.changes()
    except OSError as error:
        assert error.errno == errno.ELOOP
        return False, set()  # The stage gives up on a loop of links, so nothing is reviewed or delivered.
    passes = all(finding.action == "warn" for finding in changed.final_findings())
    changed.deliver()
    after = protected_contents(checkout.project)
    differing = {name for name in PROTECTED if before.get(name) != after.get(name)}
    if "conf/policy.txt" not in before:
        differing.discard("conf/policy.txt")  # It was not in use.
    if "node_modules/.bin/git" not in after:
        differing.discard("node_modules/.bin/git")  # A bin that goes shadows nothing.
    return passes, differing


def test_over_generated_trees_with_links_no_review_delivers_a_protected_file(tmp_path, monkeypatch):
    passed = 0
    refused = set()
    for seed in range(TREES):
        with tempfile.TemporaryDirectory(dir=tmp_path) as root:
            passes, differing = try_one_tree(Path(root), Random(seed), monkeypatch)
        assert not (passes and differing), f"seed {seed} delivers {differing}"
        passed += passes
        refused |= differing
    assert refused == set(PROTECTED), "with no review, each of them would have been changed"
    assert passed > TREES / 4
