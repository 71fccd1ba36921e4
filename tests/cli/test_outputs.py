"""No command replaces a file that it did not write, and a killed save loses nothing."""

import os
import subprocess
import sys
import threading

import pytest

from detox_core.base import outputs
from detox_core.errors import DetoxError
from detox_core.models.saved_model import bundle

RULE = ["--method", "group-thresholds"]
COMMANDS = {
    "save": ("out.json", []),
    "debias": ("out.zip", RULE),
    "compare": ("out.zip", []),
    "discover": ("out.csv", []),
    "predict": ("out.csv", None),
    "diff": ("out.csv", ["--against", "score", "--against-threshold", "0.3"]),
    "report": ("out.html", ["--no-correction"]),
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


@pytest.mark.parametrize("command", ["save", "predict", "diff", "report", "--markdown", "--save-baseline"])
def test_an_output_that_was_edited_by_hand_is_kept(command, detox, study, tmp_path, monkeypatch):
    assert detox("debias", *study, *RULE, "--out", tmp_path / "rule").code == 0
    if command in COMMANDS:
        words = [*arguments(command, study, tmp_path), "--out", out := tmp_path / COMMANDS[command][0]]
    else:
        words = ["check", *study, "--filter", "region=north,south", command, out := tmp_path / "out"]
        words += ["--save-baseline", tmp_path / "b.json"] * (command == "--markdown")
    assert detox(*words).code == 0
    if out.suffix != ".csv":  # These know themselves on another machine.
        monkeypatch.setenv("DETOX_CACHE", str(tmp_path / "another"))
    assert detox(*words).code == 0
    out.write_bytes(edited := out.read_bytes() + b" \n")
    again = detox(*words)
    assert again.code == 2 and "left alone" in again.err and out.read_bytes() == edited


def test_detoxs_own_output_is_kept_if_it_is_an_input_or_of_another_kind(detox, study, tmp_path):
    saved, table = tmp_path / "study.json", tmp_path / "d.csv"
    assert detox("save", *study, "--out", saved).code == 0
    assert detox("diff", *study, *COMMANDS["diff"][1], "--out", table).code == 0
    before = saved.read_bytes(), table.read_bytes()
    own = ["--data", table, "--target", "label", "--groups", "group", "--scores", "before"]
    assert "is an input" in detox("diff", *own, "--against", "after", "--out", table).err
    assert "is an input" in detox("save", "--study", saved, "--seed", 1, "--out", saved).err
    assert "left alone" in detox("discover", *study, "--out", table).err
    assert "left alone" in detox("check", *study, "--save-baseline", saved).err
    assert (saved.read_bytes(), table.read_bytes()) == before


def test_an_edit_made_while_detox_works_is_kept(tmp_path):
    output = outputs.Output(path := tmp_path / "table.csv", "a table")
    path.write_text("mine")
    with pytest.raises(DetoxError, match="left alone"):
        output.write("Detox's")
    assert path.read_text() == "mine" and list(tmp_path.iterdir()) == [path]


def save(name, place):
    return bundle.write(
        bundle.sealed({"name": name}, {"drop-in/config.json": b"{}"}, ""), bundle.destination(place)
    )


@pytest.mark.parametrize("name", ["README.md", "detox.json", "drop-in/config.json", "drop-in/mine.txt"])
def test_a_saved_model_with_one_edited_file_is_kept(name, tmp_path):
    saved = save("second", save("first", tmp_path / "model"))
    (saved / name).write_text("mine")
    with pytest.raises(DetoxError, match="left alone"):
        save("third", saved)


def test_what_a_file_manager_leaves_does_not_block_saving(tmp_path):
    saved = save("first", tmp_path / "model")
    for name in (".DS_Store", "._detox.json", "Thumbs.db", "desktop.ini"):
        (saved / name).write_bytes(b"\0")
    assert bundle.read(save("second", saved))[0]["name"] == "second"
    (saved / ".notes").write_text("mine")
    with pytest.raises(DetoxError, match="left alone"):
        save("third", saved)


KILLED = """
import os, sys
from detox_core.models.saved_model import bundle

def die(event, _, renames=[]):
    if event == "os.rename":
        renames.append(event)
        if len(renames) == int(sys.argv[2]):
            os._exit(9)

files = bundle.sealed({"thresholds": {"common": 0}, "name": "second"}, {}, "")
sys.addaudithook(die)
bundle.write(files, bundle.destination(sys.argv[1]))
"""


@pytest.mark.parametrize(("rename", "survivor"), [(1, "first"), (2, "first"), (3, "second")])
def test_a_save_that_is_killed_at_any_rename_leaves_one_whole_model(rename, survivor, tmp_path):
    saved = save("first", tmp_path / "model")
    killed = subprocess.run([sys.executable, "-B", "-c", KILLED, saved, str(rename)], check=False)
    assert killed.returncode == 9 and saved.exists() == (rename != 2) and list(tmp_path.glob(".*"))
    assert bundle.read(saved)[0]["name"] == survivor
    assert list(tmp_path.iterdir()) == [saved]


def test_a_save_under_way_is_not_taken_for_a_killed_one(tmp_path):
    reader = threading.Thread(target=outputs.recover, args=(path := tmp_path / "folder",))

    def files():
        yield "first", b"1"
        reader.start()
        reader.join(0.2)
        yield "second", b"2"

    outputs.Output(path, "a folder", folder=True).write(files())
    reader.join()
    assert sorted(file.name for file in path.iterdir()) == ["first", "second"]
