import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from detox_core import DetoxError, Study
from detox_core.data.dataset import load_dataset
from detox_core.evaluation.few_labels import UNKNOWN
from detox_core.evaluation.labelling import Queues
from detox_core.storage.label_sheets import UNSURE, Sheet
from tests.builders import planted_study, write_planted
from tests.release.support import detox

SAMPLE = Path(__file__).with_name("labels-version-1.jsonl")


@pytest.fixture
def spec(tmp_path, monkeypatch):
    monkeypatch.setenv("DETOX_CACHE", str(tmp_path / "cache"))
    return replace(write_planted(tmp_path, range(0, 3000, 75)), model="demo")


@pytest.fixture
def sheet(spec):
    (sheet := Sheet(load_dataset(spec), "mood")).offer(["calm", " tense", "Calm", ""])
    return sheet


def test_labels_outlast_a_torn_line_and_clearing_the_cache(spec, sheet):
    table = Path(spec.data).read_bytes()
    for row, value in [(0, "calm"), (1, "calm"), (2, UNSURE), (3, "calm"), (1, "tense"), (3, None)]:
        sheet.put(row, value)
    with sheet.path.open("a") as file:
        file.write('\n{"row": "300.p')
    sheet.put(5, "tense")
    detox("cache --clear")
    again = Sheet(load_dataset(spec), "Mood").read()
    assert (again.values, again.by_row) == (("calm", "tense"), {0: "calm", 1: "tense", 2: "", 5: "tense"})
    assert "1 line" in again.notes[0] and Path(spec.data).read_bytes() == table


def test_a_label_stays_with_its_picture(spec, sheet):
    sheet.put(0, "calm")
    sheet.put(1, "tense")
    head, *lines = Path(spec.data).read_text().splitlines()
    Path(spec.data).write_text("\n".join([head, *reversed(lines)]))
    Image.new("RGB", (16, 16)).save(Path(spec.data).with_name("0.png"))
    again = Sheet(load_dataset(spec), "mood")
    assert again.table().to_numpy().tolist() == [["75.png", "tense"]] and "1 label" in again.read().notes[0]


@pytest.mark.parametrize("model", [{}, {"model": None, "scores": "label"}])
def test_labels_follow_their_pictures_into_another_upload(spec, sheet, tmp_path_factory, model):
    for row, value in enumerate(["calm", "tense", "calm"]):
        sheet.put(row, value)
    copy = shutil.copytree(Path(spec.data).parent, tmp_path_factory.mktemp("again") / "upload") / "labels.csv"
    copy.write_text(copy.read_text().replace("plain", "marked", 1))
    samples = load_dataset(replace(spec, data=copy, **model))
    assert Sheet.names(samples) == ["mood"]
    (again := Sheet(samples, "mood")).put(1, None)
    again.put(2, "tense")
    assert (again.read().values, again.read().by_row) == (("calm", "tense"), {0: "calm", 2: "tense"})
    others = write_planted(tmp_path_factory.mktemp("others"), range(1, 3000, 75))
    assert not Sheet.names(load_dataset(replace(others, model="demo")))


def test_a_label_that_the_disk_cannot_hold_is_an_error(sheet):
    resource = pytest.importorskip("resource")
    sheet.put(0, "calm")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (sheet.path.stat().st_size + 10, limits[1]))
    try:
        with pytest.raises(DetoxError, match="Cannot write"):
            sheet.put(1, "tense")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    sheet.put(2, "tense")
    assert sheet.read().by_row == {0: "calm", 2: "tense"}


def test_labels_become_the_groups(sheet):
    for row in range(10, 30):
        sheet.put(row, ("calm", "tense", UNSURE)[row % 3])
    study = Study(sheet.as_groups())
    assert study.spec.groups == ("mood",) and study.spec.infer_groups and sheet.is_in(study.spec)
    assert study.dataset.attributes["mood"].value_counts().to_dict() == {
        "calm": 6,
        "tense": 7,
        "(missing)": 27,
    }
    assert "labels-not-random" in {note.code for note in study.warnings("all", study.audit("all"))}
    sheet.put(10, "calm")
    assert not sheet.is_in(study.spec)


@pytest.mark.parametrize(
    ("name", "values", "said"),
    [
        ("badge", "ab", "taken"),
        ("x", "aA", "different"),
        ("x", ["a", "b", "(missing)"], "blank"),
        (" ", "ab", "empty"),
    ],
)
def test_a_sheet_that_could_not_be_used_is_not_started(spec, name, values, said):
    with pytest.raises(DetoxError, match=said):
        Sheet(samples := load_dataset(spec), name).offer(values)
    assert not Sheet.names(samples)


def test_version_1_opens_and_a_later_one_is_refused(sheet):
    shutil.copy(SAMPLE, sheet.path)
    assert (sheet.read().values, sheet.read().by_row) == (("calm", "tense", "wry"), {0: "wry", 1: UNSURE})
    sheet.path.write_text(SAMPLE.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(DetoxError, match="newer"):
        sheet.read()


def test_test_pictures_come_in_one_order_and_never_among_those_to_learn_from():
    study = planted_study()
    queues = Queues(study)
    order = queues.to_test_with(())
    assert sorted(order) == study.rows("test").tolist() != order
    assert queues.to_test_with(set(order[:7])) == order[7:]
    given = np.full(len(queues.learning), UNKNOWN)
    given[:40] = study.grouping().codes[queues.learning[:40]]
    assert set(queues.to_learn_from(given, ())) == set(queues.learning[40:])
