"""Runs the action's shell steps as a runner would, with stand-ins that record how they were called."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from safeinstall.cli.options import GlobalOptions
from safeinstall.cli.policies import policy_at
from safeinstall.core.sandbox.bubblewrap_obstacles import APPARMOR_COPY, apparmor_commands
from tests.policy.test_policy_ref import git

CHECKOUT = Path(__file__).parents[2]
ACTION = yaml.safe_load((CHECKOUT / "action.yml").read_text())
STEPS = ACTION["runs"]["steps"]
RECORDER = """
printf '<%s>' "$@"; echo " key=${SAFEINSTALL_KEY-unset}"
case "$*" in *verify) exit "$VERIFY_EXIT";; esac
exit 75
"""


def step_called(name):
    return next(step for step in STEPS if step.get("id") == name)


class Runner:
    """A job's folder and PATH. `sudo` only prints its arguments and its input."""

    def __init__(self, folder):
        self.folder = folder
        self.bin = folder / "safeinstall/bin"
        self.bin.mkdir(parents=True)
        self.outputs = {}
        self.program("id", "echo 1001")
        self.program("sudo", 'echo "sudo $*"; case "$*" in *apparmor_parser*) tee "$RUNNER_TEMP/loaded";; esac')

    def program(self, name, script):
        (self.bin / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.bin / name).chmod(0o755)

    def run(self, name, expressions=None, *, cwd=".", **variables):
        """Run a step, given the value of each expression that is not an input's default."""
        step = step_called(name)
        values = {f"inputs.{key}": spec["default"] for key, spec in ACTION["inputs"].items()} | (expressions or {})
        env = {key: values[text.removeprefix("${{ ").removesuffix(" }}")] for key, text in step.get("env", {}).items()}
        output = self.folder / "output"
        output.write_text("")
        env |= {"PATH": f"{self.bin}:{os.environ['PATH']}", "GITHUB_OUTPUT": str(output), "RUNNER_OS": "Linux"}
        env |= {"RUNNER_TEMP": str(self.folder), "GITHUB_SERVER_URL": "https://forge.example", **variables}
        command = [shutil.which("bash"), "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        done = subprocess.run(command, env=env, cwd=self.folder / cwd, capture_output=True, text=True, check=False)
        self.outputs = dict(line.split("=", 1) for line in output.read_text().splitlines())
        return done.returncode, done.stdout.splitlines()


@pytest.fixture
def runner(tmp_path):
    return Runner(tmp_path)


@pytest.fixture
def run_step(runner):
    (runner.folder / "node_modules").mkdir()
    runner.program("safeinstall", RECORDER)

    def run(verify_exit=0, fetched="", **inputs):
        expressions = {f"inputs.{name}": value for name, value in inputs.items()}
        return runner.run("npm", expressions | {"steps.policy.outputs.ref": fetched}, VERIFY_EXIT=str(verify_exit))

    return run


def test_the_default_is_npm_ci_and_its_exit_code_is_the_steps(run_step):
    assert run_step() == (75, ["<npm><ci> key=unset"])


def test_inputs_are_words_not_shell(run_step):
    _, calls = run_step(command="npm install $(id);\n*", profile="strict", sarif="a b.sarif", key="k")
    assert calls == ["<--profile=strict><--sarif=a b.sarif><npm><install><$(id);><*> key=k"]
    assert not any("${{" in step.get("run", "") for step in STEPS)


def test_npm_runs_only_when_verify_refuses(run_step):
    assert run_step(verify="true", key="k") == (0, ["<verify> key=k"])
    assert run_step(verify="true", verify_exit=77) == (75, ["<verify> key=unset", "<npm><ci> key=unset"])


def test_a_rejected_tree_is_never_installed_over(run_step):
    code, lines = run_step(verify="true", verify_exit=77, command="install")
    assert (code, [line for line in lines if line.startswith("<")]) == (77, ["<verify> key=unset"])


def test_the_fetched_ref_reaches_verify_and_npm(run_step):
    _, calls = run_step(fetched="refs/x", verify="true", verify_exit=77)
    assert calls == ["<--policy-ref=refs/x><verify> key=unset", "<--policy-ref=refs/x><npm><ci> key=unset"]


@pytest.mark.parametrize(("machine", "packages"), [("x86_64", "bubblewrap"), ("aarch64", "bubblewrap strace")])
def test_strace_is_installed_only_where_the_built_in_tracer_cannot_work(runner, machine, packages):
    runner.program("uname", f"echo {machine}")
    runner.program("python3", "true")
    code, calls = runner.run("packages", PATH=str(runner.bin))
    assert (code, calls[-1]) == (0, f"sudo apt-get install -qq --no-install-recommends {packages}")


# AppArmor

WORKS_WITH_THE_COPY = '[ "$*" = "--backend bubblewrap check-sandbox" ] && [ -e "$RUNNER_TEMP/loaded" ]'


@pytest.mark.parametrize(("restriction", "check"), [("0", "false"), ("1", "true")])
def test_no_profile_is_loaded_unless_apparmor_restricts_and_our_check_fails(runner, restriction, check):
    runner.program("cat", f"echo {restriction}")
    runner.program("safeinstall", check)
    assert runner.run("apparmor") == (0, [])


def test_the_profile_is_for_a_copy_though_the_systems_bwrap_starts(runner):
    runner.program("cat", "echo 1")
    runner.program("safeinstall", WORKS_WITH_THE_COPY)
    code, (copying, loading, profile) = runner.run("apparmor")
    assert (code, copying) == (0, f"sudo --non-interactive install -D {shutil.which('bwrap')} {APPARMOR_COPY}")
    assert loading.endswith("apparmor_parser --replace")
    assert profile in apparmor_commands("bwrap")[1]
    assert shutil.which("bwrap") not in profile


@pytest.mark.parametrize("failing", ["sudo", "safeinstall"])
def test_a_runner_that_cannot_be_mended_is_left_to_the_other_backends(runner, failing):
    runner.program("cat", "echo 1")
    runner.program("safeinstall", WORKS_WITH_THE_COPY)
    runner.program(failing, "false")
    code, lines = runner.run("apparmor")
    assert (code, lines[-1].startswith("::warning::")) == (0, True)


# policy-ref


@pytest.fixture
def server(runner):
    """A repository whose pull request, and a tag named like its base branch, both switch the cooldown off."""
    server = runner.folder / "server"
    (server / "app").mkdir(parents=True)
    git("init", "--initial-branch=main", cwd=server)
    git("config", "uploadpack.allowFilter", "true", cwd=server)
    for branch, cooldown in (("main", "3d"), ("work", "0")):
        git("checkout", "-B", branch, cwd=server)
        (server / "app/safeinstall.yaml").write_text(f"cooldown: {cooldown}\n")
        git("add", ".", cwd=server)
        git("commit", "--message=A change", cwd=server)
    git("tag", "main", cwd=server)
    return server


def check_out(runner, server, *options):
    """Do as actions/checkout does for a fork's branch that is called `main` too."""
    clone = runner.folder / "clone"
    git("init", clone)
    git("remote", "add", "origin", f"file://{server}", cwd=clone)
    git("fetch", "--no-tags", *options, "origin", "+refs/heads/work:refs/remotes/pull/1/merge", cwd=clone)
    git("checkout", "-B", "main", "refs/remotes/pull/1/merge", cwd=clone)
    return clone


@pytest.mark.parametrize("options", [["--depth=1"], [], ["--depth=1", "--filter=blob:none"], ["--filter=blob:none"]])
def test_the_base_branch_is_fetched_into_any_kind_of_checkout(runner, server, options):
    clone = check_out(runner, server, *options)
    for name in ("main", "origin/main", "refs/heads/main", git("rev-parse", "refs/heads/main", cwd=server)):
        assert runner.run("policy", {"inputs.policy-ref": name}, cwd="clone/app") == (0, [])
        chosen = GlobalOptions({"policy-ref": runner.outputs["ref"]}, {})
        assert policy_at(str(clone / "app"), chosen).cooldown == 3 * 86400
    assert (clone / ".git/shallow").exists() == ("--depth=1" in options)


@pytest.mark.parametrize("name", ["missing", "origin/", "HEAD^", "refs/heads/*", "--upload-pack=true"])
def test_a_ref_that_cannot_be_fetched_fails_the_job(runner, server, name):
    check_out(runner, server, "--depth=1")
    code, _ = runner.run("policy", {"inputs.policy-ref": name}, cwd="clone/app")
    assert (code, runner.outputs) == (78, {})


def test_the_example_sets_the_base_branch_and_only_the_fetch_gets_the_token():
    job = yaml.safe_load((CHECKOUT / "docs/examples/github-workflow.yml").read_text())["jobs"]["test"]
    [ours] = [step["with"] for step in job["steps"] if "safeinstall@" in step.get("uses", "")]
    assert ours["policy-ref"] == "${{ github.base_ref }}"
    assert set(ours) <= set(ACTION["inputs"])
    assert job["permissions"]["actions"] == "read"
    assert [step["id"] for step in STEPS if "inputs.token" in str(step)] == ["policy"]


# The cache


def test_the_caches_key_has_the_node_and_the_image(runner):
    runner.program("node", "echo v22.1.0")
    runner.run("runner", ImageVersion="20260105.1")
    assert runner.outputs["toolchain"].endswith("-20260105.1-node-v22.1.0")
    assert "steps.runner.outputs.toolchain" in step_called("restore")["with"]["key"]
    assert step_called("restore")["with"]["path"] == step_called("save")["with"]["path"]


def test_new_content_is_saved_under_a_new_key(runner):
    cache = runner.folder / "cache"

    def key_after(path=None, content="", *, has_key="true"):
        if path:
            (cache / path).parent.mkdir(parents=True, exist_ok=True)
            (cache / path).write_text(content)
        expressions = {"steps.setup.outputs.cache": str(cache), "inputs.key != ''": has_key}
        assert runner.run("content", expressions | {"steps.restore.outputs.cache-primary-key": "start-"}) == (0, [])
        return runner.outputs.get("key")

    assert key_after() is None
    keys = [key_after("npm/shared/ab"), key_after("scripts/1/entry", "old"), key_after("scripts/1/entry", "new")]
    assert len(set(keys)) == 3
    assert all(key.startswith("start-") for key in keys)
    assert key_after() == keys[-1]
    assert key_after("tarballs-v1/proof", has_key="false") == keys[0]


def test_another_manager_is_named_first_in_the_command(run_step):
    assert run_step(command="pnpm install --frozen-lockfile") == (75, ["<pnpm><install><--frozen-lockfile> key=unset"])
    assert run_step(command="yarn") == (75, ["<yarn><install> key=unset"])
    code, lines = run_step(command="pnpm install", verify="true")
    assert (code, [line for line in lines if line.startswith("<")]) == (69, [])
