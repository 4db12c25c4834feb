"""Prints what choosing a backend and starting a sandbox cost.

python -m tests.sandbox.measure
"""

import statistics
import tempfile
import timeit
from contextlib import closing
from functools import partial
from pathlib import Path

from safeinstall.core.sandbox.backends import NAMES
from tests.sandbox.boxes import Boxes


def milliseconds(action) -> int:
    return round(1000 * statistics.median(timeit.repeat(action, number=1, repeat=15)))


def measure(boxes: Boxes) -> dict[str, int]:
    start = partial(boxes.run_here, "true", backend=boxes.backend())
    actions = {"choose": boxes.backend, "untraced": partial(start, traced=False), "traced": start}
    return {label: milliseconds(action) for label, action in actions.items()}


if __name__ == "__main__":
    for name in NAMES:
        with (
            tempfile.TemporaryDirectory() as cache,
            closing(Boxes(name, ordinary=False, cache=Path(cache))) as boxes,
        ):
            print(name, boxes.call(partial(measure, boxes)))
