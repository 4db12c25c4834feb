"""A script that lacks something in the sandbox either ends as under npm, or is reported with what settles it."""

import re
import shlex

import pytest

from tests.support.world import SECRET

pytestmark = pytest.mark.local

STAMP = "git describe --always --dirty; git status --porcelain; git diff --name-only; git diff-index --name-only HEAD"
GENERATE = """
fs.writeFileSync('names.log', Object.keys(process.env).filter((name) => /_KEY|_TOKEN/.test(name)).sort().join())
fs.renameSync(fs.mkdtempSync('/tmp/work'), 'moved')
"""


def test_git_and_a_generator_see_what_they_see_under_npm(world):
    scripts = {"prepare": f"({STAMP}) > stamp.log && npm run -s generate", "generate": f'node -e "{GENERATE}"'}
    world.write("web/package.json", {"scripts": scripts})
    for name in ("web/.npmrc", "web/prod.env", "web/infra/.aws/credentials"):
        world.write(name, f"key={SECRET}\n")
    world.write(".gitignore", "*.log\npackage-lock.json\n")
    for command in (["init"], ["add", "."], ["commit", "-m", "First"]):
        world.git(*command)

    clean = world.safeinstall("npm", "install", cwd="web")
    assert (clean.code, clean.findings) == (0, []), clean
    assert world.read("web/stamp.log").strip() == world.git("describe", "--always")
    assert world.read("web/names.log") == "AWS_SECRET_ACCESS_KEY,GITHUB_TOKEN,NPM_TOKEN"
    assert world.path("web/moved").is_dir()

    world.write("web/prod.env", "key=changed\n")
    assert world.safeinstall("npm", "install", cwd="web").code == 0
    assert "-dirty\n M web/prod.env\n" in world.read("web/stamp.log")


def test_one_printed_command_gives_a_failed_script_its_variables_and_files(world):
    world.publish("beggar", scripts={"postinstall": "test $DEPLOY_TOKEN; env | cut -d= -f1 > names"})
    scripts = {"prepare": "echo $STAGE > stage && npm run -s build", "build": "node build.js"}
    world.write("web/package.json", {"scripts": scripts, "dependencies": {"beggar": "1"}})
    world.write("web/build.js", "require('./settings'); require('../shared/package.json'); require('../shared/a')")
    world.write("web/settings.js", "exports.url = process.env.API_URL")
    world.write("shared/package.json", {})
    world.write("shared/a.js", "")
    world.git("init")
    env = {"STAGE": "test", "API_URL": "https://api.example", "DEPLOY_TOKEN": SECRET, "UNUSED": "1"}

    failed = world.safeinstall("npm", "install", cwd="web", env=env)
    assert failed.code == 1, failed
    (command,) = re.findall(r"safeinstall (allow .*)", failed.stderr)
    assert command == "allow . --env API_URL --env STAGE --read ../shared"

    assert world.safeinstall(*shlex.split(command), cwd="web").code == 0
    settled = world.safeinstall("npm", "install", cwd="web", env=env)
    assert (settled.code, world.read("web/stage")) == (0, "test\n"), settled
    assert [(each["package"], each["subject"], each["grant"]) for each in settled.findings] == [
        ("beggar", "DEPLOY_TOKEN", None),
        ("beggar", "node_modules/beggar/names", None),
    ]


def test_a_tool_on_the_path_and_a_folder_beside_the_project_come_without_their_secrets(world):
    world.write("~/code/gen/package.json", {"bin": {"gen": "cli.js"}})
    world.write("~/code/gen/cli.js", "#!/usr/bin/env node\nconsole.log(require('./word.json'))\n")
    world.write("~/code/gen/word.json", '"made"')
    world.path("~/bin").mkdir()
    world.path("~/bin/gen").symlink_to("../code/gen/cli.js")
    for folder in ("~/code/gen", "shared"):
        world.write(f"{folder}/.env", SECRET)
    steps = "gen > made && (cat ~/code/gen/.env ../shared/.env > seen; true)"
    world.write("web/package.json", {"scripts": {"prepare": steps}})
    world.git("init")
    world.write("web/safeinstall.yaml", "version: 1\nproject: {read: ../shared, ignore: '/**/.env'}\n")
    world.env["PATH"] += f":{world.home}/bin"

    assert world.safeinstall("npm", "install", cwd="web").code == 127
    assert "exec gen" in world.safeinstall("allow", "--last", cwd="web").stderr
    settled = world.safeinstall("npm", "install", cwd="web")

    assert (settled.code, world.read("web/made"), world.read("web/seen")) == (0, "made\n", ""), settled
    assert world.npm("install", cwd="web").code == 0 and world.read("web/seen") == SECRET * 2

    world.write("web/safeinstall.yaml", "version: 1\nproject: {read: ../shared}\n")
    world.write("web/package.json", {"scripts": {"prepare": "cat ../shared/.env"}})
    assert "allow . --read ../shared/.env\n" in world.safeinstall("npm", "install", cwd="web").stderr


def test_a_failure_is_npms_own_and_leaves_the_script_beside_it_to_end(world):
    world.publish("a-fails", scripts={"postinstall": "sleep 0.3; echo broken >&2; exit 3"})
    world.publish("b-slow", scripts={"postinstall": "sleep 1; test -f package.json"})

    result = world.safeinstall("npm", "install", "a-fails", "b-slow")

    assert (result.code, result.findings) == (3, []) and "broken" in result.stderr, result
    assert None not in [script["exit_code"] for script in result.scripts], "none was stopped"
