import hashlib
import pickle

import numpy as np
import pytest
from PIL import Image

from detox_core.data.dataset import load_dataset
from detox_core.data.sources import open_source
from detox_core.errors import DetoxError
from detox_core.spec import Spec


def load(path, **settings):
    return load_dataset(Spec(data=path, model="any", **settings))


def labelled(dataset):
    """Each row's class and first group, by name."""
    groups = dataset.attributes[dataset.spec.groups[0]]
    rows = zip(dataset.names, dataset.labels, groups, strict=True)
    return {name: (dataset.classes[label], group) for name, label, group in rows}


@pytest.mark.parametrize("pattern", ["{split}/{y}/{g}", "{y}/{g}/{split}", "set/{y}/{g}"])
def test_class_folders(tmp_path, draw, pattern):
    truth = {
        pattern.format(split=split, y=y, g=g) + f"/{split}.png": (y, g)
        for split in ("train", "test")
        for y in "01"
        for g in ("in", "out")
    }
    draw(*truth, "stray.png", ".hidden/x.png")
    dataset = load(tmp_path)
    assert labelled(dataset) == truth
    assert list(dataset.intake.excluded["name"]) == ["stray.png"]
    assert dataset.has_named_test == ("split" in pattern)
    assert not dataset.changed_on_disk()
    draw(next(iter(truth)) + ".png")
    assert dataset.changed_on_disk()


def test_a_list_of_classes_does_not_hide_class_folders(tmp_path, draw, write):
    files = draw("cat/in/1.png", "cat/out/2.png", "dog/in/3.png", "dog/out/4.png")
    write("counts.csv", kind=["cat", "dog"], count=[2])
    dataset = load(tmp_path)
    assert list(dataset.names) == files
    assert any("counts.csv" in note for note in dataset.intake.notes)
    write("counts.csv", file=files, kind=["cat", "dog"])
    assert open_source(str(tmp_path)).layout == "Label table"


@pytest.mark.parametrize(
    ("table", "place", "written"),
    [
        ("annotations/rows.csv", "images/", ""),
        ("annotations/rows.csv", "scans/", "scans/"),
        ("annotations/rows.csv", "scans/", "../scans/"),
        ("labels.csv", "scans 2021/", ""),
    ],
)
def test_a_table_and_its_pictures_in_folders_of_their_own(tmp_path, draw, write, table, place, written):
    draw(f"{place}1.png", f"{place}2.png")
    (tmp_path / table).parent.mkdir(exist_ok=True)
    write(table, file=[f"{written}1.png", f"{written}2.png"], y=["no", "yes"], g=["a"])
    assert len(load(tmp_path, target="y", groups=("g",))) == 2


def test_a_missing_picture_is_not_taken_from_a_folder_of_masks(tmp_path, draw, write):
    draw("1.png", "2.png", "masks/3.png")
    write(file=["1.png", "2.png", "3.png"], y=["no", "yes"], g=["a"])
    assert list(load(tmp_path, target="y", groups=("g",)).intake.excluded["name"]) == ["3.png"]


def test_class_folders_with_no_group_say_what_to_add(tmp_path, draw):
    draw("cat/1.png", "dog/2.png")
    with pytest.raises(DetoxError, match="class/group/"):
        load(tmp_path).require_groups()


def test_utkface_names(tmp_path, draw):
    good = draw("25_0_1_20170116174525125.jpg.chip.jpg", "61_1_3_20170109142408075.jpg")
    bad = draw("39_1_20170116174525125.jpg.chip.jpg", "53__0_20170116184028385.jpg")
    dataset = load(tmp_path)
    assert labelled(dataset) == {good[0]: ("male", "Black"), good[1]: ("female", "Indian")}
    assert list(dataset.intake.excluded["name"]) == bad


def test_utkface_keeps_the_splits_of_its_folders(tmp_path, draw):
    draw("test/25_0_1_20170116174525125.jpg", "train/61_1_3_20170109142408075.jpg")
    assert list(load(tmp_path).splits == "test") == [True, False]


def test_hub_shards_keep_each_picture_with_its_labels(tmp_path, hub_file):
    hub_file("data/test-00000-of-00001.parquet", gender=[0, 1] * 5 + [-1, None])
    hub_file("data/train-00000-of-00001.parquet", first=12)
    dataset = load(tmp_path)
    greys = np.array([dataset.pictures.open(row).getpixel((0, 0))[0] for row in range(len(dataset))])
    assert list(greys) == [*range(10), *range(12, 24)]
    truth = [(["Male", "Female"][grey % 2], ["White", "Black", "Indian"][grey % 3]) for grey in greys]
    assert list(labelled(dataset).values()) == truth
    assert list(dataset.splits == "test") == list(greys < 12)
    assert len(dataset.intake.excluded) == 2
    assert any("'gender'" in note and "order of its outputs" in note for note in dataset.intake.notes)


def test_doubtful_hub_files_are_refused(tmp_path, hub_file):
    with pytest.raises(DetoxError, match="no class name"):
        load(hub_file("0.25/train.parquet", gender=[7] * 12))
    hub_file("1.25/train.parquet")
    with pytest.raises(DetoxError, match="several sets"):
        load(tmp_path)


@pytest.mark.parametrize("form", ["text", "csv"])
def test_celeba(tmp_path, draw, write, form):
    names = [f"00000{row}.jpg" for row in range(1, 5)]
    if form == "text":
        draw(*(f"Img/img_align_celeba/{name}" for name in names))
        rows = "".join(
            f"{n} {b:2} {m:2}\r\n" for n, b, m in zip(names, [1, -1] * 2, [1, 1, -1, -1], strict=True)
        )
        for name, text in {
            "Anno/list_attr_celeba.txt": f"4\r\nBlond_Hair Male \r\n{rows}",
            "Anno/identity_CelebA.txt": "".join(f"{name} {name[5]}\n" for name in names),
            "Eval/list_eval_partition.txt": "".join(
                f"{n} {p}\n" for n, p in zip(names[::-1], "2210", strict=True)
            ),
        }.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text, newline="")
    else:
        draw(*(f"img_align_celeba/img_align_celeba/{name}" for name in names))
        write("list_attr_celeba.csv", image_id=names, Blond_Hair=[1, -1], Male=[1, 1, -1, -1])
        write("list_eval_partition.csv", image_id=names[::-1], partition="2210")
    dataset = load(tmp_path)
    assert list(labelled(dataset).values()) == [("1", "1"), ("-1", "1"), ("1", "-1"), ("-1", "-1")]
    assert dataset.classes[dataset.positive] == "1"
    assert list(dataset.splits == "test") == [False, False, True, True]
    assert dataset.spec.identity_column == ("identity" if form == "text" else "")


def test_waterbirds(tmp_path, draw, write):
    names = draw("001.Albatross/a.jpg", "002.Wren/b.jpg")
    write(
        "metadata.csv",
        img_id=[1, 2],
        img_filename=names,
        y=[1, 0],
        split=[2],
        place=[0, 1],
        place_filename=["/o/1.jpg"],
    )
    assert list(labelled(load(tmp_path)).values()) == [("waterbird", "land"), ("landbird", "water")]


@pytest.mark.parametrize(("codes", "layout"), [([*"0101", "n/a"], "Waterbirds"), ("01234", "Label table")])
def test_waterbirds_is_known_despite_a_stray_cell(write, codes, layout):
    assert open_source(str(write(img_filename=["a.jpg"], y=codes, place=[0, 1]))).layout == layout


def test_fitzpatrick17k_has_a_ready_task(shared_data):
    source = open_source(str(shared_data / "fitzpatrick17k"))
    assert (source.suggested.target, source.suggested.positive) == ("malignant", "yes")
    assert list(source.table["malignant"] == "yes") == list(
        source.table["three_partition_label"] == "malignant"
    )


def test_detoxai(tmp_path, draw, write):
    draw("data/0.jpg", "data/1.jpg")
    write(image_id=["0.jpg", "1.jpg"], Smiling=[1, 0], tone=[0, 1])
    (tmp_path / "labels_mapping.yaml").write_text(
        "Smiling: {0: not present, 1: present}\ntone: {0: dark, 1: no}"
    )
    assert labelled(load(tmp_path, target="Smiling", groups="tone")) == {
        "0.jpg": ("1", "dark"),
        "1.jpg": ("0", "no"),
    }
    write(file=["1.jpg", "1.jpg"], race=[0, 1], service_test=[0])
    with pytest.raises(DetoxError, match="renumbered"):
        load(tmp_path)


def test_cifar_is_unpickled_only_if_its_checksums_match(tmp_path, monkeypatch):
    from torchvision.datasets import CIFAR10

    (folder := tmp_path / CIFAR10.base_folder).mkdir()

    def batch(name, **content):
        (folder / name).write_bytes(pickle.dumps(content))
        return [name, hashlib.md5((folder / name).read_bytes()).hexdigest()]

    greys = np.array([[10], [200], [20], [210]], np.uint8).repeat(3072, axis=1)
    train = batch("data_batch_1", data=greys[:2], labels=[0, 1])
    test = batch("test_batch", data=greys[2:], labels=[1, 0])
    meta = batch("batches.meta", label_names=["cat", "dog"])
    with monkeypatch.context() as patch, pytest.raises(DetoxError, match="none was opened"):
        patch.setattr(pickle, "load", lambda *_, **__: pytest.fail("unpickled"))
        load(tmp_path)
    monkeypatch.setattr(CIFAR10, "train_list", [train])
    monkeypatch.setattr(CIFAR10, "test_list", [test])
    monkeypatch.setitem(CIFAR10.meta, "md5", meta[1])
    dataset = load(folder)
    assert list(labelled(dataset).values()) == [
        ("cat", "darker"),
        ("dog", "lighter"),
        ("dog", "darker"),
        ("cat", "lighter"),
    ]
    assert dataset.pictures.open(3).getpixel((5, 5)) == (210, 210, 210)


@pytest.mark.parametrize("given", ["", "caltech101", "caltech101/101_ObjectCategories"])
def test_caltech101(tmp_path, given):
    for name, size in {"ant": (9, 5), "bass": (5, 9), "BACKGROUND_Google": (5, 5)}.items():
        (folder := tmp_path / "caltech101/101_ObjectCategories" / name).mkdir(parents=True)
        Image.new("RGB", size).save(folder / "image_0001.jpg")
    assert list(labelled(load(tmp_path / given)).values()) == [("ant", "wide"), ("bass", "tall or square")]
