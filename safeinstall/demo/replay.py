"""An honest install that passes, then an attack that does not. Every package is made up and harmless."""

import sys

from safeinstall.demo.scratch import Scratch, scratch
from safeinstall.errors import EXIT_BLOCKED

_HELPER = "demo-code-helper"
_STOWAWAY = "demo-stowaway"
_BUILD = "require('fs').writeFileSync('built.txt', 'built');\n"
_SNOOP = "try { require('fs').readFileSync(require('os').homedir() + '/.aws/credentials'); } catch {}\n"


def replay() -> str | None:
    """Narrate the Clinejection attack. Returns what went wrong, if anything did."""
    with scratch() as place:
        _say(f"1. {_HELPER} 1.0.0 has an honest install script, which builds a file.", "npm install")
        if problem := _install_honest(place, show=True):
            return problem

        place.registry.publish(_STOWAWAY)
        place.registry.publish(_HELPER, "1.1.0", scripts={"postinstall": f"npm install -g {_STOWAWAY}"})
        _say(
            "2. As in the Clinejection attack, a stolen token publishes 1.1.0, whose script installs\n"
            "   another package globally.",
            "npm update",
        )
        if problem := _update_is_blocked(place, show=True):
            return problem
        print(
            f"\nThe update exited {EXIT_BLOCKED}. The project still has 1.0.0, byte for byte.",
            file=sys.stderr,
        )
    return None


def prove_gate(backend: str) -> str | None:
    """None if an honest script passes and one that opens a decoy is blocked, else what went wrong."""
    with scratch() as place:
        place.env["SAFEINSTALL_BACKEND"] = backend
        if problem := _install_honest(place, show=False):
            return problem
        _publish_script(place, "1.1.0", _SNOOP)
        return _update_is_blocked(place, show=False)


def _publish_script(place: Scratch, version: str, source: str) -> None:
    place.registry.publish(_HELPER, version, scripts={"postinstall": "node setup.js"}, files={"setup.js": source})


def _install_honest(place: Scratch, *, show: bool) -> str | None:
    _publish_script(place, "1.0.0", _BUILD)
    place.depend_on(_HELPER)
    result = place.safeinstall("npm", "install", show=show)
    if result.returncode != 0:
        return f"An honest install exited {result.returncode}. {result.stdout or ''}".strip()
    if not (place.project / "node_modules" / _HELPER / "built.txt").exists():
        return "An honest install passed, but the file that its script builds is missing."
    return None


def _update_is_blocked(place: Scratch, *, show: bool) -> str | None:
    before = place.files()
    result = place.safeinstall("npm", "update", show=show)
    if result.returncode != EXIT_BLOCKED:
        return f"A hostile update exited {result.returncode}, not {EXIT_BLOCKED}. {result.stdout or ''}".strip()
    if place.files() != before:
        return "A hostile update was blocked, but the project changed."
    return None


def _say(story: str, command: str) -> None:
    print(f"\n{story}\n\n$ safeinstall {command}", file=sys.stderr, flush=True)
