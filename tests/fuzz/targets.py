"""The parsers that can be fuzzed.

A target is a module with one function, `check(random)`. That makes one input from the given source of random numbers,
and raises if the parser gets it wrong.
"""

import importlib
from random import Random

TARGETS = {
    "trace": "tests.fuzz.trace",
    "identity": "tests.fuzz.identity",
    "policy-edit": "tests.fuzz.policy_edit",
}


def check_input(target, seed, number):
    """Check one input. The same seed and number always give the same one."""
    importlib.import_module(TARGETS[target]).check(Random(f"{seed}:{number}"))
