"""Times safeinstall against the plain package manager, in alternating pairs, and prints a Markdown table.

python -m tests.bench [ROW...] [--pairs N]
"""

import argparse
import os
import platform
import re
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from tests.bench.rows import ROWS, Row, succeed
from tests.support import tools
from tests.support.network import loopback_only
from tests.support.snapshot import clone, remove
from tests.support.world import SAFEINSTALL, World


@dataclass(frozen=True)
class Sample:
    seconds: float
    peak_mb: float  # Of the first process alone: ours, without npm or scripts.


def timed(world: World, command: list, env: dict) -> Sample:
    peaks, ended = [0], threading.Event()

    def watch_memory() -> None:
        # The kernel's own count at exit would include the children.
        while not ended.wait(0.05):
            with suppress(OSError):
                status = Path(f"/proc/{running.pid}/status").read_text()
                peaks.extend(map(int, re.findall(r"VmHWM:\s*(\d+)", status)))

    started = time.perf_counter()
    running = world.spawn(*command, env=env)
    threading.Thread(target=watch_memory, daemon=True).start()
    result = running.wait(timeout=None)  # A wait with a timeout polls, which would blur short runs.
    seconds = time.perf_counter() - started
    ended.set()
    succeed(result)
    return Sample(seconds, max(peaks) * 1024 / 1e6)


def our_command(world: World, row: Row) -> tuple[list, dict]:
    if not row.shim:
        return [SAFEINSTALL, *row.options, world.tool, *row.args], {}
    shims = world.path("~/shims")
    succeed(world.safeinstall("shim", "install", "--dir", shims))
    return [shims / "npm", *row.args], {"PATH": f"{shims}:{world.env['PATH']}"}


def measure(row: Row, pairs: int) -> tuple[list[Sample], list[Sample]]:
    """The plain package manager's samples, and ours."""
    with World(row.backend, row.manager) as world:
        row.set_up(world)
        world.settle(timeout=600)
        start = world.root / "start"
        if not row.made:
            clone(world.project, start)

        def sample(command: list, env: dict) -> Sample:
            if not row.made:
                clone(start, world.project)
            for pattern in row.made:
                for path in list(world.project.glob(pattern)):
                    remove(path)
            if row.cold:
                remove(world.path("~/.npm"))
                remove(world.path("~/.cache"))
            os.sync()  # Or this run pays for the last one's writes.
            taken = timed(world, command, env | {"SAFEINSTALL_REPORT": None})
            world.settle(timeout=600)
            succeed(world.run("node", "-e", row.smoke))
            return taken

        # Plain npm runs bare, as `world.npm` would add the cost of its fence.
        sides = [([world.tool, *row.args], world.toolchain.headers), our_command(world, row)]
        samples = [], []
        for pair in range(1 + pairs):
            for side in (0, 1) if pair % 2 else (1, 0):
                samples[side].append(sample(*sides[side]))
        # The first pair only fills caches: the kernel's, Python's bytecode and our own.
        return samples[0][1:], samples[1][1:]


def table_line(row: Row, plain: list[Sample], ours: list[Sample]) -> str:
    ratios = [mine.seconds / theirs.seconds for theirs, mine in zip(plain, ours, strict=True)]
    ratio = median(ratios)
    cells = [
        row.title,
        *(f"{median(sample.seconds for sample in side):.2f} s" for side in (plain, ours)),
        f"**{ratio:.2f}**",
        f"{min(ratios):.2f} to {max(ratios):.2f}",
        f"{row.target:.2f}, {'met' if ratio <= row.target else 'missed'}" if row.target else "",
        "" if row.shim else f"{max(sample.peak_mb for sample in ours):.0f} MB",  # The shim becomes npm.
    ]
    return f"| {' | '.join(cells)} |"


def hardware() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    node, npm = (subprocess.check_output([name, "-v"], text=True).strip() for name in ("node", "npm"))
    return (
        f"{len(os.sched_getaffinity(0))} cores of {models[0]}, {memory:.0f} GiB, Linux {platform.release()}, "
        f"Python {platform.python_version()}, Node {node}, npm {npm}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"default: all of {', '.join(ROWS)}")
    parser.add_argument("--pairs", type=int, default=5)
    options = parser.parse_args()
    if unknown := set(options.rows) - ROWS.keys():
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    if options.pairs < 1:
        parser.error("--pairs must be at least 1")
    tools.fetch_all()
    loopback_only()

    print(f"Medians of {options.pairs} pairs on {hardware()}.\n")
    print("| Work | Alone | safeinstall | Ratio | Spread | Target | Our peak memory |\n" + "|---" * 7 + "|")
    for row in (ROWS[name] for name in options.rows or ROWS):
        print(table_line(row, *measure(row, options.pairs)), flush=True)


if __name__ == "__main__":
    main()
