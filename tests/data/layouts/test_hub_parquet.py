"""Parquet files as the `datasets` library writes them, and splits whose role is unclear."""

import io
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from detox_core import Spec
from detox_core.data.dataset import load_dataset, load_pictures
from detox_core.data.sources import open_source
from tests.questions import asked


def picture(grey):
    Image.new("L", (8, 8), grey).save(content := io.BytesIO(), "PNG")
    return {"bytes": content.getvalue(), "path": None}


def greys(spec):
    pictures = load_pictures(spec)[1]
    return [pictures.open(row).getpixel((0, 0))[0] for row in range(len(pictures))]


@pytest.fixture
def laid_out(tmp_path, hub_file, draw, write):
    def lay_out(layout, splits):
        for at, split in enumerate(splits):
            if layout.endswith("parquet"):
                hub_file(layout.format(split), first=12 * at)
                continue
            files = draw(*(f"{split}/{'ab'[n % 2]}/{'mf'[n // 6]}/{n}.png" for n in range(12)))
            if layout != "folders":
                write(layout.format(split), file=[tmp_path / name for name in files], y="ab", g="mmff")
        task = {"target": "y", "groups": "g"} if layout.endswith("csv") else {}
        return Spec(data=tmp_path, model="any", **task)

    return lay_out


LAYOUTS = ["data/{}-00000-of-00001.parquet", "{}/0000.parquet", "folders", "{}/metadata.csv", "set_{}.csv"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_extra_split_is_asked_about(laid_out, layout):
    spec = laid_out(layout, ["extra", "test", "train"])
    question = asked(spec, load_dataset)["split-role"]
    assert "'extra', with 12 rows" in question.text
    sizes = [load_dataset(spec.answered(choice)) for choice in question.choices[:4]]
    assert [(len(one), len(one.rows("test"))) for one in sizes] == [(36, 24), (36, 12), (36, 12), (24, 12)]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_two_test_splits_are_never_merged_unasked(laid_out, layout):
    spec = laid_out(layout, ["id_test", "ood_test", "train"])
    asked(spec, load_dataset)
    roles = {"id_test": "none", "ood_test": "test"}
    dataset = load_dataset(Spec(**spec.to_dict() | {"split_roles": roles}))
    assert set(dataset.table["split"].iloc[dataset.rows("test")]) == {"ood_test"}


@pytest.mark.parametrize("splits", [["0", "1"], ["1", "2", "3"], ["train", "eval", "test"]])
def test_numbers_and_synonyms_with_no_one_reading_are_asked_about(write, splits):
    table = write(y=["no"] * 12 + ["yes"] * 12, g="aab", score=[0.3], split=splits)
    assert "split-role" in asked(Spec(data=table, target="y", groups="g", scores="score"), load_dataset)


def test_a_class_of_trains_is_no_split(tmp_path, draw):
    draw("bus/1.png", "train/2.png")
    assert open_source(str(tmp_path)).values("class", Spec()) == ["bus", "train"]


@pytest.mark.parametrize("stored", ["{}", "{root}/{}", "zip://{}::/gone/pictures.zip", "mixed"])
def test_pictures_stored_by_path_or_in_a_zip(tmp_path, stored):
    (tmp_path / "set/pictures").mkdir(parents=True)
    for grey in (10, 20):
        (tmp_path / f"set/pictures/{grey}.png").write_bytes(picture(grey)["bytes"])
    if "zip" in stored:
        shutil.make_archive(str(tmp_path / "set/pictures"), "zip", tmp_path / "set", "pictures")
        shutil.rmtree(tmp_path / "set/pictures")
    pattern = stored.replace("mixed", "{}").replace("{root}", str(tmp_path / "set"))
    cells = [{"bytes": None, "path": pattern.format(f"pictures/{grey}.png")} for grey in (10, 20)]
    cells[0] = picture(10) if stored == "mixed" else cells[0]
    (tmp_path / "set/data").mkdir()
    pq.write_table(pa.table({"scan": cells, "y": [0, 1]}), tmp_path / "set/data/test.parquet")
    assert (
        greys(Spec(data=tmp_path / "set")) == greys(Spec(data=tmp_path / "set/data/test.parquet")) == [10, 20]
    )


def test_a_mask_is_not_the_picture_and_lists_of_labels_are_read(tmp_path):
    import datasets

    names = datasets.ClassLabel(names=["cat", "dog"])
    features = {
        "mask": datasets.Image(),
        "image": datasets.Image(),
        "tags": datasets.LargeList(datasets.Value("large_string")),
        "labels": datasets.LargeList(names),
    }
    cells = {"mask": [picture(0)] * 2, "image": [picture(10), picture(20)]}
    cells |= {"tags": [["a", "b"], []], "labels": [[0, 1], [1]]}
    data = datasets.Dataset.from_dict(cells, datasets.Features(features))
    data.to_parquet(path := tmp_path / "a.parquet")
    assert (greys(Spec(data=path)), greys(Spec(data=path, image_column="mask"))) == ([10, 20], [0, 0])
    table = open_source(str(path)).table
    assert np.array_equal(table[["tags", "labels"]], [["a|b", "cat|dog"], ["[]", "dog"]])
    data.rename_column("image", "scan").to_parquet(path)
    assert len(asked(Spec(data=path), open_source)["pictures-column"].choices) == 2
