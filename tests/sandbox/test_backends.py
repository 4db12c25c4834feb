"""Choosing a backend, and what bubblewrap shows of the host."""

import os
import shutil
import sys
from dataclasses import replace

import pytest

from safeinstall.core.sandbox import seccomp
from safeinstall.core.sandbox.backends import choose
from safeinstall.core.sandbox.spec import Mount
from safeinstall.errors import SandboxError, UsageError
from tests.support.engines import engine_env, host_node


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    host_node()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "cache"))


def chosen(name):
    return choose(name, host_node(), print).name


def test_auto_takes_the_first_that_works(tmp_path, monkeypatch):
    for name, value in (engine_env("docker") | engine_env("podman")).items():
        monkeypatch.setenv(name, value)
    assert chosen("auto") == "bubblewrap"

    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert chosen("auto") == "docker"

    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")
    assert chosen("auto") == "podman"

    monkeypatch.setenv("CONTAINER_HOST", "ssh://engine.example")
    assert chosen("auto") == "landlock"

    with pytest.raises(SandboxError, match=r"(?s)uid map.*No docker engine.*by ssh.*is weaker.*user namespaces"):
        choose("auto", host_node(), print, is_strict=True)


def test_a_missing_program_is_named_and_none_is_taken_from_a_package(tmp_path, monkeypatch):
    (tmp_path / "node_modules/.bin").mkdir(parents=True)
    (tmp_path / "node_modules/.bin/bwrap").symlink_to(shutil.which("bwrap"))
    monkeypatch.setenv("PATH", f"{tmp_path}/node_modules/.bin:{tmp_path}")

    with pytest.raises(SandboxError, match="apt install bubblewrap"):
        chosen("bubblewrap")
    (tmp_path / "node_modules/.bin/bwrap").rename(tmp_path / "bwrap")
    assert chosen("bubblewrap") == "bubblewrap"


def test_an_unknown_backend_or_system_is_refused(monkeypatch):
    with pytest.raises(UsageError, match="auto, bubblewrap, docker, podman"):
        chosen("none")
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(SandboxError, match="only on Linux"):
        chosen("auto")


def test_a_damaged_filter_is_compiled_again(tmp_path, monkeypatch):
    good = seccomp.filters(root=False)
    [entry] = (tmp_path / "cache/safeinstall/seccomp").iterdir()
    stored = entry.read_bytes()
    entry.write_bytes(stored[:-9] + bytes([stored[-9] ^ 1]) + stored[-8:])
    (tmp_path / "cache").rename(tmp_path / "moved")  # Past this process's own memory of it.
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "moved"))

    assert seccomp.filters(root=False) == good
    assert (tmp_path / "moved/safeinstall/seccomp" / entry.name).read_bytes() == stored


def test_a_node_in_the_home_folder_is_shown_without_its_neighbours(bubblewrap):
    prefix = bubblewrap.root / "home/.local"
    for name in ("bin/tool", "etc/npmrc", "include/node/node.h", "include/uv.h"):
        (prefix / name).parent.mkdir(parents=True, exist_ok=True)
        (prefix / name).touch()
    shutil.copy("/bin/true", prefix / "bin/node")
    bubblewrap.node = replace(bubblewrap.node, path=str(prefix / "bin/node"), headers=str(prefix))
    (bubblewrap.root / "throwaway").mkdir()
    home = Mount(bubblewrap.root / "throwaway", str(prefix.parent), writable=True)
    script = f"cd {prefix}; find . -type f | sort"

    ran = bubblewrap.run(f"node && command -v node; {script}; ls -d /usr/src /usr/*/etc /usr/etc", mounts=[home])

    assert len(bubblewrap.on_host(script).split()) == 5
    assert ran.stdout.split() == [
        f"{prefix}/bin/node",
        "./bin/node",
        "./deps/uv/include/uv.h",
        "./include/node/node.h",
    ]


def test_the_settings_beside_a_node_in_a_package_store_are_blank(bubblewrap):
    prefix = bubblewrap.root / "Cellar/node"
    for name in ("bin/tool", "etc/npmrc"):
        (prefix / name).parent.mkdir(parents=True)
        (prefix / name).write_text(f"{name}\n")
    shutil.copy("/bin/true", prefix / "bin/node")
    bubblewrap.node = replace(bubblewrap.node, path=str(prefix / "bin/node"), headers="")
    script = f"cat {prefix}/bin/tool {prefix}/etc/npmrc"

    assert bubblewrap.on_host(script) == "bin/tool\netc/npmrc\n"
    assert bubblewrap.run(script).stdout == "bin/tool\n"


def test_the_fingerprint_follows_node(tmp_path):
    node = replace(host_node(), path=str(shutil.copy("/bin/true", tmp_path / "node")))
    first = choose("bubblewrap", node, print).fingerprint()
    assert choose("bubblewrap", node, print).fingerprint() == first

    shutil.copy("/bin/echo", node.path)
    assert choose("bubblewrap", node, print).fingerprint() != first
