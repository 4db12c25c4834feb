"""Runs the workloads and the replay in Docker containers with default settings, and in a `docker build`.

python -m tests.in_docker [--pairs N]

Nothing names a backend, and there is no network. It ends by timing webapp's `npm ci` against plain npm's there.
"""

import argparse
import io
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from tests.bench.rows import NATIVE_WORKS, WEBAPP_WORKS
from tests.support import tools
from tests.support.engines import base_image, connect, host_node

IMAGE = "localhost/safeinstall-in-docker:latest"
USERS = {"root": "0:0", "uid 1000": "1000:1000"}
DOCKERFILE = """
FROM {base}
COPY site /opt/safeinstall/lib/python{python}/site-packages
COPY opt /opt
RUN python3 -m venv --without-pip /opt/safeinstall && install -d -m 1777 /tmp /work
ENV PATH=/opt/npm/bin:$PATH HOME=/work/home npm_config_cache=/opt/cache npm_config_registry={registry}
ENV npm_config_audit=false npm_config_fund=false npm_config_logs_max=0
"""
SAFEINSTALL = "/opt/safeinstall/bin/python -m safeinstall"


def install_and_try(workload: str, smoke: str) -> str:
    return f'cp -r /opt/{workload} /work/app && cd /work/app && {SAFEINSTALL} npm ci --offline && node -e "{smoke}"'


CHECKS = {
    "webapp": install_and_try("webapp", WEBAPP_WORKS),
    "native": install_and_try("native", NATIVE_WORKS),
    "replay": f"unset npm_config_cache npm_config_registry && {SAFEINSTALL}.demo",
}
TIMED = {
    "npm": f"npm_config_nodedir={host_node().headers} npm ci --offline",
    "ours": f"{SAFEINSTALL} npm ci --offline",
}
TIMING = "cp -r /opt/webapp /work/app && cd /work/app && sync && TIMEFORMAT='took %R' && time {}"


def make_image(api) -> None:
    """The test image, with our wheel installed, an npm, its warm cache and the workloads."""
    with tempfile.TemporaryDirectory() as folder:
        context = Path(folder)
        offline = ["--no-index", "--find-links", tools.need("wheels")]
        pip = [sys.executable, "-m", "pip", "install", "-qq", *offline, "--target", context / "site", tools.CHECKOUT]
        subprocess.run(pip, check=True)
        shutil.copytree(tools.WORKLOADS, context / "opt")
        shutil.copytree(tools.need("npm-11"), context / "opt/npm", symlinks=True)
        shutil.copytree(tools.need("npm-cache"), context / "opt/cache")
        python = f"{sys.version_info.major}.{sys.version_info.minor}"
        text = DOCKERFILE.format(base=base_image(), python=python, registry=tools.cached_registry())
        (context / "Dockerfile").write_text(text)
        build(api, path=folder, tag=IMAGE)


def build(api, **options) -> str:
    messages = list(api.build(decode=True, forcerm=True, nocache=True, network_mode="none", **options))
    output = "".join(message.get("stream") or message.get("error", "") for message in messages)
    if any("error" in message for message in messages):
        raise SystemExit(output)
    return output


def in_a_build(api, user: str, script: str) -> str:
    tag = f"{IMAGE}-built"
    output = build(api, fileobj=io.BytesIO(f"FROM {IMAGE}\nUSER {user}\nRUN {script}\n".encode()), tag=tag)
    api.remove_image(tag)
    return output


def in_a_container(api, user: str, script: str) -> str:
    no_network = api.create_host_config(network_mode="none")
    container = api.create_container(IMAGE, ["bash", "-c", script], user=user, host_config=no_network)
    try:
        api.start(container)
        code = api.wait(container)["StatusCode"]
        output = api.logs(container).decode()
    finally:
        api.remove_container(container, force=True)
    if code:
        raise SystemExit(output)
    return output


def time_webapp(api, pairs: int) -> None:
    """Each run has a container of its own, so none of ours finds a script's result or a compiled filter."""
    seconds = {side: [] for side in TIMED}
    for pair in range(pairs):
        for side in sorted(TIMED, reverse=bool(pair % 2)):
            output = in_a_container(api, USERS["root"], TIMING.format(TIMED[side]))
            seconds[side].append(float(output.rpartition("took ")[2]))
    ratios = [ours / plain for plain, ours in zip(seconds["npm"], seconds["ours"], strict=True)]
    print(f"webapp, npm ci: npm {median(seconds['npm']):.2f} s, ours {median(seconds['ours']):.2f} s", end="; ")
    print(f"ratio {median(ratios):.2f}, from {min(ratios):.2f} to {max(ratios):.2f} in {pairs} pairs")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.in_docker", description=__doc__.splitlines()[0])
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"default: all of {', '.join(CHECKS)}")
    parser.add_argument("--pairs", type=int, default=5)
    options = parser.parse_args()
    if unknown := set(options.checks) - CHECKS.keys():
        parser.error(f"no such check: {', '.join(sorted(unknown))}")
    tools.fetch_all()
    api = connect("docker").api
    api.timeout = None
    make_image(api)
    for name in options.checks or CHECKS:
        for place, run in (("docker run", in_a_container), ("docker build", in_a_build)):
            for who, user in USERS.items():
                output = run(api, user, CHECKS[name])
                if "pass (landlock)" not in output:
                    raise SystemExit(output)
                print(f"{name}, {place}, as {who}: ok", flush=True)
    if options.pairs:
        time_webapp(api, options.pairs)


if __name__ == "__main__":
    main()
