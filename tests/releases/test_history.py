from concurrent.futures import ThreadPoolExecutor

from hypothesis import given, settings
from hypothesis import strategies as st

from safeinstall.dirs import cache_dir
from safeinstall.policy.findings import Package
from safeinstall.releases.anomalies import check_release
from safeinstall.releases.cooldown import check_age
from safeinstall.releases.history import History, HistoryCache, Release, history_from_json

KEY = ("https://me:hush@registry.test/", "a", "2.0.0")
RELEASE = Release("2.0.0", 1000.5, {"install": "é\n"}, True, "ann", True, True, ("c", "b"))
HISTORY = History("a", RELEASE, RELEASE, frozenset({"ann", "bo"}), {"b": 5.0})


def cache_files():
    return [path for path in cache_dir().rglob("*") if path.is_file()]


def test_a_history_is_kept_for_its_own_registry_alone():
    HistoryCache().put_many({KEY: HISTORY})
    assert HistoryCache().get_many([KEY, ("https://other.test/", *KEY[1:])]) == {KEY: HISTORY}
    assert b"hush" not in cache_files()[0].read_bytes()


def test_an_undated_history_is_not_kept():
    HistoryCache().put_many({KEY: history_from_json({"release": {"version": "2.0.0"}})})
    assert HistoryCache().get_many([KEY]) == {}


def test_damage_is_a_miss_and_heals():
    HistoryCache().put_many({KEY: HISTORY})
    (file,) = cache_files()
    whole = file.read_bytes()
    for damaged in (whole.replace(b"1000.5", b"1000.6"), whole[:-9], b"\xff\0"):
        file.write_bytes(damaged)
        assert HistoryCache().get_many([KEY]) == {}
    HistoryCache().put_many({KEY: HISTORY})
    assert HistoryCache().get_many([KEY]) == {KEY: HISTORY}


def test_an_unusable_folder_is_an_empty_cache():
    cache_dir().parent.write_text("not a folder")
    HistoryCache().put_many({KEY: HISTORY})
    assert HistoryCache().get_many([KEY]) == {}


def test_concurrent_writers_lose_nothing():
    batches = [{("r", name, str(n)): HISTORY for n in range(100)} for name in "abcd"]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(HistoryCache().put_many, batches))
    assert len(HistoryCache().get_many(key for batch in batches for key in batch)) == 400


ATOM = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)
JUNK = ATOM | st.lists(ATOM, max_size=2) | st.dictionaries(st.sampled_from(["install", "test"]), ATOM)
RELEASES = st.fixed_dictionaries(dict.fromkeys(Release.__slots__, JUNK)) | JUNK


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.fixed_dictionaries(dict.fromkeys(History.__slots__, JUNK) | dict.fromkeys(["release", "previous"], RELEASES)))
def test_junk_from_a_registry_can_still_be_judged(data):
    history, package = history_from_json(data), Package("a", "1.0.0")
    assert set(history.release.scripts) <= {"install"}
    age = check_age(package, history.release.published, now=1e9, cooldown=60, unknown_age="warn")
    anomaly = check_release(package, history, tarball_scripts={}, tarball_gyp=False, now=1e9)
    assert all(finding.package == package for finding in (age, anomaly) if finding)
