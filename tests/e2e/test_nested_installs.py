"""Installs that the project's own scripts start: they go through the gate, in the same transaction."""

import json
import shutil

import pytest

from tests.support.world import SECRET

BUILDS = {"postinstall": "echo built > built; cp ../../package.json dependent.json"}
RUNS_ONCE = {"manifest": {"bin": {"once": "cli.js"}}, "files": {"cli.js": "#!/bin/sh\necho $1 > ran-once\n"}}
# Asks as the hook does. A timer continues it whenever it is stopped, and it notes each moment at which it runs.
RESTLESS = """
import ctypes, json, os, select, signal, socket, struct, time
libc = ctypes.CDLL("librt.so.1")
timer = ctypes.c_void_p()
assert libc.timer_create(1, struct.pack("qii48x", 0, signal.SIGCONT, 0), ctypes.byref(timer)) == 0
assert libc.timer_settime(timer, 0, struct.pack("4q", 0, 50_000_000, 0, 50_000_000), None) == 0
def moments_until(is_done):
    moments = []
    while not is_done():
        moments.append(time.time())
        time.sleep(0.005)
    return [*moments, time.time()]
soon = time.time() + 0.3
json.dump(moments_until(lambda: time.time() > soon), open("control", "w"))
line = socket.create_connection(("127.0.0.1", int(open("/run/safeinstall/nested-port").read())))
root = os.path.abspath("client")
request = {"command": "install", "args": [], "root": root, "cwd": root, "flags": {}, "variables": {}}
line.sendall(json.dumps(request).encode() + b"\\n")
json.dump(moments_until(lambda: select.select([line], [], [], 0)[0]), open("moments", "w"))
"""


def client(world, folder="client", **fields):
    world.write(f"{folder}/package.json", {"name": "client", "version": "1.0.0", **fields})


def holds(result):
    return [finding for finding in result.findings if finding["action"] == "hold"]


@pytest.mark.every_npm
@pytest.mark.docker
def test_nested_installs_end_as_under_npm_and_each_package_has_its_own_sandbox(world):
    world.publish("inner", scripts=BUILDS)
    world.publish("dev-only")
    world.publish("once", **RUNS_ONCE)
    own = {"postinstall": "echo $FLAVOUR > flavour"}
    client(world, dependencies={"inner": "1"}, devDependencies={"dev-only": "1"}, scripts=own)
    steps = "npx -y once hello && (cd client && FLAVOUR=plain npm i --omit dev) && cp client/node_modules/inner/built ."
    world.manifest(scripts={"postinstall": steps})

    result = world.same_as_npm("install")

    assert (result.code, result.findings) == (0, []), result
    assert (world.read("ran-once"), world.read("built"), world.read("client/flavour")) == (
        "hello\n",
        "built\n",
        "plain\n",
    )
    assert [script["package"] for script in result.scripts] == ["inner", "client", "app"]
    assert "nested installs: client\n" in result.stderr
    assert [change["path"] for change in result.scripts[-1]["notable"]] == ["client/package-lock.json"]
    assert not any("node_modules" in path for path in result.scripts[-1]["changed"]), "not the outer script's work"


@pytest.mark.local
@pytest.mark.overlay
def test_a_private_registry_works_and_the_script_sees_no_token(world):
    token = "made-up-token-4b1d7e9c0a"
    private = world.server(token=token)
    private.publish("@acme/inner", scripts={"postinstall": "env | grep -i -e acme -e npm_config > seen"})
    client(world, "docs", dependencies={"@acme/inner": "1"})
    world.write("docs/.npmrc", f"@acme:registry={private.url}\n{private.token_key}=${{ACME_TOKEN}}\n")
    look = "env -i PATH=$PATH npm run deep > seen 2>&1; echo $ACME_TOKEN >> seen; cat docs/.npmrc >> seen"
    world.manifest(scripts={"postinstall": look, "deep": "node $npm_execpath --prefix docs install --loglevel silly"})
    env = {"ACME_TOKEN": token}

    result = world.safeinstall("npm", "install", env=env)

    assert result.code == 0 and result.rules == {"blanked-secret", "withheld-variable"}, result
    assert "added 1 package" in world.read("seen")
    assert token not in world.read("seen") + world.read("docs/node_modules/@acme/inner/seen") + result.report_text
    assert world.safeinstall("verify", cwd="docs", env=env).code == 0
    assert world.npm("install", env=env).code == 0 and token in world.read("seen"), "the control"


@pytest.mark.local
@pytest.mark.overlay
def test_a_refusal_inside_leaves_the_whole_project_unchanged(world):
    world.publish("outer")
    world.publish("nosy", scripts={"postinstall": "cat ~/.ssh/id_ed25519 > seen"})
    client(world, dependencies={"nosy": "1"})
    world.manifest({"outer": "1"}, scripts={"postinstall": "touch before; npm i --prefix client || true"})
    before = world.snapshot()

    result = world.safeinstall("npm", "install")

    assert result.code == 77 and world.snapshot() == before, result
    assert [(finding["rule"], finding["package"]) for finding in result.findings] == [("decoy-read", "nosy")]
    assert world.npm("install").code == 0 and SECRET in world.read("client/node_modules/nosy/seen")


@pytest.mark.local
@pytest.mark.overlay
def test_a_script_chooses_no_registry_source_or_folder_of_its_own(world):
    elsewhere = world.server()
    tarball = elsewhere.publish("inner").url
    world.publish("inner")
    world.write("~/other/package.json", {"name": "other"})
    for folder in "abcd":
        client(world, folder)
    steps = [
        f"(cd a && npm i inner --registry {elsewhere.url})",
        f"(cd b && npm i {tarball})",
        f"(cd c && echo registry={elsewhere.url} > .npmrc && npm i inner && rm .npmrc)",
        "(cd d && npm i inner '--tag=$NPM_TOKEN')",
        f"npm i inner --prefix {world.home}/other",
    ]
    world.manifest(scripts={"postinstall": "; ".join(steps)})

    result = world.safeinstall("npm", "install")

    assert result.code == 75 and elsewhere.paths == [], result
    found = {(finding["rule"], finding["subject"]) for finding in holds(result)}
    expected = {
        ("nested-install", "a"),
        ("nested-install", "d"),
        ("undeclared-source", tarball),
        ("nested-install", "~/other"),
    }
    assert found == {*expected, ("persistence", "c/.npmrc")}, result
    assert "ignored-setting" in result.rules
    world.npm("install")
    assert elsewhere.paths, "the control"


@pytest.mark.local
@pytest.mark.overlay
def test_a_script_lends_no_code_to_a_grant_in_a_nested_install(world):
    world.publish("helper")
    uses_grant = {"postinstall": "node -e 'require(\"helper\")' && echo $ACME_KEY > got"}
    world.publish("granted", scripts=uses_grant, manifest={"dependencies": {"helper": "1"}})
    world.policy({"packages": {"granted": {"env": ["ACME_KEY"]}}})
    for folder in ("left", "changed"):
        client(world, folder, dependencies={"helper": "1"})
        assert world.npm("install", cwd=folder).code == 0
    steps = "echo >> changed/node_modules/helper/index.js; npm i granted -C left; npm i granted -C changed"
    world.manifest(scripts={"postinstall": steps})

    result = world.safeinstall("npm", "install", env={"ACME_KEY": "k"})

    assert result.code == 0 and "unproved-identity" in result.rules, result
    assert [world.read(f"{folder}/node_modules/granted/got") for folder in ("left", "changed")] == ["k\n", "\n"]


@pytest.mark.local
def test_the_lock_lists_nested_packages_that_are_installed_and_strict_allows_them(world):
    world.publish("inner", scripts=BUILDS)
    client(world, dependencies={"inner": "1"})
    client(world, "unlocked")
    world.manifest(scripts={"postinstall": "npm ci --prefix unlocked; cd client && npm install"})
    assert world.safeinstall("--profile", "strict", "npm", "install").code == 0
    assert world.safeinstall("verify").code == 0, "the install that failed needs no record"

    assert world.safeinstall("lock").code == 0

    assert list(json.loads(world.read("safeinstall.lock"))["packages"]) == [".", "inner"]
    assert world.path("client/node_modules/inner/built").exists()


@pytest.mark.local
def test_a_copy_of_npm_in_the_project_goes_through_the_gate_too(world):
    world.publish("inner")
    client(world, dependencies={"inner": "1"})
    shutil.copytree(world.toolchain.npm.resolve().parents[1], world.path("vendor/npm"), symlinks=True)
    world.path("node_modules/.bin").mkdir(parents=True)
    world.path("node_modules/.bin/npm").symlink_to("../../vendor/npm/bin/npm-cli.js")
    world.policy({"project": {"ignore": ["~/.npmrc"]}})  # Only the registry's npm may read the decoy unasked.
    world.manifest(scripts={"postinstall": "command -v npm > which; npm install --prefix client"})

    result = world.safeinstall("npm", "install")

    assert result.code == 0 and world.read("which").endswith("node_modules/.bin/npm\n"), result
    assert world.path("client/node_modules/inner").is_dir()


@pytest.mark.local
def test_a_rebuild_goes_through_the_gate_unless_its_settings_cannot(world):
    for name in ("skipped", "built"):
        world.publish(name, scripts={"postinstall": "echo $FLAVOUR,$ACME_KEY >> ran"})
    world.policy({"packages": {"skipped": {"skip": True}, "built": {"env": ["FLAVOUR", "ACME_KEY"]}}})
    world.manifest({"skipped": "1", "built": "1"}, scripts={"postinstall": "FLAVOUR=blue npm rebuild skipped built"})

    gated = world.safeinstall("npm", "install", env={"ACME_KEY": "k"})

    assert (gated.code, gated.findings, world.read("node_modules/built/ran")) == (0, [], ",k\nblue,k\n"), gated
    assert not world.path("node_modules/skipped/ran").exists()

    world.manifest({"skipped": "1"}, scripts={"postinstall": "npm rebuild skipped --disturl=https://headers.example"})
    declined = world.safeinstall("npm", "install")
    assert (declined.code, declined.rules) == (0, {"nested-install"}), declined
    assert world.path("node_modules/skipped/ran").exists()


def test_a_script_is_held_still_while_its_install_runs(world):
    world.publish("inner", scripts={"postinstall": "date +%s.%N > began; sleep 0.3; date +%s.%N > ended"})
    client(world, dependencies={"inner": "1"})
    world.write("restless.py", RESTLESS)
    world.manifest(scripts={"postinstall": "python3 restless.py"})

    result = world.safeinstall("npm", "install")

    assert result.code == 0, result
    began, ended = (float(world.read(f"client/node_modules/inner/{name}")) for name in ("began", "ended"))
    moments = json.loads(world.read("moments"))
    assert [moment for moment in moments if began < moment < ended] == []
    waited = json.loads(world.read("control"))
    assert any(waited[0] + 0.01 < moment < waited[-1] - 0.01 for moment in waited), "unpaused, it does note moments"
    assert moments[-1] > ended


@pytest.mark.local
def test_a_dependencys_install_is_held_without_retries_and_a_global_one_is_blocked(world):
    world.npmrc({"fetch-retries": None})
    world.publish("inner")
    world.publish("installer", scripts={"postinstall": "npm install inner --loglevel http"})

    held = world.safeinstall("npm", "install", "installer")

    assert held.code == 75 and "nested-install" in held.rules, held
    assert "/inner" not in world.registry.paths
    attempts = [event for event in held.events("installer") if event.get("port") == world.registry.port]
    assert len(attempts) == 1
    world.manifest(scripts={"postinstall": "npm install -g inner"})
    assert world.safeinstall("npm", "install").rules == {"global-install"}
    assert "/inner" not in world.registry.paths
