"""Which grants a run names."""

from dataclasses import replace

from safeinstall.core.identity.sources import Source
from safeinstall.install.grant_use import RELEASE_CHECKS, GrantUse
from safeinstall.install.outcome import SkippedScript
from safeinstall.policy.findings import PROJECT_KEY, Package
from safeinstall.scripts.results import ScriptRun

TOOL = Package("tool", "1.0.0")
APP = Package("app", "1.0.0", "project", PROJECT_KEY)


def script(package, event="install"):
    return ScriptRun(package, event, "true", 0, "")


def named(use):
    return [(grant.written.layer, grant.written.holder, grant.written.item, *grant.users) for grant in use.used()]


def test_a_script_uses_what_each_layer_grants_it_and_nothing_else(policies):
    project = "packages: {tool@1: {env: '*', trust: [contents]}, tool@2: {env: B}, absent: {env: C}}"
    user = "packages: {'*': {offline: true}}\nproject: {read: .env}"
    use = GrantUse(policies.load(project, user, machine="packages: {tool: {hosts: a.example}}"))
    assert named(use) == []
    use.note_scripts([script(TOOL), script(Package("@prisma/client", "6.0.0")), script(APP)], [])
    assert set(named(use)) == {
        ("machine", "tool", "host a.example", "tool@1.0.0"),
        ("project", "tool@1", "env *", "tool@1.0.0"),
        ("project", "tool@1", "trust contents", "tool@1.0.0"),
        ("user", "*", "offline", "@prisma/client@6.0.0", "tool@1.0.0"),
        ("user", "the project", "read .env", "."),
    }


def test_a_grant_that_was_not_in_force_is_not_named(policies):
    text = "packages: {tool: {env: A, hosts: a.example}}"
    cases = [
        (policies.load(text), script(TOOL), ["host a.example", "env A"]),
        (policies.load(text), script(TOOL, "import"), ["env A"]),
        (policies.load(text), script(replace(TOOL, doubt="is not what its registry has")), []),
        (policies.load(text, profile="strict"), script(TOOL), []),
        (policies.load(text, machine="deny: {env: A}"), script(TOOL), ["host a.example"]),
    ]
    for policy, run, expected in cases:
        use = GrantUse(policy)
        use.note_scripts([run], [])
        assert [grant.written.item for grant in use.used()] == expected


def test_skips_and_exemptions_need_no_script(policies):
    use = GrantUse(policies.load("packages: {tool: {skip: true, env: A, trust: [cooldown, imports]}}"))
    use.note_scripts([], [SkippedScript(TOOL, "ignore-scripts")])
    assert named(use) == []
    use.note_scripts([], [SkippedScript(TOOL, "policy")])
    use.note_exemptions([TOOL], RELEASE_CHECKS)
    assert [grant.written.item for grant in use.used()] == ["skip", "trust cooldown"]


def test_fetch_grants_are_named_with_what_they_let_in(policies):
    fetch = "fetch: {hosts: ['*.cdn.example', b.example, c.example], sources: ['github:team/*', 'github:other/*']}"
    use = GrantUse(policies.load(fetch))
    use.note_host("one.cdn.example", 443)
    use.note_host("registry.example", 443)
    use.note_sources([Source("git", "github:team/lib"), Source("url", "https://b.example/a.tgz")], [])
    assert [row[2:] for row in named(use)] == [
        ("fetch-host *.cdn.example", "one.cdn.example"),
        ("fetch-host b.example", "b.example"),
        ("fetch-source github:team/*", "github:team/lib"),
    ]
