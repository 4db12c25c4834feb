"""What a script is said to have lost to the sandbox, from made-up events and made-up files."""

from dataclasses import replace

import pytest

from safeinstall.policy.findings import Finding, Grant
from safeinstall.policy.model import Grants
from safeinstall.policy.places import Places
from safeinstall.rules.facts import SourceText
from safeinstall.rules.mentions import is_set_by, named_in_code, named_in_output
from safeinstall.trace.events import Event
from tests.rules.made_up import APP, DEPENDENCY, HOME, MODULES, NPM, OWN, PROJECT, do, judged, lookup, verdicts

TOP = f"{HOME}/code"
WITHHELD = {"API_URL": False, "PORT": False, "VITE_KEY": False, "DEPLOY_TOKEN": True, "GITHUB_TOKEN": True}


def start(*argv, cwd=APP):
    return do("exec", argv[0], target=argv[0], args=argv, cwd=cwd)


def node(script):
    return start("/usr/bin/node", script)


def findings(facts, events=(), *, complaint=None):
    judge = judged(events, facts)
    judge.see_end(complaint)
    return judge.findings(succeeded=complaint is None, kept_files=True)


def advice(facts, events=(), *, complaint=None):
    """Return the value of each finding's grant, by its subject."""
    found = findings(facts, events, complaint=complaint)
    return {finding.subject: finding.grant and finding.grant.value for finding in found}


# Variables


def with_sources(facts, files=None, *, command="run", scripts=(), planted=False):
    """`files` are by their paths in the script's folder. `planted` ones are not on the user's disk."""
    texts = {}
    for name, text in (files or {}).items():
        texts[f"{facts.folder}/{name}"] = SourceText(text, facts.is_project and not planted)
    return replace(
        facts,
        command=command,
        is_projects_command=facts.is_project,
        withheld_variables=WITHHELD,
        source_text=texts.get,
        manifest_commands=lambda _: [SourceText(text, facts.is_project) for text in scripts],
    )


@pytest.mark.parametrize(
    "code",
    [
        "echo $PORT",
        'echo "${PORT:-80}"',
        "run --port $(PORT)",
        "printenv PORT",
        "process.env.PORT",
        "process.env?.PORT",
        "process.env['PORT']",
        'node -p "process.env[\\"PORT\\"]"',
        "const { PORT = 1, other } = process.env",
        "os.environ.get('PORT')",
        'os.getenv("PORT")',
        "$ENV{PORT}",
    ],
)
def test_each_way_to_read_a_variable_is_found(code):
    assert named_in_code(code, WITHHELD) == {"PORT"}


@pytest.mark.parametrize(
    "code", ["const PORT = 1; process.env.X", "echo $PORTS $MY_API_URL", "// process.env.API_URL", "const API_URL = 1"]
)
def test_a_mere_word_is_no_variable(code):
    assert named_in_code(code, WITHHELD) == set()


def test_a_distinctive_name_counts_wherever_the_environment_is_used():
    assert named_in_code("for (const name of ['API_URL', 'PORT']) process.env[name]", WITHHELD) == {"API_URL"}


def test_a_plain_word_in_the_output_counts_only_in_a_complaint():
    assert named_in_output("listening on PORT 80\nbad API_URL", WITHHELD) == {"API_URL"}
    assert named_in_output("PORT is not set", WITHHELD) == {"PORT"}


@pytest.mark.parametrize(
    ("command", "is_set"),
    [
        ("PORT=1 node a.js", True),
        ("a && cross-env B=2 PORT=1 node a.js", True),
        ("PORT=${PORT:-1} node a.js", False),
        ("echo PORT=1 > a; node a.js", False),
        ('test -n "$PORT" || PORT=1', False),
    ],
)
def test_a_variable_that_the_command_sets_is_not_the_users(command, is_set):
    assert is_set_by(command, "PORT") is is_set
    facts = with_sources(PROJECT, {"a.js": "process.env.PORT"}, command=command)
    assert advice(facts, [node("a.js")]) == ({} if is_set else {"PORT": "PORT"})


def test_the_command_nested_commands_and_loaded_files_are_searched():
    files = {"a.js": "require('./lib/b')", "lib/b.js": "process.env.DEPLOY_TOKEN", "unused.js": "process.env.VITE_KEY"}
    facts = with_sources(PROJECT, files, command="echo $PORT", scripts=["echo $API_URL", "echo $GITHUB_TOKEN"])
    events = [
        start(NPM, "run", "x"),
        start("/bin/sh", "-c", "echo $API_URL"),
        node("a.js"),
        do("read", f"{APP}/lib/b.js"),
    ]
    assert advice(facts, events) == {name: name for name in ("PORT", "API_URL", "DEPLOY_TOKEN")}


@pytest.mark.parametrize("program", [f"{MODULES}/typescript/bin/tsc", "/usr/bin/cp"])
def test_in_a_file_that_is_not_run_only_what_is_inlined_or_failed_for_counts(program):
    facts = with_sources(PROJECT, {"a.ts": "process.env.DEPLOY_TOKEN + import.meta.env.VITE_KEY"})
    events = [start(program), do("read", f"{APP}/a.ts")]
    assert set(advice(facts, events)) == {"VITE_KEY"}
    assert advice(facts, events, complaint="no DEPLOY_TOKEN")["DEPLOY_TOKEN"] == "DEPLOY_TOKEN"


def test_a_tools_configuration_counts_as_run():
    facts = with_sources(PROJECT, {"vite.config.js": "process.env.API_URL"})
    assert set(advice(facts, [start(f"{MODULES}/vite/bin.js"), do("read", f"{APP}/vite.config.js")])) == {"API_URL"}


def test_a_dependency_is_offered_an_ordinary_variable_and_no_secret():
    facts = with_sources(DEPENDENCY, {"a.js": "env.API_URL + env.DEPLOY_TOKEN + env.GITHUB_TOKEN"})
    events = [node(f"{OWN}/a.js")]
    assert advice(facts, events) == {"API_URL": "API_URL", "DEPLOY_TOKEN": None}
    assert advice(facts, events, complaint="set GITHUB_TOKEN")["GITHUB_TOKEN"] is None


def test_a_dependency_cannot_ask_for_a_secret_through_the_projects_script():
    complaint = "DEPLOY_TOKEN is missing"
    facts = with_sources(PROJECT)
    assert advice(facts, [node("a.js")], complaint=complaint) == {"DEPLOY_TOKEN": "DEPLOY_TOKEN"}
    assert advice(facts, [node("a.js"), do("read", f"{OWN}/index.js")], complaint=complaint) == {"DEPLOY_TOKEN": None}
    assert advice(facts, [start(f"{OWN}/bin.js"), start("/bin/sh", "-c", "echo $DEPLOY_TOKEN")]) == {}
    planted = with_sources(PROJECT, {"a.js": "process.env.DEPLOY_TOKEN"}, planted=True)
    assert advice(planted, [node("a.js")]) == {"DEPLOY_TOKEN": None}


def test_a_hold_for_a_decoy_asks_for_the_variable_that_the_project_names():
    leak = Finding("decoy-leak", "hold", "wrote a made-up secret", subject="out", grant=Grant("trust", "contents"))
    for command, grant in (("echo $GITHUB_TOKEN > out", Grant("env", "GITHUB_TOKEN")), ("env > out", leak.grant)):
        judge = judged([], with_sources(PROJECT, command=command))
        judge.add(leak)
        judge.see_end(None)
        assert judge.findings(succeeded=True, kept_files=True)[0].grant == grant


def test_a_variable_holds_only_a_script_that_is_held_anyway_and_failed_for_it():
    facts = with_sources(PROJECT, command="fetch $API_URL $PORT")

    def holds(events):
        return {each.subject for each in findings(facts, events, complaint="bad API_URL") if each.action == "hold"}

    assert holds([]) == set()
    assert holds(lookup("files.example")) == {"files.example", "API_URL"}


# Files


def in_repository(facts, *names, secret_folders=(), top=TOP):
    """The project is `app` in a repository that also has these files, and their folders."""
    paths = {f"{top}/{name}" for name in names}

    def exists(path):
        return any(f"{each}/".startswith(f"{path}/") for each in paths)

    folder = facts.folder.replace(TOP, top)
    return replace(
        facts,
        folder=folder,
        places=replace(facts.places, project=f"{top}/app", git=f"{top}/.git", top=top),
        exists=exists,
        is_hidden=exists,
        is_harmless=lambda path: path.removeprefix(f"{top}/") not in secret_folders,
        harmless_entries=lambda _: [f"{top}/app", *sorted(paths)],
    )


def missing(path, op="stat"):
    return do(op, path, "ENOENT")


@pytest.mark.parametrize("top", [TOP, "/tmp/repo", "/srv/repo"])
@pytest.mark.parametrize("name", ["package.json", "deep/schema.json"])
def test_a_file_beside_the_project_is_named_with_its_folder(name, top):
    facts = in_repository(PROJECT, f"shared/{name}", top=top)
    assert advice(facts, [missing(f"{top}/shared/{name}")]) == {f"../shared/{name}": "../shared"}
    assert advice(facts, [missing(f"{top}/shared/absent")]) == {}


def test_the_grant_is_no_wider_than_is_harmless_and_never_widened_for_a_dependency():
    events = [missing(f"{TOP}/server/api/a.json")]
    with_secret = in_repository(PROJECT, "server/api/a.json", secret_folders=["server"])
    assert list(advice(with_secret, events).values()) == ["../server/api"]
    assert list(advice(in_repository(DEPENDENCY, "server/api/a.json"), events).values()) == ["../server/api/a.json"]


def test_a_manifest_above_the_project_is_named_unless_a_tool_only_tried_it():
    facts = in_repository(PROJECT, "package.json")
    look = missing(f"{TOP}/package.json")
    assert set(advice(facts, [node("a.js"), look])) == {"../package.json"}
    for tool in (NPM, f"{OWN}/bin.js"):
        assert advice(facts, [start(tool), look]) == {}
        assert advice(facts, [start(tool), look], complaint="something else") == {}
        assert set(advice(facts, [start(tool), look], complaint="Cannot find '../package.json'")) == {"../package.json"}


def test_modules_above_the_project_are_named_if_they_have_what_was_wanted():
    facts = in_repository(PROJECT, "node_modules/left/index.js")
    look = missing(f"{TOP}/node_modules")
    assert advice(facts, [missing(f"{MODULES}/other"), look]) == {}
    assert set(advice(facts, [missing(f"{MODULES}/left"), look])) == {"../node_modules"}
    assert set(advice(facts, [look], complaint="Cannot find module 'left'")) == {"../node_modules"}


def test_listing_the_folder_above_is_named_if_the_projects_own_code_did_it():
    facts = in_repository(PROJECT, "shared")
    assert set(advice(facts, [start("/usr/bin/ls"), do("list", TOP)])) == {"../shared"}
    assert advice(facts, [start(f"{OWN}/bundler"), do("list", TOP)]) == {}


def test_asking_git_for_the_users_name_is_named():
    facts = replace(PROJECT, exists=lambda _: True)
    look = missing(f"{HOME}/.gitconfig")
    assert set(advice(facts, [start("/usr/bin/git", "config", "user.name"), look])) == {"~/.gitconfig"}
    assert advice(facts, [start("/usr/bin/git", "status"), look]) == {}


@pytest.mark.parametrize("op", ["read", "stat"])
def test_a_file_in_a_secret_folder_is_named_with_that_folder(op):
    events = [missing(f"{APP}/infra/.aws/credentials", op)]
    assert advice(replace(PROJECT, secret_folder=lambda _: f"{APP}/infra/.aws"), events) == {"infra/.aws": "infra/.aws"}
    assert advice(PROJECT, events) == {}


# Obstacles

MOVE = do("rename", "/tmp/a", "EXDEV", target=f"{OWN}/a")


def obstacles(events, complaint=None, facts=DEPENDENCY):
    found = [each for each in findings(facts, events, complaint=complaint) if each.rule == "sandbox-obstacle"]
    assert all(each.remedy and each.action == "warn" for each in found)
    return " ".join(each.message for each in found)


def test_a_move_between_mounts_is_explained_unless_the_script_copied_instead():
    assert "EXDEV" in obstacles([MOVE])
    assert obstacles([MOVE, do("create", f"{OWN}/a")], complaint="failed for another reason") == ""


@pytest.mark.parametrize(
    ("event", "complaint", "explanation"),
    [
        (do("mkdir", f"{MODULES}/.cache", "EROFS"), "EROFS: read-only file system", "read-only mount"),
        (do("write", "/dev/tty", "ENOENT"), "cannot open /dev/tty", "no terminal"),
        (do("read", "/dev/fuse", "ENOENT"), "cannot open /dev/fuse", "lacks that device"),
        (do("connect", "/tmp/db.sock", "ENOENT"), "connect ENOENT /tmp/db.sock", "sockets of your machine"),
    ],
)
def test_a_failure_is_ours_only_if_the_script_complains_of_it(event, complaint, explanation):
    facts = replace(DEPENDENCY, exists=lambda _: True)
    assert explanation in obstacles([event], complaint, facts)
    assert obstacles([event], "syntax error", facts) == ""
    assert obstacles([event], None, facts) == ""


def test_a_silent_failure_on_a_mount_is_explained():
    assert "mount point" in obstacles([do("delete", f"{OWN}/node_modules", "EBUSY")], "")
    refused = do("mkdir", f"{MODULES}/.cache", "EROFS")
    assert "read-only" in obstacles([refused, Event("exit", 2, "1")], "")
    assert obstacles([refused, Event("exit", 2)], "") == ""


def test_a_failure_after_being_kept_offline_is_explained():
    offline = replace(DEPENDENCY, grants=Grants(offline=True))
    assert "files.example" in obstacles(lookup("files.example"), "", offline)
    assert obstacles(lookup("files.example"), None, offline) == ""


@pytest.mark.parametrize("top", ["/tmp/repo", "/opt/repo", "/usr/src/repo", f"{HOME}/repo"])
def test_a_write_beside_the_project_holds_wherever_the_repository_lies(top):
    facts = replace(PROJECT, folder=f"{top}/app", places=Places(f"{top}/app", HOME, f"{top}/.git", top=top))
    assert verdicts([do("create", f"{top}/shared/made", "ENOENT")], facts) == "hold stray-write"
    assert verdicts([do("create", "/tmp/made")], facts) == ""


@pytest.mark.parametrize(
    ("results", "complaint", "is_told"),
    [(["EAI_AGAIN"], "reset", True), (["EAI_AGAIN"], None, True), (["ok", "ETIMEDOUT"], "other", False)],
)
def test_a_granted_host_that_is_out_of_reach_is_named(results, complaint, is_told):
    events = [Event("relay", 0, result, host="a.example", port=443, received=result == "ok") for result in results]
    judge = judged(events, replace(DEPENDENCY, grants=Grants(hosts=("a.example",))))
    judge.see_end(complaint)
    subjects = [finding.subject for finding in judge.findings(succeeded=not complaint, kept_files=True)]
    assert subjects == (["a.example"] if is_told else [])
