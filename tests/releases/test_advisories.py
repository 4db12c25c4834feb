import io
import json
import os
import resource
import socket
import sqlite3
import subprocess
import sys
import threading
import zipfile
from contextlib import closing, contextmanager

import pytest

from safeinstall.errors import SafeinstallError, StorageError
from safeinstall.policy.findings import Grant, Package
from safeinstall.releases.advisories import STALE_AFTER, Advisories, index_path
from safeinstall.releases.advisory_builder import build_index

COMMAND = [sys.executable, "-c", "from safeinstall.cli.advisories import app; app()", "--from"]


def record(name, id="MAL-2000-1", ecosystem="npm", versions=("1.0.0",), ranges=(), **extra):
    affected = {"package": {"ecosystem": ecosystem, "name": name}, "versions": versions, "ranges": ranges}
    return json.dumps({"id": id, "summary": "Made up \ud800", "affected": [affected], **extra})


def zipped(*documents):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for number, document in enumerate(documents):
            archive.writestr(f"{number}.json", document)
    return buffer.getvalue()


@pytest.fixture
def build(tmp_path):
    def from_bytes(content, progress=lambda *step: None):
        (tmp_path / "source").write_bytes(content)
        return build_index(str(tmp_path / "source"), progress)

    return from_bytes


def blocked(*specs):
    findings = Advisories.open().check([Package(*spec.rsplit("@", 1)) for spec in specs])
    return [str(finding.package) for finding in findings]


@pytest.fixture
def old_index_survives(build):
    build(record("old").encode())
    files = sorted(index_path().parent.iterdir())
    yield
    assert blocked("old@1.0.0", "new@1.0.0") == ["old@1.0.0"]
    assert sorted(index_path().parent.iterdir()) == files


@contextmanager
def served(body, length):
    def answer():
        with listener.accept()[0] as client:
            client.recv(65536)
            client.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (length, body))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/all.zip?token=hush"


def test_only_live_malware_records_for_npm_match(build):
    ranges = [{"type": "ECOSYSTEM", "events": [{"introduced": "2.0.0"}]}, {"type": "GIT", "events": []}]
    source = zipped(
        record("@s/a", ranges=ranges),
        record("b", id="GHSA-0000"),
        record("c", ecosystem="PyPI"),
        record("d", withdrawn="2000-01-01T00:00:00Z"),
    )
    assert build(source) == Advisories.open().records == 1
    assert blocked("@s/a@1.0.0", "@s/a@1.0.1", "@s/a@2.1.0") == ["@s/a@1.0.0", "@s/a@2.1.0"]
    assert blocked("b@1.0.0", "c@1.0.0", "d@1.0.0") == []


def test_every_package_of_a_large_tree_is_checked(build):
    build(zipped(*(record(f"p{number}") for number in range(600))))
    specs = [f"p{number % 600}@1.0.0" for number in range(1100)]
    assert blocked(*specs) == specs


def test_a_finding_cites_its_records(build):
    build(zipped(record("a"), record("a", id="MAL-2000-2")))
    index = Advisories.open()
    (finding,) = index.check([Package("a", "1.0.0"), Package("a", "1.0.0", "file", "file:a")])
    assert (finding.rule, finding.action, finding.grant) == (
        "known-malware",
        "block",
        Grant("trust", "advisories"),
    )
    for part in ("MAL-2000-2", "Made up", "https://osv.dev/vulnerability/MAL-2000-1"):
        assert part in finding.message
    assert [index.stale(index.built + age) for age in (60, STALE_AFTER + 1)] == [False, True]


def test_withdrawing_the_only_record_empties_the_index(build):
    build(record("a").encode())
    assert build(record("a", withdrawn="2000-01-01T00:00:00Z").encode()) == 0
    assert blocked("a@1.0.0") == []


def test_a_folder_is_read_recursively(tmp_path):
    (tmp_path / "osv/npm").mkdir(parents=True)
    (tmp_path / "osv/npm/a.json").write_text(record("a"), "utf-8-sig")
    (tmp_path / "osv/README.md").write_text("not a record")
    build_index(str(tmp_path / "osv"), print)
    assert blocked("a@1.0.0") == ["a@1.0.0"]


NEW = zipped(record("new"))
BAD_SOURCES = {
    "empty": b"",
    "no entries": zipped(),
    "no malware": zipped(record("new", id="GHSA-0000")),
    "truncated": NEW[:-30],
    "altered": NEW.replace(b"Made", b"Mode"),
    "one broken record": zipped(record("new"), "{"),
    "one malformed record": zipped(record("new"), record("b", versions="1.0.0")),
    "deep": b"[" * 100_000,
    "a web page": b"<html>",
}


@pytest.mark.parametrize("name", BAD_SOURCES)
def test_a_bad_source_changes_nothing(build, old_index_survives, name):
    with pytest.raises(StorageError, match="unchanged"):
        build(BAD_SOURCES[name])


def test_an_interrupt_changes_nothing(build, old_index_survives):
    def interrupt(*step):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        build(NEW, interrupt)


def test_a_failed_write_changes_nothing(tmp_path, old_index_survives):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    (tmp_path / "big.zip").write_bytes(zipped(*(record(f"new{n}") for n in range(1000))))
    code = "import sys, safeinstall.releases.advisory_builder as b; b.build_index(sys.argv[1], lambda *a: 0)"
    command = [sys.executable, "-Bc", code, tmp_path / "big.zip"]
    assert b"Cannot write" in subprocess.run(command, preexec_fn=limit, capture_output=True, check=False).stderr


def test_a_cut_download_changes_nothing(old_index_survives):
    with served(NEW, len(NEW) + 1) as url, pytest.raises(StorageError, match="ended after") as caught:
        build_index(url, print)
    assert "hush" not in str(caught.value)


def test_a_missing_source_changes_nothing(tmp_path, old_index_survives):
    with pytest.raises(SafeinstallError, match="no file or folder"):
        build_index(str(tmp_path / "missing"), print)


@pytest.mark.parametrize("keep", [0, 50, 8192])
def test_a_damaged_index_names_the_remedy(build, keep):
    build(NEW)
    os.truncate(index_path(), keep)
    with pytest.raises(StorageError, match="advisories update"):
        blocked("new@1.0.0")
    build(NEW)
    assert blocked("new@1.0.0")


def test_a_newer_index_is_refused(build):
    build(NEW)
    with closing(sqlite3.connect(index_path())) as index:
        index.execute("PRAGMA user_version = 2")
    with pytest.raises(StorageError, match="newer"):
        Advisories.open()


def test_no_index_costs_no_sqlite():
    code = "import sys, safeinstall.releases.advisories as a\n"
    code += "print(a.Advisories.open(), 'sqlite3' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"None False\n"


def test_the_command_downloads_and_reports_in_plain_lines():
    with served(NEW, len(NEW)) as url:
        done = subprocess.run([*COMMAND, url], capture_output=True, text=True, check=True)
    assert done.stdout == ""
    assert done.stderr.splitlines() == [
        f"Downloading: {len(NEW)} of {len(NEW)} bytes",
        "Indexing: 1 of 1 files",
        "Indexed 1 malware record.",
    ]
    assert blocked("new@1.0.0")


def test_the_command_draws_a_bar_on_a_terminal(tmp_path, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    (tmp_path / "all.zip").write_bytes(NEW)
    screen, terminal = os.openpty()
    with open(screen, "rb", buffering=0) as output, open(terminal, "wb") as stderr:
        subprocess.run([*COMMAND, tmp_path / "all.zip"], stderr=stderr, check=True)
        assert b"100%" in output.read(65536)
