"""The machine's layer, which no later one loosens."""

import codecs
import os

import pytest

from safeinstall import dirs
from safeinstall.errors import PolicyError, UsageError
from safeinstall.install.workable import without_closed_exemption
from safeinstall.managers import known
from safeinstall.policy import edit
from safeinstall.policy.findings import Finding, Grant, Package
from safeinstall.policy.model import Webhook
from tests.policy.files import add_grants

TOOL = Package("tool", "1.0.0")
HOUR = 3600
# A setting as the machine makes it, a looser one and a tighter one, and how to read it.
SETTINGS = [
    ("cooldown: 48h", "cooldown: 0", "cooldown: 72h", lambda policy: policy.cooldown),
    ("cooldown_locked: all", "cooldown_locked: scripts", None, lambda policy: policy.cooldown_locked),
    ("unknown_age: hold", "unknown_age: warn", None, lambda policy: policy.unknown_age),
    ("probe_imports: true", "probe_imports: false", None, lambda policy: policy.probe_imports),
    ("cache_size: 1GB", "cache_size: 3GB", "cache_size: 1MB", lambda policy: policy.cache_size),
    ("limits: {time: 5m}", "limits: {time: 6m}", "limits: {time: 4m}", lambda policy: policy.limits.time),
    ("limits: {disk: 1GB}", "limits: {disk: 2GB}", "limits: {disk: 1MB}", lambda policy: policy.limits.disk),
    ("profile: strict", "profile: standard", None, lambda policy: policy.profile),
]


def load_with(policies, later, text, machine):
    """Load the policy with `text` in the later layer of that name."""
    if later != "chosen":
        return policies.load(machine=machine, **{later: text})
    chosen = policies.home / "chosen.yaml"
    chosen.write_text(text)
    return policies.load(machine=machine, policy_file=chosen)


@pytest.mark.parametrize("later", ["user", "project", "chosen"])
@pytest.mark.parametrize(("fixed", "looser", "tighter", "read"), SETTINGS, ids=[row[0] for row in SETTINGS])
def test_a_later_layer_can_only_tighten(policies, later, fixed, looser, tighter, read):
    alone = read(policies.load(machine=fixed))
    assert read(load_with(policies, later, looser, machine="")) != alone

    overruled = load_with(policies, later, looser, machine=fixed)
    assert read(overruled) == alone
    [attempt] = overruled.overruled
    assert attempt.startswith(f"{policies.machine} overrules ")
    assert fixed.partition(":")[0] in attempt

    heeded = load_with(policies, later, tighter or fixed, machine=fixed)
    assert (read(heeded) != alone, heeded.overruled) == (tighter is not None, ())


def test_what_the_machine_leaves_open_is_for_later_layers(policies):
    policy = policies.load(machine="limits: {time: 5m}", user="cooldown: 0\nlimits: {memory: 9GB}")
    assert (policy.cooldown, policy.limits.memory, policy.overruled) == (0, 9 * 1024**3, ())


def test_a_layer_that_is_overruled_leaves_the_one_before_it_in_force(policies):
    policy = policies.load(machine="cooldown: 2d", user="cooldown: 3d", project="cooldown: 90m")
    assert policy.cooldown == 72 * HOUR
    assert policy.overruled == (f"{policies.machine} overrules safeinstall.yaml: cooldown 90m (the machine's is 2d)",)


def test_the_option_cannot_leave_strict_and_no_layer_can_take_it_apart(policies):
    user = "probe_imports: false\nunknown_age: warn\ncooldown_locked: scripts\ncooldown: 0"
    project = "packages: {tool: {hosts: [a.example]}}"
    free = policies.load(project, user, machine="", profile="standard")
    assert (free.profile, free.cooldown, free.grants_for(TOOL).hosts) == ("standard", 0, ("a.example",))

    policy = policies.load(machine="profile: strict", profile="standard")
    assert (policy.profile, policy.trust_project, policy.grants_for(TOOL).hosts) == ("strict", False, ())
    assert (policy.probe_imports, policy.unknown_age, policy.cooldown_locked) == (True, "hold", "all")
    assert policy.cooldown == 24 * HOUR
    assert len(policy.overruled) == 5
    assert "--profile" in policy.overruled[0]


def test_strict_from_a_later_layer_tightens_the_machines_settings(policies):
    machine = "profile: standard\nprobe_imports: false"
    assert policies.load(machine=machine, profile="strict").probe_imports
    assert not policies.load(machine=machine.replace("standard", "strict")).probe_imports


@pytest.mark.parametrize(
    ("machine", "exemption", "check"),
    [
        ("cooldown: 1h", "trust: [cooldown, anomalies]", "cooldown"),
        ("cooldown: 1h", "cooldown: 0, trust: anomalies", "cooldown"),
        ("unknown_age: hold", "trust: [cooldown, anomalies]", "cooldown"),
        ("probe_imports: true", "trust: [imports, anomalies]", "imports"),
    ],
)
def test_only_the_machine_exempts_from_a_check_that_it_sets(policies, machine, exemption, check):
    entry = f'packages: {{"*": {{{exemption}}}}}'
    finding = Finding("a-check", "hold", "was held", TOOL, grant=Grant("trust", check))
    free = policies.load(user=entry, machine="cooldown: 0")
    assert free.grants_for(TOOL).trust == {check, "anomalies"}
    assert without_closed_exemption(finding, free) == finding

    policy = policies.load(machine=machine)
    assert policy.grants_for(TOOL).trust == {"anomalies"}
    assert [grant.value for grant in policy.written_for(TOOL)] == ["anomalies"]
    assert policy.overruled[0].endswith(f"your own policy: trust {check} for *")
    assert without_closed_exemption(finding, policy).grant is None

    assert check in policies.load(machine=f"{machine}\n{entry}").grants_for(TOOL).trust


def test_its_denials_and_skips_stay_and_its_grants_count_under_strict(policies):
    machine = "deny: {hosts: ['*.a.example']}\npackages: {tool: {skip: true, env: [A]}}"
    project = "deny: {hosts: []}\npackages: {tool: {skip: false, hosts: [x.a.example, b.example]}}"
    policy = policies.load(project, machine=machine)
    assert (policy.deny.hosts, policy.grants_for(TOOL).skip) == (("*.a.example",), True)
    [attempt] = policy.overruled
    assert attempt.endswith("host x.a.example for tool (the machine denies it)")
    assert policies.load(profile="strict").grants_for(TOOL).env == ("A",)


def test_its_webhook_is_called_beside_the_users_even_without_its_secret(policies, monkeypatch):
    machine = "webhook: {url: 'https://machine.example/', secret_env: HOOK}"
    monkeypatch.setenv("HOOK", "hush")
    assert policies.load(machine=machine, user="webhook: {}").webhooks == [Webhook("https://machine.example/", "hush")]

    monkeypatch.delenv("HOOK")
    policy = policies.load(user="webhook: {url: 'https://user.example/', secret: mine}")
    assert policy.webhooks == [Webhook("https://machine.example/", None), Webhook("https://user.example/", "mine")]
    assert "unsigned" in policy.notes[0]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_it_is_read_as_windows_saves_it(policies, encoding):
    content = "version: 1\r\ncooldown: 48h\r\n".encode(encoding)
    assert content.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16))
    assert policies.load("cooldown: 0", machine=content).cooldown == 48 * HOUR


def replace_folder(path, make):
    path.parent.rmdir()
    make(path.parent)


DAMAGE = {
    "unknown key": lambda path: path.write_text("cooldwon: 48h"),
    "folder": lambda path: path.mkdir(),
    "pipe": os.mkfifo,
    "broken link": lambda path: path.symlink_to("nowhere"),
    "misnamed": lambda path: path.with_suffix(".yml").write_text("cooldown: 48h"),
    "broken link to its folder": lambda path: replace_folder(path, lambda folder: folder.symlink_to("nowhere")),
    "file for its folder": lambda path: replace_folder(path, lambda folder: folder.write_text("cooldown: 48h")),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_one_that_cannot_be_read_stops_everything(policies, damage):
    assert policies.load().overruled == ()
    damage(policies.machine)
    with pytest.raises(PolicyError, match="etc/safeinstall"):
        policies.load()


def test_allow_never_edits_it_under_any_name(policies, monkeypatch):
    policies.machine.write_text("version: 1\n")
    policies.user.symlink_to(policies.machine)
    assert add_grants(policies.user, "tool", [Grant("env", "A")]) == ["env A"]

    monkeypatch.setattr(edit, "MACHINE_POLICY", policies.machine)
    with pytest.raises(UsageError, match="never edits"):
        add_grants(policies.user, "tool", [Grant("env", "B")])
    assert policies.grants("tool").env == ("A",)


@pytest.mark.parametrize(
    ("machine", "is_on_path"), [("cooldown: 1h", True), ("profile: strict", False), ("{broken", False)]
)
def test_its_strict_keeps_the_checkouts_programs_from_everyday_commands(policies, monkeypatch, machine, is_on_path):
    policies.machine.write_text(machine)
    monkeypatch.setattr(dirs, "MACHINE_POLICY", policies.machine)
    paths = []
    monkeypatch.setattr(known, "find_npm", lambda env, from_outside: env["PATH"])
    monkeypatch.setattr(known.passthrough, "run_plain", lambda path, args: paths.append(path))
    known.run_if_everyday(["npm", "ls"], {"PATH": f"{policies.root}/bin:/usr/bin"}, "standard")
    assert [str(policies.root) in path for path in paths] == [is_on_path]
