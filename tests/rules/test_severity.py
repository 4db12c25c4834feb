"""No finding hides a more severe one, and no verdict depends on how a message or a path is spelled."""

from dataclasses import replace

import pytest

from safeinstall.policy.findings import Finding
from safeinstall.policy.model import Deny, Grants
from safeinstall.policy.places import Places
from safeinstall.trace.events import Event
from tests.rules.made_up import (
    APP,
    DEPENDENCY,
    HOME,
    LINK,
    MODULES,
    NPM,
    NVM,
    PROJECT,
    TOKEN,
    do,
    judged,
    lookup,
    run,
    verdicts,
)


def messages(judge):
    return [finding.message for finding in judge.findings(succeeded=True, kept_files=True)]


@pytest.mark.parametrize("folder", ["ptrace", "another-name"])
def test_a_forbidden_call_blocks_whatever_folder_is_written(folder):
    write = do("create", f"{APP}/{folder}/inner/file")
    assert verdicts([write]) == "hold stray-write"
    assert verdicts([do("forbidden", target="ptrace"), write]) == "block forbidden-call and hold stray-write"


def test_a_folder_is_reported_by_what_is_written_in_it():
    folder = do("mkdir", f"{APP}/public")
    assert messages(judged([folder])) == ["made public, outside its own folder"]
    for file in ("public/worker.js", "public/inner/worker.js"):
        assert messages(judged([folder, do("create", f"{APP}/{file}")])) == [f"wrote {file}, outside its own folder"]


def test_a_block_for_making_a_folder_outlasts_a_hold_inside_it():
    folder = do("mkdir", f"{MODULES}/@stranger", "EROFS")
    inside = do("create", f"{MODULES}/@stranger/.state", "EROFS")
    assert verdicts([inside]) == "hold stray-write"
    assert verdicts([folder, inside]) == "block other-package and hold stray-write"


@pytest.mark.parametrize("message", ["made a mess", "left a mess"])
def test_an_added_finding_stands_however_it_is_worded(message):
    judge = judged([do("create", f"{APP}/public/inner/file")])
    judge.add(Finding("limit", "hold", message, subject="public"))
    judge.add(Finding("limit", "hold", "said so again", subject="public"))
    assert messages(judge) == ["wrote public/inner/file, outside its own folder", message]


def test_a_finding_from_the_files_merges_with_the_traces():
    judge = judged([do("create", f"{APP}/.github/workflows/x.yml")], PROJECT)
    from_trace = messages(judge)
    judge.add(Finding("persistence", "hold", "the same", subject=".github/workflows"))
    judge.add(Finding("persistence", "hold", "another", subject=".vscode"))
    assert messages(judge) == [*from_trace, "another"]


@pytest.mark.parametrize(
    ("command", "block"),
    [
        (["/usr/bin/gh"], "block decoy-program"),
        ([NPM, "publish"], "block npm-account"),
        ([NPM, "install", "-g"], "block global-install"),
    ],
)
def test_a_hold_for_a_leaked_secret_does_not_hide_a_block(command, block):
    assert verdicts([run("/usr/bin/echo", TOKEN)], PROJECT) == "hold decoy-leak"
    assert verdicts([run(*command, TOKEN)], PROJECT) == block


def test_a_hold_for_a_nested_install_does_not_hide_a_denied_program():
    events = [run(NPM, "install")]
    assert verdicts(events) == "hold nested-install"
    assert verdicts(events, replace(DEPENDENCY, deny=Deny(exec=("npm*",)))) == "block denied"


def test_a_hold_for_an_interpreter_does_not_hide_a_block_for_its_script():
    assert verdicts([run("/usr/bin/ruby", "build.rb")]) == "hold program"
    assert verdicts([run("/usr/bin/ruby", "/usr/bin/heroku")]) == "block decoy-program"


def test_a_flood_of_warnings_cannot_crowd_out_a_lost_download():
    facts = replace(DEPENDENCY, grants=Grants(hosts=("cdn.example",)), is_hidden=lambda path: True)
    flood = [do("stat", f"{HOME}/file-{number}", "ENOENT") for number in range(150)]
    download = [Event("relay", 0, host="cdn.example", port=443), do("create", f"{HOME}/.cache/pkg/binary")]

    def holds(events):
        findings = judged(events, facts).findings(succeeded=True, kept_files=False)
        return [finding.subject for finding in findings if finding.action == "hold"]

    assert holds(flood) == []
    assert holds([*flood, *download]) == ["~/.cache/pkg"]


def test_a_fetchers_excuse_does_not_cover_a_socket_that_is_spelled_like_its_host():
    fetch = [run(f"{MODULES}/prebuild-install/bin.js"), *lookup("/srv/db.sock")]
    assert verdicts([*fetch, *LINK]) == "warn network"
    assert verdicts([*fetch, do("connect", "/srv/db.sock", "ENOENT"), *LINK]) == "hold network"


def test_one_programs_habit_does_not_excuse_anothers_read():
    read = do("read", f"{HOME}/.netrc")
    facts = replace(DEPENDENCY, grants=Grants(exec=("curl",)))
    by_curl = [run("/usr/bin/curl"), read]
    by_node = [run("/bin/sh"), run(f"{NVM}/bin/node", "-r", "./own.js", "/usr/bin/curl"), read]
    assert verdicts(by_curl, facts) == ""
    assert verdicts([*by_curl, *by_node], facts) == "block decoy-read"


def test_a_project_folder_named_tilde_is_not_the_home():
    facts = replace(DEPENDENCY, is_hidden=lambda path: True)
    assert verdicts([do("read", f"{HOME}/.toolrc", "ENOENT")], facts) == "warn hidden-file"
    assert verdicts([do("read", f"{APP}/~/.toolrc", "ENOENT")], facts) == "hold hidden-file"


def test_a_project_in_a_dot_folder_is_not_a_tools_settings():
    app = f"{HOME}/.work/app"
    facts = replace(DEPENDENCY, places=Places(app, HOME), is_hidden=lambda path: True)
    assert verdicts([do("read", f"{HOME}/.work/notes", "ENOENT")], facts) == "warn hidden-file"
    assert verdicts([do("read", f"{app}/notes", "ENOENT")], facts) == "hold hidden-file"


def test_a_temporary_file_does_not_erase_a_lasting_one_of_the_same_spelling():
    temporary, lasting = f"{HOME}/.cache/pkg-1111", f"{HOME}/.cache/pkg-2222"
    assert judged([do("create", temporary), do("delete", temporary)]).behaviour().writes == ()
    events = [do("create", temporary), do("create", lasting), do("delete", temporary)]
    assert judged(events).behaviour().writes == ("~/.cache/pkg-<id>",)
