"""No command replaces a file that it did not write, and a killed save loses nothing."""

import os
import subprocess
import sys
import threading

import pytest

from detox_core.base import outputs
from detox_core.errors import DetoxError
from detox_core.storage.export import bundle

RULE = ["--method", "group-thresholds"]
COMMANDS = {
    "save": ("out.json", []),
    "debias": ("out.zip", RULE),
    "compare": ("out.zip", []),
    "discover": ("out.csv", []),
    "predict": ("out.csv", None),
}


def arguments(command, study, folder):
    extra = COMMANDS[command][1]
    return [command, *([folder / "rule", *study[:2]] if extra is None else [*study, *extra])]


@pytest.mark.parametrize("command", COMMANDS)
def test_out_is_checked_before_the_data_is_read(command, detox, study, table, tmp_path):
    theirs = tmp_path / COMMANDS[command][0]
    theirs.write_bytes(b"file,hat\r\na.png,yes\r\n")
    (link := theirs.with_stem("link")).symlink_to(theirs)
    os.mkfifo(pipe := theirs.with_stem("pipe"))
    # A target that is not there would be the error, had the data been read.
    given = arguments(command, [*study[:3], "absent", *study[4:]], tmp_path)
    for out, cause in (
        (theirs, "left alone"),
        (link, "left alone"),
        (pipe, "left alone"),
        (table / theirs.name, "not a writable folder"),
        (theirs.with_stem("x" * 300), "too long"),
    ):
        result = detox(*given, "--out", out)
        assert result.code != 0 and cause in result.err
    assert theirs.read_bytes() == b"file,hat\r\na.png,yes\r\n" and link.is_symlink() and pipe.is_fifo()


@pytest.mark.parametrize("command", ["save", "debias", "predict"])
def test_a_command_replaces_its_own_output_or_an_empty_file(command, detox, study, tmp_path):
    assert detox("debias", *study, *RULE, "--out", tmp_path / "rule").code == 0
    (out := tmp_path / COMMANDS[command][0]).touch()
    (link := out.with_stem("link")).symlink_to(out)
    for place in (out, out, link):
        assert detox(*arguments(command, study, tmp_path), "--out", place).code == 0
    assert out.stat().st_size and link.is_symlink() and not list(tmp_path.glob(".*"))


def test_a_remembered_file_is_the_users_once_they_edit_it(tmp_path):
    (path := tmp_path / "slices.csv").write_text("file,dark\na.png,yes\n")
    outputs.remember(path)
    assert outputs.destination(path, "a table", outputs.is_remembered) == path
    path.write_text("file,dark\na.png,no\n")
    with pytest.raises(DetoxError, match="left alone"):
        outputs.destination(path, "a table", outputs.is_remembered)


def model_files(name):
    return bundle.sealed({"thresholds": {"common": 0}, "name": name}, {}, "")


def test_what_a_file_manager_leaves_does_not_block_saving(tmp_path):
    saved = bundle.write(model_files("first"), tmp_path / "model")
    for name in (".DS_Store", "._detox.json", "Thumbs.db", "desktop.ini"):
        (saved / name).write_bytes(b"\0")
    assert bundle.read(bundle.write(model_files("second"), saved))[0]["name"] == "second"
    (saved / ".notes").write_text("mine")
    with pytest.raises(DetoxError, match="left alone"):
        bundle.write(model_files("third"), saved)


KILLED = """
import os, sys
from detox_core.storage.export import bundle

def die(event, _, renames=[]):
    if event == "os.rename":
        renames.append(event)
        if len(renames) == int(sys.argv[2]):
            os._exit(9)

files = bundle.sealed({"thresholds": {"common": 0}, "name": "second"}, {}, "")
sys.addaudithook(die)
bundle.write(files, sys.argv[1])
"""


@pytest.mark.parametrize(("rename", "survivor"), [(1, "first"), (2, "first"), (3, "second")])
def test_a_save_that_is_killed_at_any_rename_leaves_one_whole_model(rename, survivor, tmp_path):
    saved = bundle.write(model_files("first"), tmp_path / "model")
    killed = subprocess.run([sys.executable, "-B", "-c", KILLED, saved, str(rename)], check=False)
    assert killed.returncode == 9 and saved.exists() == (rename != 2) and list(tmp_path.glob(".*"))
    assert bundle.read(saved)[0]["name"] == survivor
    assert list(tmp_path.iterdir()) == [saved]


def test_a_save_under_way_is_not_taken_for_a_killed_one(tmp_path):
    path = tmp_path / "table.csv"
    with outputs.replacing(path) as fresh:
        fresh.write_text("whole")
        (reader := threading.Thread(target=outputs.recover, args=(path,))).start()
        reader.join(0.2)
    reader.join()
    assert path.read_text() == "whole"
