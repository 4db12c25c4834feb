"""An honest install that passes, then an attack that does not. Every package is made up and harmless."""

import sys
from datetime import timedelta

from safeinstall.demo.scratch import DemoProject, demo_project
from safeinstall.errors import EXIT_BLOCKED

_HELPER = "demo-code-helper"
_STOWAWAY = "demo-stowaway"
_AGE = timedelta(days=3650)  # The machine's policy applies here too, and may have a long cooldown.
_BUILD = "require('fs').writeFileSync('built.txt', 'built');\n"
_SNOOP = "try { require('fs').readFileSync(require('os').homedir() + '/.aws/credentials'); } catch {}\n"


def replay() -> str | None:
    """Narrate the Clinejection attack, and return what went wrong, if anything did."""
    with demo_project() as demo:
        _say(f"1. {_HELPER} 1.0.0 has an honest install script, which builds a file.", "npm install")
        problem = _check_honest_install(demo, show=True)
        if problem is not None:
            return problem

        demo.registry.publish(_STOWAWAY)
        demo.registry.publish(_HELPER, "1.1.0", scripts={"postinstall": f"npm install -g {_STOWAWAY}"})
        _say(
            "2. As in the Clinejection attack, a stolen token publishes 1.1.0, whose script installs\n"
            "   another package globally.",
            "npm update",
        )
        problem = _check_hostile_update(demo, show=True)
        if problem is not None:
            return problem
        print(
            f"\nThe update exited {EXIT_BLOCKED}. The project still has 1.0.0, byte for byte.",
            file=sys.stderr,
        )
    return None


def prove_gate(backend: str) -> str | None:
    """Return None if an honest script passes and one that opens a decoy is blocked, else what went wrong."""
    with demo_project() as demo:
        demo.env["SAFEINSTALL_BACKEND"] = backend
        problem = _check_honest_install(demo, show=False)
        if problem is not None:
            return problem
        _publish_script(demo, "1.1.0", _SNOOP)
        return _check_hostile_update(demo, show=False)


def _publish_script(demo: DemoProject, version: str, source: str) -> None:
    demo.registry.publish(
        _HELPER, version, scripts={"postinstall": "node setup.js"}, files={"setup.js": source}, age=_AGE
    )


def _check_honest_install(demo: DemoProject, *, show: bool) -> str | None:
    """Install the honest version, and return what went wrong, if anything did."""
    _publish_script(demo, "1.0.0", _BUILD)
    demo.depend_on(_HELPER)
    result = demo.safeinstall("npm", "install", show=show)
    if result.returncode != 0:
        return _with_output(f"An honest install exited {result.returncode}.", result.stdout)
    if not (demo.project / "node_modules" / _HELPER / "built.txt").exists():
        return "An honest install passed, but the file that its script builds is missing."
    return None


def _check_hostile_update(demo: DemoProject, *, show: bool) -> str | None:
    """Update to the hostile version, and return what went wrong unless that is blocked and changes nothing."""
    before = demo.files()
    result = demo.safeinstall("npm", "update", show=show)
    if result.returncode != EXIT_BLOCKED:
        return _with_output(f"A hostile update exited {result.returncode}, not {EXIT_BLOCKED}.", result.stdout)
    if demo.files() != before:
        return "A hostile update was blocked, but the project changed."
    return None


def _with_output(problem: str, output: str | None) -> str:
    if output is None:
        return problem
    return f"{problem} {output}".strip()


def _say(story: str, command: str) -> None:
    print(f"\n{story}\n\n$ safeinstall {command}", file=sys.stderr, flush=True)
