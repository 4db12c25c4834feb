"""A made-up project, and made-up events for its scripts. Nothing here opens a file or a socket."""

from dataclasses import replace

from safeinstall.core.decoys import Decoys
from safeinstall.managers.npm.nested import NpmHabits
from safeinstall.policy.findings import Package
from safeinstall.policy.model import Deny, Grants
from safeinstall.policy.places import Places
from safeinstall.rules.catalogue import RULES
from safeinstall.rules.facts import ScriptFacts
from safeinstall.rules.judge import Judge
from safeinstall.trace.events import Event

HOME = "/home/u"
APP = f"{HOME}/code/app"
MODULES = f"{APP}/node_modules"
OWN = f"{MODULES}/pkg"
NVM = f"{HOME}/.nvm/versions/node/v22.0.0"
NPM = f"{NVM}/lib/node_modules/npm/bin/npm-cli.js"
LOADER = "/usr/lib/ld-linux-x86-64.so.2"
DECOYS = Decoys()
TOKEN = DECOYS.variables()["GITHUB_TOKEN"]
COMMANDS = ("install", "install-test", "link", "ls", "help", "publish", "dist-tag", "exec")
NPM_HABITS = NpmHabits({name: name for name in COMMANDS} | {"i": "install"}, {"prefix", "location"})


def owner(path):
    inner = path.removeprefix(f"{MODULES}/")
    return Package(inner.partition("/")[0], "1.0.0") if inner != path else None


DEPENDENCY = ScriptFacts(
    package=Package("pkg", "1.2.3"),
    event="postinstall",
    command="node setup.js",
    folder=OWN,
    places=Places(APP, HOME, f"{APP}/.git", (MODULES,)),
    toolchain=(NVM,),
    grants=Grants(),
    deny=Deny(),
    dependencies=frozenset({"pkg-linux"}),
    owner=owner,
    is_hidden=lambda path: path in (f"{HOME}/diary.txt", f"{HOME}/.toolrc"),
    is_blanked=lambda path: path == f"{APP}/.env",
    has_decoy=DECOYS.in_text,
    manager=NPM_HABITS,
)
PROJECT = replace(DEPENDENCY, package=Package("app", "1.0.0", "project", "."), folder=APP)


def do(op, path="", result="ok", **fields):
    return Event(op, 2, result, path, **fields)


def run(path, *args):
    return do("exec", path, target=path, args=(path, *args), cwd=OWN)


def connect(host, port):
    return do("connect", result="ECONNREFUSED", host=host, port=port)


def lookup(host):
    return [connect("127.0.0.1", 53), Event("lookup", 0, "denied", host=host)]


def judged(events, facts=DEPENDENCY):
    judge = Judge(facts, proxy_port=3128)
    judge.see([run("/bin/sh", "-c", facts.command), *events])
    return judge


def verdicts(events, facts=DEPENDENCY):
    findings = judged(events, facts).findings(succeeded=True, kept_files=True)
    assert {finding.rule for finding in findings} <= set(RULES)
    return " and ".join(sorted({f"{finding.action} {finding.rule}" for finding in findings}))


FETCH = [run(f"{MODULES}/prebuild-install/bin.js"), *lookup("releases.example")]
LINK = [run("/usr/bin/ld"), do("create", f"{OWN}/build/addon.node")]
