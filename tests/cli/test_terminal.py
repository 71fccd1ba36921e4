"""Progress, notes and warnings, on a terminal and in a log."""

import fcntl
import os
import pty
import struct
import sys
import termios

from detox_core.base import jobs
from detox_core.cli import output, terminal
from detox_core.errors import Notice


def work():
    with output.progress():
        output.tell_remarks([Notice("group-lost", "A doubt."), "Routine."])
        for step in ("Reading", "Showing each of a great many pictures to the model"):
            for done in range(1001):
                jobs.report(step, done, 1000)
        output.tell_remarks(["Routine.", "More routine."], ["A doubt."])


def screen(written):
    """The lines that are left once every carriage return has had its effect."""
    lines = []
    for line in written.split("\r\n"):
        left = ""
        for part in line.split("\r"):
            left = part + left[len(part) :]
        lines.append(left.rstrip())
    return lines


def test_a_terminal_shows_one_bar_a_step_and_none_is_left(monkeypatch):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 50, 0, 0))
    monkeypatch.setenv("NO_COLOR", "1")
    monkeypatch.setattr(terminal, "_REDRAW_SECONDS", 600)
    with os.fdopen(theirs, "w") as stream, os.fdopen(ours, "rb", 0) as window:
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stderr", stream)
            work()
        written = ""
        while not written.endswith("A doubt.\r\n"):
            written += window.read(4096).decode()
    bars = [part.rstrip() for part in written.split("\r") if "[" in part]
    assert [(bar[:7], bar.count("#"), bar.split()[-2]) for bar in bars] == [
        ("Reading", 0, "0%"),
        ("Reading", 12, "100%"),
        ("Showing", 0, "0%"),
        ("Showing", 12, "100%"),
    ]
    assert max(map(len, bars)) < 50
    assert screen(written) == ["Note: Routine.", "Note: More routine.", "Warning: A doubt.", ""]


def test_a_log_hears_only_of_long_work(capsys, monkeypatch):
    work()
    assert capsys.readouterr().err == "Note: Routine.\nNote: More routine.\nWarning: A doubt.\n"
    monkeypatch.setattr(terminal, "QUIET_SECONDS", 0)
    work()
    assert "Reading: 50%\n" in capsys.readouterr().err


def test_a_commands_cautions_come_once_and_last(detox, study, table):
    lines = detox("audit", *study, "--skew", 0.8).err.splitlines()
    assert [line for line in lines if "Warning" in line and "skew" in line] == [lines[-1]]
    assert lines[-1].startswith("Warning: ") and lines[-2].startswith("Note: ")
