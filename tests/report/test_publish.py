import hmac
import json
import os
import socket
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from safeinstall.errors import StorageError, UsageError
from safeinstall.install.outcome import SkippedScript
from safeinstall.policy.findings import Finding
from safeinstall.policy.model import Webhook
from safeinstall.report.document import from_json, to_json
from safeinstall.report.history import last_run
from safeinstall.report.publish import check_writable, publish
from safeinstall.report.webhook import SIGNATURE_HEADER, notify
from tests.report.samples import BLOCK, HOSTILE, WIDGET, assert_inert, hold, hostile, outcome


def send(result, **options):
    publish(result, **{"report": None, "sarif": None} | options)


@pytest.mark.parametrize(
    "result",
    [
        hostile("hold"),
        outcome(BLOCK, Finding("storage", "error", "full"), skipped=(SkippedScript(WIDGET, "policy"),)),
    ],
)
def test_the_report_holds_the_whole_outcome(tmp_path, result):
    path = tmp_path / "new" / "report.json"
    check_writable(path, None)
    send(result, report=path)
    document = json.loads(path.read_bytes())
    assert (document["schema"], document["verdict"], document["backend"]) == (1, result.verdict, "bubblewrap")
    assert document["scripts"][0].keys() >= {
        "package",
        "version",
        "event",
        "command",
        "exit_code",
        "cached",
        "trace",
    }
    assert document["findings"][0].keys() >= {"rule", "action", "package", "version", "message"}
    assert from_json(document) == result


@pytest.mark.parametrize("document", [to_json(outcome()) | {"schema": 2}, {"schema": 1}, [], None])
def test_a_newer_or_damaged_report_is_refused(document):
    with pytest.raises(StorageError):
        from_json(document)


def test_credentials_reach_no_file(tmp_path):
    send(outcome(replace(BLOCK, chain=("git clone https://me:hunter2@a.example/x",))), report=tmp_path / "r")
    files = [path.read_text() for path in tmp_path.rglob("*") if path.is_file()]
    assert sum("https://a.example/x" in text for text in files) == 4
    assert not any("hunter2" in text for text in files)


def test_streams_are_written_not_replaced(tmp_path, capfd):
    os.write(1, b"npm's\n")
    send(hostile("block"), report=Path("/dev/stdout"))
    out = capfd.readouterr().out
    assert out.startswith("npm's\n{")
    assert_inert(out)
    os.mkfifo(fifo := tmp_path / "fifo")
    check_writable(fifo)
    with open(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        send(outcome(), report=fifo)
        assert json.load(reader)["verdict"] == "pass"


@pytest.mark.parametrize("name", [".", "file/below", "x" * 300, "/dev/fd/987"])
def test_an_unwritable_target_is_refused_up_front(tmp_path, name):
    (tmp_path / "file").touch()
    with pytest.raises(UsageError, match="Cannot write"):
        check_writable(None, tmp_path / name)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """The current folder is a package in this repository. Beside that lies the user's `mine/file`."""
    for folder in ("repo/.git", "repo/web", "mine"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "mine/file").write_text("mine")
    monkeypatch.chdir(tmp_path / "repo/web")
    return tmp_path / "repo"


@pytest.mark.parametrize("option", ["report", "sarif"])
@pytest.mark.parametrize("target", ["mine/file", "mine/missing", "mine"])
def test_a_link_in_the_checkout_is_replaced_and_not_followed(tmp_path, checkout, option, target):
    path = Path("../out")
    path.symlink_to(tmp_path / target)
    check_writable(path)
    send(outcome(), **{option: path})
    assert not path.is_symlink() and json.loads(path.read_text())
    assert [(file.name, file.read_text()) for file in (tmp_path / "mine").iterdir()] == [("file", "mine")]


@pytest.mark.parametrize("name", ["out/file", "out/new/file", "out/../mine/file", "../../users-link"])
def test_a_link_in_the_checkout_on_the_way_to_a_report_is_refused(tmp_path, checkout, name):
    (tmp_path / "users-link").symlink_to(checkout / "web/out/file")
    Path("out").symlink_to(tmp_path / "mine")
    with pytest.raises(UsageError, match="a link in the checkout"):
        check_writable(Path(name))
    with pytest.raises(StorageError, match="a link in the checkout"):  # As when the install has made the link.
        send(outcome(), report=Path(name))
    assert [file.read_text() for file in (tmp_path / "mine").iterdir()] == ["mine"]


def test_the_users_own_link_is_followed_unless_it_lies_in_the_project_that_was_installed(tmp_path, checkout):
    link = tmp_path / "elsewhere/link"
    link.parent.mkdir()
    link.symlink_to(tmp_path / "mine/file")
    send(outcome(), report=link)
    assert link.is_symlink() and json.loads((tmp_path / "mine/file").read_text())["verdict"] == "pass"
    send(outcome(project=str(link.parent)), report=link)
    assert not link.is_symlink()


def test_a_lost_report_fails_a_pass_but_leaves_a_block_a_block(capsys):
    with pytest.raises(StorageError, match="No space"):
        send(outcome(), report=Path("/dev/full"))
    send(outcome(BLOCK), report=Path("/dev/full"))
    assert "No space" in capsys.readouterr().err


def test_failure_to_record_only_warns(tmp_path, capsys):
    (tmp_path / "state").touch()
    send(outcome(), report=tmp_path / "report.json")
    assert "could not write the audit log" in capsys.readouterr().err
    assert (tmp_path / "report.json").exists()


def test_the_last_run_is_kept_per_project_and_overall():
    for project, record in (("/a", True), ("/b", True), ("/c", False)):
        send(outcome(project=project), record=record)
    assert [last_run(project).project for project in ("/a", "/b", "/c")] == ["/a", "/b", "/b"]


def markup(text):
    tokens = MarkdownIt("commonmark").parse(text)
    return {child.type for token in tokens for child in token.children or ()} & {"link_open", "html_inline"}


@pytest.mark.parametrize("action", ["hold", "block"])
def test_github_gets_one_annotation_and_an_inert_summary(tmp_path, monkeypatch, capsys, action):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary := tmp_path / "summary.md"))
    send(hostile(action))
    (annotation,) = capsys.readouterr().err.splitlines()
    assert annotation.startswith(f"::error file=package.json,line=1,title=safeinstall {action} (decoy-read)::x")
    assert "%250A" in annotation
    assert_inert(summary.read_text())
    assert markup(f"`{HOSTILE}`".replace("\udcff", ""))
    assert not markup(summary.read_text())


@pytest.fixture
def endpoint():
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append((self.headers, self.rfile.read(int(self.headers["Content-Length"] or 0))))
            self.send_response(302 if "moved" in self.path else 204)
            self.send_header("Location", "/")
            self.end_headers()

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", received
        server.shutdown()


def test_the_webhook_gets_signed_blocks_and_decoy_alerts_only(endpoint, capsys):
    url, received = endpoint
    for finding in (hold("host", "a.example"), replace(BLOCK, action="hold"), replace(BLOCK, rule="other")):
        send(outcome(finding), webhooks=[Webhook(url, "s3cret")])
    assert [json.loads(body)["alerts"][0]["decoy"] for _, body in received] == [BLOCK.subject, None]
    headers, body = received[0]
    assert headers[SIGNATURE_HEADER] == "sha256=" + hmac.new(b"s3cret", body, "sha256").hexdigest()
    assert json.loads(body)["alerts"][0]["chain"] == list(BLOCK.chain)
    assert capsys.readouterr().err == ""


def test_each_webhook_is_called_whatever_becomes_of_another_and_one_without_a_secret_is_unsigned(endpoint):
    url, received = endpoint
    send(outcome(BLOCK), webhooks=[Webhook(f"{url}/moved", "s3cret"), Webhook(url, None)])
    assert [SIGNATURE_HEADER in headers for headers, _ in received] == [True, False]


@pytest.mark.parametrize(("path", "requests"), [("/moved/s3cret", 1), ("/bad s3cret", 0)])
def test_a_failing_webhook_warns_without_its_secrets(endpoint, capsys, path, requests):
    url, received = endpoint
    send(outcome(BLOCK), webhooks=[Webhook(url + path, "s3cret")])
    warning = capsys.readouterr().err
    assert "was not notified" in warning
    assert "s3cret" not in warning
    assert len(received) == requests


def test_a_mute_webhook_is_given_up_on(capsys):
    with socket.create_server(("127.0.0.1", 0)) as server:
        notify(outcome(BLOCK), Webhook(f"http://127.0.0.1:{server.getsockname()[1]}", "s"), timeout=0.1)
    assert "was not notified" in capsys.readouterr().err
