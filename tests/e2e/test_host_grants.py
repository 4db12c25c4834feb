"""`hosts` grants: one package's scripts reach those hosts, and nothing else."""

import json

import pytest

# Node's own client takes no notice of proxy variables.
FETCH = """
const [url, file] = process.argv.slice(2);
require('http').get(url, (response) => response.pipe(require('fs').createWriteStream(file))).on('error', () => {});
"""


def downloader(world, name, url):
    world.publish(name, scripts={"postinstall": f"node get.js {url} got"}, files={"get.js": FETCH})


def relays(result, package):
    return [event for event in result.events(package) if event["op"] == "relay"]


@pytest.mark.promise
def test_a_host_is_open_to_the_granted_package_alone_and_its_bytes_are_counted(world):
    mirror = world.server(host="localhost")
    for name in ("granted", "other"):
        downloader(world, name, mirror.serve(f"/{name}", "x" * 5000))
    world.policy({"packages": {"granted": {"hosts": [f"localhost:{mirror.port}"]}}})
    world.manifest({"granted": "1", "other": "1"})

    held = world.safeinstall("npm", "install")
    assert held.code == 75, held
    assert {(each["package"], each["rule"]) for each in held.findings} == {("other", "network")}
    assert mirror.paths == ["/granted"]
    [relay] = relays(held, "granted")
    assert (relay["host"], relay["port"], relay["result"]) == ("127.0.0.1", mirror.port, "ok")
    assert 0 < relay["sent"] < 500 and 5000 < relay["received"] < 5500
    assert f"received {relay['received']:,}" in world.safeinstall("explain", "granted").stdout


@pytest.mark.docker
def test_a_granted_name_goes_through_the_users_proxy_whose_login_the_script_never_sees(world):
    proxy = world.server()
    proxy.serve("/tool", "from the proxy")
    script = "node get.js http://downloads.example/tool got && (env | grep -i proxy; true) > seen"
    world.publish("tool", scripts={"postinstall": script}, files={"get.js": FETCH})
    world.npmrc({"proxy": f"http://me:hunter2@127.0.0.1:{proxy.port}", "noproxy": "127.0.0.1"})
    world.policy({"packages": {"tool": {"hosts": ["downloads.example"]}}})

    result = world.safeinstall("npm", "install", "tool")
    assert result.code == 0, result
    assert world.read("node_modules/tool/got") == "from the proxy"
    [request] = proxy.requests
    assert request.headers["host"] == "downloads.example"
    assert request.headers["proxy-authorization"] == "Basic bWU6aHVudGVyMg=="
    assert "hunter2" not in world.read("node_modules/tool/seen") + json.dumps(result.report) + result.stderr


@pytest.mark.local
def test_a_granted_name_that_leads_to_loopback_is_refused_unless_the_grant_says_localhost(world):
    proxy = world.server()  # With a proxy, the name need not be in this machine's resolver.
    proxy.serve("/tool", "reached")
    world.npmrc({"proxy": proxy.origin, "noproxy": "127.0.0.1"})
    downloader(world, "tool", "http://mirror.localhost/tool")
    world.policy({"packages": {"tool": {"hosts": ["mirror.localhost"]}}})

    refused = world.safeinstall("npm", "install", "tool")
    assert refused.code == 75, refused
    assert [relay["result"] for relay in relays(refused, "tool")] == ["forbidden-address"]
    assert proxy.requests == []

    world.policy({"packages": {"tool": {"hosts": ["mirror.localhost", "localhost"]}}})
    result = world.safeinstall("npm", "install", "tool")
    assert result.code == 0, result
    assert world.read("node_modules/tool/got") == "reached"
