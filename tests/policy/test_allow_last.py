"""`safeinstall allow --last`, on made-up records of a run."""

from dataclasses import replace

import pytest

from safeinstall.errors import UsageError
from safeinstall.policy.findings import Finding, Grant, Package
from safeinstall.policy.model import Grants
from safeinstall.report.document import encode, to_json
from safeinstall.report.history import save_run
from tests.policy.test_allow import run
from tests.report.samples import BLOCK, RUN, WIDGET, hold, outcome

APP = Package("app", "1.0.0", "project", ".")
HOST = hold("host", "a.example")
LIMIT = Finding("limit", "hold", "ran too long", Package("slow", "1.0.0"), "install", remedy="Raise the limit.")


def record(project, *findings, **fields):
    made = outcome(*findings, project=str(project), **{"profile": "standard"} | fields)
    save_run(str(project), encode(to_json(made)))


def test_it_adds_and_shows_the_first_advice_for_every_package(policies, monkeypatch):
    young = hold("trust", "cooldown", Package("young", "2.0.0"), event="")
    known = hold("host", "download.cypress.io", Package("cypress", "1.0.0"))
    record(policies.root, HOST, hold("read", "~/.npmrc"), young, known, hold("fetch-host", "b.example", None, ""))
    (policies.root / "src").mkdir()
    monkeypatch.chdir(policies.root / "src")

    shown = run("--last")

    assert policies.grants("widget") == Grants(hosts=("a.example",), ignore=("~/.npmrc",))
    assert [policies.grants("young", version).trust for version in ("2.0.0", "2.0.1")] == [{"cooldown"}, set()]
    assert policies.grants("cypress").write == ("~/.cache/Cypress",)
    assert policies.load().fetch.hosts[-1] == "b.example"
    for line in ("for widget:", "  host a.example", "  ignore ~/.npmrc", "  trust cooldown", "  fetch-host b.example"):
        assert f"{line}\n" in shown
    assert "Added" not in run("--last")


@pytest.mark.parametrize(
    ("findings", "cause"),
    [
        ([HOST, replace(BLOCK, grant=Grant("trust", "advisories"))], "lifts no block"),
        ([HOST, Finding("storage", "error", "The disk is full.")], "ended in an error"),
        ([replace(HOST, action="warn")], "was not held"),
        ([LIMIT], "no grant settles"),
    ],
)
def test_it_acts_only_on_a_hold_that_is_the_last_run(policies, findings, cause):
    record(policies.root, HOST)
    record(policies.root, *findings)
    with pytest.raises(UsageError, match=cause):
        run("--last")
    assert not policies.project.exists()


@pytest.mark.parametrize(("package", "code", "is_added"), [(APP, 1, True), (APP, 0, False), (WIDGET, 1, False)])
def test_it_gives_the_projects_failed_script_what_that_went_without(policies, package, code, is_added):
    missed = replace(hold("env", "API_URL", package), rule="withheld-variable", action="warn")
    record(policies.root, missed, scripts=(replace(RUN, package=package, exit_code=code),), manager_exit=code)
    if is_added:
        assert "env API_URL" in run("--last")
        assert policies.load().project.env == ("API_URL",)
    else:
        with pytest.raises(UsageError, match="was not held"):
            run("--last")


def test_it_never_acts_on_another_projects_hold(policies):
    with pytest.raises(UsageError, match="no install has been recorded"):
        run("--last")
    record(policies.home / "other", HOST, grants_file=str(policies.user))
    with pytest.raises(UsageError, match="no install has been recorded"):
        run("--last")
    assert not policies.user.exists()


def test_it_says_what_is_still_held_and_skips_nothing_unasked(policies):
    record(policies.root, HOST, LIMIT)
    shown = run("--last")
    assert "Raise the limit." in shown
    assert "safeinstall allow slow --skip" in shown
    assert policies.grants("slow") == Grants()
    assert policies.grants(WIDGET.name).hosts == ("a.example",)


def test_it_writes_to_the_policy_that_the_install_heeded(policies):
    record(policies.root, HOST, profile="strict", grants_file=str(policies.user))
    assert "warning" not in run("--last")
    assert "a.example" in policies.user.read_text()

    record(policies.root, hold("host", "b.example"), grants_file="team.yaml")
    run("--last")
    assert "b.example" in (policies.root / "team.yaml").read_text()

    record(policies.root, hold("host", "c.example"))
    run("--last", "--user")
    assert "c.example" in policies.user.read_text()
    assert not policies.project.exists()


def test_it_adds_all_or_nothing(policies):
    record(policies.root, HOST, hold("write", ".", Package("other", "1.0.0")))
    with pytest.raises(UsageError, match="Nothing was added"):
        run("--last")
    assert not policies.project.exists()


@pytest.mark.parametrize("more", [["widget"], ["--host", "b.example"], ["--skip"]])
def test_it_takes_no_other_grant(policies, more):
    record(policies.root, HOST)
    with pytest.raises(UsageError, match="takes no package"):
        run("--last", *more)
