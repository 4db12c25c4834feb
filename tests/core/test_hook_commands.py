"""Reading a script of the project's for its calls to hook installers."""

import json
import random
import subprocess

import pytest

from safeinstall.core.delivery.hooks.commands import ScriptReading

INSTALLERS = ("husky", "lefthook")


def read(folder, command, **other_scripts):
    (folder / "package.json").write_text(json.dumps({"scripts": {"prepare": command, **other_scripts}}))
    return ScriptReading(str(folder), command, INSTALLERS)


@pytest.mark.parametrize(
    "command",
    [
        "husky",
        "husky install || true",
        "husky >/dev/null 2>&1; exit 0",
        "cd .. && husky web/.husky",
        "npx --no-install lefthook install -f",
        "husky install && npm run hooks",
    ],
)
def test_plain_calls_run_nothing_else(tmp_path, command):
    reading = read(tmp_path, command, hooks='npx husky set .husky/commit-msg "lint $1"')
    assert reading.calls and reading.runs_nothing_else


@pytest.mark.parametrize(
    "command",
    [
        "husky && tsc",
        "is-ci || husky",
        "husky $(other)",
        "husky `other`",
        'husky "$FOLDER"',
        "husky | other",
        "husky &",
        "husky\nother",
        "echo text > .husky/_/h; husky",
        "NODE_OPTIONS=-rother husky",
        "cd linked && husky",
        "cd .. && npx husky",
        "npx -p other husky",
        "npx husky@8",
        "./husky",
        "simple-git-hooks",
        "lefthook run setup",
        "husky 'open",
        "npm run hooks",
        "npm run missing",
        "npm run prepare",
    ],
)
def test_anything_else_may_run_other_code(tmp_path, command):
    assert not read(tmp_path, command, hooks="husky", posthooks="tsc").runs_nothing_else


def test_a_command_that_the_users_manifest_lacks_is_not_read(tmp_path):
    read(tmp_path, "tsc")
    reading = ScriptReading(str(tmp_path), "husky", INSTALLERS)
    assert (reading.calls, reading.runs_nothing_else) == ([], False)


def test_over_generated_commands_the_shell_runs_nothing_else_where_we_say_so(tmp_path):
    for name, body in (("husky", ":"), ("other", ": > ran-other")):
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    pieces = ["husky", "husky ", "other", " ", " ", ";", "&&", "||", "|", "&", "'", '"', "\\", "$", "$1", "(", ")"]
    pieces += ["`", "#", "\n", "\t", "echo ", "true", "{ ", "}", "=", "!", " 2>&1"]
    generator = random.Random(12)
    accepted = 0
    for _ in range(1500):
        parts = ["husky", *generator.choices(pieces, k=generator.randint(0, 4)), "other"]
        command = "".join(parts + generator.choices(pieces, k=generator.randint(0, 2)))
        if read(tmp_path, command).runs_nothing_else:
            accepted += 1
            shell = ["/bin/sh", "-c", command]
            subprocess.run(shell, cwd=tmp_path, env={"PATH": str(tmp_path)}, capture_output=True, check=False)
            assert not (tmp_path / "ran-other").exists(), command
    assert accepted > 20

    subprocess.run(["/bin/sh", "-c", "husky; other"], cwd=tmp_path, env={"PATH": str(tmp_path)}, check=True)
    assert (tmp_path / "ran-other").exists()
