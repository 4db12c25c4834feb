"""Set-ups in which plain npm works: private authorities, and an npm that lives among the packages it installs."""

import json
import shutil

import pytest

from tests.support.dropin import BUILD, repository
from tests.support.snapshot import remove

pytestmark = pytest.mark.local

# Notes whether it could fetch an address, and whether it was given a key in any file or variable.
LOOK = """
const fs = require('fs'), { env } = process
const given = [...Object.values(env), fs.readFileSync(env.NODE_EXTRA_CA_CERTS), fs.readFileSync(env.SSL_CERT_FILE)]
fs.writeFileSync('has-key', String(given.join().includes('BEGIN PRIVATE KEY')))
require('https').get(process.argv[2], (response) => response.pipe(fs.createWriteStream('got')))
"""


def https_registry(world, subject):
    """Return a registry at 127.0.0.1 that vouches for itself, and a file with its certificate and key."""
    both = world.write(f"~/certificates/{subject}.pem", "")
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=registry"
    made = world.run(*make.split(), "-addext", f"subjectAltName={subject}", "-keyout", "-", "-out", "-")
    both.write_text(made.stdout)
    registry = world.server(certificate=both)
    registry.publish("a")
    world.npmrc({"registry": registry.url})
    return registry, both


def test_openssls_store_vouches_for_a_registry_at_an_address_and_its_key_reaches_no_script(world):
    registry, both = https_registry(world, "IP:127.0.0.1")
    script = {"postinstall": f"node look.js {registry.serve('/file', 'fetched')}"}
    registry.publish("tool", scripts=script, files={"look.js": LOOK})
    world.policy({"packages": {"tool": {"hosts": [f"127.0.0.1:{registry.port}"]}}})
    store = {"SSL_CERT_FILE": both, "NODE_OPTIONS": "--use-openssl-ca", "NODE_EXTRA_CA_CERTS": None}

    assert world.same_as_npm("install", "a", env={"NODE_OPTIONS": "--use-openssl-ca"}).code == 1
    result = world.safeinstall("npm", "install", "tool", env=store)

    assert result.code == 0, result
    assert (world.read("node_modules/tool/got"), world.read("node_modules/tool/has-key")) == ("fetched", "false")
    remove(world.path("node_modules"))
    assert world.npm("ci", env=store | {"NODE_EXTRA_CA_CERTS": both}).code == 0
    assert world.read("node_modules/tool/has-key") == "true"


def test_a_certificate_for_localhost_does_not_vouch_for_an_address(world):
    registry, both = https_registry(world, "DNS:localhost")
    world.npmrc({"ca": json.dumps(both.read_text())})

    refused = world.same_as_npm("install", "a")

    assert (refused.code, "ERR_TLS_CERT_ALTNAME_INVALID" in refused.stderr) == (1, True), refused
    by_name = f"--registry=https://localhost:{registry.port}/"
    assert world.safeinstall("npm", "install", "a", "--package-lock-only", by_name).code == 0


def test_an_npm_in_its_own_prefix_installs_beside_itself_and_replaces_itself(world):
    modules = world.prefix / "lib/node_modules"
    shutil.copytree(world.toolchain.npm.resolve().parents[1], modules / "npm", symlinks=True)
    (world.prefix / "bin").mkdir()
    (world.prefix / "bin/npm").symlink_to("../lib/node_modules/npm/bin/npm-cli.js")
    world.publish("npm", "99.0.0", manifest={"bin": {"npm": "new.sh"}}, files={"new.sh": "#!/bin/sh\necho new\n"})
    world.publish("tool", scripts={"postinstall": 'test -f "$npm_execpath" && echo "$npm_execpath" > started-by'})

    result = world.safeinstall(
        "npm", "install", "-g", "tool", "npm", env={"PATH": f"{world.prefix}/bin:{world.env['PATH']}"}
    )

    assert result.code == 0, result
    assert world.read(modules / "tool/started-by") == f"{modules}/npm/bin/npm-cli.js\n"
    assert world.run(world.prefix / "bin/npm").stdout == "new\n"


def test_a_git_package_is_prepared_in_its_checkout_for_a_global_install_and_with_no_false_anomaly(world):
    world.publish("builder", scripts={"postinstall": BUILD})
    spec = repository(world, "lib", scripts={"prepare": BUILD}, devDependencies={"builder": "1"})

    result = world.safeinstall("npm", "install", "-g", spec)

    assert (result.code, result.findings) == (0, []), result
    assert world.read(world.prefix / "lib/node_modules/lib/built.txt") == "built\n"
