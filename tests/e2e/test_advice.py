"""For each rule that holds, the printed command settles the hold, also in another clone of the repository."""

import re
import shlex
from datetime import timedelta

import pytest

from safeinstall.rules.catalogue import RULES

pytestmark = pytest.mark.local

CONNECT = "node -e \"require('http').get('URL', (got) => got.resume()).on('error', () => {})\""
# By package: the rule that holds it, and its script. These do as well without what they ask for.
MAY_BE_DENIED = {
    "reads-project": ("hidden-file", "cat ../../settings.txt || true"),
    "reads-beside": ("hidden-file", "cat ../../../shared/data.txt || true"),
    "connects": ("network", CONNECT),
    "writes-project": ("stray-write", "echo made > ../../made.txt || true"),
    "writes-home": ("stray-write", "mkdir -p ~/tools && echo made > ~/tools/made || true"),
    "changes-mode": ("other-package", "chmod +x ../plain/index.js || true"),
    "writes-hook": ("persistence", "echo true > ../../../.git/hooks/post-merge || true"),
    "installs": ("nested-install", "npm install plain || true"),
}
OTHERS = {
    "reads-settings": ("decoy-read", "cat ~/.npmrc > /dev/null"),
    "must-install": ("nested-install", "cd $(mktemp -d) && npm install plain --prefix ."),
    "runs-oddity": ("program", "factor 12"),
    "drops-program": ("dropped-program", "made=$(mktemp); echo '#!/bin/sh' > $made; chmod +x $made; $made"),
    "edits-manifest": ("self-erasing", "sed -i '1s/{/{\"built\": true,/' package.json"),
    "logs-decoy": ("decoy-leak", "echo $NPM_TOKEN > build.log"),
    "links-out": ("escaping-link", "ln -s /usr/bin/env tool"),
}
PROJECT_STEPS = {
    "git-config": "git config merge.ours.driver true",
    "persistence": "mkdir -p .vscode && echo {} > .vscode/settings.json",
    "stray-write": "echo made > ../shared/made.txt",
    "hidden-file": "cat ../top.txt",
    "nested-install": "(cd ../client && npm install)",
    "withheld-variable": "echo ${STAGE:?is not set}",
}
BEFORE_ANY_SCRIPT = ["fetch-host", "undeclared-source", "cooldown", "release-anomaly"]
UNDER_STRICT = ["outside-source", "unknown-age"]
AFTER_A_GRANT = ["dropped-write", "shared-delete"]
WITH_OTHER_COMMANDS = ["new-behaviour", "limit"]
# A lockfile or a tarball is wrong, or a registry is out of reach, and no grant mends that. The remedy says what does.
WITH_NO_COMMAND = ["false-identity", "unproved-identity", "unreadable-manifest", "advisory-elsewhere"]
NOT_UNDER_NPM = ["manager-code"]  # test_managers_code.py follows its advice.
NEVER_HOLD = """
    decoy-program process-snooping forbidden-call global-install npm-account metadata-service control-socket home-wipe
    system-write blanked-secret sandbox-obstacle policy-tampering denied special-file shadowed-program old-lock
    cooldown-deferred known-malware modified ignored-setting no-sandbox incomplete-trace unsupported storage
    unreadable-policy usage interrupted error unchecked-cache stage-path
"""


def test_each_rule_is_tried_here_or_never_holds():
    tried = [rule for rule, _ in (MAY_BE_DENIED | OTHERS).values()]
    tried += [*PROJECT_STEPS, *BEFORE_ANY_SCRIPT, *UNDER_STRICT, *AFTER_A_GRANT, *WITH_OTHER_COMMANDS]
    assert {*tried, *WITH_NO_COMMAND, *NOT_UNDER_NPM, *NEVER_HOLD.split()} == set(RULES)


def make_repository(world, dependencies, **fields):
    """The project is `app`, in a subfolder."""
    world.publish("plain")
    for name, (_, script) in dependencies.items():
        world.publish(name, scripts={"postinstall": script.replace("URL", world.registry.url)})
    manifest = {"name": "app", "dependencies": dict.fromkeys(["plain", *dependencies], "1"), **fields}
    world.write("app/package.json", manifest)
    world.write("client/package.json", {"dependencies": {"plain": "1"}})
    for name in ("app/settings.txt", "shared/data.txt", "top.txt"):
        world.write(name, "text\n")
    world.git("init")


def clone(world):
    """Commit all, with the policy, and return the project's folder in a clone."""
    world.git("add", ".")
    world.git("commit", "-m", "Add the grants")
    world.git("clone", ".", world.home / "clone")
    return "~/clone/app"


def holds(result):
    assert result.code == 75, result
    return {(each["package"], each["rule"]) for each in result.findings if each["action"] == "hold"}


def follow(world, result, label, **options):
    """Run each command that is printed after that label."""
    commands = re.findall(rf"^  {label} +safeinstall (.*)", result.stderr, re.MULTILINE)
    assert commands, result
    for command in commands:
        done = world.safeinstall(*shlex.split(command), **options)
        assert done.code == 0, done


def test_the_first_advice_settles_every_hold_of_a_script(world):
    dependencies = MAY_BE_DENIED | OTHERS
    make_repository(world, dependencies, scripts={"postinstall": "; ".join(PROJECT_STEPS.values())})
    world.env["STAGE"] = "test"

    held = world.safeinstall("npm", "install", cwd="app")

    expected = {(name, rule) for name, (rule, _) in dependencies.items()} | {("app", rule) for rule in PROJECT_STEPS}
    assert holds(held) == expected | {("installs", "network"), ("must-install", "network")}
    assert world.safeinstall("allow", "--last", cwd="app").code == 0
    passed = world.safeinstall("npm", "install", cwd=clone(world))
    assert passed.code == 0, passed
    for made in ("app/made.txt", "shared/made.txt", "client/node_modules/plain", ".git/hooks/post-merge"):
        assert world.path(f"~/clone/{made}").exists(), made


def test_the_command_that_denies_settles_a_hold_too(world):
    make_repository(world, MAY_BE_DENIED)

    follow(world, world.safeinstall("npm", "install", cwd="app"), "deny", cwd="app")

    passed = world.safeinstall("npm", "install", cwd=clone(world))
    assert passed.code == 0, passed
    assert not world.path("~/clone/app/made.txt").exists()


def test_the_printed_command_settles_each_hold_before_any_script(world):
    elsewhere = world.server()
    world.registry.redirect(world.publish("moved").url, elsewhere.publish("moved").url)
    world.publish("brings", manifest={"dependencies": {"far": world.server().publish("far").url}})
    world.publish("young", age=timedelta(hours=1))
    world.publish("odd", "1.0.0", age=timedelta(days=60))
    world.publish("odd", "1.1.0", scripts={"postinstall": "true"}, publisher="stranger")
    world.manifest({"moved": "1", "brings": "1", "young": "1.0.0", "odd": "1"})

    met = set()
    while (result := world.safeinstall("npm", "install")).code != 0:
        rules = {rule for _, rule in holds(result)}
        assert met.isdisjoint(rules), result
        met |= rules
        follow(world, result, "allow")

    assert met == set(BEFORE_ANY_SCRIPT)


def test_the_printed_command_settles_each_hold_under_strict(world):
    world.publish("ageless", age=None)
    world.write("~/lib/package.json", {"name": "lib", "version": "1.0.0"})
    world.manifest({"lib": "file:../home/lib", "ageless": "1"})
    install = ["--profile", "strict", "npm", "install"]

    for rule in UNDER_STRICT:
        held = world.safeinstall(*install)
        assert {rule for _, rule in holds(held)} == {rule}
        follow(world, held, "allow")

    assert world.safeinstall(*install).code == 0


def test_the_printed_command_settles_each_hold_that_follows_a_grant(world):
    downloads = f"{CONNECT.replace('URL', world.registry.url)}; mkdir -p ~/.cache/tool; echo got > ~/.cache/tool/got"
    world.publish("downloads", scripts={"postinstall": downloads})
    world.publish("tidies", scripts={"postinstall": "rm -f ~/.cache/shared/old"})
    world.write("~/.cache/shared/old", "text\n")
    world.manifest({"downloads": "1", "tidies": "1"})
    grants = {"downloads": {"hosts": [f"localhost:{world.registry.port}"]}, "tidies": {"write": ["~/.cache/shared"]}}
    world.policy({"packages": grants})

    held = world.safeinstall("npm", "install")

    assert {rule for _, rule in holds(held)} == set(AFTER_A_GRANT)
    follow(world, held, "allow")
    assert world.safeinstall("npm", "install").code == 0
    assert world.path("~/.cache/shared/old").exists(), "the first advice deletes nothing"


def test_the_printed_command_settles_a_limit_and_new_behaviour(world):
    world.manifest(scripts={"postinstall": "true"})
    world.write("safeinstall.lock", {"version": 2, "packages": {}})
    world.publish("lingers", scripts={"postinstall": "sleep 60 &"})
    world.policy({"limits": {"linger": "0.1s"}})

    held = world.safeinstall("npm", "install", "lingers")
    assert ("lingers", "limit") in holds(held)
    follow(world, held, "skip")
    assert world.safeinstall("npm", "install", "lingers").code == 0

    held = world.safeinstall("npm", "install")
    assert holds(held) == {("app", "new-behaviour")}
    (command,) = re.findall(r"`safeinstall (lock[^`]*)`", held.stderr)
    assert world.safeinstall(*command.split()).code == 0
    assert world.safeinstall("npm", "install").code == 0
