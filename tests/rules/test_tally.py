"""What the behaviour lock lists of a build's programs, and of hooks."""

from dataclasses import replace

import pytest

from safeinstall.policy.model import Grants
from tests.rules.made_up import APP, DEPENDENCY, HOME, LOADER, OWN, do, judged, run

CONFIGURE = run("/bin/sh", "configure")
MAKE = run("/usr/bin/make")
INSTALLER = replace(DEPENDENCY, grants=Grants(write=(".git/hooks", ".husky", ".githooks", "public", "~/.cache/pkg")))


def through_link(name, program):
    return run(program)._replace(target=f"{OWN}/{name}")


def programs(*events):
    return set(judged(events).behaviour().programs)


@pytest.mark.parametrize(
    "build",
    [
        CONFIGURE,
        MAKE,
        run(f"{OWN}/gcc-setup"),
        run("/bin/sh", "tools/cmake"),
        run("/usr/bin/git", "alias"),
        run("/usr/bin/ldd"),
    ],
)
@pytest.mark.parametrize(("file", "name"), [("python3.11", "python"), ("perl", "perl"), ("whoami", "whoami")])
def test_a_program_is_listed_under_whatever_looks_like_a_build(build, file, name):
    behaviour = judged([build, run(f"/usr/bin/{file}")]).behaviour()
    assert name in behaviour.programs
    assert name in behaviour.indirect_programs
    assert name not in programs(build)


@pytest.mark.parametrize("disguised", [through_link("sh", "/usr/bin/perl"), run(LOADER, "/usr/bin/perl")])
@pytest.mark.parametrize("above", [[], [MAKE]])
def test_a_link_or_the_loader_hides_no_program(above, disguised):
    assert "perl" in programs(*above, disguised)


def test_a_link_that_is_named_like_a_system_tool_is_not_taken_for_it():
    sed = run("/usr/bin/sed")
    assert "sed" not in programs(run("/usr/bin/ldd"), sed)
    assert "sed" in programs(through_link("ldd", "/usr/bin/dash"), sed)


def test_only_the_systems_own_build_tool_excuses_what_recipes_are_made_of():
    sed = run("/usr/bin/sed")
    assert "sed" not in programs(MAKE, CONFIGURE, sed)
    for lookalike in (CONFIGURE, run(f"{OWN}/make"), through_link("make", "/usr/bin/dash")):
        assert "sed" in programs(lookalike, sed)


@pytest.mark.parametrize("build", [CONFIGURE, MAKE])
def test_a_build_is_listed_alike_on_machines_with_other_tools(build):
    def on_machine(*names):
        return programs(build, *(run(f"/usr/bin/{name}") for name in names))

    one = on_machine("dash", "mawk", "python3.11", "perl", "x86_64-linux-gnu-gcc-12", "cc1", "as", "ld.bfd", "file")
    assert one == on_machine("bash", "gawk", "python3.13", "perl", "ccache", "clang-18", "lld")


@pytest.mark.parametrize(
    "hook", [".git/hooks/post-merge", ".husky/pre-push", ".husky/_/h", ".githooks/x", "public/commit-msg"]
)
def test_each_hook_is_listed_by_name(hook):
    path = f"{APP}/{hook}"
    ways = [do("create", path), do("symlink", path), do("chmod", path), do("rename", "/tmp/x", target=path)]
    for way in ways:
        behaviour = judged([way], INSTALLER).behaviour()
        assert hook in behaviour.writes
        assert behaviour.hooks == (hook,)


def test_a_hook_that_came_in_a_folder_is_listed_once_it_is_delivered():
    judge = judged([do("rename", "/tmp/x", target=f"{APP}/.githooks")], INSTALLER)
    assert judge.behaviour().writes == (".githooks",)
    judge.see_delivered([f"{APP}/.githooks/pre-push", f"{OWN}/.husky/pre-push"])
    assert judge.behaviour().writes == (".githooks", ".githooks/pre-push")


def test_temporary_files_backups_removals_and_ordinary_files_are_not_listed_by_name():
    hooks = f"{APP}/.git/hooks"
    events = [
        do("rename", f"{hooks}/pre-commit", target=f"{hooks}/pre-commit.old"),
        do("create", f"{hooks}/tmpXkQp"),
        do("rename", f"{hooks}/tmpXkQp", target=f"{hooks}/pre-commit"),
        do("delete", f"{hooks}/pre-push"),
        do("create", f"{APP}/public/logo.svg"),
        do("create", f"{HOME}/.cache/pkg/.vscode/settings.json"),
    ]
    assert judged(events, INSTALLER).behaviour().hooks == (".git/hooks/pre-commit",)
