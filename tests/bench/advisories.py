"""Measure the malware index on generated records. Run it as `python tests/bench/advisories.py`."""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile

RECORDS = 250_000
PACKAGES = 2_000
LISTED = 20  # How many of the packages have a record.
RUNS = 9


def name(number):
    return f"made-up-{number * 2654435761 % 2**32:08x}"  # Scattered, so that rows don't arrive in order.


def generate(path):
    chance = random.Random(0)
    shapes = [
        {"ranges": [{"type": "SEMVER", "events": [{"introduced": "0"}]}]},
        {"versions": ["1.0.0", "1.0.1", "1.0.2"]},
        {"ranges": [{"type": "SEMVER", "events": [{"introduced": "1.0.0"}, {"fixed": "1.2.0"}]}]},
    ]
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(RECORDS):
            record = {
                "id": f"MAL-2000-{number}",
                "modified": "2000-01-01T00:00:00Z",
                "summary": f"Malicious code in {name(number)} (npm)",
                "details": chance.randbytes(400).hex(),
                "affected": [{"package": {"ecosystem": "npm", "name": name(number)}, **shapes[number % 3]}],
            }
            archive.writestr(f"{record['id']}.json", json.dumps(record))


def build(path):
    from safeinstall.releases.advisories import index_path
    from safeinstall.releases.advisory_builder import build_index

    start = time.perf_counter()
    count = build_index(path, lambda *progress: None)
    seconds = time.perf_counter() - start
    with open("/proc/self/status") as status:
        peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024
    size = index_path().stat().st_size
    print(f"build {count:,} records: {seconds:.1f} s, peak {peak / 1e6:.0f} MB, index {size / 1e6:.0f} MB")


def check(listed):
    from safeinstall.policy.findings import Package
    from safeinstall.releases.advisories import Advisories

    first = RECORDS - int(listed)
    packages = [Package(name(first + number), "1.0.1") for number in range(PACKAGES)]
    start, cpu = time.perf_counter(), time.process_time()
    findings = Advisories.open().check(packages)
    print((time.perf_counter() - start) * 1000, (time.process_time() - cpu) * 1000)
    assert len(findings) == int(listed)


def in_new_process(step, argument):
    return subprocess.check_output([sys.executable, __file__, step.__name__, str(argument)], text=True)


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_DATA_HOME"] = folder
        in_new_process(generate, f"{folder}/all.zip")
        print(in_new_process(build, f"{folder}/all.zip"), end="")
        for listed in (0, LISTED):
            runs = [map(float, in_new_process(check, listed).split()) for _ in range(RUNS)]
            wall, cpu = map(statistics.median, zip(*runs, strict=True))
            took = f"median {wall:.0f} ms ({cpu:.0f} ms of CPU)"
            print(f"check {PACKAGES:,} packages, {listed} listed: {took}")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        globals()[sys.argv[1]](sys.argv[2])
    else:
        main()
