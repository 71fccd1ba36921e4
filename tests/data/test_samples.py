import warnings
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest

from detox_core.data.dataset import read_samples
from detox_core.data.tables.reading import read_table
from detox_core.errors import DetoxError, with_code
from detox_core.spec import Spec
from tests.builders import assembled


def test_a_plain_folder_is_samples_with_no_task(tmp_path, draw):
    draw("a.png", "b.png")
    (tmp_path / "copy.png").write_bytes((tmp_path / "a.png").read_bytes())
    (tmp_path / "notes.txt").write_text("no picture")
    samples = read_samples(Spec(data=tmp_path))
    assert list(samples.names) == ["a.png", "b.png", "copy.png"]
    assert (samples.task, samples.attributes.shape, list(samples.units)) == (None, (3, 0), [0, 1, 0])
    assert list(samples.intake.excluded["name"]) == ["notes.txt"]
    assert [note.code for note in samples.intake.notes] == ["picture-copied"]
    assert list(samples.rows("all")) == [0, 1, 2]
    assert list(samples.with_attribute("big", [True, False, None], "measured").attributes["big"]) == [
        "yes",
        "no",
        "(missing)",
    ]
    for ask in (lambda: samples.labels, lambda: samples.logits, lambda: samples.rows("test")):
        with pytest.raises(DetoxError, match=r"no target.*--target"):
            ask()


def test_groups_and_filters_need_no_target(draw, write):
    path = write(file=draw("a.png", "b.png", "c.png"), Site=["x", "y", "z"])
    samples = read_samples(Spec(data=path, groups="site", filters={"SITE": ("x", "z")}))
    assert (samples.spec.groups, list(samples.attributes["Site"])) == (("Site",), ["x", "z"])
    assert (
        [samples.pictures.name(row) for row in range(2)] == list(samples.table["file"]) == ["a.png", "c.png"]
    )
    with pytest.raises(DetoxError, match="two spellings"):
        read_samples(Spec(data=path, filters={"site": "x", "SITE": "y"}))


def test_a_computed_attribute_finds_a_planted_failure(scored):
    y, dark = np.arange(400) % 2, np.arange(400) // 4 % 2 == 1
    before = scored(y=y, score=np.where(dark, 1 - y, y) * 0.8 + 0.1)
    samples = before.with_attribute("dark", dark, "model-labelled")
    assert samples.origins == {"g": "table", "dark": "model-labelled"}
    assert list(before.attributes) == ["g"]
    assert (
        len({before.digest, samples.digest, before.with_attribute("dark", ~dark, "model-labelled").digest})
        == 3
    )
    study = assembled(samples, None)
    assert study.audit(by="dark").to_dict()["equalized_odds_gap"] == 1
    assert study.audit(by="g").to_dict()["equalized_odds_gap"] < 0.4


def test_computed_values_are_shaped_like_a_column(scored):
    light = pd.Series(np.linspace(0, 99, 100), index=np.arange(100)[::-1])
    samples = scored(light=list(light))
    added = samples.with_attribute("glow", light, "measured")
    assert list(added.attributes["glow"]) == list(samples.attributes["light"])
    assert added.bins["glow"] == samples.bins["light"]
    assert with_code(added.intake.notes, "binned") == ["Binned 'glow' at 20, 40, 60, 80."]
    sizes = pd.Categorical(["small", "large", None, "small"] * 25, ["small", "medium", "large"])
    ordered = samples.with_attribute("size", sizes, "measured").attributes["size"]
    assert list(ordered.cat.categories) == ["small", "large", "(missing)"]


@pytest.mark.parametrize(
    ("name", "size", "origin", "cause"),
    [
        ("G", 4, "measured", "taken"),
        ("y", 4, "measured", "taken"),
        ("new", 3, "measured", "Give 4 values"),
        ("new", 4, "guess", "no origin"),
    ],
)
def test_a_doubtful_attribute_is_refused(scored, name, size, origin, cause):
    with pytest.raises(DetoxError, match=cause):
        scored().with_attribute(name, range(size), origin)


def test_a_field_of_the_task_can_be_replaced_through_the_samples(scored):
    samples = scored()
    flipped = replace(samples, labels=1 - samples.labels)
    assert (list(flipped.task.labels), list(samples.labels)) == ([1, 0, 1, 0], [0, 1, 0, 1])
    assert flipped.classes == ("no", "yes")


def test_notes_have_codes_and_remedies_name_settings(scored):
    samples = scored({"skew": 0.8}, score=np.linspace(-3, 3, 400), g=["a", "A", "b", "b"])
    assert [note.code for note in samples.intake.notes] == [
        "scores-read-as-logits",
        "splits-dealt",
        "positive-guessed",
        "spellings-merged",
        "skew-planted",
    ]
    with pytest.raises(DetoxError, match="In --filter, choose") as refusal:
        scored({"filters": {"g": "{c}"}}, g=["{a}", "b"])
    assert refusal.value.notice.naming({"filter": "Filters"}) == (
        "Column 'g' has no value '{c}' to keep. In Filters, choose from 'b', '{a}'."
    )


def test_reading_a_workbook_leaves_the_warning_filters_alone(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    for row in (["y", "g"], ["no", "a"]):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    before, during, load = list(warnings.filters), [], openpyxl.load_workbook
    monkeypatch.setattr(
        openpyxl, "load_workbook", lambda *a, **k: during.extend(warnings.filters) or load(*a, **k)
    )
    assert read_table(tmp_path / "t.xlsx")[0].shape == (1, 2)
    assert during == before
