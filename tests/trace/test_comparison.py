"""The comparison of the two tracers on real scripts reports a lasting difference, and none that comes by chance."""

from safeinstall.trace.events import Event
from tests.support.differential import ROUNDS, comparable, lasting_differences

ONLY_BUILTIN = ("builtin", "read", "/a")
ONLY_STRACE = ("strace", "read", "/a")


def found_in(rounds):
    return lasting_differences(iter(map(set, rounds)).__next__)


def test_a_difference_counts_only_if_every_round_has_it():
    assert found_in([[ONLY_BUILTIN]] * ROUNDS) == [ONLY_BUILTIN]
    assert found_in([[ONLY_BUILTIN]] * (ROUNDS - 1) + [[]]) == []
    assert found_in([[ONLY_BUILTIN], [ONLY_STRACE]]) == []


def test_tracers_that_agree_are_compared_once():
    assert found_in([[]]) == []


def test_a_temporary_file_of_nodes_compile_cache_has_one_name():
    def created(name):
        return comparable(Event(op="create", pid=1, path=f"/tmp/node-compile-cache/v24/{name}"))

    assert created("8f013f77.TvdoqN") == created("8f013f77.YcsA2T")
    assert created("8f013f77.TvdoqN") != created("8f013f7a.TvdoqN")
