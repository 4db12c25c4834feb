"""Private registries, what a distrusted project's .npmrc may set, and the user's own cache."""

import base64
import contextlib
import json
import select
import socket
import socketserver
import ssl
import threading
import urllib.request

import pytest

from tests.support import tools
from tests.support.dropin import publish_tool, ran, tarball
from tests.support.processes import wait_until
from tests.support.snapshot import remove

local, every_npm = pytest.mark.local, pytest.mark.every_npm
TOKEN = "made-up-token-0a1b2c3d"
# Keeps and prints all that a script is told.
TELL = "env | grep -i npm_config | tee told.txt"


def files_holding(world, secret, *folders):
    paths = (path for folder in folders for path in world.path(folder).rglob("*") if path.is_file())
    return [path for path in paths if secret.encode() in path.read_bytes()]


def assert_kept_secret(world, result, secret):
    assert secret not in result.stdout + result.stderr + result.report_text
    assert not files_holding(world, secret, "node_modules", "~/.local", "~/.cache")


class Tunnel(socketserver.StreamRequestHandler):
    """A company's proxy. It takes every name to mean the one loopback port of its server."""

    def handle(self):
        self.server.asked.append(b"".join(iter(self.rfile.readline, b"\r\n")).decode())
        with socket.create_connection(("127.0.0.1", self.server.onward)) as onward, contextlib.suppress(OSError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {onward: self.connection, self.connection: onward}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


@contextlib.contextmanager
def proxy_to(port):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.daemon_threads, server.asked, server.onward = True, [], port
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def start_verdaccio(world):
    """Over HTTPS, with no uplinks, and closed to strangers. Returns its port, certificate and a token."""
    key, certificate = world.tmp / "key.pem", world.tmp / "certificate.pem"
    names = "subjectAltName=DNS:registry.test,IP:127.0.0.1"
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=registry.test", "-addext", names]
    assert world.run("openssl", *request, "-keyout", key, "-out", certificate).code == 0
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    settings = {
        "storage": "storage",
        "listen": f"https://127.0.0.1:{port}",
        "https": {"key": str(key), "cert": str(certificate), "ca": str(certificate)},
        "auth": {"htpasswd": {"file": "users"}},
        "packages": {"**": {"access": "$authenticated", "publish": "$authenticated"}},
        "web": {"enable": False},
    }
    world.spawn(tools.verdaccio(), "--config", world.write(world.tmp / "verdaccio.yaml", settings), cwd=world.tmp)
    login = urllib.request.Request(
        f"https://127.0.0.1:{port}/-/user/org.couchdb.user:tester",
        json.dumps({"name": "tester", "password": "made-up"}).encode(),
        {"Content-Type": "application/json"},
        method="PUT",
    )
    secure = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=certificate))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), secure)

    def token():
        with contextlib.suppress(OSError), opener.open(login) as response:
            return json.load(response)["token"]

    return port, certificate, wait_until(token)


@pytest.mark.docker
def test_verdaccio_with_a_scope_a_token_a_private_ca_and_an_upstream_proxy(world):
    port, certificate, token = start_verdaccio(world)
    world.publish("public")
    world.policy({"cooldown": "0h"})
    world.env["CORP_TOKEN"] = token
    world.write(".npmrc", "@corp:registry=https://registry.test/\n//registry.test/:_authToken=${CORP_TOKEN}\n")
    archive = world.write(world.tmp / "private.tgz", tarball("@corp/private", scripts={"install": TELL}))
    with proxy_to(port) as proxy:
        address = f"http://me:made-up-password@127.0.0.1:{proxy.server_address[1]}"
        world.npmrc({"cafile": certificate, "https-proxy": address, "noproxy": "127.0.0.1"})
        published = world.safeinstall("npm", "publish", archive)
        assert published.code == 0, published
        proxy.asked.clear()
        result = world.safeinstall("npm", "install", "@corp/private", "public", "--foreground-scripts", "--silly")
    assert (result.code, ran(result)) == (0, [("@corp/private", "install")]), result
    assert {request.split()[1] for request in proxy.asked} == {"registry.test:443"}
    assert base64.b64encode(b"me:made-up-password").decode() in proxy.asked[0]
    assert "https://registry.test/@corp/private/-/" in world.read("package-lock.json")
    assert not any("authorization" in request.headers for request in world.registry.requests)
    assert "npm_config_user_agent" in world.read("node_modules/@corp/private/told.txt")
    for secret in (token, "made-up-password"):
        assert_kept_secret(world, result, secret)


@local
@every_npm
def test_a_token_given_in_any_way_reaches_only_its_registry(world):
    private = world.server(token=TOKEN, prefix="/npm/private")
    private.publish("@corp/private", scripts={"install": TELL}, manifest={"dependencies": {"public": "1"}})
    world.publish("public")
    world.manifest({"@corp/private": "1"})
    world.npmrc({"@corp:registry": private.url})
    variable = {f"npm_config_{private.token_key}": TOKEN, "npm_config_harmless_name": TOKEN}
    for flags, env in (([], variable), ([f"--{private.token_key}={TOKEN}"], {})):
        result = world.safeinstall("npm", "install", *flags, env=env)
        assert (result.code, ran(result)) == (0, [("@corp/private", "install")]), result
        assert_kept_secret(world, result, TOKEN)
        remove(world.path("node_modules"))
    assert not any("authorization" in request.headers for request in world.registry.requests)
    assert world.npm("install", env=variable).code == 0
    assert files_holding(world, TOKEN, "node_modules")


@local
def test_a_redirect_to_another_host_is_held_until_granted(world):
    release, storage = world.publish("moved"), world.server()
    world.registry.redirect(release.url, storage.serve("/blob", release.tarball))
    held = world.safeinstall("npm", "install", "moved")
    assert (held.code, held.rules, storage.requests) == (75, {"fetch-host"}, []), held
    world.policy({"fetch": {"hosts": [f"127.0.0.1:{storage.port}"]}})
    assert world.same_as_npm("install", "moved").code == 0


@local
@pytest.mark.parametrize("command", [["npm", "install", "tool"], ["npx", "-y", "tool"]])
def test_strict_ignores_the_registries_and_variables_in_the_projects_npmrc(world, command):
    publish_tool(world)
    theirs = world.server()
    world.write(".npmrc", f"registry={theirs.url}\n{theirs.token_key}=${{NPM_TOKEN}}\nsave-exact=true\n")
    result = world.safeinstall("--profile", "strict", *command)
    assert (result.code, theirs.requests) == (0, []), result
    assert "ignores these in the project's .npmrc: registry" in result.stderr
    assert command[0] == "npx" or '"tool": "1.0.0"' in world.read("package.json")
    world.safeinstall(*command[:-1], "other")
    assert world.env["NPM_TOKEN"] in theirs.requests[0].headers["authorization"]


@every_npm
def test_offline_works_from_the_users_cache_which_is_never_written(world):
    publish_tool(world)
    assert world.npm("install", "tool").code == 0
    world.registry.requests.clear()
    cache = world.snapshot("~/.npm")
    for command in ("ci", "install"):
        remove(world.path("node_modules"))
        result = world.safeinstall("--no-cache", "npm", command, "--offline")
        assert (result.code, ran(result)) == (0, [("tool", "postinstall")]), result
        world.path("package-lock.json").unlink()
    assert world.snapshot("~/.npm") == cache
    assert not world.registry.requests


@local
def test_a_damaged_entry_in_the_users_cache_is_never_installed(world):
    release = publish_tool(world)
    assert world.npm("install", "tool").code == 0
    remove(world.path("node_modules"))
    stored = (path for path in world.path("~/.npm/_cacache/content-v2").rglob("*") if path.is_file())
    next(path for path in stored if path.read_bytes() == release.tarball).write_bytes(tarball("swapped"))
    cache = world.snapshot("~/.npm")
    assert world.safeinstall("npm", "ci", "--offline").code == 1
    assert not world.path("node_modules").exists()
    for flags in ([], ["--offline"]):
        result = world.safeinstall("npm", "ci", *flags)
        assert result.code == 0, result
        assert world.read("node_modules/tool/built.txt") == "built\n"
    assert world.snapshot("~/.npm") == cache
