"""Runs the action's main step as a runner would, with a program that records how it was called."""

import os
import subprocess
from pathlib import Path

import pytest
import yaml

ACTION = yaml.safe_load((Path(__file__).parents[2] / "action.yml").read_text())
STEPS = ACTION["runs"]["steps"]
RECORDER = """#!/bin/sh
printf '<%s>' "$@"; echo " key=${SAFEINSTALL_KEY-unset}"
if [ "$1" = verify ]; then exit "$VERIFY_EXIT"; fi
exit 75
"""


@pytest.fixture
def run_step(tmp_path):
    (tmp_path / "node_modules").mkdir()
    (tmp_path / "safeinstall").write_text(RECORDER)
    (tmp_path / "safeinstall").chmod(0o755)
    step = next(step for step in STEPS if step.get("id") == "npm")

    def run(verify_exit=0, **inputs):
        values = {f"${{{{ inputs.{n} }}}}": inputs.get(n, i["default"]) for n, i in ACTION["inputs"].items()}
        env = {name: values[expression] for name, expression in step["env"].items()}
        env |= {"PATH": f"{tmp_path}:{os.environ['PATH']}", "VERIFY_EXIT": str(verify_exit)}
        command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, check=False)
        return done.returncode, done.stdout.splitlines()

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
