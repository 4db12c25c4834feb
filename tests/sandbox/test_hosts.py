"""Imitations of other machines: what is shown of them, how their files are told apart, and the advice for them."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from safeinstall.core.sandbox import bubblewrap, image_probe, system
from safeinstall.core.sandbox.bubblewrap_obstacles import APPARMOR_COPY, apparmor_commands, find_obstacles, remedy
from safeinstall.core.sandbox.system_files import ProgramNames, content_mark
from safeinstall.dirs import shipped
from safeinstall.errors import SandboxError
from tests.support.engines import host_node
from tests.support.tools import CHECKOUT

RESTRICTION = "proc/sys/kernel/apparmor_restrict_unprivileged_userns"
STOCK_PROFILE = "etc/apparmor.d/bwrap-userns-restrict"


def write(path, text="", mode=0o755):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


# Programs and files


def test_a_host_and_an_image_give_a_file_the_same_names(tmp_path):
    node = write(tmp_path / "lib/node-22")
    folder = write(tmp_path / "bin/other").parent
    (folder / "node").symlink_to(node)
    (folder / "nodejs").hardlink_to(node)
    (folder / "dangling").symlink_to("absent")
    (folder / "loop").symlink_to("loop")
    folders = [str(tmp_path / "absent"), str(folder)]

    assert ProgramNames(folders).of(str(node)) == {"node", "nodejs"}
    assert image_probe.program_names(folders)[str(node.resolve())] == ["node", "nodejs"]
    assert ProgramNames(folders).of(shutil.copy(node, tmp_path / "copy")) == set()


def test_on_nixos_scripts_get_the_users_tools_from_the_store(tmp_path, monkeypatch):
    store = tmp_path.resolve() / "nix/store"
    profile = write(store / "system-path/bin/mkdir").parent
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/sh").symlink_to(write(store / "bash/bin/sh"))
    (tmp_path / "current-system").symlink_to(profile.parent)
    users_own = write(tmp_path / "home/bin/tool").parent
    monkeypatch.setattr(system, "STANDARD_PATH", (str(tmp_path / "bin"),))
    node = host_node()
    monkeypatch.setenv("PATH", f"{users_own}:{tmp_path}/current-system/bin")

    nixos = system.survey(node, None)
    assert str(profile) in nixos.search_path
    assert str(users_own) not in nixos.search_path
    assert str(store) in [mount.target for mount in nixos.mounts]

    write(tmp_path / "bin/mkdir")  # Now it is another distribution, which has Nix as well.
    assert str(profile) not in system.survey(node, None).search_path


def test_a_files_mark_follows_its_content_and_mode_but_not_its_time(tmp_path):
    file = write(tmp_path / "header.h", "x" * 1_000_000 + "1")
    first = content_mark(str(file))
    os.utime(file, (1, 1))
    assert content_mark(str(file)) == first

    write(file, "x" * 1_000_000 + "2")
    os.utime(file, (1, 1))
    second = content_mark(str(file))
    file.chmod(0o644)
    assert len({first, second, content_mark(str(file))}) == 3


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_large_program_that_is_built_otherwise_gets_another_mark(tmp_path, build_id):
    def built(last_byte):
        source = f"char table[1000000] = {{[999999] = {last_byte}}}; int main(void) {{ return 0; }}"
        command = ["cc", "-xc", "-", f"-Wl,--build-id={build_id}", "-o", tmp_path / "program"]
        subprocess.run(command, input=source, text=True, check=True)
        return content_mark(str(tmp_path / "program"))

    assert built(1) == built(1) != built(2)


def test_the_fingerprint_is_the_same_for_a_node_that_is_unpacked_again(tmp_path):
    node = replace(host_node(), path=str(shutil.copy("/bin/true", tmp_path / "node")))
    first = bubblewrap.Bubblewrap(node).fingerprint()
    os.utime(node.path, (1, 1))
    assert bubblewrap.Bubblewrap(node).fingerprint() == first


# What stops bubblewrap


def advice(root, files):
    for name, text in files.items():
        write(root / name, text)
    return remedy("/usr/bin/bwrap", find_obstacles(root))


@pytest.mark.parametrize(
    "files", [{RESTRICTION: "1\n"}, {RESTRICTION: "1\n", STOCK_PROFILE: ""}, {RESTRICTION: "0\n", STOCK_PROFILE: ""}]
)
def test_the_apparmor_advice_leaves_the_systems_bubblewrap_and_its_profile_alone(tmp_path, files):
    assert "AppArmor" not in advice(tmp_path, {RESTRICTION: "0\n"})
    text = advice(tmp_path, files)
    assert f"install -D /usr/bin/bwrap {APPARMOR_COPY}" in text
    assert f"profile safeinstall-bwrap {APPARMOR_COPY} flags=(unconfined)" in text
    assert text.count("/usr/bin/bwrap") == 1


def test_the_docs_give_the_same_apparmor_commands():
    assert "\n".join(apparmor_commands("/usr/bin/bwrap")) in (CHECKOUT / "docs/sandboxes.md").read_text()


def test_the_copy_with_a_profile_is_used_while_it_is_up_to_date(tmp_path, monkeypatch):
    by_path = f'#!/bin/sh\ncase $0 in */copy/*) exec {shutil.which("bwrap")} "$@";; esac; echo refused >&2; exit 1\n'
    node = host_node()
    installed = write(tmp_path / "bin/bwrap", by_path)
    monkeypatch.setenv("PATH", str(installed.parent))
    monkeypatch.setattr(bubblewrap, "APPARMOR_COPY", str(tmp_path / "copy/bwrap"))
    with pytest.raises(SandboxError, match="refused"):
        bubblewrap.Bubblewrap(node)

    write(tmp_path / "copy/bwrap", by_path)
    assert bubblewrap.Bubblewrap(node).name == "bubblewrap"

    write(installed, f"{by_path}# An upgrade.\n")
    with pytest.raises(SandboxError, match="refused"):
        bubblewrap.Bubblewrap(node)


def test_a_container_is_told_of_its_own_settings_and_not_of_its_hosts(tmp_path):
    mounts = "1 0 0:1 / /proc rw - proc proc rw\n2 1 0:2 / /proc/sys/fs/binfmt_misc rw - autofs systemd-1 rw\n"
    assert "/proc" not in advice(tmp_path, {"proc/self/mountinfo": mounts})

    mounts += "3 1 0:3 /null /proc/kcore rw - tmpfs tmpfs rw\n"
    text = advice(tmp_path, {"proc/self/mountinfo": mounts, "proc/self/status": "Seccomp:\t2\n", RESTRICTION: "1"})
    assert "masked here, such as /proc/kcore" in text
    assert "seccomp filter" in text
    assert "systempaths=unconfined" in text
    assert "apparmor_parser" not in text


def test_the_probe_notices_a_masked_proc():
    choose = (
        "from safeinstall.core.sandbox.bubblewrap import Bubblewrap; from safeinstall.core.sandbox.spec import Node;"
        f"Bubblewrap({host_node()!r})"
    )

    def probe(*masks):
        command = ["bwrap", "--dev-bind", "/", "/", *masks, sys.executable, "-c", choose]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    assert probe().returncode == 0
    refused = probe("--ro-bind", os.devnull, "/proc/loadavg")
    assert "Parts of /proc are masked here, such as /proc/loadavg" in refused.stderr


# The image


@pytest.mark.parametrize(
    ("release", "sources"),
    [
        ("bullseye", "deb http://archive.debian.org/debian bullseye main\n"),
        ("bookworm", None),
    ],
)
def test_a_base_of_debian_11_gets_what_it_lacks_from_the_archive(tmp_path, release, sources):
    original = (
        f"deb http://deb.debian.org/debian {release} main\n"
        f"deb http://deb.debian.org/debian-security {release}-security main\n"
        f"deb http://deb.debian.org/debian {release}-updates main\n"
    )
    write(tmp_path / "etc/apt/sources.list", original)
    write(tmp_path / "etc/os-release", f"VERSION_CODENAME={release}\n")
    write(tmp_path / "bin/apt-get", f"#!/bin/sh\necho $1 >> {tmp_path}/asked\n")
    for tool in ("grep", "sed"):
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))
    write(tmp_path / "bin/rm", "#!/bin/sh\n")
    step = shipped("Containerfile").read_text().partition("\nRUN ")[2].replace(" /etc/", f" {tmp_path}/etc/")

    subprocess.run(["/bin/sh", "-c", step], env={"PATH": str(tmp_path / "bin")}, check=True)

    assert Path(tmp_path, "asked").read_text().split() == ["update", "install"]
    assert Path(tmp_path, "etc/apt/sources.list").read_text() == (sources or original)
