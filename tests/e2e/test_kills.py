"""A small part of `nox -s crash`."""

import pytest

from tests.kills.rounds import Player

pytestmark = pytest.mark.local


def test_six_kills_lose_nothing():
    with Player(seed=1) as player:
        played = [player.play(number, in_commit=number % 2 == 0) for number in range(6)]
    assert [result.failure for result in played if result.failure] == []
    assert {"old", "npm's"} <= {result.state for result in played if result.in_commit}
