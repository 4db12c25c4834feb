import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from safeinstall.releases.osv import Affected


def span(text):
    return Affected([], [[event.split("=") for event in text.split()]])


@pytest.mark.parametrize(
    ("events", "inside", "outside"),
    [
        ("introduced=0", "0.0.0-0 9.9.9 junk", ""),
        ("introduced=0 fixed=1.10.0", "0.0.0-a 1.9.0 1.10.0-rc.1 junk", "1.10.0 1.10.0+build 2.0.0"),
        ("introduced=1.0.0 last_affected=1.2.0", "1.0.0 1.2.0", "1.0.0-rc.1 1.2.1-0"),
        ("introduced=1.0.0-rc.2 fixed=1.0.0-rc.10", "1.0.0-rc.9", "1.0.0-rc.1 1.0.0-rc.10 1.0.0"),
        ("last_affected=1.0.0 introduced=1.0.0", "1.0.0", "0.9.0 1.0.1"),
        ("introduced=2.0.0 fixed=2.0.0 introduced=1.0.0", "1.0.0 2.0.0 3.0.0", "0.1.0"),
        ("introduced=1.0.0 introduced=2.0.0 fixed=3.0.0", "1.5.0 2.5.0", "3.0.0"),
        ("introduced=1 fixed=v1.2", "1.1.0", "0.9.0 1.2.0"),
        ("introduced=1.0.0 fixed=junk", "5.0.0", "0.9.0"),
        ("introduced=0 limit=2.0.0", "1.0.0", "2.0.0"),
        ("introduced=0 limit=*", "2.0.0", ""),
    ],
)
def test_ranges(events, inside, outside):
    assert [v for v in f"{inside} {outside}".split() if span(events).covers(v)] == inside.split()


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 20), min_size=1, unique=True), st.integers(0, 21), st.randoms())
def test_the_order_of_events_does_not_matter(bounds, major, chance):
    events = [f"{('introduced', 'fixed')[n % 2]}={bound}.0.0" for n, bound in enumerate(sorted(bounds))]
    chance.shuffle(events)
    assert span(" ".join(events)).covers(f"{major}.0.0") == bool(sum(b <= major for b in bounds) % 2)
