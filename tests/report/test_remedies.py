"""Which ways out of a hold are offered, and what the first one grants."""

from dataclasses import replace

import pytest

from safeinstall.install.workable import with_workable_grant
from safeinstall.policy.findings import Finding, Grant, Package
from safeinstall.report.refusal import refusal_lines
from safeinstall.report.remedies import choices, no_suggestions
from tests.report.samples import RUN, WIDGET, hold, outcome

APP = Package("app", "1.0.0", "project", ".")
FAILED = replace(RUN, exit_code=1)


def choice_for(*findings, run=RUN, suggestions=no_suggestions):
    (choice,) = choices(outcome(*findings, scripts=(run,)), suggestions)
    return choice


def warning(rule, kind, value, package=WIDGET):
    return replace(hold(kind, value, package), rule=rule, action="warn")


def screen(*findings, **fields):
    return "\n".join(refusal_lines(outcome(*findings, **fields), no_suggestions))


@pytest.mark.parametrize("run", [RUN, FAILED], ids=["succeeded", "failed"])
@pytest.mark.parametrize("path", ["~/.npmrc", ".env.local", "../.yarnrc.yml", "prisma/.env", "../.aws/config", "a.key"])
def test_the_first_advice_shows_a_dependency_no_tokens(path, run):
    choice = choice_for(hold("read", path), hold("host", "a.example"), hold("read", ".env.example"), run=run)
    assert choice.first_advice.grants == (Grant("host", "a.example"), Grant("read", ".env.example"))
    assert choice.first_advice.ignore == (path,)
    assert choice.reveal.grants == (Grant("read", path),)


def test_the_first_advice_lets_no_script_write_a_file_of_tokens_in_the_home():
    choice = choice_for(hold("write", "~/.npmrc", APP), run=replace(FAILED, package=APP))
    assert (choice.first_advice.grants, choice.first_advice.ignore) == ((), ("~/.npmrc",))


def test_the_command_that_shows_tokens_comes_last_and_a_denial_is_not_repeated():
    commands = [line.split(maxsplit=1) for line in screen(hold("read", ".npmrc")).splitlines() if "allow w" in line]
    assert commands == [
        ["allow", "safeinstall allow widget --ignore .npmrc"],
        ["skip", "safeinstall allow widget --skip"],
        ["safeinstall", "allow widget --read .npmrc"],
    ]


@pytest.mark.parametrize(
    ("exit_code", "findings", "is_shown"),
    [
        (1, [hold("read", "../.env", APP)], True),
        (0, [hold("read", "../.env", APP)], False),
        (1, [hold("read", "../.env", APP), hold("host", "a.example", APP)], False),
        (1, [hold("read", "~/.npmrc", APP)], False),
    ],
)
def test_the_projects_script_is_shown_its_repositorys_tokens_only_if_it_failed_for_them(exit_code, findings, is_shown):
    choice = choice_for(*findings, run=replace(RUN, package=APP, exit_code=exit_code))
    assert (findings[0].grant in choice.allow.grants) is is_shown


@pytest.mark.parametrize(("exit_code", "is_offered"), [(0, True), (1, False), (None, False)])
def test_deny_is_offered_only_if_the_script_succeeded_without(exit_code, is_offered):
    others = replace(FAILED, package=Package("other", "1.0.0"))
    text = screen(hold("host", "a.example"), scripts=(replace(RUN, exit_code=exit_code), others))
    assert ("--offline" in text) is is_offered
    assert "--host a.example" in text


def test_a_dependencys_own_install_is_offered_the_registry_only_if_it_failed_without():
    nested = Finding("nested-install", "hold", "started `npm install`", WIDGET, "postinstall")
    choice = choice_for(nested, hold("host", "registry.example"))
    assert (choice.allow, choice.deny_command) == (None, "safeinstall allow widget --offline")
    assert choice.skip_command == "safeinstall allow widget --skip"
    failed = choice_for(nested, hold("host", "registry.example"), run=FAILED)
    assert (failed.allow_command, failed.unanswered) == (
        "safeinstall allow widget --host registry.example --offline",
        [],
    )


def test_a_refused_download_asks_for_its_redirects_and_its_folder():
    folders = [warning("dropped-write", "write", path) for path in ("~/.cache/widget", "~/.config/widget")]
    anothers = warning("dropped-write", "write", "~/.cache/other", Package("other", "1.0.0"))
    grants = choice_for(hold("host", "github.com"), *folders, anothers).allow.grants
    assert Grant("host", "release-assets.githubusercontent.com") in grants
    assert [grant.value for grant in grants if grant.kind == "write"] == ["~/.cache/widget"]
    assert choice_for(hold("exec", "factor"), *folders).allow.grants == (Grant("exec", "factor"),)


def test_a_known_package_is_offered_only_its_known_hosts():
    known = (Grant("host", "cdn.example"),)
    choice = choice_for(hold("host", "github.com"), suggestions=lambda _: known)
    assert choice.allow.grants == (Grant("host", "github.com"), *known)


@pytest.mark.parametrize(("package", "exit_code", "count"), [(APP, 1, 3), (APP, 0, 1), (WIDGET, 1, 1)])
def test_a_failed_script_of_the_project_also_asks_for_what_it_looked_for(package, exit_code, count):
    wanted = [("exec", "gen"), ("read", "../shared/a.json"), ("read", "../.env"), ("read", "~/notes")]
    warnings = [warning("hidden-file", kind, value, package) for kind, value in wanted]
    run = replace(RUN, package=package, exit_code=exit_code)
    grants = choice_for(hold("host", "a.example", package), *warnings, run=run).allow.grants
    assert [grant.value for grant in grants] == ["a.example", "gen", "../shared/a.json"][:count]


@pytest.mark.parametrize(
    ("other", "ignored"),
    [("a.json.4711", ("a.json.*",)), (".a.json.tmp", (".a.json.*",)), ("a.json.map", ()), ("b/a.json.4711", ())],
)
def test_a_temporary_name_is_ignored_by_pattern_and_not_granted(other, ignored):
    allow = choice_for(hold("write", other), hold("write", "a.json")).allow
    assert allow.ignore == ignored
    assert len(allow.grants) == 2 - len(ignored)


def test_allow_last_is_mentioned_where_it_saves_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    two = (hold("host", "a.example"), hold("host", "a.example", Package("other", "1.0.0")))
    assert "allow --last" in screen(*two, project=str(tmp_path))
    assert "allow --last" not in screen(two[0], project=str(tmp_path))
    assert "allow --last" not in screen(*two, project=str(tmp_path / "elsewhere"))


@pytest.mark.parametrize(
    ("kind", "value", "is_offered"),
    [
        ("write", "~/.cache/widget", True),
        ("write", "~/.cache/safeinstall/npm/tmp/git-cloneAbc123/gen.js", False),
        ("read", "node_modules/.safeinstall-stage-1/a", False),
        ("write", "~/code", False),
        ("read", "a\\b", False),
        ("host", "not a host", False),
    ],
)
def test_a_grant_that_cannot_work_is_not_offered(tmp_path, monkeypatch, kind, value, is_offered):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    finding = with_workable_grant(hold(kind, value), str(tmp_path / "code/app"))
    assert (finding.grant is not None) is is_offered
