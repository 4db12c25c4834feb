"""Real packages, with a loopback mirror that serves harmless stand-ins for what they download."""

import hashlib
import io
import platform
import tarfile
import zipfile

import pytest

from tests.support.tools import REAL_PACKAGES

ARCH = {"x86_64": "x64", "aarch64": "arm64"}[platform.machine()]
PROGRAM = "#!/bin/sh\necho stand-in\n"


def zipped(files):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        for name, text in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100755 << 16
            writer.writestr(entry, text)
    return archive.getvalue()


def use(world, name, **fields):
    world.use_real_packages()
    world.manifest({name: REAL_PACKAGES[name]}, **fields)


def install(world, command="install"):
    return world.safeinstall("npm", command, "--offline")


def test_puppeteer_downloads_its_browser_once(world):
    mirror = world.server(host="localhost")
    build = "141.0.7390.54"
    for name in ("chrome", "chrome-headless-shell"):
        mirror.serve(f"/{build}/linux64/{name}-linux64.zip", zipped({f"{name}-linux64/{name}": PROGRAM}))
        world.env[f"PUPPETEER_{name.upper().replace('-', '_')}_DOWNLOAD_BASE_URL"] = mirror.origin
    use(world, "puppeteer")
    world.policy({"packages": {"puppeteer": {"hosts": [f"localhost:{mirror.port}"], "write": ["~/.cache/puppeteer"]}}})

    result = install(world)
    assert (result.code, result.findings) == (0, []), (result, mirror.paths)
    browser = world.path(f"~/.cache/puppeteer/chrome/linux-{build}/chrome-linux64/chrome")
    assert world.run(browser).stdout == "stand-in\n"
    assert len(mirror.paths) == 2

    assert install(world, "rebuild").code == 0
    assert len(mirror.paths) == 2


@pytest.mark.local
def test_electron_is_held_and_then_installs_after_the_printed_command(world):
    mirror = world.server(host="localhost")
    version = REAL_PACKAGES["electron"]
    name = f"electron-v{version}-linux-{ARCH}.zip"
    archive = zipped({"electron": PROGRAM, "version": version})
    mirror.serve(f"/v{version}/{name}", archive)
    mirror.serve(f"/v{version}/SHASUMS256.txt", f"{hashlib.sha256(archive).hexdigest()} *{name}\n")
    world.env |= {"ELECTRON_MIRROR": f"{mirror.origin}/", "npm_config_electron_use_remote_checksums": "1"}
    use(world, "electron")

    held = install(world)
    assert (held.code, mirror.paths) == (75, []), held
    [command] = [line.split()[2:] for line in held.stderr.splitlines() if line.startswith("  allow ")]
    assert "github.com" in command  # Suggested, since it is what the package needs without a mirror.
    assert world.safeinstall(*(word.strip("'") for word in command)).code == 0

    result = install(world)
    assert (result.code, result.findings) == (0, []), result
    assert world.run("node_modules/.bin/electron").stdout == "stand-in\n"
    assert [path.name for path in world.path("~/.cache/electron").rglob("*.zip")] == [name]


@pytest.mark.local
def test_prebuild_install_unpacks_its_addon(world):
    mirror = world.server(host="localhost")
    # prebuild-install loads what it unpacked, so the stand-in is a real addon that does nothing.
    world.write("~/addon.c", "void *napi_register_module_v1(void *env, void *exports) { return exports; }\n")
    assert world.run("cc", "-shared", "-o", "addon.node", "addon.c", cwd=world.home).code == 0
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as writer:
        writer.add(world.path("~/addon.node"), "build/Release/canvas.node")
    version = REAL_PACKAGES["canvas"]
    mirror.serve(f"/v{version}/canvas-v{version}-napi-v7-linux-{ARCH}.tar.gz", archive.getvalue())
    world.env["npm_config_canvas_binary_host_mirror"] = mirror.origin
    use(world, "canvas")
    world.policy({"packages": {"canvas": {"hosts": [f"localhost:{mirror.port}"]}}})

    result = install(world)
    assert result.code == 0, (result, mirror.paths)
    addon = world.path("node_modules/canvas/build/Release/canvas.node")
    assert addon.read_bytes() == world.path("~/addon.node").read_bytes()
