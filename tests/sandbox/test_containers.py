"""Images, leftovers and failing engines, on real Docker and Podman."""

import os
import shutil
import signal
import socket
from dataclasses import replace

import pytest

from safeinstall.core.sandbox import images
from safeinstall.core.sandbox.backends import build_image, choose
from safeinstall.core.sandbox.containers import LABEL
from safeinstall.core.sandbox.engine import connect_to, start_podman
from safeinstall.core.sandbox.spec import Mount, Node
from safeinstall.errors import SandboxError
from tests.support.cable import Cable
from tests.support.engines import HOST_VARIABLES, base_image, connect
from tests.support.processes import processes_under, wait_until

NODE = Node("/usr/bin/node", "22.1.0", "127", "linux", "x64", "2.35", "")


@pytest.mark.parametrize(
    ("difference", "reason"),
    [
        ({"abi": "115"}, "ABI 115"),
        ({"arch": "arm64"}, "linux on arm64"),
        ({"platform": "freebsd"}, "freebsd on x64"),
        ({"glibc": ""}, "musl"),
        ({"glibc": "2.36"}, "glibc 2.36 is newer"),
    ],
)
def test_an_image_must_build_what_the_host_can_load(difference, reason):
    assert images.mismatch(NODE, replace(NODE, version="22.9.0", glibc="2.4")) is None
    assert reason in images.mismatch(NODE, replace(NODE, **difference))


def test_the_default_base_is_no_newer_than_the_host():
    bases = [images.default_base(replace(NODE, glibc=glibc)) for glibc in ("2.35", "2.39", "")]
    assert [base.partition(":")[2] for base in bases] == ["22-bullseye", "22-bookworm-slim", "22-alpine"]


@pytest.mark.parametrize("difference", [{"glibc": "2.28"}, {"glibc": "2.35", "version": "28.0.0"}])
def test_a_host_that_no_official_image_suits_is_told_before_any_download(difference):
    assert images.default_base(replace(NODE, glibc="2.31", version="26.0.0")).endswith(":26-bullseye")
    with pytest.raises(SandboxError, match=r"No official image.*--base IMAGE"):
        images.default_base(replace(NODE, **difference))


def test_a_nightly_node_has_the_image_of_its_major_version():
    assert images.default_name(replace(NODE, version="22.0.0-nightly20240101abcdef")) == images.default_name(NODE)


def test_first_use_builds_the_image_and_a_bad_build_does_not_displace_it(container):
    container.env["SAFEINSTALL_IMAGE"] = ""
    node = replace(container.node, version=f"{os.getpid()}0.0.0")  # For an image name of this test's own.

    def use():
        lines = []
        return choose(container.name, node, lines.append).fingerprint(), lines

    try:
        built, progress = container.call(use)
        with pytest.raises(SandboxError, match=r"does not suit this machine.*ABI"):
            container.call(lambda: build_image(container.name, replace(node, abi="1"), None, print))
        with pytest.raises(SandboxError, match="could not build the image"):
            container.call(lambda: build_image(container.name, node, "Not A Name", print))

        assert base_image() in progress[0]
        assert container.call(use) == (built, [])
    finally:
        connect(container.name).api.remove_image(images.default_name(node), noprune=True)


def test_an_absent_image_is_refused(container):
    container.env["SAFEINSTALL_IMAGE"] = "localhost/absent:1"
    with pytest.raises(SandboxError, match="has no image"):
        container.run("true")


def test_no_mount_may_cover_what_confines_the_script(container):
    with pytest.raises(SandboxError, match="would cover the image's"):
        container.run("true", mounts=[Mount(container.work, "/usr", writable=True)])


def test_a_sweep_takes_a_dead_runs_container_and_spares_a_live_ones(container):
    api = connect(container.name).api

    def owners():
        return {int(each["Labels"][LABEL].split()[2]) for each in api.containers(all=True, filters={"label": LABEL})}

    def start(name):
        script = f"touch {name}; until [ -e stop ]; do sleep 0.1; done"
        pid = container.fork(lambda: container.run_here(script))
        wait_until((container.work / name).exists)
        return pid

    live, dead = start("live"), start("dead")
    assert {live, dead} <= owners()
    os.kill(dead, signal.SIGKILL)
    os.waitpid(dead, 0)

    container.call(lambda: container.backend().name)

    wait_until(lambda: dead not in owners())  # Another test's sweep may be at it.
    assert live in owners()
    (container.work / "stop").touch()
    os.waitpid(live, 0)
    assert live not in owners()


def test_an_engine_that_goes_away_is_an_error(container):
    variable = HOST_VARIABLES[container.name]
    engine = container.env[variable].removeprefix("unix://")
    container.env[variable] = f"unix://{container.root}/cable"

    def run_twice():
        cable = Cable(container.root / "cable", engine)
        assert container.run_here("echo").result.exit_code == 0
        container.run_here("echo", callbacks={"on_output": cable.cut})

    with pytest.raises(SandboxError, match="stopped answering when asked to remove"):
        container.call(run_twice)
    wait_until(lambda: not processes_under(container.root))


def test_a_forbidden_engine_says_how_to_get_in(make_boxes):
    def use_closed_socket():
        with socket.create_server(str(boxes.root / "sock"), family=socket.AF_UNIX):
            (boxes.root / "sock").chmod(0)
            os.environ["DOCKER_HOST"] = f"unix://{boxes.root}/sock"
            boxes.backend()

    with make_boxes("docker-ordinary") as boxes, pytest.raises(SandboxError, match="Join the group"):
        boxes.call(use_closed_socket)


def test_podman_is_served_for_as_long_as_we_live(make_boxes):
    with make_boxes("podman") as boxes:
        state = " ".join(f"--{option}={boxes.root}/{option}" for option in ("root", "runroot", "tmpdir"))
        wrapper = f'#!/bin/sh\nexec {shutil.which("podman")} {state} --storage-driver=vfs "$@"'
        (boxes.root / "podman").write_text(wrapper)
        (boxes.root / "podman").chmod(0o755)
        boxes.env["PATH"] = f"{boxes.root}:{os.environ['PATH']}"

        def serve():  # Its process then ends with no clean-up, as if killed.
            path = start_podman()
            return path, connect_to("podman", path).podman, processes_under(boxes.root)

        path, answered, serving = boxes.call(serve)

        assert answered
        assert any("system service" in command for command in serving.values())
        wait_until(lambda: not os.path.exists(os.path.dirname(path)))
        wait_until(lambda: not any("system service" in each for each in processes_under(boxes.root).values()))
