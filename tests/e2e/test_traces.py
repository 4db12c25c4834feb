"""What is recorded of a script, and for how long."""

from pathlib import Path

import pytest

from tests.support.snapshot import remove

EVERYTHING = """
const fs = require('fs')
fs.writeFileSync('a', ''); fs.readFileSync('a'); fs.closeSync(fs.openSync('a', 'r+'))
fs.renameSync('a', 'b'); fs.linkSync('b', 'c'); fs.symlinkSync('b', 'd'); fs.chmodSync('b', 0o600)
fs.unlinkSync('c'); fs.mkdirSync('e'); fs.readdirSync('e')
try { fs.readFileSync('missing') } catch {}
require('child_process').execFileSync('echo', ['two words', 'line\\nbreak'])
require('dns').lookup('wanted.example', () => {})
const net = require('net')
const server = net.createServer(peer => { peer.end(); server.close() })
server.listen(0, '127.0.0.1', () => net.connect(server.address().port, '127.0.0.1').resume())
"""


@pytest.mark.docker
def test_every_kind_of_event_is_recorded_with_its_outcome(world):
    world.publish("busy", scripts={"install": "node all.js"}, files={"all.js": EVERYTHING})
    world.manifest({"busy": "1.0.0"})

    result = world.safeinstall("npm", "install")

    # Talking to its own server is no finding.
    assert [each["message"] for each in result.findings] == ["looked up wanted.example"], result
    events = result.events("busy")
    folder = f"{world.project}/node_modules/busy/"
    seen = {
        (each["op"], *(each.get(key, "").removeprefix(folder) for key in ("path", "target", "host")), each["result"])
        for each in events
    }
    assert seen >= {
        ("create", "a", "", "", "ok"),
        ("read", "a", "", "", "ok"),
        ("write", "a", "", "", "ok"),
        ("rename", "a", "b", "", "ok"),
        ("link", "c", "b", "", "ok"),
        ("symlink", "d", "b", "", "ok"),
        ("chmod", "b", "", "", "ok"),
        ("delete", "c", "", "", "ok"),
        ("mkdir", "e", "", "", "ok"),
        ("list", "e", "", "", "ok"),
        ("read", "missing", "", "", "ENOENT"),
        ("listen", "", "", "127.0.0.1", "ok"),
        ("connect", "", "", "127.0.0.1", "ok" if world.backend == "landlock" else "EINPROGRESS"),
        ("lookup", "", "", "wanted.example", "denied"),
    }
    assert ["echo", "two words", "line\nbreak"] in [each["args"] for each in events if each["op"] == "exec"]


@pytest.mark.local
def test_an_install_prunes_old_traces(world):
    old = [
        world.write(f"~/.local/state/safeinstall/traces/202001{day:02}T000000.000000000Z-1/a.jsonl", "")
        for day in range(1, 31)
    ]
    world.publish("quiet", scripts={"install": "true"})
    world.manifest({"quiet": "1.0.0"})

    result = world.safeinstall("npm", "install")

    world.settle()
    assert Path(result.scripts[0]["trace"]).is_file()
    assert [path.exists() for path in old] == [False] * 11 + [True] * 19


@pytest.mark.local
def test_a_registry_token_that_a_script_comes_by_is_stored_nowhere(world):
    token = "made-up-token-7d41"
    world.publish("printer", scripts={"install": "cat word"}, files={"word": token})
    world.publish("passer", scripts={"install": '/bin/echo "$(cat word)" >/dev/null'}, files={"word": token})
    world.manifest({"printer": "1.0.0", "passer": "1.0.0"}, scripts={"prepare": f"true {token}"})
    stores = {"traces": "~/.local/state", "reports": "~/.local/state", "scripts": "~/.cache"}

    def stores_with_token():
        found = set()
        for name, base in stores.items():
            folder = world.path(f"{base}/safeinstall/{name}")
            if any(path.is_file() and token.encode() in path.read_bytes() for path in folder.rglob("*")):
                found.add(name)
            remove(folder)
        return found

    assert world.safeinstall("npm", "install").code == 0
    assert stores_with_token() == set(stores)  # While it is just a word.

    world.npmrc({world.registry.token_key: token})
    assert world.safeinstall("npm", "ci").code == 0
    again = world.safeinstall("npm", "ci")
    assert stores_with_token() == set()
    # A redacted trace is not what was judged, so it cannot stand in for a run.
    assert {each["package"] for each in again.scripts if each["cached"]} == {"printer"}, again
