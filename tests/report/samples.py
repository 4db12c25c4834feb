"""Outcomes that the report tests share."""

from dataclasses import replace

from safeinstall.core.delivery.notable import NotableChange
from safeinstall.install.outcome import Outcome
from safeinstall.policy.findings import Finding, Grant, Package
from safeinstall.rules.behaviour import Behaviour
from safeinstall.scripts.results import ScriptRun

HOSTILE = "x\x1b[2J\n::error::forged\r##[error]\u202e\udcff`[a](https://a.example){0}<img src=x>%0A"
WIDGET = Package("widget", "2.3.0", location="node_modules/widget")
RUN = ScriptRun(
    WIDGET,
    "postinstall",
    "node install.js",
    0,
    "/no/such/trace.jsonl",
    behaviour=Behaviour(programs=("node", "sh")),
    changed=("node_modules/widget/bin/widget",),
)
BLOCK = Finding(
    "decoy-read",
    "block",
    "opened the decoy ~/.ssh/id_ed25519",
    WIDGET,
    "postinstall",
    "node install.js",
    ("sh -c node install.js", "node install.js", "cat /home/me/.ssh/id_ed25519"),
    "~/.ssh/id_ed25519",
    Grant("read", "~/.ssh/id_ed25519"),
)


def hold(kind, value, package=WIDGET, event="postinstall"):
    return Finding("wanted", "hold", f"wanted {value}", package, event, "node install.js", grant=Grant(kind, value))


def outcome(*findings, **fields):
    defaults = {"project": "/no/such/project", "backend": "bubblewrap", "scripts": (RUN,)}
    return Outcome(("npm", "install"), manager="npm", findings=findings, **defaults | fields)


def hostile(action):
    """An outcome with HOSTILE wherever a package has a say."""
    text = HOSTILE
    package = Package(text, text, location=text)
    run = ScriptRun(package, text, text, 1, text, text, behaviour=Behaviour((text,), (text,)), changed=(text,))
    run = replace(run, notable=(NotableChange(text, "scripts", "changed", (text,)),))
    finding = Finding("decoy-read", action, text, package, text, text, (text, text), text, Grant("read", text), text)
    return outcome(finding, scripts=(run,), committed=action == "warn")


def assert_inert(text):
    assert "forged" in text
    assert all(line.isprintable() for line in text.split("\n"))
    assert not any(line.lstrip().startswith("::") or "##[" in line for line in text.split("\n"))
