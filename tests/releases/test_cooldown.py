import pytest

from safeinstall.policy.findings import Grant, Package
from safeinstall.releases.cooldown import DAY, check_age

NOW = 10 * DAY


def check(published, cooldown=DAY, unknown_age="warn"):
    return check_age(Package("a", "1.0.0"), published, now=NOW, cooldown=cooldown, unknown_age=unknown_age)


def test_a_young_release_is_held_with_its_age_and_the_way_out():
    finding = check(NOW - 3 * 3600 - 30)
    assert (finding.rule, finding.action, finding.grant) == ("cooldown", "hold", Grant("trust", "cooldown"))
    for part in ("3 hours ago", "cooldown of 24 hours", "1970-01-11 21:00 UTC"):
        assert part in finding.message


def test_the_boundary():
    assert check(NOW - DAY) is None
    assert check(NOW - DAY + 1).action == "hold"
    assert "0 seconds ago" in check(NOW + 500).message


@pytest.mark.parametrize("action", ["warn", "hold"])
def test_an_unknown_age_is_never_silent(action):
    finding = check(None, unknown_age=action)
    assert (finding.rule, finding.action) == ("unknown-age", action)


@pytest.mark.parametrize("published", [None, NOW + 500])
def test_no_cooldown_means_no_findings(published):
    assert check(published, cooldown=0, unknown_age="hold") is None
