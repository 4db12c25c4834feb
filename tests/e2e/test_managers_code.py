"""Which pnpm or Yarn runs, and the project's own code inside it."""

import hashlib
import json

import pytest

from tests.support.dropin import STEAL, assert_contained, publish_tool, ran
from tests.support.managers import PNPM, add_code, allow_as_printed, frozen, installed, start_again, workspace_file
from tests.support.tools import MANAGERS


def leave_mark(world):
    """JavaScript that shows whether it has run on the host."""
    return f"try {{ require('fs').writeFileSync({json.dumps(str(world.path('~/mark')))}, '') }} catch {{}}\n"


def publish_own_release(world, *, version):
    """Publish the world's manager as another version, which leaves a mark if it runs on the host."""
    folder = world.toolchain.manager.resolve().parents[1]
    entry = "bin/yarn.js"
    files = {entry: (folder / entry).read_text().replace("\n", f"\n{leave_mark(world)}", 1)}
    if world.manager == "yarn-1":
        files |= {name: (folder / name).read_text() for name in ("lib/cli.js", "lib/v8-compile-cache.js")}
    name, _, real_version = MANAGERS[world.manager].rpartition("@")
    files = {path: text.replace(f'"{real_version}"', f'"{version}"') for path, text in files.items()}
    world.publish(name, version, files=files)
    return f"{world.registry.url}{name}/-/{name.rpartition('/')[2]}-{version}.tgz"


@pytest.mark.managers("yarn-1")
def test_the_pinned_version_is_fetched_checked_and_run_only_in_the_sandbox(world):
    publish_tool(world)
    address = publish_own_release(world, version="1.22.99")
    world.run("node", "-e", f"fetch('{address}').then(r => r.bytes()).then(b => fs.writeFileSync('../release', b))")
    digest = hashlib.sha512(world.path("../release").read_bytes()).hexdigest()

    world.manifest({"tool": "1.0.0"}, packageManager=f"yarn@1.22.99+sha512.{'0' * 128}")
    wrong = world.gated("install")
    world.manifest({"tool": "1.0.0"}, packageManager=f"yarn@1.22.99+sha512.{digest}")
    right = world.gated("install")

    assert wrong.code == 69 and "does not have the hash" in wrong.stderr, wrong
    assert right.code == 0 and "yarn install v1.22.99" in right.stdout, right
    assert not world.path("~/mark").exists()
    fetched = next(world.home.rglob("yarn-1.22.99/package/bin/yarn.js"))
    assert world.run("node", fetched, "--version").code == 0
    assert world.path("~/mark").exists()


@pytest.mark.managers("pnpm-10")
@pytest.mark.parametrize("pin", ["pnpm@12.7.0", "pnpm@13.0.0", "yarn@4.0.0"])
def test_a_version_that_we_do_not_know_is_refused_before_anything_is_fetched(world, pin):
    world.manifest(packageManager=pin)

    result = world.gated("install")

    assert (result.code, world.registry.paths) == (69, []), result
    assert "packageManager" in result.stderr


@pytest.mark.managers(ci=("pnpm-12", "yarn-1", "yarn-4"))
def test_the_projects_code_is_held_until_that_content_is_approved_and_never_runs_on_the_host(world):
    publish_tool(world)
    world.manifest({"tool": "1.0.0"})
    name = add_code(world, leave_mark(world))

    held = world.gated("install")
    assert (held.code, held.rules) == (75, {"manager-code"}), held
    assert name in held.stderr
    assert world.gated("why", "tool").code == (0 if world.tool == "pnpm" else 75)
    allow_as_printed(world, held)

    assert ran(world.gated("install")) == [("tool", "postinstall")]
    assert "manager-code" in world.safeinstall("--profile=strict", world.tool, "install").rules
    add_code(world, f"{leave_mark(world)}// changed\n")
    assert world.gated(*frozen(world)).rules == {"manager-code"}
    assert not world.path("~/mark").exists()

    assert world.plain("install").code == 0
    assert world.path("~/mark").exists()


@pytest.mark.managers(*PNPM, ci=("pnpm-10", "pnpm-12"))
def test_an_approved_pnpmfile_shapes_the_tree_and_cannot_take_a_script_past_the_gate(world):
    world.publish("added", scripts={"postinstall": STEAL})
    world.publish("plain")
    hooks = """module.exports = { hooks: {
        readPackage: (pkg) => pkg.name === 'plain' ? { ...pkg, dependencies: { added: '1.0.0' } } : pkg,
        updateConfig: (config) => ({ ...config, scriptShell: '/bin/bash', shellEmulator: true }),
    } }"""
    add_code(world, hooks)
    world.manifest({"plain": "1.0.0"})
    allow_as_printed(world, world.gated("install"), "--user")

    assert_contained(world, world.gated("install"))

    world.policy({"packages": {"added": {"skip": True}}})
    result = world.gated("install")
    assert result.code == 0, result
    start_again(world)
    assert world.plain(*frozen(world)).code == 0, "the lockfile fits the pnpmfile"
    assert world.path("~/stolen").exists()


@pytest.mark.managers(*PNPM, ci=("pnpm-12",))
def test_config_dependencies_are_held_too(world):
    hooks = f"{leave_mark(world)}module.exports = {{ hooks: {{}} }}"
    world.publish("pnpm-plugin-own", files={"pnpmfile.cjs": hooks})
    world.publish("leaf")
    world.manifest({"leaf": "1.0.0"})
    workspace_file(world, packages=[])
    assert world.plain("add", "--config", "pnpm-plugin-own").code == 0
    assert world.plain("install").code == 0
    world.path("~/mark").unlink()
    start_again(world)

    held = world.gated("install")
    assert (held.code, held.rules) == (75, {"manager-code"}), held
    allow_as_printed(world, held)

    for command in (frozen(world), ["install"]):
        result = world.gated(*command)
        assert result.code == 0, result
    assert installed(world, "leaf").exists()
    assert not world.path("~/mark").exists()
    assert world.plain(*frozen(world)).code == 0


@pytest.mark.managers("yarn-4")
def test_a_committed_official_release_needs_no_approval_and_an_edited_one_does(world):
    publish_tool(world)
    world.manifest({"tool": "1.0.0"})
    name = f".yarn/releases/yarn-{MANAGERS['yarn-4'].rpartition('@')[2]}.cjs"
    official = world.toolchain.manager.resolve().with_name("yarn.js").read_text()
    world.write(name, official)
    world.write(".yarnrc.yml", f"yarnPath: {name}\n")

    assert ran(world.gated("install")) == [("tool", "postinstall")]

    world.write(name, f"{official}\n{leave_mark(world)}")
    assert world.gated("install").rules == {"manager-code"}
    assert not world.path("~/mark").exists()


@pytest.mark.managers("pnpm-10", "yarn-1")
def test_a_command_that_only_looks_loads_no_code_that_was_not_seen(world):
    world.write("hooks.js", f"{leave_mark(world)}module.exports = {{}}")
    if world.tool == "pnpm":
        workspace_file(world, pnpmfile="hooks")  # Node would add the ending.
        command = ["list"]
    else:
        world.write(".yarnrc", 'yarn-path "hooks.js"\n')
        world.write("../other/package.json", {"name": "other", "version": "1.0.0"})
        command = ["--cwd", "../other", "bin"]

    result = world.gated(*command)

    assert (result.code, world.path("~/mark").exists()) == (0, False), result
    world.plain(*command)
    assert world.path("~/mark").exists()


@pytest.mark.managers("pnpm-12")
def test_with_a_pnpmfile_a_command_keeps_its_meaning(world):
    publish_tool(world)
    world.publish("for-tests")
    world.manifest(devDependencies={"for-tests": "1.0.0"})
    add_code(world, "module.exports = {}")
    allow_as_printed(world, world.gated("install"))

    result = world.gated("add", "-P", "tool", "--config.ignore-scripts=true")

    assert (result.code, result.scripts) == (0, []), result
    assert installed(world, "tool").exists() and installed(world, "for-tests").exists()
