"""Fuzzing how a lockfile's entry is read: by the hook, and then by the code that names a package.

The oracle is npm's own parser of specs, with Node's parser of addresses. We must find the same kind of source and the
same request. An address may name a registry package only if it is on the registry, and a download may prove one only
if the request is for exactly that release's file.
"""

import atexit
import functools
import json
import subprocess
from pathlib import Path

from safeinstall.core.identity.index import PackageIndex
from safeinstall.core.identity.naming import Planned
from safeinstall.core.identity.sources import Registries, Source
from safeinstall.core.identity.tarballs import RegistryRelease, TarballAnswer, TarballQuestion, prove
from safeinstall.core.layout import Layout
from safeinstall.managers.npm.locate import JS_DIR
from tests.fuzz.damage import damaged
from tests.support import tools

ORIGIN = "https://registry.test"
NAMES = ["alpha", "beta", "@scope/alpha", "Old.Name"]
VERSIONS = ["1.0.0", "2.0.0-rc.1", "v1.0.0", "1.0.0+build", "latest", "^1"]
PIECES = [
    *(b"/", b"\\", b"..", b"/../", b"%2e%2e", b"%2f", b"%5c", b"%00", b"%", b"?", b"#", b"@", b":", b"[", b"]", b"-/"),
    *(
        b"\t",
        b"\n",
        b" ",
        b":443",
        b":0",
        b"other.test",
        b"npm:",
        b"git+",
        b"file:",
        b".tgz",
        "\N{FULLWIDTH SOLIDUS}".encode(),
    ),
]


def check(random):
    name = random.choice(NAMES)
    entry = {"name": name, "packageName": name, "version": random.choice(VERSIONS), "resolved": None}
    field = random.choice(["resolved", "resolved", "resolved", "version"])
    entry[field] = some_place(random)
    if random.random() < 0.7:
        target = random.choice([field, field, field, "packageName"])
        entry[target] = damaged(random, entry[target].encode(), PIECES).decode(errors="replace") or name
    check_entry(entry)


def check_entry(entry):
    readings = read_in_node(entry)
    source = Source(**readings["ours"]) if readings["ours"] else None
    package = named(entry, source)

    npm = readings["npm"]
    if npm is None:
        return  # It fetches nothing.
    assert (source.type if source else "registry") == npm["type"], (entry, readings)
    if npm["type"] == "registry":
        assert package.key == npm["name"], (entry, readings)
    elif npm["type"] == "url":
        check_address(source, package, npm)
    else:
        assert package.source != "registry", (entry, readings)


def check_address(source, package, request):
    assert source.place.partition("#")[0].rstrip("?") == (
        request["origin"] + request["path"] + request["query"]
    ).rstrip("?")
    if request["origin"] == ORIGIN and request["path"] == path_of("alpha", "1.0.0"):
        assert str(package) == "alpha@1.0.0"
    if package.source != "registry":
        return
    assert request["origin"] == ORIGIN, (source, package)
    release = RegistryRelease(f"{ORIGIN}/", package.name, package.version)
    question = TarballQuestion("", frozenset(), source.place, release, was_downloaded=True)
    if prove(question, TarballAnswer("")) == "proved":
        with_scope_repeated = f"/{package.name}/-/{package.name}-{package.version}.tgz"
        assert request["path"] in (path_of(package.name, package.version), with_scope_repeated), (source, package)
        assert not request["query"]


def path_of(name, version):
    return f"/{name}/-/{name.rpartition('/')[2]}-{version}.tgz"


def some_place(random):
    name, version = random.choice(NAMES), random.choice(VERSIONS[:2])
    path, other = path_of(name, version), path_of(random.choice(NAMES), version)
    places = [
        ORIGIN + path,
        ORIGIN + other + random.choice(["?", "#", "/../../..", "\\..\\..\\.."]) + path,
        f"https://other.test{random.choice(['', '#@registry.test', '?@registry.test'])}{path}",
        f"https://me:word@registry.test{path}",
        f"npm:{name}@{version}",
        random.choice(["team/lib#main", "git+https://git.test/lib.git", "file:../lib.tgz", "./lib"]),
    ]
    return random.choice(places)


def named(entry, source):
    index = PackageIndex(Layout("/app", "/app", "/home/user"), Registries(ORIGIN, {}, ORIGIN), ())
    wanted = (Source("registry", entry["name"]),)
    folder = f"/app/node_modules/{entry['name']}"
    planned = Planned(folder, entry["packageName"], entry["version"], "", source, wanted, None, has_scripts=False)
    [package] = index.add([planned], from_disk=False)
    return package


def read_in_node(entry):
    node = started_node()
    print(json.dumps(entry), file=node.stdin, flush=True)
    return json.loads(node.stdout.readline())


@functools.cache
def started_node():
    toolchain = tools.toolchain()
    argv = [toolchain.node, Path(__file__).with_suffix(".js"), toolchain.npm.resolve().parents[1], f"{JS_DIR}/specs.js"]
    node = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    atexit.register(node.communicate)
    return node
