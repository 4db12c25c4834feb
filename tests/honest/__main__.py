"""Installs popular packages under the standard profile, and checks that none is refused without cause.

Those of the quick part also run under both tracers, whose events must agree.

python -m tests.honest [--quick] [NAME...]
"""

import argparse
import pprint
import sys
import time

from tests.honest.cases import Case, load_cases
from tests.support import tools
from tests.support.differential import differences_between_tracers
from tests.support.network import loopback_only
from tests.support.world import World

TIMEOUT = 1800  # sqlite3 compiles for minutes.
NATIVE_DIFFERENCES = ("*/build/config.gypi",)  # node-gyp lists npm's settings there, and a script gets fewer.


def set_up(world: World, case: Case) -> None:
    world.use_real_packages()
    world.manifest(case.dependencies, **case.manifest)
    for path, text in case.files.items():
        world.write(path, text)
    if case.git:
        world.git("init")


def judge(world: World, case: Case) -> tuple[str, str | None]:
    """What happened, and the evidence if that is not what the case expects."""
    result = world.safeinstall("npm", "install", "--offline", timeout=TIMEOUT)
    if result.report_text is None:
        return f"exit {result.code}, no report", repr(result)
    if result.verdict == "held":
        holds = " ".join(finding["message"] for finding in result.findings if finding["action"] == "hold")
        named = [name for name in case.held if name in holds and name in result.stderr]
        return f"held: {', '.join(named or sorted(result.rules))}", None if named else repr(result)
    if result.code != 0 or case.held:
        return f"{result.verdict}, exit {result.code}", repr(result)
    if not result.scripts:
        return "pass, but no script ran", repr(result)
    smoke = world.run("node", "-e", case.smoke)
    return ("pass", None) if smoke.code == 0 else ("pass, but broken", repr(smoke))


def compare_native(backend: str) -> str | None:
    """The evidence, if the workload that compiles does not come out as under plain npm."""
    with World(backend) as world:
        world.use_workload("native")
        try:
            world.same_as_npm("ci", "--offline", ignore=NATIVE_DIFFERENCES, timeout=TIMEOUT)
        except AssertionError as error:
            return str(error)
    return None


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.honest", description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help="a package, with or without its version")
    parser.add_argument("--quick", action="store_true", help="only the part that CI runs")
    parser.add_argument("--backend", default="bubblewrap")
    options = parser.parse_args()

    cases = [case for case in load_cases() if case.quick or not options.quick]
    if unknown := [name for name in options.names if not any(case.answers_to(name) for case in cases)]:
        parser.error(f"not on the list: {', '.join(unknown)}")
    if options.names:
        cases = [case for case in cases if any(map(case.answers_to, options.names))]
    tools.warm_cases(cases)
    loopback_only()

    mismatches = {}
    print("| Package | Expected | Result | As expected | Seconds |\n|---|---|---|---|---|")
    for case in cases:
        with World(options.backend) as world:
            set_up(world, case)
            has_both_tracers = case.quick and options.backend != "landlock"
            unshared = has_both_tracers and differences_between_tracers(world, "install", "--offline", timeout=TIMEOUT)
            started = time.monotonic()
            outcome, evidence = judge(world, case)
            seconds = time.monotonic() - started
        if unshared and not evidence:
            outcome, evidence = "the tracers differ", pprint.pformat(unshared, width=160)
        if evidence:
            mismatches[case.name] = evidence
        expected, agrees = "held" if case.held else "pass", "NO" if evidence else "yes"
        print(f"| {case.name} | {expected} | {outcome} | {agrees} | {seconds:.1f} |", flush=True)
    summary = f"\n{len(cases) - len(mismatches)} of {len(cases)} as expected."
    if not (options.quick or options.names):
        if evidence := compare_native(options.backend):
            mismatches["the native workload"] = evidence
        summary += f" The native workload {'differs from' if evidence else 'equals'} plain npm's."
    for name, evidence in mismatches.items():
        print(f"\n=== {name}\n{evidence}", file=sys.stderr)
    print(summary)
    return 1 if mismatches else 0


if __name__ == "__main__":
    sys.exit(main())
