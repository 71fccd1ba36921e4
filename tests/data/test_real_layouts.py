"""Pictures as published data sets and people's own disks lay them out."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from detox_core.data.dataset import load_dataset
from detox_core.errors import with_code
from detox_core.spec import Spec


def load(path, **spec):
    return load_dataset(Spec(**{"data": path, "target": "y", "groups": "g", "model": "any", **spec}))


def shows(dataset, root, files):
    wanted = [Image.open(root / file).tobytes() for file in files]
    return [dataset.pictures.open(row).tobytes() for row in range(len(dataset))] == wanted


def test_linked_folders_are_read_and_loops_are_not(tmp_path, draw):
    draw("set/no/a/1.png", "set/no/b/2.png", "far/yes/a/3.png", "further/4.png")
    links = {
        "set/yes": "far/yes",
        "far/yes/b": "further",
        "set/no/up": "set",
        "further/up": "far",
        "set/top": "",
    }
    for link, target in links.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    dataset = load(tmp_path / "set", target="class", groups="group")
    assert list(dataset.names) == ["no/a/1.png", "no/b/2.png", "yes/a/3.png", "yes/b/4.png"]
    assert dataset.intake.excluded.empty


def test_pictures_are_found_by_a_unique_name_anywhere_below(tmp_path, draw, write):
    files = draw("HAM_part_1/I_1.jpg", "HAM_part_2/deep/I_2.jpg", "HAM_part_1/I_3.jpg", "HAM_part_2/I_3.jpg")
    shutil.copytree(tmp_path / "HAM_part_1", tmp_path / "copy")
    write("HAM_metadata.csv", image_id=["I_1", "I_2", "I_3"], y=["no", "yes"], g=["a"])
    write("pixels.csv", pixel=[1])
    dataset = load(tmp_path)
    assert shows(dataset, tmp_path, files[:2])
    assert list(dataset.intake.excluded["reason"]) == ["the name fits several files"]


@pytest.mark.parametrize("folder", ["CheXpert-v1.0", "archive"])
def test_paths_may_begin_with_the_data_sets_own_folder(tmp_path, draw, write, folder):
    files = draw(*(f"{folder}/train/p{n}/view1.jpg" for n in (1, 2)), f"{folder}/p3/view1.jpg")
    paths = [f"CheXpert-v1.0/{part}/view1.jpg" for part in ("train/p1", "train/p2", "valid/p3")]
    dataset = load(write(f"{folder}/train.csv", Path=paths, y=["no", "yes"], g=["a"]))
    assert shows(dataset, tmp_path, files[:2])


def test_another_extension_serves_and_is_stated(tmp_path, draw, pictured):
    files = draw("images/1.png", "images/2.png")
    for names in (["1.jpg", "2.jpg"], ["1.png", "2.jpg"]):
        dataset = pictured(file=names)
        assert shows(dataset, tmp_path, files)
        assert ".jpg' is " in with_code(dataset.intake.notes, "pictures-moved")[0]


@pytest.mark.parametrize("top", ["", "data/"])
def test_a_table_in_each_splits_folder(tmp_path, draw, write, top):
    files = draw(*(f"{top}{split}/{n}.png" for split in ("test", "train", "validation") for n in (1, 2)))
    write(f"{top}test/metadata.csv", file_name=["1.png", "2.png"], y=["no", "yes"], g=["a"])
    write(f"{top}train/metadata.csv", G=["b"], Y=["yes", "no"], File_Name=["1.png", "2.png"])
    lines = [json.dumps({"file_name": f"{n}.png", "y": "no", "g": "c"}) for n in (1, 2)]
    (tmp_path / top / "validation/metadata.jsonl").write_text("\n".join(lines))
    dataset = load(tmp_path)
    assert shows(dataset, tmp_path, files)
    assert (list(dataset.labels), "".join(dataset.attributes["g"])) == ([0, 1, 1, 0, 0, 0], "aabbcc")
    assert list(dataset.splits[:4]) == ["test", "test", "train", "train"]


def test_tables_named_for_their_splits(tmp_path, draw, write):
    for split in ("train", "valid"):
        write(f"{split}.csv", file=draw(f"{split}/1.png", f"{split}/2.png"), y=["no", "yes"], g=["a"])
    assert list(load(tmp_path).splits == "test") == [False, False, True, True]


@pytest.mark.parametrize("table_inside", [True, False])
def test_pictures_that_no_row_names_are_counted(tmp_path, draw, write, table_inside):
    draw(*(f"set/images/{n}.png" for n in range(5)))
    table = write(
        "set/labels.csv" if table_inside else "t.csv", file=["0.png", "1", "2.png"], y="ny", g="aab"
    )
    packed = Path(shutil.make_archive(str(tmp_path / "packed"), "zip", tmp_path / "set"))
    spec = {"data": packed} if table_inside else {"data": table, "images_folder": packed}
    (note,) = with_code(load(None, filters={"g": "a"}, **spec).intake.notes, "pictures-unnamed")
    assert "2 pictures" in note
    assert "3.png" in note
