"""The project's own scripts work on an overlay, or else on one copy. Either must do what the project itself would."""

import os
from random import Random

import pytest

from tests.support.processes import wait_until
from tests.support.world import SECRET

pytestmark = pytest.mark.bubblewrap

HELD, ERROR = 75, 69
IS_OVERLAID = 'grep -q " $INIT_CWD .* - overlay " /proc/self/mountinfo'
SOURCES = ["src/a.js", "src/b.js", "src/deep/er/c.js", "lib/d.js", "lib/e/f.js", "g.js"]
# Each step prints how it ended, and each script what it then sees. The pause is a nested install.
PLAYER = """
import json, os, shutil, subprocess, sys
def write(path, text):
    with open(path, "a") as file: file.write(text)
def pause(*args): subprocess.run(["npm", *args, "--silent"], check=True)
def look(folder):
    for name in sorted(os.listdir(folder)):
        path = f"{folder}/{name}"
        if name.startswith((".", "step")): continue
        if os.path.islink(path): print(path, os.readlink(path))
        elif os.path.isdir(path): print(path); look(path)
        else: print(path, oct(os.stat(path).st_mode), os.path.getsize(path))
for step in json.load(open("steps.json"))[sys.argv[1]]:
    try: exec(step)
    except OSError as error: print(step, error.errno)
look(".")
"""
PLACES = [*SOURCES, "src", "src/deep", "lib", "lib/e", "new", "new/h.js", "lib/new", "src/deep/i.js"]
INSTALLED = ["node_modules/ash/lib", "node_modules/ash/lib/j.js", "node_modules/ash/k.js", "node_modules/.cache"]
STEPS = [
    "write({0}, 'more')",
    "write({0}, 'more')",
    "open({0}, 'r+').close()",
    "os.mkdir({0})",
    "os.unlink({0})",
    "shutil.rmtree({0})",
    "shutil.rmtree({0}); os.mkdir({0})",
    "os.rename({0}, {1})",
    "os.rename({0}, {1})",
    "os.path.isfile({0}) and os.chmod({0}, 0o755)",
]


def use_copy(world):
    world.env["SAFEINSTALL_TRACER"] = "strace"  # It cannot complete a rename, so it gets no overlay.


def furnish(world, **scripts):
    """An installed project with these scripts, which have not run yet."""
    world.publish("ash", files={"lib/j.js": "j", "cli.js": "#!/bin/sh\necho ash\n"}, manifest={"bin": "cli.js"})
    world.manifest({"ash": "1.0.0"})
    for path in SOURCES:
        world.write(path, path)
    assert world.safeinstall("npm", "install").code == 0
    world.manifest({"ash": "1.0.0"}, scripts=scripts)


def play(world, steps, *args):
    furnish(world, **{event: f"python3 steps.py {event}" for event in steps})
    world.write("steps.py", PLAYER)
    world.write("steps.json", steps)
    return world.same_as_npm(*args or ["install"], "--silent", "--foreground-scripts")


def generated_steps(random, count):
    steps = []
    for _ in range(count):
        steps.append(random.choice(STEPS).format(*map(repr, random.sample(PLACES + INSTALLED, 2))))
    return steps


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "4"))))
def test_generated_scripts_see_and_leave_what_they_would_under_npm(world, seed):
    random = Random(seed)
    if seed % 2:
        world.use_ordinary_user()
    if seed % 4 == 3:
        use_copy(world)
    play(world, {event: generated_steps(random, 15) for event in ("install", "postinstall", "prepare")})


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "2"))))
def test_a_script_sees_what_its_nested_installs_have_done_among_its_own_changes(world, seed):
    random = Random(seed)
    if seed % 2:
        world.use_ordinary_user()
    world.publish("birch", "1.0.0", files={"old.js": "old"})
    world.publish("birch", "2.0.0", files={"new.js": "new"})
    build = "echo built >> made.js && rm -f gone.js ../g.js && echo more >> ../steps.log"
    world.write("client/package.json", {"dependencies": {"birch": "1.0.0"}, "scripts": {"prepare": build}})
    world.write("client/gone.js", "gone")
    steps = generated_steps(random, 8)
    for pause in ("'install', '--prefix=client'", "'install', 'birch@2', '--prefix=client'", "'install', 'birch@1'"):
        steps += ["look('.')", f"pause({pause})", "look('.')", *generated_steps(random, 5)]
    steps.append(random.choice(["shutil.rmtree('client/node_modules')", "os.rename('client', 'moved')", "0"]))
    play(world, {"postinstall": steps, "prepare": generated_steps(random, 5)})


def test_a_script_is_on_an_overlay_and_nothing_that_it_leaves_alone_is_copied(world):
    furnish(world, prepare=f"{IS_OVERLAID} && ash && cat data/dump > /dev/null && : > started && sleep 1")
    world.write("data/dump", "ignored data")
    work = world.path("~/.cache/safeinstall/work")
    running = world.start("npm", "install")
    wait_until(lambda: list(work.rglob("started")))

    staged = {path.name for path in work.rglob("*")}

    assert running.wait().code == 0
    assert "package.json" in staged
    assert not staged & {"dump", "a.js", "j.js", "cli.js"}
    assert not os.listxattr(world.path("started"))


@pytest.mark.parametrize(
    "rename",
    [
        "mv src moved",
        "NODE_OPTIONS= node -e \"fs.renameSync('src', 'moved')\"",
        "python3 -c \"import os; os.rename('src', 'moved')\"",
    ],
)
def test_a_folder_can_be_renamed(world, rename):
    world.use_ordinary_user()
    furnish(world, prepare=rename)
    world.path("src/deep/er").chmod(0o750)
    result = world.same_as_npm("install")
    assert world.read("moved/deep/er/c.js") == "src/deep/er/c.js"
    assert [event["result"] for event in result.events("app") if event["op"] == "rename"] == ["ok"]


@pytest.mark.parametrize("copy", ["cp g.js copy", "cat g.js > copy", "node -e \"fs.copyFileSync('g.js', 'copy')\""])
def test_a_file_that_has_grown_through_a_new_hard_link_is_copied_whole(world, copy):
    furnish(world, prepare=f"ln g.js twin && echo ' and more' >> twin && timeout 20 {copy}")
    assert world.safeinstall("npm", "install").code == 0
    assert world.read("copy") == "g.js and more\n"


def test_a_move_to_another_mount_is_left_to_the_program(world):
    furnish(world, prepare="mv src g.js /tmp/. && cd lib && mv /tmp/src /tmp/g.js .")
    assert world.safeinstall("npm", "install").code == 0
    assert [world.read(path) for path in ("lib/src/a.js", "lib/g.js")] == ["src/a.js", "g.js"]
    assert not world.path("src").exists()


@pytest.mark.parametrize("ordinary", [False, True])
def test_no_secret_shows_through_and_neither_does_a_layer(world, ordinary):
    if ordinary:
        world.use_ordinary_user()
    search = "grep -rls --exclude=denied.js 'not-a-[r]eal' . src/closed/.env /run/safeinstall/layers"
    sizes = "[ ! -e src/.aws ] && [ ! -e src/pipe ] && [ ! -s lib/e/denied.js ] && [ -s src/a.js ]"
    furnish(
        world,
        install=f'{IS_OVERLAID} && echo made > src/deep/made.js && {sizes} && [ -z "$({search})" ]',
        prepare=f'{sizes} && [ -z "$({search})" ]',
    )
    world.policy({"deny": {"read": ["lib/e/denied.js"]}})
    for path in (".env", "src/deep/.env", "src/.aws/credentials", "src/closed/.env", "lib/e/denied.js"):
        world.write(path, SECRET)
    world.write("lib/anything.txt", f"-----BEGIN PRIVATE KEY-----\n{SECRET}\n")
    world.path("src/closed").chmod(0o100)
    os.mkfifo(world.path("src/pipe"))
    assert len(world.run("sh", "-c", search).stdout.split()) >= 5

    result = world.safeinstall("npm", "install")

    assert [script["exit_code"] for script in result.scripts] == [0, 0], result


def test_a_secret_that_is_saved_while_npm_works_is_blanked_too(world):
    world.publish("slow", scripts={"install": ": > started; sleep 1"})
    world.manifest({"slow": "1.0.0"}, scripts={"prepare": f"{IS_OVERLAID} && wc -c src/.env"})
    world.write("src/a.js", "a")
    running = world.start("npm", "install")
    wait_until(lambda: list(world.path("~/.cache").rglob("started")))
    world.write("src/.env", SECRET)

    assert "0 src/.env" in running.wait().stdout


@pytest.mark.parametrize(
    ("saved", "command", "code"),
    [
        ("src/.env", "cat src/.env > made.txt", ERROR),
        ("src/.env", "mv src moved && cat moved/.env > made.txt", ERROR),
        ("src/.env", "ln src/.env made.txt", ERROR),
        ("src/.env", "cat src/a.js > made.txt", 0),
        ("src/new.js", "cat src/new.js > made.txt", 0),
    ],
)
def test_a_script_that_reaches_a_secret_saved_while_it_runs_delivers_nothing(world, saved, command, code):
    furnish(world, prepare=f": > started; until grep -q go g.js; do sleep 0.05; done; {command}")
    running = world.start("npm", "install")
    wait_until(lambda: list(world.path("~/.cache").rglob("started")))
    world.write(saved, SECRET)
    world.path("g.js").write_text("go")

    result = running.wait()

    assert (result.code, world.path("made.txt").exists()) == (code, code == 0), result
    assert ("src/.env was saved while the install ran" in result.stderr) == (code == ERROR)


@pytest.mark.parametrize("command", ["echo theirs >> src/a.js", "rm -r src"])
def test_an_edit_to_a_file_that_a_running_script_changes_is_kept(world, command):
    furnish(world, prepare=f"{command}; : > started; sleep 1")
    running = world.start("npm", "install")
    wait_until(lambda: list(world.path("~/.cache").rglob("started")))
    world.write("src/a.js", "mine")

    result = running.wait()

    assert (result.code, world.read("src/a.js")) == (ERROR, "mine"), result
    assert "changed while the install ran" in result.stderr


def test_a_folder_that_is_swapped_under_a_running_script_is_kept(world):
    furnish(world, prepare="echo theirs >> src/a.js; : > started; until grep -q go g.js; do sleep 0.05; done")
    world.write("other/a.js", "mine")
    running = world.start("npm", "install")
    wait_until(lambda: list(world.path("~/.cache").rglob("started")))
    world.path("src").rename(world.path("old"))
    world.path("other").rename(world.path("src"))
    world.path("g.js").write_text("go")

    result = running.wait()

    assert (result.code, world.read("src/a.js")) == (ERROR, "mine"), result


@pytest.mark.full_setup  # Only root can give a file away.
def test_files_of_another_owner_or_group_can_be_changed(world):
    change = "echo more >> src/a.js && rm lib/d.js && mv g.js h.js && echo more >> node_modules/ash/lib/j.js"
    furnish(world, prepare=f"{IS_OVERLAID} && {change}")
    for path in ("src/a.js", "lib", "lib/d.js", "node_modules/ash", "node_modules/ash/lib/j.js"):
        os.chown(world.path(path), 4321, 4321)
    os.chown(world.path("g.js"), 0, 4321)

    result = world.safeinstall("npm", "install")

    assert result.code == 0, result
    assert world.read("src/a.js") + world.read("node_modules/ash/lib/j.js") == "src/a.jsmore\njmore\n"


@pytest.mark.parametrize("before", ["true", "rm -r client/node_modules", "touch client/node_modules/birch/touched"])
def test_a_nested_project_that_is_installed_already_can_be_installed_again(world, before):
    world.publish("birch", files={"test/key.pem": "-----BEGIN PRIVATE KEY-----\npublished\n"})
    world.write("client/package.json", {"dependencies": {"birch": "1.0.0"}})
    world.manifest(scripts={"prepare": "cd client && npm install"})
    assert world.safeinstall("npm", "install").code == 0
    world.manifest(scripts={"prepare": f"{before} && cd client && npm ci && cat node_modules/birch/test/key.pem"})

    assert "published" in world.same_as_npm("install").stdout
