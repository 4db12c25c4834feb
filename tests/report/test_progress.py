import os
import select
import sys
import tty

import pytest

from safeinstall.report.progress import open_progress
from tests.report.samples import HOSTILE, RUN, WIDGET, assert_inert


@pytest.fixture
def screen(monkeypatch):
    """Gives a stream to a real terminal, and a function that reads the terminal up to some text."""
    master, slave = os.openpty()
    tty.setraw(slave)
    monkeypatch.setenv("TERM", "xterm")

    def read_until(text):
        seen = b""
        while text not in seen:
            assert select.select([master], [], [], 30)[0], seen
            seen += os.read(master, 4096)
        return seen

    with open(slave, "w") as stream:
        yield stream, read_until
    os.close(master)


def test_the_status_line_gives_way_to_npm_and_is_cleared(screen, monkeypatch):
    stream, read_until = screen
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stream)
        with open_progress(silent=False) as progress:
            progress.step("running scripts")
            progress.script_started(WIDGET, "postinstall")
            read_until(b"running scripts: widget@2.3.0 postinstall")
            progress.manager_stderr(b"npm warn ")
            progress.manager_stderr(b"old\n")
            progress.script_ended(RUN)
            progress.step("committing")
            assert b"\r\x1b[Knpm warn old\n" in read_until(b"committing")
    os.write(stream.fileno(), b"END")
    assert read_until(b"END").endswith(b"\r\x1b[KEND")


@pytest.mark.parametrize(("name", "value"), [("", ""), ("NO_COLOR", "1"), ("TERM", "dumb")])
def test_colour_can_be_turned_off(screen, monkeypatch, name, value):
    stream, read_until = screen
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stream)
        if name:
            patch.setenv(name, value)
        with open_progress(silent=False) as progress:
            progress.manager_stderr(b"\x1b[31mred\n")
    assert (b"\x1b[31m" in read_until(b"red\n")) == (not name)


def test_a_log_gets_plain_lines_until_silenced(capsys):
    with open_progress(silent=False) as progress:
        progress.script_started(WIDGET, "postinstall")
        progress.silence()
        progress.notice("waiting")
        progress.manager_stderr(b"npm error")
    assert capsys.readouterr() == ("", "safeinstall: running widget@2.3.0 postinstall\nnpm error\n")


def test_a_notice_cannot_move_npms_text_to_the_start_of_a_line(capsys):
    with open_progress(silent=False) as progress:
        progress.manager_stderr(b"npm error ")
        progress.notice(HOSTILE)
        progress.manager_stderr(b"::error::forged\n")
    assert_inert(capsys.readouterr().err)
