"""A program is judged as what it is, on imitations of several distributions' folders of programs."""

import os
from dataclasses import replace

import pytest

from safeinstall.core.sandbox.system_files import ProgramNames
from safeinstall.policy.model import Deny, Grants
from safeinstall.rules.behaviour import Behaviour
from safeinstall.rules.lock import lock_of
from tests.rules.made_up import DEPENDENCY, HOME, LOADER, OWN, PROJECT, do, judged, verdicts

BASIC = ("cat", "ls", "mkdir", "shred", "uname", "whoami")
OTHERS = ("sh", "node", "python3", "perl", "make", "gcc", "cc", "ld", "rm", "cp", "curl", "wget", "nc", "sudo", "gdb")
UUTILS = "/usr/lib/cargo/bin/coreutils"
# Where each has a link in /usr/bin, in place of a file.
LINKS = {
    "plain": {},
    "fedora": {
        "node": "node-22",
        "sh": "bash",
        "python3": "python3.13",
        "perl": "perl5.40.0",
        "cc": "gcc",
        "ld": "../../etc/alternatives/ld",
        "../../etc/alternatives/ld": "../../usr/bin/ld.bfd",
        "wget": "wget2",
        "nc": "ncat",
    },
    "ubuntu": {
        "rm": "gnurm",
        "cp": "gnucp",
        "sh": "dash",
        "nodejs": "node",
        "python3": "python3.14",
        "cc": "gcc",
        "gcc": "gcc-15",
        "gcc-15": "x86_64-linux-gnu-gcc-15",
        "ld": "x86_64-linux-gnu-ld.bfd",
        "curl": "x86_64-linux-gnu-curl",
        "nc": "nc.openbsd",
        "sudo": "sudo-rs",
        **{name: f"../..{UUTILS}/{name}" for name in BASIC},  # Those are hard links to one file.
    },
    "alpine": dict.fromkeys((*BASIC, "sh", "rm", "cp", "wget", "nc"), "busybox"),
    "unheard-of": {"rm": "remover", "curl": "fetcher", "sh": "ksh93", **dict.fromkeys(BASIC, "allinone")},
}


class System:
    """One distribution's programs, as real links and empty files under a folder that stands for `/`."""

    def __init__(self, root, distribution):
        self._root = root.resolve()
        programs = self._root / "usr/bin"
        for folder in ("usr/bin", "etc/alternatives", UUTILS[1:]):
            (self._root / folder).mkdir(parents=True)
        (programs / "coreutils").touch()
        for name in BASIC:
            os.link(programs / "coreutils", f"{self._root}{UUTILS}/{name}")
        for name, text in LINKS[distribution].items():
            (programs / name).symlink_to(text)
        for name in (*BASIC, *OTHERS):
            (programs / name).resolve().touch()
        self._names = ProgramNames([str(programs)])

    def file(self, name):
        return os.path.realpath(f"{self._root}/usr/bin/{name}").removeprefix(str(self._root))

    def run(self, name, *args, asked=None, called=None):
        asked = asked or f"/usr/bin/{name}"
        return do("exec", self.file(name), target=asked, args=(called or asked, *args), cwd=OWN)

    def run_file(self, name, *args):
        """As a script does that has resolved the name, or was told the file by `process.execPath`."""
        return self.run(name, *args, asked=self.file(name))

    def facts(self, base=DEPENDENCY, **fields):
        return replace(base, system_names=lambda file: self._names.of(f"{self._root}{file}"), **fields)


@pytest.fixture(params=LINKS)
def system(request, tmp_path):
    return System(tmp_path, request.param)


def build(system):
    return [
        system.run("node", "setup.js"),
        system.run_file("node", "child.js"),
        system.run("rm", "-r", "build"),
        system.run("python3", "generate.py"),
        system.run("perl", "generate.pl"),
        system.run("gcc", "-E")._replace(pid=3),  # The rest start one another.
        system.run("make"),
        *(system.run(name) for name in ("sh", "mkdir", "cc", "cp", "whoami", "perl", "ld")),
        do("create", f"{OWN}/conftest"),
        do("exec", f"{OWN}/conftest", target=f"{OWN}/conftest"),
    ]


def test_a_build_passes_and_is_locked_alike_everywhere(system):
    assert verdicts(build(system), system.facts()) == ""
    listed = judged(build(system), system.facts()).behaviour().programs
    assert listed == ("<generated>", "gcc", "make", "node", "perl", "python", "rm", "sh", "whoami")


@pytest.mark.parametrize(("distribution", "name"), [("fedora", "node"), ("ubuntu", "rm")])
def test_only_the_systems_link_makes_such_a_file_ordinary(tmp_path, distribution, name):
    system = System(tmp_path, distribution)
    assert verdicts([system.run_file(name)], system.facts()) == ""
    assert verdicts([system.run_file(name)]) == "hold program"


@pytest.mark.parametrize("name", ["curl", "wget", "nc", "gdb", "shred"])
def test_an_unusual_program_is_held_and_granted_by_its_usual_name(system, name):
    [finding] = judged([system.run(name)], system.facts()).findings(succeeded=True, kept_files=True)
    assert (finding.rule, finding.grant.value) == ("program", name)
    granted = system.facts(grants=Grants(exec=(name,)))
    assert verdicts([system.run(name)], granted) == ""
    assert verdicts([system.run("sudo")], granted) == "block decoy-program"


def test_a_renamed_program_keeps_its_restrictions(system):
    assert verdicts([system.run_file("curl")], system.facts(PROJECT)) == "hold program"
    assert verdicts([system.run_file("sudo")], system.facts(PROJECT)) == "block decoy-program"
    assert verdicts([system.run_file("gdb")], system.facts(PROJECT)) == ""
    denying = system.facts(deny=Deny(exec=("node",)))
    assert verdicts([system.run_file("node")], denying) == "block denied"
    assert verdicts([system.run("ls")], denying) == ""


@pytest.mark.parametrize(("name", "inline"), [("node", "-e"), ("sh", "-c"), ("python3", "-c")])
def test_an_interpreter_runs_the_file_that_it_is_given(system, name, inline):
    dropped = do("create", "/tmp/x")
    assert verdicts([dropped, system.run(name, "/tmp/x")], system.facts()) == "hold dropped-program"
    assert verdicts([dropped, system.run(name, inline, "/tmp/x")], system.facts()) == ""


def test_the_interpreter_that_env_starts_is_judged_as_itself(system):
    gyp = "/usr/lib/node_modules_22/npm/node-gyp-bin/node-gyp"
    script = do("exec", gyp, target=gyp, args=("node-gyp",))
    assert verdicts([script, system.run("sh", gyp)], system.facts()) == ""
    assert verdicts([script, system.run("ruby", gyp)], system.facts()) == "hold program"
    assert judged([script, system.run("node", gyp)], system.facts()).behaviour().programs == ("node-gyp", "sh")


@pytest.mark.parametrize("link", [f"{OWN}/%s", "/tmp/%s", "/usr/bin/X11/../../tmp/%s", "/srv/granted/%s"])
@pytest.mark.parametrize("name", ["node", "rm", "protoc"])
def test_a_scripts_own_link_gains_nothing_from_its_name(system, link, name):
    facts = system.facts(grants=Grants(exec=("protoc", "/tmp/*"), write=("/srv/granted",)))
    events = [system.run("gdb", asked=link % name)]
    [finding] = judged(events, facts).findings(succeeded=True, kept_files=True)
    assert (finding.rule, finding.grant.value) == ("program", "gdb")
    assert verdicts(events, system.facts(grants=Grants(exec=("gdb",)))) == ""


def test_a_scripts_own_copy_gains_nothing_from_its_name(system):
    copy = [do("create", "/tmp/rm"), do("exec", "/tmp/rm", target="/tmp/rm")]
    assert verdicts(copy, system.facts()) == "hold dropped-program"
    assert verdicts([system.run("rm")], system.facts()) == ""


def test_only_the_real_linker_and_the_real_curl_are_excused(system):
    made = [do("create", "/tmp/probe"), do("exec", "/tmp/probe", target="/tmp/probe")]
    loader = do("exec", LOADER, target="/usr/bin/ld.so", args=("ld.so", "/usr/bin/cp"))
    assert verdicts([system.run("ld"), *made], system.facts()) == ""
    for impostor in (system.run("node", asked=f"{OWN}/ld"), loader):
        assert verdicts([impostor, *made], system.facts()) == "hold dropped-program"

    facts = system.facts(grants=Grants(exec=("curl",)))
    logins = do("read", f"{HOME}/.netrc")
    assert verdicts([system.run_file("curl"), logins], facts) == ""
    assert verdicts([system.run("node", asked=f"{OWN}/curl"), logins], facts) == "block decoy-read"


@pytest.mark.parametrize("distribution", ["alpine", "ubuntu", "unheard-of"])
def test_a_multi_call_binary_is_the_program_that_it_is_told_to_be(tmp_path, distribution):
    system = System(tmp_path, distribution)
    facts = system.facts(grants=Grants(exec=("ls",)))
    assert verdicts([system.run("cat"), system.run("ls", called="-cat")], facts) == ""
    for disguised in (
        system.run("ls", called="shred"),
        system.run("shred", called="ls"),
        system.run("ls", called="x86_64-linux-shred"),
        system.run("ls", "shred", called="coreutils"),
        do("exec", LOADER, target=LOADER, args=(LOADER, "--argv0", "shred", system.file("ls"))),
    ):
        assert verdicts([disguised], facts) == "hold program"


def test_busybox_is_judged_by_the_program_that_follows_it(tmp_path):
    system = System(tmp_path, "alpine")
    assert verdicts([system.run("busybox", "rm", "x")], system.facts()) == ""
    assert verdicts([system.run("busybox", "wget")], system.facts(PROJECT)) == "hold program"
    assert verdicts([system.run("busybox", "telnet")], system.facts(PROJECT)) == "hold program"  # It has no link.
    assert verdicts([system.run("busybox", "sh", "/tmp/x")], system.facts()) == "hold dropped-program"
    assert verdicts([system.run("ls")], system.facts(deny=Deny(exec=("wget",)))) == ""


@pytest.mark.parametrize("loader", ["/lib/ld-musl-x86_64.so.1", "/usr/lib64/ld-2.28.so"])
def test_ldd_may_use_the_loader_under_any_c_librarys_name(loader):
    ldd = do("exec", "/usr/bin/ldd", target="/usr/bin/ldd")
    by_loader = do("exec", loader, target=loader, args=(loader, "/usr/bin/gdb"))
    assert verdicts([ldd, by_loader]) == ""
    assert verdicts([by_loader]) == "hold program"


def test_a_grant_and_a_lock_that_name_the_distributions_file_still_work(tmp_path):
    system = System(tmp_path, "ubuntu")
    assert verdicts([system.run("nc")], system.facts(grants=Grants(exec=("nc.openbsd",)))) == ""

    def check(locked, event):
        lock = lock_of([(DEPENDENCY.package, "install", "x", Behaviour(programs=locked))])
        return lock.check(DEPENDENCY.package, "install", "x", judged([event], system.facts()).behaviour())

    assert check(("gnurm", "sh"), system.run_file("rm")) is None
    assert check(("rm", "sh"), system.run_file("rm")) is None
    assert check(("gnucp", "sh"), system.run_file("rm")).message.endswith("+ program rm")
    assert check(("sh",), system.run("rm", asked="/usr/bin/X11/../../tmp/sh")).message.endswith("+ program rm")
