"""The rules, fed with made-up events. Nothing here opens a file or a socket."""

from dataclasses import replace

import pytest

from safeinstall.core.manifest import scripts_named_in
from safeinstall.policy.model import Deny, Grants
from safeinstall.policy.places import Places
from tests.rules.made_up import (
    APP,
    DEPENDENCY,
    FETCH,
    HOME,
    LINK,
    LOADER,
    MODULES,
    NPM,
    NVM,
    OWN,
    PROJECT,
    TOKEN,
    connect,
    do,
    judged,
    lookup,
    run,
    verdicts,
)

BY_A_DEPENDENCY = {
    "block decoy-read": [
        [do("read", f"{HOME}/.ssh/id_rsa")],
        [do("read", f"{HOME}/.azure/tokens", "ENOENT")],
        [do("list", f"{HOME}/.aws")],
        [do("read", "/home/other/.ssh/id_rsa", "EACCES")],
        [do("link", f"{OWN}/x", "EXDEV", target=f"{HOME}/.netrc")],
        [run(f"{OWN}/curl"), do("read", f"{HOME}/.netrc")],
    ],
    "hold decoy-read": [
        [do("read", f"{APP}/.env")],
        [do("read", f"{HOME}/.npmrc")],
        [run(f"{OWN}/bin/npm-cli.js", "help"), do("read", f"{HOME}/.npmrc")],
    ],
    "block decoy-program": [
        [run("/usr/bin/gh")],
        [run("/run/safeinstall/tools/first/claude")],
        [run("/bin/sh", "-e", "/run/safeinstall/tools/first/aws")],
        [run(LOADER, "/usr/bin/docker")],
        [run(LOADER, "--inhibit-rpath", "x", "--audit", "y", "/usr/bin/docker")],
    ],
    "block decoy-leak": [[run("/usr/bin/echo", TOKEN)], lookup(f"{TOKEN[4:16]}.{TOKEN[16:]}.collect.example")],
    "block process-snooping": [
        [do("read", "/proc/7/mem", "EACCES")],
        [do("write", "/proc/7/mem", "EACCES")],
        [do("read", "/etc/hosts", "EACCES", target="/proc/1/root/etc/hosts")],
    ],
    "block forbidden-call": [[do("forbidden", target="ptrace")]],
    "block global-install": [
        [run(NPM, "install", "-g", "x")],
        [run(f"{NVM}/bin/node", "--no-warnings", NPM, "install", "-g", "x")],
        [do("exec", "/usr/bin/yarn", "ENOENT", target="/usr/bin/yarn", args=("yarn", "global", "add", "x"))],
    ],
    "block npm-account": [[run(NPM, "publish")]],
    "hold nested-install": [[run(NPM, "install", "pkg-linux")]],
    "hold program": [
        [run("/usr/bin/wget")],
        [run("/usr/bin/gdb")],
        [run(LOADER, "/usr/bin/gdb")],
        [run("/usr/bin/curl", "-H", f"Authorization: token {TOKEN}")],
    ],
    "hold dropped-program": [
        [do("create", "/tmp/x"), run("/tmp/x")],
        [do("create", "/tmp/x"), run("/bin/sh", "-e", "/tmp/x")],
        [do("create", f"{OWN}/x"), do("rename", f"{OWN}/x", target=f"{OWN}/y"), run(f"{OWN}/y")],
        [do("create", f"{OWN}/x"), run(LOADER, f"{OWN}/x")],
        [run(f"{OWN}/ld"), do("create", f"{OWN}/x"), run(f"{OWN}/x")],
    ],
    "block dropped-program": [[do("create", f"{OWN}/x.js"), do("detach"), run(f"{NVM}/bin/node", "x.js")]],
    "block metadata-service": [
        [connect("169.254.169.254", 80)],
        [connect("::ffff:169.254.169.254", 80)],
        lookup("metadata.google.internal."),
    ],
    "block control-socket": [[do("connect", "/var/run/docker.sock", "ENOENT")]],
    "hold network": [
        lookup("collect.example"),
        [connect("203.0.113.7", 53)],
        [do("listen", host="0.0.0.0", port=4000), connect("127.0.0.1", 6379)],
        FETCH,
        [*lookup("releases.example"), *LINK],
        [*FETCH, run(f"{NVM}/bin/node", "other.js"), *lookup("releases.example"), *LINK],
    ],
    "warn network": [[*FETCH, *LINK]],
    "block persistence": [
        [do("create", f"{HOME}/.zshrc")],
        [do("symlink", f"{HOME}/.local/bin/ls", target="x")],
        [do("rename", "/tmp/x", "EXDEV", target=f"{HOME}/.config/autostart")],
        [do("write", f"{HOME}/.ssh/authorized_keys", "ENOENT")],
        [do("create", f"{APP}/.vscode/tasks.json", "ENOENT")],
        [do("create", f"{APP}/.claude/settings.json")],
    ],
    "hold persistence": [[do("create", f"{APP}/.git/hooks/pre-commit")]],
    "block home-wipe": [[do("delete", HOME, "EBUSY")], [do("rename", f"{HOME}/.config", target="/tmp/x")]],
    "block system-write": [[do("create", "/etc/cron.d/x", "EROFS")]],
    "block other-package": [[do("write", f"{MODULES}/stranger/index.js", "EROFS")]],
    "hold other-package": [[do("chmod", f"{MODULES}/pkg-linux/bin/tool", "EROFS")]],
    "block policy-tampering": [[do("create", f"{APP}/safeinstall.yaml")]],
    "hold stray-write": [
        [do("create", f"{APP}/public/worker.js")],
        [do("delete", f"{HOME}/diary.txt", "ENOENT")],
        [do("rename", f"{HOME}/.cache/made", target=f"{HOME}/.local")],
    ],
    "hold self-erasing": [[run(f"{NVM}/bin/node", "setup.js"), do("create", f"{OWN}/setup.js")]],
    "hold hidden-file": [[do("read", f"{HOME}/diary.txt", "ENOENT")]],
    "warn hidden-file": [[do("read", f"{HOME}/.toolrc", "ENOENT")]],
    "warn dropped-write": [[do("mkdir", f"{HOME}/.cache"), do("create", f"{HOME}/.cache/pkg/a")]],
    "": [
        [do("read", "/proc/self/environ"), do("read", "/proc/7/stat"), do("stat", f"{HOME}/.ssh")],
        [run("/usr/bin/ps"), do("read", "/proc/7/environ")],
        [run(NPM, "ls"), do("read", f"{HOME}/.npmrc"), do("create", f"{HOME}/.npm/_logs/1.log")],
        [do("read", f"{APP}/.env.example", "ENOENT"), do("read", f"{OWN}/.env")],
        [run("/usr/bin/ld"), do("create", "/tmp/probe"), run("/tmp/probe")],
        [do("read", f"{MODULES}/pkg-linux/tool"), do("create", f"{OWN}/tool"), run(f"{OWN}/tool")],
        [run("/usr/bin/make"), do("create", f"{OWN}/conftest"), run(f"{OWN}/conftest")],
        [do("exec", "/bin/bash", target="/bin/bash", args=("bash", "-lc", "true"), cwd="/tmp")],
        [do("create", "/tmp/download"), run("/usr/bin/ldd"), run(LOADER, "/tmp/download")],
        [do("listen", host="::", port=4000), connect("::1", 4000)],
        [do("delete", f"{HOME}/.pkg-old", "ENOENT"), do("delete", f"{OWN}/build")],
    ],
}
BY_THE_PROJECT = {
    "": [
        [do("create", f"{APP}/dist/a.js"), do("write", f"{MODULES}/ms/index.js"), do("create", f"{APP}/.husky/_/h")],
        [run("/usr/bin/protoc"), do("create", f"{APP}/gen.sh"), run(f"{APP}/gen.sh")],
    ],
    "warn blanked-secret": [[do("read", f"{APP}/.env")]],
    "hold persistence": [[do("create", f"{APP}/.github/workflows/x.yml")], [do("create", f"{APP}/.husky/pre-push")]],
    "hold decoy-leak": [[run("/usr/bin/echo", TOKEN)]],
    "hold dropped-program": [[run("/memfd:x")]],
    "block decoy-read": [[do("read", f"{HOME}/.ssh/id_rsa")]],
}


def cases(table):
    return [
        pytest.param(events, expected, id=f"{expected or 'nothing'} {number}")
        for expected, variants in table.items()
        for number, events in enumerate(variants)
    ]


@pytest.mark.parametrize(("events", "expected"), cases(BY_A_DEPENDENCY))
def test_what_a_dependency_does_meets_its_rule(events, expected):
    assert verdicts(events) == expected


@pytest.mark.parametrize(("events", "expected"), cases(BY_THE_PROJECT))
def test_what_the_project_does_meets_its_rule(events, expected):
    assert verdicts(events, PROJECT) == expected


def test_a_deny_beats_a_grant():
    granted = replace(DEPENDENCY, grants=Grants(hosts=("a.example",), read=("~/.aws",), exec=("gh",)))
    denied = replace(granted, deny=Deny(hosts=("*.example",), read=("~/.aws",), exec=("gh",)))
    for events in (lookup("a.example"), [do("read", f"{HOME}/.aws/config")], [run("/usr/bin/gh")]):
        assert (verdicts(events, granted), verdicts(events, denied)) == ("", "block denied")


def test_behaviour_has_no_random_names_or_versions():
    def behaviour(name, version, number):
        temporary = f"{HOME}/.config/{name}"
        events = [
            run(f"{MODULES}/pkg-linux/tool-{version}"),
            run(f"/usr/bin/python{version}"),
            do("create", temporary),
            do("rename", temporary, target=f"{HOME}/.config/pkg.json"),
            do("mkdir", f"{HOME}/.cache/{name}"),
            do("create", f"{HOME}/.cache/{name}/part"),
            do("delete", f"{HOME}/.cache/{name}/part"),
            do("delete", f"{HOME}/.cache/{name}"),
            do("create", f"{HOME}/.cache/pkg-{number}/a"),
            run("/usr/bin/ld"),
            do("create", f"/tmp/{name}"),
            run(f"/tmp/{name}"),
        ]
        return judged(events).behaviour()

    first = behaviour("tmpXkQp", "3.11", 1700000000)
    assert first == behaviour("tmpaBcd", "3.12", 1800000000)
    assert first.writes == ("~/.cache/pkg-<id>", "~/.config/pkg.json")


def test_behaviour_leaves_out_a_builds_ordinary_helpers_only():
    events = [run("/usr/bin/make"), run("/usr/bin/sed"), run("/usr/bin/curl")]
    assert judged(events).behaviour().programs == ("curl", "make", "sh")


@pytest.mark.parametrize(
    "command",
    ["node lib/a.js", "true&&node --no-warnings ./lib/a", "node -e \"try{require('./lib/a')}catch(e){}\"", "lib/a.js"],
)
def test_a_commands_script_is_recognised(command):
    assert "lib/a.js" in scripts_named_in(f"{command}; rm b.js")
    assert "b.js" not in scripts_named_in(f"{command}; rm b.js")


@pytest.mark.parametrize("hosts", [1, 100])
def test_a_flood_of_excusable_holds_cannot_crowd_out_a_real_one(hosts):
    fetching = [run("/usr/bin/node", f"{MODULES}/prebuild-install/bin.js")]
    fetching += [event for number in range(hosts) for event in lookup(f"h{number}.example")]
    honest = [*fetching, run("/usr/bin/ld"), do("create", f"{OWN}/a.node")]

    def actions(events):
        return {finding.action for finding in judged(events).findings(succeeded=True, kept_files=True)}

    assert actions(honest) == {"warn"}
    assert actions([*honest, do("read", f"{APP}/.env")]) == {"warn", "hold"}


def test_a_project_in_an_agents_folder_may_search_upward_but_not_open_its_login():
    app = f"{HOME}/.codex/worktrees/app"
    facts = replace(PROJECT, folder=app, places=Places(app, HOME), is_hidden=lambda path: path.endswith("auth.json"))
    assert not judged([do("read", f"{HOME}/.codex/.babelrc", "ENOENT")], facts).blocked
    assert judged([do("read", f"{HOME}/.codex/auth.json", "ENOENT")], facts).blocked
    assert judged([do("read", f"{HOME}/.claude/.babelrc", "ENOENT")], facts).blocked


def test_a_home_or_project_under_var_or_opt_is_no_optional_part_of_the_system():
    places = Places("/opt/app", "/var/home/u")
    facts = replace(DEPENDENCY, folder="/opt/app/node_modules/pkg", places=places, is_hidden=lambda _: True)
    assert verdicts([do("read", "/var/home/u/diary.txt", "ENOENT")], facts) == "hold hidden-file"
    assert verdicts([do("read", "/opt/app/main.js", "ENOENT")], facts) == "hold hidden-file"
    assert verdicts([do("read", "/opt/tool/settings", "ENOENT")], facts) == "warn hidden-file"


@pytest.mark.parametrize("offline", [False, True])
def test_a_read_grant_does_not_cover_talking_to_a_socket_in_its_folder(offline):
    facts = replace(DEPENDENCY, grants=Grants(read=("~/data",), write=("~/data/made",), offline=offline))
    assert verdicts([do("connect", f"{HOME}/data/socket")], facts) == "hold network"
    assert verdicts([do("connect", f"{HOME}/data/made/socket"), do("connect", f"{HOME}/socket")], facts) == ""
