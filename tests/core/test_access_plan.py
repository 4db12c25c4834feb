"""Access plans, made from made-up facts. None of these paths exists, and no sandbox is started."""

from dataclasses import replace

import pytest

from safeinstall.core.access.facts import GitFacts, MachineFacts, ProjectFacts, ResolvedPath
from safeinstall.core.access.grants import grants_in_force
from safeinstall.core.access.manager import JOB_FOLDER, ManagerNeeds, manager_hosts, plan_for_manager
from safeinstall.core.access.plan import PathRule
from safeinstall.core.access.script import plan_for_script, searched_modules
from safeinstall.core.access.secrets import ProjectSecrets
from safeinstall.core.decoys import Decoys
from safeinstall.core.gateway.upstream import Upstream
from safeinstall.core.identity.sources import Registries, Source
from safeinstall.core.layout import Layout
from safeinstall.core.redactor import Redactor
from safeinstall.core.repository import Repository
from safeinstall.core.script import IMPORT_EVENT, OfferedVariables, Script
from safeinstall.errors import PolicyError
from safeinstall.policy.findings import Package
from safeinstall.policy.load import load_policy
from safeinstall.policy.model import Deny, Fetch, Grants

HOME = "/home/u"
APP = f"{HOME}/code/app"
MODULES = f"{APP}/node_modules"
OWN = f"{MODULES}/pkg"
GIT = f"{APP}/.git"
STAGE = "/stage"
OUR_STATE = f"{HOME}/.local/state/safeinstall"
TOKEN = "made-up-registry-token"

REPOSITORY = Repository(APP, GIT, GIT)
LAYOUT = Layout(APP, APP, HOME, frozenset({APP}), frozenset({APP}), repository=REPOSITORY)
GIT_FACTS = GitFacts(
    REPOSITORY,
    settings=[("remote.origin.url", f"https://{TOKEN}@git.test/app"), ("core.pager", "less")],
    history=(ResolvedPath(f"{GIT}/objects", f"{GIT}/objects"),),
)
MACHINE = MachineFacts(
    node="/usr/bin/node",
    system_path="/usr/bin",
    user_variables={"LANG": "C", "DEPLOY_TOKEN": "mine", "TOOL_MIRROR": "https://me:word@mirror.test/"},
)
DEPENDENCY = Script(Package("pkg", "1.0.0"), OWN, "postinstall", "node setup.js", cwd=OWN)
PROJECT = Script(Package("app", "1.0.0", "project", "."), APP, "prepare", "make", cwd=APP)
DECOYS = Decoys()


@pytest.fixture(autouse=True)
def own_state(tmp_path, monkeypatch):
    """Loading the profiles leaves a copy in the state folder, and would read the user's own policy."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))


def resolved(patterns, links):
    paths = sorted(LAYOUT.places.expand(pattern) for pattern in patterns)
    return tuple(ResolvedPath(path, links.get(path, path)) for path in paths)


def plan(script=DEPENDENCY, *, deny=None, links=None, machine=MACHINE, facts=None, **granted):
    """`links` maps a granted path to where it leads. `facts` changes those of the project."""
    grants = grants_in_force(script, Grants(**granted), LAYOUT)
    deny = deny or Deny()
    project = ProjectFacts(
        layout=LAYOUT,
        stage_prefix=STAGE,
        module_folders=frozenset(searched_modules(script, LAYOUT, None)),
        own_manifests=(f"{APP}/package.json",),
        withheld=frozenset({f"{APP}/.env"}),
        git=GIT_FACTS,
        granted_reads=resolved(grants.read, links or {}),
        granted_writes=resolved(grants.write, links or {}),
        denied_reads=tuple(map(LAYOUT.places.expand, deny.read)),
        our_folders=(OUR_STATE,),
    )
    project = replace(project, **facts or {})
    return plan_for_script(
        script, grants=grants, deny=deny, project=project, machine=machine, decoys=DECOYS, redactor=Redactor([TOKEN])
    )


@pytest.mark.parametrize(
    ("path", "to_a_dependency", "to_the_project"),
    [
        (f"{OWN}/build/addon.node", "writable", "writable"),
        (f"{OWN}/node_modules/nested/index.js", "readable", "writable"),
        (f"{MODULES}/other/index.js", "readable", "writable"),
        (f"{APP}/src/main.js", "throwaway", "writable"),
        (f"{APP}/.env", "decoy", "blank"),
        (f"{GIT}/hooks/pre-commit", "throwaway", "throwaway"),
        (f"{GIT}/config", "blank", "blank"),
        (f"{GIT}/objects/ab", "throwaway", "readable"),
        (f"{HOME}/.ssh/id_rsa", "decoy", "decoy"),
        (f"{HOME}/diary.txt", "throwaway", "throwaway"),
        ("/tmp/work", "throwaway", "throwaway"),
        ("/srv/data", "hidden", "hidden"),
    ],
)
def test_what_a_script_finds_with_no_grant(path, to_a_dependency, to_the_project):
    assert plan(DEPENDENCY).access_to(path) == to_a_dependency
    assert plan(PROJECT).access_to(path) == to_the_project


@pytest.mark.parametrize("script", [DEPENDENCY, PROJECT])
def test_whatever_is_writable_is_in_the_stage(script):
    rules = plan(script, write=("~/.cache/tool", "/opt/tool", "node_modules/other", ".git/hooks")).rules.values()
    sources = [rule.source for rule in rules if rule.access == "writable"]
    assert len(sources) >= 4
    assert all(source.startswith(f"{STAGE}/") for source in sources)


def test_the_same_facts_give_the_same_plan():
    assert plan(read=("~/data",), write=("~/.cache/tool",)) == plan(read=("~/data",), write=("~/.cache/tool",))


def test_a_dependency_sees_only_the_modules_of_this_install():
    workspace = f"{APP}/packages/web"
    layout = replace(LAYOUT, local_folders=frozenset({APP, workspace}))
    script = replace(DEPENDENCY, folder=f"{workspace}/node_modules/pkg")
    assert searched_modules(script, layout, None) == [
        MODULES,
        f"{workspace}/node_modules",
        f"{workspace}/node_modules/pkg/node_modules",
    ]


def test_an_import_probe_changes_nothing_and_reaches_nothing():
    granted = {"hosts": ("cdn.test",), "write": ("~/.cache/tool",)}
    probing = plan(replace(DEPENDENCY, event=IMPORT_EVENT), **granted)
    installing = plan(DEPENDENCY, **granted)
    assert [rule.path for rule in probing.rules.values() if rule.access == "writable"] == []
    assert not probing.hosts.permits("cdn.test", 443)
    assert installing.access_to(f"{HOME}/.cache/tool/x") == "writable"
    assert installing.hosts.permits("cdn.test", 443)


def test_a_grant_opens_its_path_and_removes_the_decoy():
    granted = plan(read=("~/.npmrc", "/srv/data"))
    assert granted.access_to(f"{HOME}/.npmrc") == "readable"
    assert granted.access_to("/srv/data/file") == "readable"
    assert granted.access_to("/srv/database") == "hidden"
    assert plan().access_to(f"{HOME}/.npmrc") == "decoy"


def test_deny_and_our_own_folders_beat_a_grant():
    deny = Deny(read=("~/data/private",), write=("~/.cache/tool",))
    granted = {"read": ("~/data", "~/.local"), "write": ("~/.cache/tool",)}
    denied = plan(deny=deny, **granted)
    assert denied.access_to(f"{HOME}/data/public") == "readable"
    assert denied.access_to(f"{HOME}/data/private/key") == "hidden"
    assert denied.access_to(f"{OUR_STATE}/key") == "hidden"
    assert denied.access_to(f"{HOME}/.cache/tool") == "throwaway"
    assert plan(**granted).access_to(f"{HOME}/data/private/key") == "readable"
    assert plan(**granted).access_to(f"{HOME}/.cache/tool") == "writable"


@pytest.mark.parametrize(
    ("granted", "leads_to", "problem"),
    [
        ("cache", "/srv/elsewhere", "leaves the project"),
        ("~/.cache/tool", f"{APP}/src", "leads to the project"),
        ("~/.cache/tool", HOME, "leads to the project or the home folder"),
        ("~/.cache/tool", f"{HOME}/.ssh", "leads to a secret"),
        ("~/.cache/tool", OUR_STATE, "leads to a secret"),
        ("cache", f"{APP}/.github/workflows", "runs by itself"),
    ],
)
@pytest.mark.parametrize("kind", ["read", "write"])
def test_a_grant_is_not_followed_through_a_misleading_link(kind, granted, leads_to, problem):
    with pytest.raises(PolicyError, match=problem):
        plan(links={LAYOUT.places.expand(granted): leads_to}, **{kind: (granted,)})
    assert plan(**{kind: (granted,)}).access_to(LAYOUT.places.expand(granted)) in ("readable", "writable")


def test_a_cache_on_another_disk_is_staged_where_it_really_is():
    rule = plan(write=("~/.cache/tool",), links={f"{HOME}/.cache/tool": "/mnt/tool"}).rules[f"{HOME}/.cache/tool"]
    assert rule.source == f"{STAGE}/mnt/tool"


def test_a_write_grant_cannot_cover_the_project_or_lead_into_another():
    with pytest.raises(PolicyError, match="cannot be handed over whole"):
        plan(write=("~/code",))
    with pytest.raises(PolicyError, match="leads into another granted path"):
        plan(write=("~/a", "~/b"), links={f"{HOME}/b": f"{HOME}/a/inner"})


def test_gits_logins_are_shown_only_with_a_grant():
    config = f"{GIT}/config"
    assert TOKEN.encode() not in plan(PROJECT).content_of(config)
    assert b"pager" not in plan(PROJECT).content_of(config)
    assert b"git.test/app" in plan(PROJECT).content_of(config)
    assert TOKEN.encode() in plan(PROJECT, read=(".git/config",)).content_of(config)
    assert TOKEN.encode() not in plan(PROJECT, read=(".git",), deny=Deny(read=(".git/config",))).content_of(config)


def test_a_later_script_sees_the_git_settings_of_an_earlier_one():
    changes = {"core.hookspath": [".husky/_"], "remote.origin.url": []}
    config = plan(PROJECT, facts={"git_changes": changes}).content_of(f"{GIT}/config")
    assert b".husky/_" in config
    assert b"git.test" not in config


def test_variables_start_empty():
    offered = OfferedVariables(
        harmless={"tool_name": "pkg", "tool_registry": f"https://packages.test/{TOKEN}/"},
        on_request={"tool_otp": "123456"},
        path=(f"{MODULES}/.bin",),
    )
    script = replace(DEPENDENCY, variables=offered)
    plain = plan(script).environment
    assert (plain["LANG"], plain["tool_name"], plain["HOME"]) == ("C", "pkg", HOME)
    assert plain["TOOL_MIRROR"] == "https://mirror.test/"
    assert plain["PATH"].startswith(f"{MODULES}/.bin:")
    assert {"DEPLOY_TOKEN", "tool_registry", "tool_otp"}.isdisjoint(plain)
    assert DECOYS.in_text(plain["NPM_TOKEN"])

    names = ("DEPLOY_*", "tool_otp", "NPM_TOKEN")
    granted = plan(script, env=names).environment
    assert (granted["DEPLOY_TOKEN"], granted["tool_otp"]) == ("mine", "123456")
    assert "NPM_TOKEN" not in granted  # The user has none, so the script must not get a made-up one.
    assert "DEPLOY_TOKEN" not in plan(script, env=names, deny=Deny(env=("*_TOKEN",))).environment


def test_the_projects_scripts_get_a_decoy_only_in_place_of_a_real_secret():
    machine = replace(MACHINE, user_variables={"GITHUB_TOKEN": "mine", "NPM_TOKEN": ""})
    decoys = plan(PROJECT, machine=machine).decoy_variables
    assert list(decoys) == ["GITHUB_TOKEN"]
    assert DECOYS.in_text(decoys["GITHUB_TOKEN"])
    assert plan(DEPENDENCY, machine=machine).decoy_variables == DECOYS.variables()


def test_only_a_host_grant_opens_a_port():
    assert plan().tcp_ports == ()
    assert not plan().hosts.permits("cdn.test", 443)
    granted = plan(hosts=("*.test",), deny=Deny(hosts=("bad.test",)))
    assert 443 in granted.tcp_ports
    assert granted.hosts.permits("cdn.test", 443)
    assert not granted.hosts.permits("bad.test", 443)


def test_a_granted_program_is_shown_unless_it_is_denied_or_the_projects():
    programs = {"tool": "/opt/tool/run", "mine": f"{APP}/bin/mine", "bad": "/opt/bad/run"}
    machine = replace(MACHINE, granted_programs=programs)
    granted = plan(exec=tuple(programs), deny=Deny(exec=("bad",)), machine=machine)
    assert [granted.access_to(path) for path in programs.values()] == ["readable", "throwaway", "hidden"]


@pytest.mark.parametrize(
    ("name", "is_blank"),
    [
        (".env", True),
        ("deep/.env.local", True),
        ("config/settings", True),  # What .env is a link to.
        (".env.example", False),
        ("config/prod.env", True),
        ("config/example.env", False),
        ("granted/.env", False),
        ("src/main.js", False),
    ],
)
def test_which_sources_read_as_empty(name, is_blank):
    policy = replace(load_policy(None), project=Grants(read=("granted",)))
    secrets = ProjectSecrets(LAYOUT.places, policy, {}, {f"{APP}/.env": f"{APP}/config/settings"}, lambda _: "unknown")
    assert secrets.is_blank(f"{APP}/{name}") is is_blank


def test_the_manager_reaches_only_registries_and_declared_sources():
    policy = replace(load_policy(None), fetch=Fetch(hosts=("mirror.test",)), deny=Deny(hosts=("bad.test",)))
    registries = Registries("https://packages.test/", {"@team": "https://team.test:8443/"}, "https://public.test/")
    declared = [Source("url", "https://files.test/a.tgz"), Source("url", "https://bad.test/a.tgz")]
    hosts = manager_hosts(policy, registries, declared, Upstream())
    reachable = [("packages.test", 443), ("team.test", 8443), ("mirror.test", 443), ("files.test", 443)]
    unreachable = [("team.test", 443), ("public.test", 443), ("bad.test", 443), ("other.test", 443)]
    assert all(hosts.permits(*each) for each in reachable)
    assert not any(hosts.permits(*each) for each in unreachable)

    needs = ManagerNeeds((), {"settings": b"text"}, {"HOME": "/elsewhere", "LANG": "C"}, broker_port=1)
    staged = [PathRule(APP, "writable", STAGE + APP)]
    planned = plan_for_manager(needs, staged=staged, mirrors="/m", hosts=hosts, home=HOME, cwd=APP, system_path="/bin")
    assert planned.access_to(f"{APP}/package.json") == "writable"
    assert planned.access_to(f"{JOB_FOLDER}/settings") == "readable"
    assert planned.access_to(f"{HOME}/.ssh/id_rsa") == "hidden"
    assert (planned.variables["HOME"], planned.variables["LANG"]) == (HOME, "C")
