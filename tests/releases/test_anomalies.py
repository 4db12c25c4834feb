import pytest

from safeinstall.policy.findings import Grant, Package
from safeinstall.releases.anomalies import check_release
from safeinstall.releases.cooldown import DAY
from safeinstall.releases.history import history_from_json

NOW = 1000 * DAY
SCRIPT = {"postinstall": "node setup.js"}
BUILD = {"install": "node-gyp rebuild"}
STRANGER = {"publisher": "mal"}


def check(new=None, old=None, tarball=None, gyp=False, **history):
    summary = {
        "release": {"version": "2.0.0", "publisher": "ann", **(new or {})},
        "previous": {"version": "1.0.0", "publisher": "ann", **(old or {})},
        "publishers": ["ann", "bo"],
    }
    parsed = history_from_json(summary | history)
    return check_release(Package("a", "2.0.0"), parsed, tarball_scripts=tarball, tarball_gyp=gyp, now=NOW)


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ({"new": {"scripts": SCRIPT}}, "adds a postinstall script"),
        ({"new": {"scripts": BUILD, "gypfile": True}, "tarball": {}, "gyp": True}, "binding.gyp"),
        ({"tarball": {}, "gyp": True}, "binding.gyp"),
        ({"old": {"provenance": True}}, "provenance"),
        ({"old": {"trusted_publisher": True}}, "trusted publishing"),
        ({"new": STRANGER}, "new publisher, mal"),
        ({"young_dependencies": {"b": NOW - 2 * DAY}}, "b, first published 2 days ago"),
        (
            {"new": {"scripts": SCRIPT}, "old": {"scripts": SCRIPT}, "tarball": {"postinstall": "x"}},
            "differs",
        ),
        ({"previous": None, "tarball": SCRIPT}, "differs"),
        ({"new": STRANGER, "old": {"provenance": True}}, "provenance; it has a new publisher"),
    ],
)
def test_these_warn(case, words):
    finding = check(**case)
    assert (finding.rule, finding.action) == ("release-anomaly", "warn")
    assert words in finding.message


@pytest.mark.parametrize(
    "case",
    [
        {"new": {"scripts": SCRIPT}, "old": {"provenance": True}},
        {"new": {"scripts": SCRIPT, **STRANGER}, "old": {"scripts": BUILD}},
        {"new": {"scripts": SCRIPT}, "young_dependencies": {"b": NOW - DAY}},
        {"new": STRANGER, "tarball": {}, "gyp": True},
        {"tarball": SCRIPT},  # New, and kept out of the metadata.
    ],
)
def test_a_new_script_with_another_signal_holds(case):
    finding = check(**case)
    assert (finding.action, finding.grant) == ("hold", Grant("trust", "anomalies"))


OWN_BUILD = {"install": "prebuild-install || node-gyp rebuild"}
QUIET = {
    "nothing changed": {"tarball": {"test": "x", "install": ""}},
    "implied build": {"new": {"scripts": BUILD}, "old": {"gypfile": True}, "tarball": {}, "gyp": True},
    "binding.gyp not packed": {"new": {"scripts": BUILD, "gypfile": True}, "tarball": {}},
    "own build": {
        "new": {"scripts": OWN_BUILD},
        "old": {"scripts": OWN_BUILD},
        "tarball": OWN_BUILD,
        "gyp": True,
    },
    "bin prefix": {
        "new": {"scripts": {"install": "tsc"}},
        "old": {"scripts": {"install": "tsc"}},
        "tarball": {"install": "./node_modules/.bin/tsc"},
    },
    "bare registry": {
        "new": {"publisher": ""},
        "old": {"publisher": ""},
        "publishers": [],
        "tarball": SCRIPT,
    },
    "the short form of metadata, which has provenance and no scripts": {
        "new": {"publisher": "", "provenance": True},
        "old": {"publisher": "", "provenance": True},
        "publishers": [],
        "tarball": SCRIPT,
    },
    "publishers were not recorded": {"old": {"publisher": ""}, "publishers": [""]},
    "an earlier publisher": {"new": {"publisher": "bo"}},
    "to trusted publishing": {"new": {"publisher": "CI", "trusted_publisher": True}},
    "first release": {"new": {"scripts": SCRIPT}, "previous": None, "young_dependencies": {"b": NOW}},
    "moved script": {"new": {"scripts": SCRIPT}, "old": {"scripts": {"install": "node setup.js"}}},
    "established dependency": {"young_dependencies": {"b": NOW - 30 * DAY}},
}


@pytest.mark.parametrize("name", QUIET)
def test_these_are_ordinary(name):
    assert check(**QUIET[name]) is None
