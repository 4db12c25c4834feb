"""Kill installs, and count what becomes of the project."""

import argparse
import os
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.kills.rounds import AFTERWARDS, Played, Player
from tests.support.network import loopback_only

EVERY_NTH_IN_COMMIT = 5
STATES = ("old", "new", "npm's")


def play_share(seed: int, numbers: range) -> list[Played]:
    played = []
    with Player(seed) as player:
        for number in numbers:
            result = player.play(number, in_commit=number % EVERY_NTH_IN_COMMIT == 0)
            played.append(result)
            if result.failure:
                print(f"\nRound {number} failed. {result.failure}", file=sys.stderr)
            print(".", end="", file=sys.stderr, flush=True)
    return played


def row(killed: str, afterwards: str, played: list[Played]) -> str:
    states = Counter(result.state for result in played)
    set_aside = sum(result.set_aside for result in played)
    failed = sum(result.failure is not None for result in played)
    cells = [killed, afterwards, len(played), *(states[state] for state in STATES), set_aside, failed]
    return f"| {' | '.join(map(str, cells))} |"


def print_table(played: list[Played]) -> None:
    print("\n\n| Killed | Then | Kills | Whole old | Whole new | As npm left it | With copies set aside | Failed |")
    print("|---" * 8 + "|")
    for in_commit, killed in ((True, "In the commit"), (False, "At any time")):
        for afterwards in AFTERWARDS:
            alike = [result for result in played if (result.in_commit, result.afterwards) == (in_commit, afterwards)]
            print(row(killed, afterwards, alike))
    print(row("All", "", played))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--first", type=int, default=0, help="the number of the first round, to play one again")
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    loopback_only()

    began = time.monotonic()
    numbers = range(options.first, options.first + options.kills)
    shares = [numbers[worker :: options.workers] for worker in range(options.workers)]
    played = []
    with ThreadPoolExecutor(options.workers) as pool:  # The work is done in child processes.
        for results in pool.map(play_share, [options.seed] * options.workers, shares):
            played += results
    print_table(played)
    print(f"\nSeed {options.seed}, {options.workers} workers, {time.monotonic() - began:.0f} s.")
    sys.exit(any(result.failure for result in played))


if __name__ == "__main__":
    main()
