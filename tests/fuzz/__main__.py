"""Fuzz one parser: `python -m tests.fuzz TARGET --seconds N --seed N`."""

import argparse
import itertools
import signal
import sys
import time
import traceback

from tests.fuzz.targets import TARGETS, check_input

SECONDS_FOR_ONE_INPUT = 20  # An input that takes longer counts as a hang.


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description="Check a parser on generated inputs.")
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=float, default=600, help="how long to go on; 0 checks one input")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--first", type=int, default=0, help="the number of the first input, to repeat a failure")
    options = parser.parse_args()

    signal.signal(signal.SIGALRM, give_up)
    deadline = time.monotonic() + options.seconds
    places_shown = set()
    inputs = failures = 0
    for number in itertools.count(options.first):
        inputs += 1
        signal.alarm(SECONDS_FOR_ONE_INPUT)
        try:
            check_input(options.target, options.seed, number)
        except Exception as error:
            failures += 1
            if place_of(error) not in places_shown:
                places_shown.add(place_of(error))
                print(f"Repeat with: --seed {options.seed} --first {number} --seconds 0", file=sys.stderr)
                traceback.print_exc()
        if time.monotonic() >= deadline:
            break
    signal.alarm(0)
    print(f"{options.target}, seed {options.seed}: {inputs:,} inputs, {failures:,} failures")
    return 1 if failures else 0


def give_up(*_):
    raise RuntimeError(f"one input took over {SECONDS_FOR_ONE_INPUT} s")


def place_of(error):
    """Return the file and line that raised. One fault fails many inputs, and is shown for the first alone."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return frame.filename, frame.lineno


if __name__ == "__main__":
    sys.exit(main())
