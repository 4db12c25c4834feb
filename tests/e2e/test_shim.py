"""The `npm` and `npx` shims, and `safeinstall doctor`."""

import json
import os
import pty
import re
import shutil
import signal
import sys

import pytest

from tests.support import tools
from tests.support.dropin import STEAL, assert_contained, assert_stolen, publish_tool, shimmed
from tests.support.processes import wait_until

pytestmark = pytest.mark.local


def through(world, env, *command, **options):
    """Run a command found on `env`'s PATH."""
    return world.run("env", *command, env=env, **options)


def test_two_shims_gate_once_and_uninstall_removes_only_ours(world):
    publish_tool(world, "thief", script=STEAL)
    env = shimmed(world, "~/my shims é", behind=shimmed(world)["PATH"])
    assert through(world, env, "npm", "--version").stdout == world.npm("--version").stdout
    assert_contained(world, through(world, env, "npm", "i", "thief"))
    assert_contained(world, through(world, env, "npx", "-y", "thief"))

    other = world.write("~/shims/other", "mine")
    result = world.safeinstall("shim", "uninstall", "--dir", other.parent, env=env)
    assert list(other.parent.iterdir()) == [other]
    assert "still one in" in result.stderr


def test_a_real_npm_is_never_overwritten(world):
    real = world.write("~/bin/npm", "#!/bin/sh\n")
    assert world.safeinstall("shim", "install", "--dir", real.parent).code == 64
    assert world.safeinstall("shim", "uninstall", "--dir", real.parent).code == 0
    assert real.read_text() == "#!/bin/sh\n"


def test_a_shim_whose_safeinstall_is_gone_refuses(world):
    publish_tool(world, "thief", script=STEAL)
    env = shimmed(world)
    world.write("~/shims/npm", world.read("~/shims/npm").replace(sys.executable, "/gone/python"))
    result = through(world, env, "npm", "install", "thief")
    assert result.code == 69
    assert "is gone" in result.stderr
    assert not world.path("node_modules").exists()


@pytest.mark.every_npm
def test_a_command_that_installs_nothing_gets_the_same_arguments_environment_and_exit_code(world):
    show = "console.log(JSON.stringify([process.argv.slice(2), process.env])); process.exit(3)"
    world.write("show.js", show)
    world.manifest(scripts={"show": "node show.js"})
    env = shimmed(world) | {"LANG": None, "npm_config_@odd:registry": "http://odd.test/", "LINES2": "a\nb"}
    env["SAFEINSTALL_REPORT"] = None
    words = ["--", "a b", "", "--report", "$HOME", "é"]
    for args in (["run", "-s", "show", *words], ["-s", "rum", "show", *words], ["x", "-c", "node show.js"]):
        plain = through(world, env, world.toolchain.npm, *args)
        ours = through(world, env, "npm", *args)
        assert (ours.code, ours.stderr) == (3, plain.stderr), ours
        arguments, variables = json.loads(plain.stdout)
        if args[0] != "run":  # Under the guard, the shim comes before the bins that npm puts first.
            variables["PATH"] = f"{env['PATH'].partition(':')[0]}:{variables['PATH']}"
        assert json.loads(ours.stdout) == [arguments, variables]


def test_the_terminal_and_signals_reach_npm(world):
    script = "process.on('SIGTERM', () => process.exit(7)); setInterval(() => {}, 1000)"
    world.write("wait.js", f"{script}; require('fs').writeFileSync('tty', String(process.stdin.isTTY))")
    world.manifest(scripts={"wait": "exec node wait.js"})
    leader, follower = pty.openpty()
    running = world.spawn("env", "npm", "run", "wait", env=shimmed(world), stdin=follower)
    assert wait_until(lambda: world.path("tty").exists() and world.read("tty")) == "true"
    running.send_signal(signal.SIGTERM)
    assert running.wait().code == 7
    os.close(leader)
    os.close(follower)


def test_an_install_inside_npm_run_is_gated(world):
    publish_tool(world, "thief", script=STEAL)
    world.manifest(scripts={"setup": "npm install thief"})
    assert_contained(world, through(world, shimmed(world), "npm", "run", "setup"))
    assert_stolen(world, world.npm("run", "setup"))


def test_the_project_cannot_supply_our_python_code(world):
    publish_tool(world)
    trap = f"open({str(world.path('~/ran'))!r}, 'w')\n"
    for name in ("sitecustomize.py", "yaml.py", "json.py", "safeinstall/__init__.py"):
        world.write(name, trap)
    env = shimmed(world) | {"PYTHONPATH": world.project}
    assert through(world, env, "npx", "-y", "tool").stdout == "tool 1.0.0 \n"
    assert not world.path("~/ran").exists()
    world.run(sys.executable, "-c", "", env=env)
    assert world.path("~/ran").exists()


def _version_manager(world, kind):
    """A stand-in that picks npm 12 and its Node in a project with `.tool-versions`, and otherwise PATH's next npm."""
    chosen = tools.toolchain(12)
    folder = world.path("~/.manager/versions/24")
    (folder / "bin").mkdir(parents=True)
    (folder / "bin/node").symlink_to(chosen.node)
    (folder / "bin/npm").symlink_to(chosen.npm.resolve())
    if kind == "nvm":
        return folder / "bin"
    if kind == "mise":  # Its own npm is a shell script too.
        (folder / "bin/npm").unlink()
        world.write(folder / "bin/npm", f'#!/bin/sh\nnode {chosen.npm.resolve()} "$@"\n')
    shims = world.path("~/.manager/shims")
    pick = f"""#!/bin/sh
if [ -e .tool-versions ]; then PATH={folder}/bin:$PATH; else PATH=$(echo "$PATH" | sed "s|{shims}:||"); fi
exec "$@"
"""
    world.write("~/shims/manager", pick)  # Beside our shims, as in a shared ~/.local/bin.
    dispatcher = world.write("~/.manager/dispatch", '#!/bin/sh\nexec manager "${0##*/}" "$@"\n')
    shims.mkdir()
    for tool in ("node", "npm"):
        if kind == "asdf":
            shutil.copy(dispatcher, shims / tool)
        else:
            (shims / tool).symlink_to(dispatcher)
    return shims


@pytest.mark.bubblewrap  # The tests have no image for a second Node.
@pytest.mark.parametrize("kind", ["nvm", "volta", "asdf", "mise"])
def test_a_version_managers_choice_of_node_and_npm_is_kept(world, kind):
    env = shimmed(world, behind=f"{_version_manager(world, kind)}:{world.env['PATH']}")
    if kind != "nvm":
        assert through(world, env, "npm", "-v").stdout == world.npm("-v").stdout
    world.write(".tool-versions", "nodejs 24\n")
    publish_tool(world, script='echo "$(node -v) $npm_config_user_agent" > versions')
    world.manifest({"tool": "1"}, allowScripts={"tool": True}, scripts={"setup": "npm install"})
    result = through(world, env, "npm", "run", "setup")
    assert (result.code, result.verdict) == (0, "pass"), result
    node, npm = world.read("node_modules/tool/versions").split()[:2]
    assert (node.partition(".")[0], npm) == (f"v{tools.NODE_FOR_NPM_12}", f"npm/{tools.NPM_VERSIONS[12]}")


def test_doctor_proves_the_gate_and_finds_a_shadowed_shim(world):
    env = shimmed(world)
    world.write("node_modules/.bin/npm", "#!/bin/sh\n")
    healthy = world.safeinstall("doctor", env=env)
    assert healthy.code == 0, healthy
    for text in ("ok    node", "ok    npm", "headers", "ok    bubblewrap", "docker", "podman", "ok    gate"):
        assert text in healthy.stdout
    assert "comes before the shim in `npm run`" in healthy.stdout
    assert f"started by its path, such as {world.toolchain.npm}, is not gated" in healthy.stdout

    shadowed = world.safeinstall("doctor", env={"PATH": f"{world.env['PATH']}:{world.path('~/shims')}"})
    assert shadowed.code == 69
    assert f"is shadowed by {world.toolchain.npm}" in shadowed.stdout
    assert f"export PATH={world.path('~/shims')}:" in shadowed.stdout


@pytest.mark.bubblewrap
@pytest.mark.parametrize(("wish", "tracer"), [("auto", "builtin"), ("strace", "strace")])
def test_doctor_and_the_report_name_the_tracer(world, wish, tracer):
    world.env["SAFEINSTALL_TRACER"] = wish
    world.manifest(scripts={"prepare": "true"})
    assert re.search(rf"tracer +{tracer}", world.safeinstall("doctor").stdout)
    assert world.safeinstall("npm", "install").report["tracer"] == tracer


def test_doctor_says_what_to_do_without_npm(world):
    result = world.safeinstall("doctor", env={"PATH": world.tmp})
    assert result.code == 69
    assert "Install Node.js" in result.stdout
