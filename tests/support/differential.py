"""Runs one install under each tracer, and compares the events. strace is the oracle for the built-in tracer.

python -m tests.support.differential ARGS...   is safeinstall, except that a block does not cut a script short.
"""

import re
import sys
import tempfile
from functools import partial
from pathlib import Path

from safeinstall.trace.store import read_trace
from tests.support.snapshot import clone, remove
from tests.support.tools import CHECKOUT

# What differs between any two runs: temporary names, hashes, times and the numbers of processes.
VARYING = re.compile(
    r"(?<=/tmp/cc)\w{6}|(?<=/tmp/Gm)\w{6}|(?<=/tmp/tmp)\w{8}|(?<=\.tmp)\w{6,8}|(?<=-download-)\w{6}"
    r"|(?<=/[0-9a-f]{8}\.)[0-9A-Za-z]{6}$"  # A new file of Node's compile cache.
    r"|(?<=/proc/)\d+|(?<=/task/)\d+|(?<=/fd/)\d+|\d{4}-\d\d-\d\dT[\d_]+Z|[0-9a-f-]{12,}|\d{4,}"
)
# A script takes some ways by chance. Node 24, for one, looks up the processor's clock in about nine runs of ten.
# At worst, with even odds, such an event passes for a difference in all of these rounds once in 2,000 times.
ROUNDS = 6


def comparable(event):
    """An event, less all that would differ between two runs under one tracer."""
    texts = [VARYING.sub("#", text) for text in (event.path, event.target, event.cwd, *event.args)]
    port = event.port if event.port < 1024 else -1
    return (event.op, event.result, event.mode, event.host, port, *texts)


def is_by_chance(event):
    """A thread may be in any call as its process ends. Node reads its own file if its code happens to lie far off."""
    return event.result == "EINTR" or (event.op == "read" and event.path.endswith("/bin/node"))


def events_of(result):
    """Each distinct event of an install's scripts. Threads and jobs run side by side, so their order says nothing."""
    found = set()
    for script in result.scripts:
        for event in read_trace(Path(script["trace"])):
            if not is_by_chance(event):
                found.add((script["package"], *comparable(event)))
    return found


def differences_between_tracers(world, *args, **options):
    """Return each event that only one tracer gave, after its name. The home and the project are left as they were."""
    return lasting_differences(partial(_compare_once, world, args, options))


def lasting_differences(compare):
    """Return the differences that `compare` finds in each of ROUNDS calls. Call it only while one is left."""
    found = compare()
    for _ in range(ROUNDS - 1):
        if found:
            found &= compare()
    return sorted(found)


def _compare_once(world, args, options):
    events = {}
    with tempfile.TemporaryDirectory(dir=world.root) as saved:
        for folder in (world.home, world.project):
            clone(folder, Path(saved, folder.name))
        for tracer in ("builtin", "strace"):
            env = {"SAFEINSTALL_TRACER": tracer, "PYTHONPATH": CHECKOUT}
            result = world.run(sys.executable, "-Pm", __name__, "--no-cache", "npm", *args, env=env, **options)
            assert result.report["tracer"] == tracer, result
            events[tracer] = events_of(result)
            assert events[tracer], result
            world.settle()
            for folder in (world.home, world.project):
                remove(folder)
                clone(Path(saved, folder.name), folder)
    shared = events["builtin"] & events["strace"]
    return {(tracer, *event) for tracer, found in events.items() for event in found - shared}


if __name__ == "__main__":
    from safeinstall.__main__ import main
    from safeinstall.rules.judge import Judge

    Judge.blocked = False
    main()
