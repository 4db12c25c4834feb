import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from safeinstall.dirs import shipped, state_dir
from safeinstall.errors import PolicyError
from safeinstall.policy.findings import Grant, Package
from safeinstall.policy.load import load_profile_data
from safeinstall.policy.model import Grants, Limits, Webhook
from safeinstall.policy.schema import parse_knowledge, parse_text
from safeinstall.policy.values import InvalidValue

A = Package("a", "1.2.0")
ROOT = Package("my-app", "1.0.0", "project", ".")
SAMPLE = """\
version: 1  # café
cooldown: 7d
packages:
  a:
    hosts: [A.example, "*.b.example:8080"]
    write: ~/.cache/a/
  a@^1.2: {offline: yes, cooldown: 0}
  a@2: {skip: true}
project:
  read:
    - ./.env
"""


def test_defaults(policies):
    policy = policies.load()
    assert (policy.profile, policy.cooldown, policy.cache_size) == ("standard", 86400, 2 << 30)
    assert policy.limits == Limits(1200, 5, 2048, 4 << 30, 10 << 30, 32 << 20, 3_000_000)
    assert policy.grants_for(A) == Grants()
    assert policies.load("") == policies.load("# nothing\n---\n") == policy


def test_matching_entries_of_all_layers_merge(policies):
    policy = policies.load(SAMPLE, user="cooldown: 1h\nlimits: {time: 1h30m}\npackages: {a: {env: A_*}}")
    assert (policy.cooldown, policy.limits.time, policy.limits.linger) == (7 * 86400, 5400, 5)
    assert policy.grants_for(A) == Grants(
        hosts=("a.example", "*.b.example:8080"),
        write=("~/.cache/a",),
        env=("A_*",),
        offline=True,
        trust=frozenset({"cooldown"}),
    )
    assert policy.grants_for(ROOT) == Grants(read=(".env",))
    assert policy.grants_for(Package("a", "1.2.0", "url", "https://a.example/a.tgz")) == Grants()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_however_it_was_saved(policies, encoding, newline):
    assert policies.load(SAMPLE.replace("\n", newline).encode(encoding)) == policies.load(SAMPLE)


@pytest.mark.parametrize(("text", "seconds"), [("0", 0), ("off", 0), ("30m", 1800), ("2 days", 172800)])
def test_cooldowns(policies, text, seconds):
    assert policies.load(f"cooldown: {text}").cooldown == seconds


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("packages:\n  a:\n    host: [x.example]", 3, "Did you mean 'hosts'?"),
        ("\ncooldwn: 1h", 2, "Did you mean 'cooldown'?"),
        ("novel: 1\nversion: 2", 2, "Upgrade"),
        ("cooldown:", 1, "has no value"),
        ("version:\xa01\ncooldown: 1h", 1, "no-break space"),
        ("cooldown: 24", 1, "a unit"),
        ("limits:\n  memory: 4096", 2, "a unit"),
        ("limits: {time: 0}", 1, "cannot be zero"),
        ("profile: strct", 1, "'strict'"),
        ("trust_project: true", 1, "unknown key"),
        ("packages:\n  @s/a: {skip: true}", 2, 'Quote it: "@s/a"'),
        ("deny:\n  hosts: [*.a.example]", 2, 'Quote it: "*.a.example"'),
        ("deny:\n  exec:\n    - *curl", 3, "Quote it"),
        ("packages:\n\ta: {}", 2, "tab"),
        ("packages:\n  a: {}\n  a: {}", 3, "already given on line 2"),
        ("packages:\n  a@latest: {}", 2, "version range"),
        ("packages: [a]", 1, "found a list"),
        ("packages: {a: {cooldown: 1h}}", 1, "trust: [cooldown]"),
        ("project:\n  hosts:\n    - a.example\n    - https://b.example/x", 4, "only the host: b.example"),
        ("project: {hosts: a.example:99999}", 1, "not a host"),
        ("project: {hosts: true}", 1, "expected text"),
        ("project: {read: a/../../b}", 1, "climbs out"),
        ("project: {read: ~/../b}", 1, "climbs out"),
        ("project: {read: $HOME/b}", 1, "~/"),
        ("deny:\n  read: a, b", 2, "Write a list"),
        ("deny:\n  read: ~", 2, "bare ~"),
        ("project: {write: /.}", 1, "whole home"),
        ("project: {write: ~/}", 1, "whole home"),
        ("project: {write: a/*}", 1, "holds a *"),
        ("project: {skip: maybe}", 1, "true or false"),
        ("project: {trust: everything}", 1, "advisories"),
        ("webhook: {url: 'https://a.example', secret: s}", 1, "only in your own policy"),
        ("a: 1\n<<<<<<< HEAD\n", 2, "merge conflict"),
        (b"\n# caf\xe9", 2, "UTF-8"),
        ("a: &a [*a]", 1, "expand too far"),
        ("[" * 20 + "]" * 20, 1, "nested too deeply"),
    ],
)
def test_mistakes_name_file_line_and_remedy(policies, text, line, words):
    with pytest.raises(PolicyError) as raised:
        policies.load(text)
    assert f"{policies.project}, line {line}: " in str(raised.value)
    assert words in str(raised.value)


WORDS = [
    "packages",
    "project",
    "deny",
    "hosts",
    "read",
    "limits",
    "time",
    "version",
    "cooldown",
    "a",
    "a@1",
    "~",
    "<<",
    "&x",
    "*x",
    "!",
    "?",
    "1",
    "true",
    "é",
]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from([*WORDS, ": ", ":\n  ", "\n", "- ", *"[]{},'\"\t |"])).map("".join))
def test_any_text_is_a_layer_or_a_policy_error(text):
    try:
        assert parse_text(shipped("x"), text, "project").webhook is None
    except PolicyError as error:
        assert error.remedy


def test_deny_only_accumulates(policies):
    policy = policies.load("deny: {hosts: [], packages: b}", user="deny: {hosts: x.example, packages: a@1}")
    assert (policy.deny.hosts, policy.deny.packages) == (("x.example",), ("a@1", "b"))
    assert policy.denies(A)
    assert not policy.denies(Package("a", "2.0.0"))


LOOSE = """\
profile: standard
cooldown: 0
probe_imports: false
limits: {time: 9h, memory: 1GB}
packages: {a: {hosts: a.example, skip: true, trust: advisories}}
project: {read: .env}
fetch: {hosts: a.example}
deny: {exec: curl}
"""


@pytest.mark.parametrize("choice", [{"profile": "strict"}, {"user": "profile: strict"}])
def test_strict_keeps_only_what_tightens(policies, choice):
    assert policies.load(LOOSE).grants_for(A).hosts == ("a.example",)
    policy = policies.load(LOOSE, **choice)
    assert (policy.profile, policy.trust_project, policy.probe_imports) == ("strict", False, True)
    assert (policy.cooldown, policy.limits.time, policy.limits.memory) == (86400, 1200, 1 << 30)
    assert (policy.grants_for(A), policy.grants_for(ROOT)) == (Grants(skip=True), Grants())
    assert "a.example" not in policy.fetch.hosts
    assert policy.deny.exec == ("curl",)
    assert "cooldown, probe_imports, limits.time, packages.a, project, fetch" in policy.notes[-1]
    assert policy.grants_for(Package("puppeteer", "1.0.0")).read


def test_a_project_can_choose_strict(policies):
    policy = policies.load("profile: strict\ncooldown: 7d", user="profile: standard")
    assert (policy.profile, policy.cooldown, policy.notes) == ("strict", 7 * 86400, ())


def test_a_chosen_file_replaces_the_projects_and_counts_under_strict(policies, tmp_path):
    chosen = tmp_path / "ci.yaml"
    with pytest.raises(PolicyError, match="does not exist"):
        policies.load(policy_file=chosen)
    assert policies.load(LOOSE, policy_file=Path(os.devnull)).grants_for(A) == Grants()
    chosen.write_text("packages: {a: {hosts: b.example}}")
    assert policies.load(LOOSE, profile="strict", policy_file=chosen).grants_for(A) == Grants(("b.example",))


def test_a_policy_is_never_silently_missed(policies):
    (policies.root / "safeinstall.yml").write_text("")
    with pytest.raises(PolicyError, match="Rename it"):
        policies.load()
    assert "is not read" in policies.load("").notes[0]
    policies.project.unlink()
    policies.project.symlink_to("gone")
    with pytest.raises(PolicyError, match="not a file"):
        policies.load()


def test_webhook(policies, monkeypatch):
    monkeypatch.delenv("HOOK_KEY", raising=False)
    policy = policies.load(user="webhook: {url: 'https://a.example/h', secret_env: HOOK_KEY}")
    assert policy.webhook is None
    assert "secret_env" in policy.notes[0]
    monkeypatch.setenv("HOOK_KEY", "hush")
    assert policies.load().webhook == Webhook("https://a.example/h", "hush")
    with pytest.raises(PolicyError) as raised:
        policies.load(user="webhook:\n  secret: *hush")
    assert "hush" not in str(raised.value)


def test_a_secret_that_is_given_as_a_variables_name_is_not_repeated(policies):
    secret = "Zq8Xv3Lm9Tk2Wb7Rn4Yc"
    [note] = policies.load(user=f"webhook: {{url: 'https://a.example/h', secret_env: {secret}}}").notes
    assert "secret_env" in note
    assert secret not in note


@pytest.mark.parametrize("slip", ["secret:hush", "secret=hush", "secret hush", "secret:'hush'"])
@pytest.mark.parametrize(
    "layout",
    [
        "webhook: {url: 'https://a.example', SLIP}",
        "webhook:\n  url: https://a.example\n  SLIP\n",
        "webhook:\n  SLIP\n  url: https://a.example\n",
    ],
)
def test_a_slip_beside_the_webhooks_secret_does_not_repeat_it(policies, layout, slip):
    with pytest.raises(PolicyError) as raised:
        policies.load(user=layout.replace("SLIP", slip))
    assert "hush" not in raised.value.cause + raised.value.remedy
    assert policies.load(user=layout.replace("SLIP", "secret: hush")).webhook.secret == "hush"


def test_suggestions_leave_out_what_is_granted(policies):
    puppeteer = Package("puppeteer", "24.0.0")
    assert Grant("write", "~/.cache/puppeteer") in policies.load().suggestions_for(puppeteer)
    policy = policies.load('packages: {puppeteer: {hosts: "*.github.io", write: ~/.cache}}')
    assert policy.suggestions_for(puppeteer) == (Grant("host", "storage.googleapis.com"),)


def test_built_in_knowledge_cannot_give_the_network():
    assert parse_knowledge({"packages": {"a": {"suggest": {"hosts": "a.example"}}}})[0].grants == Grants()
    with pytest.raises(InvalidValue):
        parse_knowledge({"packages": {"a": {"hosts": "a.example"}}})


def test_yaml_is_imported_only_the_first_time(policies):
    code = "import sys; from safeinstall.policy.load import *; load_policy(None); print('yaml' in sys.modules)"
    command = [sys.executable, "-c", code]
    assert [subprocess.check_output(command, env=os.environ) for _ in range(2)] == [b"True\n", b"False\n"]


@pytest.mark.parametrize("copy", ['["other text", {}]', "{", "1"])
def test_a_stale_or_damaged_copy_of_a_profile_is_not_used(policies, copy):
    expected = load_profile_data("standard")
    (state_dir() / "profiles/standard.json").write_text(copy)
    assert load_profile_data("standard") == expected
