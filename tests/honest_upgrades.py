"""How many real upgrades pass the behaviour lock unattended.

python -m tests.honest_upgrades [NAME...]
"""

import argparse
import sys

from tests.honest.cases import Case
from tests.support import tools
from tests.support.network import loopback_only
from tests.support.world import World

AIM = 0.9
TIMEOUT = 600
# The honest list's banners, prebuilt addons and verifiers, and three more that work offline and compile little.
# Each is paired with the stable release before it. The pairs were fixed before any was run.
# workerd is left out: plain `npm ci` fails on its earlier release, for lack of two platform packages.
PAIRS = [
    ("@firebase/util", "1.12.1", "1.13.0"),
    ("@nestjs/core", "10.4.19", "10.4.20"),
    ("aws-sdk", "2.1691.0", "2.1692.0"),
    ("core-js-pure", "3.45.0", "3.45.1"),
    ("core-js", "3.45.0", "3.45.1"),
    ("es5-ext", "0.10.63", "0.10.64"),
    ("nodemon", "2.0.14", "2.0.15"),
    ("protobufjs", "7.5.3", "7.5.4"),
    ("svelte-preprocess", "5.1.3", "5.1.4"),
    ("argon2", "0.43.1", "0.44.0"),
    ("bcrypt", "5.1.1", "6.0.0"),
    ("bufferutil", "4.0.8", "4.0.9"),
    ("keccak", "3.0.3", "3.0.4"),
    ("leveldown", "6.1.0", "6.1.1"),
    ("lmdb", "3.4.1", "3.4.2"),
    ("msgpackr-extract", "3.0.2", "3.0.3"),
    ("tree-sitter", "0.22.1", "0.22.4"),
    ("utf-8-validate", "6.0.4", "6.0.5"),
    ("vue-demi", "0.14.9", "0.14.10"),
    ("deasync", "0.1.29", "0.1.30"),
    ("dtrace-provider", "0.8.7", "0.8.8"),
    ("@biomejs/biome", "1.9.3", "1.9.4"),
    ("@parcel/watcher", "2.5.0", "2.5.1"),
    ("@sentry/cli", "2.55.0", "2.56.0"),
    ("@swc/core", "1.13.4", "1.13.5"),
    ("@tailwindcss/oxide", "4.1.12", "4.1.13"),
    ("esbuild", "0.25.9", "0.25.10"),
    ("nx", "21.6.2", "21.6.3"),
    ("sharp", "0.33.4", "0.33.5"),
    ("sharp", "0.34.3", "0.34.4"),
    ("unrs-resolver", "1.11.0", "1.11.1"),
]


def upgrade(name: str, old: str, new: str, backend: str) -> tuple[bool, str]:
    """Lock the old version, then install the new one. Returns whether that passed, and in words."""
    with World(backend) as world:
        world.use_real_packages()
        world.npmrc({"offline": "true"})
        world.manifest({name: old})
        locked = world.safeinstall("lock", timeout=TIMEOUT)
        if locked.code:
            return False, f"could not be locked (exit {locked.code}): {', '.join(sorted(locked.rules))}"
        world.manifest({name: new})
        result = world.safeinstall("npm", "install", timeout=TIMEOUT)
        if result.code:
            reasons = (finding["message"] for finding in result.findings if finding["action"] != "warn")
            return False, f"{result.verdict} (exit {result.code}): {'; '.join(reasons)}"
        ran = any(script["package"] == name for script in result.scripts)
        return ran, "pass" if ran else "not counted as a pass: its script did not run"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.honest_upgrades", description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--backend", default="bubblewrap")
    options = parser.parse_args()
    if unknown := set(options.names) - {name for name, *_ in PAIRS}:
        parser.error(f"not on the list: {', '.join(sorted(unknown))}")
    pairs = [pair for pair in PAIRS if pair[0] in options.names or not options.names]
    tools.warm_cases([Case(f"{name}@{version}") for name, *versions in pairs for version in versions])
    loopback_only()

    passed = 0
    print("| Package | From | To | Result |\n|---|---|---|---|")
    for name, old, new in pairs:
        unattended, words = upgrade(name, old, new, options.backend)
        passed += unattended
        print(f"| {name} | {old} | {new} | {words} |", flush=True)
    print(f"\n{passed} of {len(pairs)} passed unattended ({passed / len(pairs):.0%}).")
    return 0 if passed >= AIM * len(pairs) else 1


if __name__ == "__main__":
    sys.exit(main())
