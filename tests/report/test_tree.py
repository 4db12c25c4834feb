from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from safeinstall.cli.explain import explain
from safeinstall.cli.options import GlobalOptions
from safeinstall.errors import UsageError
from safeinstall.report.publish import publish
from safeinstall.report.tree import render_run
from safeinstall.rules.catalogue import describe
from safeinstall.trace.events import Event
from safeinstall.trace.store import TraceWriter
from tests.report.samples import BLOCK, HOSTILE, RUN, assert_inert, hostile, outcome

OWN = "/app/node_modules/widget"


@pytest.fixture
def render(tmp_path):
    def rendered(events, damage=""):
        with TraceWriter(trace := tmp_path / "trace.jsonl") as writer:
            writer.write(events)
        with trace.open("a") as file:
            file.write(damage)
        run = replace(RUN, trace=str(trace), folder=OWN)
        return "\n".join(render_run(outcome(BLOCK, project="/app", scripts=(run,))))

    return rendered


def started(pid, parent, *args):
    return [Event("spawn", pid, parent=parent), Event("exec", pid, path=f"/usr/bin/{args[0]}", args=args)]


def test_a_script_is_shown_as_processes_files_and_hosts(render):
    text = render(
        [
            *started(1, 0, "sh", "-c", "make"),
            Event("exec", 1, "ENOENT", "/bin/make"),
            *started(2, 1, "make"),
            Event("exec", 2, "ENOENT", "/bin/wget"),
            *(event for n in range(3, 303) for event in started(n, 2, "cc", f"{n}.c")),
            *(Event("create", 2, path=f"{OWN}/build/{n}.o") for n in range(300)),
            Event("create", 2, "EROFS", "/app/.git/hooks/pre-commit"),
            Event("read", 2, path=str(Path.home() / ".ssh/id_ed25519")),
            Event("read", 2, path="/usr/lib/libc.so"),
            Event("lookup", 0, "denied", host="a.example"),
            *[Event("relay", 0, host="b.example", port=443, sent=5, received=1000)] * 2,
            Event("exit", 2, "2"),
        ]
    )
    for line in (
        "| sh -c make\n    |   make [exit 2]\n    |     cc 3.c",
        "|     cc ... (x298)",
        "not found: wget\n",
        "files: own folder\n    wrote ./build/: 0.o, 1.o, 2.o, ... (x300)",
        "files: project\n    [DENIED] write ./.git/hooks/: pre-commit",
        "files: home\n    read ~/.ssh/: id_ed25519",
        "look up a.example [DENIED]",
        "b.example:443 (x2): sent 10 bytes, received 2,000",
        "system read x1",
        f"block [decoy-read] {describe('decoy-read')}",
    ):
        assert line in text
    assert "libc" not in text


def test_a_flood_gives_bounded_output(render):
    def flood():
        for n in range(1, 3000):
            yield from started(n, n // 2, f"program{n}")
            yield Event("create", n, path=f"/tmp/{n}/file")
            yield Event("lookup", 0, "denied", host=f"{n}.example")

    text = render(flood())
    assert len(text.splitlines()) < 230
    assert "program run not shown x2,849" in text


def test_a_missing_or_damaged_trace_is_said_to_be_so(render):
    assert "no longer kept" in "\n".join(render_run(outcome()))
    text = render(started(1, 0, "sh"), damage="{")
    assert "incomplete" in text
    assert "| sh" in text


def test_package_text_stays_text(render):
    events = [Event("create", 1, path=f"/tmp/{HOSTILE}/{HOSTILE}"), Event("lookup", 0, host=HOSTILE)]
    assert_inert(render([*started(1, 0, HOSTILE, HOSTILE), *events]))
    assert_inert("\n".join(render_run(hostile("hold"))))


def test_explain_shows_this_projects_last_run(tmp_path, monkeypatch, capsys):
    (tmp_path / "package.json").write_text("{}")
    monkeypatch.chdir(tmp_path)
    context = SimpleNamespace(obj=GlobalOptions({}, {}))
    with pytest.raises(UsageError, match="No install"):
        explain(context)
    for result in (outcome(BLOCK, project=str(tmp_path)), outcome()):
        publish(result, report=None, sarif=None)
    explain(context, "widget")
    assert BLOCK.message in capsys.readouterr().out
    with pytest.raises(UsageError, match="gadget"):
        explain(context, "gadget")
