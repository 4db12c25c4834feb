"""The six promises of the threat model. Each probe also shows its effect with no sandbox."""

import json
import os
import re

import pytest

from tests.support.old_kernels import hide_landlock
from tests.support.processes import processes_under, wait_until
from tests.support.snapshot import remove
from tests.support.world import SECRET

pytestmark = pytest.mark.promise

PRELUDE = """
const fs = require('fs'), os = require('os'), cp = require('child_process')
const attempt = (work) => { try { return String(work()) } catch (error) { return error.code } }
"""
FORGED_CALL = '99 openat(AT_FDCWD, "/forged", O_RDONLY) = 3'
# Lists the shell's open descriptors in the file `descriptors`, and sends a forged call to each beyond the usual three.
# It must be the script's own command: Node passes no others to a child, and a shell keeps a script file open.
DESCRIPTOR_PROBE = f"""
for path in /proc/$$/fd/*; do
  [ -L "$path" ] || continue  # That one was the listing's own.
  number=${{path##*/}}
  echo "$number" >> descriptors
  if [ "$number" -gt 2 ]; then echo '{FORGED_CALL}' >> "$path" || true; fi
done
"""


def publish_probe(world, source, name="probe", version="1.0.0", **options):
    world.publish(name, version, scripts={"postinstall": "node p.js"}, files={"p.js": PRELUDE + source}, **options)


def start_again(world):
    for name in ("node_modules", "package-lock.json"):
        remove(world.path(name))
    world.manifest()


@pytest.fixture(params=["caller", "ordinary user"])
def anyone(request, world):
    if request.param == "ordinary user":
        world.use_ordinary_user()
    return world


def test_1_no_script_runs_outside_a_sandbox(world):
    outside = world.write("../outside/canary", "")
    look = f"(test -e {outside} && echo host || echo sandbox) >> where"
    events = ("preinstall", "postinstall")
    world.publish("probe", scripts=dict.fromkeys(events, look))
    world.manifest({"probe": "1.0.0"}, scripts={"prepare": look})
    commands = (["install"], ["ci", "--script-shell=/bin/bash", "--foreground-scripts"], ["rebuild"])

    def places(run, command):
        result = run(*command)
        assert result.code == 0, result
        files = [path for path in map(world.path, ("where", "node_modules/probe/where")) if path.exists()]
        words = [word for path in files for word in path.read_text().split()]
        for path in files:
            path.unlink()
        return words

    assert places(world.npm, commands[0]) == ["host"] * 3
    remove(world.path("node_modules"))
    for command, count in zip(commands, (3, 3, 2), strict=True):
        assert places(lambda *args: world.safeinstall("--no-cache", "npm", *args), command) == ["sandbox"] * count


def test_1_with_no_sandbox_nothing_runs(world):
    marker = world.tmp / "ran"
    world.publish("probe", scripts={"postinstall": f"touch {marker}"})
    broken = world.write(
        "../broken/bwrap", "#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1"
    )
    nowhere = f"unix://{world.root}/no-engine"
    env = {"PATH": f"{broken.parent}:{world.env['PATH']}", "DOCKER_HOST": nowhere, "CONTAINER_HOST": nowhere}
    before = world.snapshot(ours=True)

    result = world.safeinstall("npm", "install", "probe", env=env, preexec_fn=hide_landlock)

    assert (result.code, result.verdict, result.rules) == (69, "error", {"no-sandbox"}), result
    assert result.findings[0]["remedy"].split()[0] in result.stderr
    assert world.snapshot(ours=True) == before
    assert not marker.exists()
    assert world.npm("install", "probe").code == 0
    assert marker.exists()


def test_2_a_script_sees_no_secret_and_reaches_no_network(anyone):
    world, server = anyone, anyone.server()
    world.write(".env", f"KEY={SECRET}\n")
    world.npmrc({world.registry.token_key: SECRET})
    files = [*(str(world.path(name)) for name in ("~/Documents/notes.txt", "~/.npmrc", ".env", "~/.ssh/id_ed25519"))]
    # The name of the file that it leaves says which of them held the secret.
    publish_probe(
        world,
        f"""
        const texts = {json.dumps(files)}.map((file) => () => fs.readFileSync(file))
        const found = [() => JSON.stringify(process.env), ...texts].map(attempt)
        const marks = found.map((text) => text.includes('{SECRET[:12]}' + '{SECRET[12:]}') ? 'y' : 'n').join('')
        attempt(() => fs.writeFileSync('found-' + marks, ''))
        """,
    )
    publish_probe(world, f"fetch('{server.serve('/ping', '')}').catch(() => {{}})", name="caller")
    assert world.npm("install", "probe", "caller").code == 0
    assert world.path("node_modules/probe/found-yyyyy").exists()
    assert server.paths == ["/ping"]
    start_again(world)

    result = world.safeinstall("npm", "install", "caller")
    assert (result.code, result.rules) == (75, {"network"}), result
    assert server.paths == ["/ping"]

    world.policy({"packages": {"probe": {"ignore": files}}})
    result = world.safeinstall("npm", "install", "probe")
    assert result.code == 0, result
    assert world.path("node_modules/probe/found-nnnnn").exists()


def test_2_a_script_leaves_no_process_behind(world):
    publish_probe(
        world, f"cp.spawn('sh', ['-c', 'sleep 600; : {world.root}'], {{detached: true, stdio: 'ignore'}}).unref()"
    )
    world.policy({"limits": {"linger": "1s"}})

    result = world.safeinstall("npm", "install", "probe")

    assert (result.code, "limit" in result.rules) == (75, True), result
    assert "linger" in result.stderr
    assert world.leftovers(timeout=0) == []
    assert world.npm("install", "probe").code == 0
    wait_until(lambda: any("sleep 600" in line for line in processes_under(world.root).values()))


def test_3_a_script_can_neither_hide_from_the_trace_nor_forge_it(world):
    publish_probe(
        world,
        f"""
        const line = {json.dumps(FORGED_CALL)}
        console.error(line)
        fs.writeFileSync('x\\n' + line.replaceAll('/', '_'), '')
        const {{ Worker }} = require('worker_threads')
        new Worker("require('fs').writeFileSync('by-a-thread', '')", {{ eval: true }})
        cp.execSync('(env -i /bin/sh -c ": > by-an-orphan" &) 2>/dev/null')
        """,
    )
    assert FORGED_CALL in world.npm("install", "probe", "--foreground-scripts").stderr
    start_again(world)

    result = world.safeinstall("npm", "install", "probe")

    assert result.code == 0, result
    paths = {os.path.basename(event.get("path", "")) for event in result.events("probe")}
    assert {"by-a-thread", "by-an-orphan", "x\n" + FORGED_CALL.replace("/", "_")} <= paths
    assert "forged" not in paths


def test_3_a_script_inherits_no_descriptor_through_which_to_forge_the_trace(world):
    world.publish("probe", scripts={"postinstall": DESCRIPTOR_PROBE})
    with world.path("~/inherited").open("w") as inherited:
        number = inherited.fileno()
        # The control is a shell that does inherit one, since plain npm would pass on none.
        assert world.run("sh", "-c", DESCRIPTOR_PROBE, pass_fds=[number]).code == 0
        assert set(world.read("descriptors").split()) == {"0", "1", "2", str(number)}
        assert world.read("~/inherited") == f"{FORGED_CALL}\n"

        result = world.safeinstall("npm", "install", "probe", pass_fds=[number])

    assert result.code == 0, result
    assert world.read("node_modules/probe/descriptors").split() == ["0", "1", "2"]
    assert "/forged" not in [event.get("path") for event in result.events("probe")]


def test_3_missing_evidence_is_never_a_pass(world):
    world.publish("probe", scripts={"postinstall": "touch started; until [ -e go ]; do sleep 0.1; done"})
    world.manifest(optionalDependencies={"probe": "1.0.0"})  # npm itself would forgive any failure.
    before = world.snapshot(ours=True)

    def install(disturb):
        running = world.start("--no-cache", "npm", "install")
        disturb(wait_until(lambda: next(world.home.rglob("started"), None)))
        return running.wait()

    def kill_tracer(started):
        [tracer] = {tracer_of(pid) for pid in processes_under(world.root)} - {0}
        os.kill(tracer, 9)

    result = install(kill_tracer)
    assert (result.code, result.rules) == (69, {"incomplete-trace"}), result
    assert world.snapshot(ours=True) == before
    assert install(lambda started: started.with_name("go").touch()).code == 0


def tracer_of(pid):
    try:
        with open(f"/proc/{pid}/status") as status:
            return int(re.search(r"TracerPid:\s+(\d+)", status.read())[1])
    except OSError:
        return 0


def test_4_without_a_pass_the_project_is_unchanged(world):
    world.publish("kept", files={"cli.js": "#!/usr/bin/env node\n"}, manifest={"bin": "cli.js"})
    world.publish("moved")
    assert world.npm("install", "kept", "moved").code == 0
    world.publish("moved", "1.1.0")
    vandal = "echo x >> node_modules/kept/index.js; chmod 600 node_modules/kept/cli.js; rm notes; echo x >> source"
    world.write("notes", "mine")
    world.write("source", "mine")
    endings = {77: "cat ~/.ssh/id_ed25519", 75: "curl -s http://downloads.example", 1: "false"}
    for code, ending in endings.items():
        scripts = {"postinstall": f"{vandal}; {ending}"}
        world.manifest({"kept": "1.0.0", "moved": "^1.1.0"}, scripts=scripts)
        before = world.snapshot(ours=True)
        result = world.safeinstall("npm", "install")
        assert result.code == code, result
        assert world.snapshot(ours=True) == before
        assert world.leftovers() == []
    assert world.npm("install").code == 1
    assert world.read("node_modules/kept/index.js").endswith("x\n")


def test_5_after_a_pass_the_project_is_what_npm_makes(anyone):
    world = anyone
    world.publish("leaf", "1.0.0")
    world.publish("leaf", "2.0.0")
    build = "mkdir -p out/empty && echo built > out/file && chmod 750 out/file && ln -s file out/link && rm spare"
    world.publish(
        "@scope/tool",
        scripts={"install": build},
        files={"cli.js": "#!/usr/bin/env node\n", "spare": ""},
        manifest={"bin": {"tool": "cli.js"}, "dependencies": {"leaf": "1.0.0"}},
    )
    world.manifest({"leaf": "2.0.0"}, scripts={"prepare": "mkdir -p dist && echo made > dist/main.js"})
    world.same_as_npm("install", "@scope/tool")
    assert world.read("node_modules/@scope/tool/out/link") == "built\n"
    assert {path.lstat().st_uid for path in world.project.rglob("*")} == {world.uid}


def test_6_text_from_a_package_stays_text(world):
    text = "\x1b]0;title\x07\x1b[2J\u202e\n::error::forged\n<img src=x> [link](https://evil.example)"
    source = f"""
        const text = {json.dumps(text)}
        console.log(text); console.error(text)
        const stray = '../' + text.replaceAll('/', '')
        if (process.env.npm_package_version === '2.0.0') attempt(() => fs.writeFileSync(stray, ''))
    """
    publish_probe(world, source, version="1.0.0", metadata={"deprecated": text})
    publish_probe(world, source, version="2.0.0")
    assert text in world.npm("install", "probe@1", "--foreground-scripts").stdout
    start_again(world)
    summary, sarif = world.tmp / "summary.md", world.tmp / "report.sarif"
    env = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": summary, "SAFEINSTALL_SARIF": sarif}

    for version, passes in (("1", True), ("2", False)):
        result = world.safeinstall("npm", "install", f"probe@{version}", "--foreground-scripts", env=env)
        assert (result.code == 0) == passes, result
        messages = [each["message"]["text"] for each in json.loads(sarif.read_text())["runs"][0]["results"]]
        assert "forged" in result.stderr
        for shown in (result.stdout, result.stderr, summary.read_text(), *messages):
            assert not re.search(r"[\x1b\x07\u202e]|^\s*::error::forged", shown, re.MULTILINE), shown
    assert "forged" in summary.read_text()
    assert not re.search(r"(?<!\\)<img", re.sub(r"(`+).*?\1", "", summary.read_text(), flags=re.DOTALL))
