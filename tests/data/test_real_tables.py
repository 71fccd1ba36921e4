"""Tables as published data sets and people's own scripts write them."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image

from detox_core.data.columns.categories import MISSING
from detox_core.data.dataset import load_dataset
from detox_core.data.tables.reading import read_table
from detox_core.errors import DetoxError, with_code
from detox_core.spec import Spec


def groups(dataset, column="g"):
    return list(dataset.attributes[column].cat.categories)


def load(path, **spec):
    return load_dataset(Spec(data=path, target="y", groups="g", **spec))


@pytest.mark.parametrize("mark", ["NA", "NaN", "null", "#N/A", "?", "unknown", "None"])
@pytest.mark.parametrize("classes", [("no", "yes"), ("0", "1")])
def test_a_target_that_is_not_known_is_left_out(scored, mark, classes):
    dataset = scored(y=[*classes, mark, classes[1]])
    assert (dataset.classes, list(dataset.labels)) == (classes, [0, 1, 1])
    assert list(dataset.intake.excluded["row"]) == [4]


def test_a_word_that_may_be_a_class_stays_one(scored):
    names = ["None", "mild", "severe"]
    assert scored(y=names, score=names).classes == tuple(names)


def test_words_for_an_unknown_group(scored):
    sexes = ["male", "female", "Unknown", "not reported"]
    dataset = scored(g=sexes)
    assert groups(dataset) == ["female", "male", MISSING]
    assert "'Unknown'" in with_code(dataset.intake.notes, "unknown-marked")[0]
    assert "Unknown" in groups(scored({"merges": {"g": {"unknown": "Unknown"}}}, g=sexes))
    assert list(scored(g=[*range(20, 80), "nan", "NA"]).attributes["g"][-2:]) == [MISSING] * 2
    assert groups(scored(g=[20, 30, "nan", "None"])) == ["20", "30", MISSING]
    assert groups(scored(g=["EU", "NA", "None"])) == ["EU", "NA", "None"]


@pytest.mark.parametrize("form", ["{} years", "{:03}Y", "{}kg", "{},0 kg", "${}", "{} kg/m2", "{}\u00a0yrs."])
def test_numbers_with_a_unit_are_numbers(scored, form):
    written, bare = scored(g=[form.format(n) for n in range(18, 80)]), scored(g=range(18, 80))
    assert list(written.attributes["g"]) == list(bare.attributes["g"])


def test_mixed_units_are_converted_or_left_as_words(scored):
    dataset = scored({"bins": {"g": (2, 18)}}, g=["30 months", "20M", "1 year", "30 years", "17Y"])
    assert list(dataset.attributes["g"].cat.codes) == [1, 0, 0, 2, 1]
    assert len(groups(scored(g=[f"{n}{'AB'[n % 2]}" for n in range(20)]))) == 20


@pytest.mark.parametrize("column", ["site", "hospital_id", "ScannerNo"])
def test_codes_stay_apart(scored, column):
    assert len(groups(scored({"groups": column}, **{column: [*range(1, 41)] * 2}), column)) == 40


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_quoted_cell_may_hold_lines_with_commas(tmp_path, delimiter):
    report = 'Seen:\nred, raised, itchy, dry; old; new; odd\nor, so, "they", say\nend, of, the, note'
    table = pd.DataFrame({"y": ["no", "yes"], "report": report, "g": "a"})
    table.to_csv(tmp_path / "t.csv", sep=delimiter, index=False)
    assert read_table(tmp_path / "t.csv")[0].to_numpy().tolist() == table.to_numpy().tolist()


def test_stray_quotation_marks_never_swallow_rows_unsaid(tmp_path):
    (tmp_path / "t.csv").write_text('y,g\nno,"a\nyes,b\nno,"a\nyes,b\n')
    with pytest.raises(DetoxError, match="Line 2"):
        read_table(tmp_path / "t.csv")
    (tmp_path / "t.csv").write_text('y,g\nno,"a\nyes,b\nno,a"\nyes,b\n')
    with pytest.raises(DetoxError, match="Line 2"):
        read_table(tmp_path / "t.csv")


def test_columns_that_are_not_in_use_leave_no_notes(tmp_path, scored):
    plain = scored().intake.notes
    unused = {f"c{n}": np.arange(20) * 1.5 for n in range(5)} | {"town": ["Ely", "ELY", "Rye"], "TOWN": ["x"]}
    assert scored(**unused).intake.notes == plain
    book = openpyxl.Workbook()
    for row in (["y", "g", "score", "remark"], ["no", "a", 0.2], ["yes", "b", 0.7, "odd"], ["no", "b", 0.1]):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    assert load(tmp_path / "t.xlsx", scores="score").intake.notes == plain


RECORDS = [
    {"y": ["cat", "dog"], "meta": {"age": 7, "new": True}, "score": 0.25},
    {"score": 1e-07, "y": [], "meta": {"age": None}, "town": "Côte"},
]
LINES = "\n".join(map(json.dumps, RECORDS))


@pytest.mark.parametrize(
    "content",
    [
        LINES.encode(),
        f"# Saved today\n{LINES}".encode(),
        LINES.replace("\n", "\r\n\r\n").encode("utf-16"),
        json.dumps(RECORDS, indent=2).encode(),
    ],
)
def test_json_lines(tmp_path, content):
    (tmp_path / "t.jsonl").write_bytes(content)
    assert read_table(tmp_path / "t.jsonl")[0].to_dict("list") == {
        "y": ["cat|dog", "[]"],
        "meta.age": ["7", ""],
        "meta.new": ["true", ""],
        "score": ["0.25", "1e-07"],
        "town": ["", "Côte"],
    }


def test_a_broken_json_line_is_named(tmp_path):
    (tmp_path / "t.jsonl").write_text(LINES[:-3])
    with pytest.raises(DetoxError, match="Line 2 of"):
        read_table(tmp_path / "t.jsonl")


def test_a_score_that_is_named_for_the_negative_class(write):
    truth = np.arange(40) % 2
    chance = 0.1 + 0.7 * truth + np.arange(40) / 400
    for columns in ({"prob_negative": 1 - chance, "prob_positive": chance}, {"score_neg": 1 - chance}):
        assert list(load(write(y=truth, g="aabb", **columns)).logits.argmax(1)) == list(truth)


def test_each_split_finds_its_own_folder_where_names_repeat(tmp_path):
    for split, shade in (("train", 0), ("test", 100)):
        (tmp_path / split).mkdir()
        rows = pd.DataFrame({"file": [f"{n}.png" for n in range(8)], "y": [0, 1] * 4, "g": list("aabb") * 2})
        rows.to_csv(tmp_path / f"{split}.csv", index=False)
        for n, name in enumerate(rows["file"]):
            Image.new("L", (4, 4), shade + n).save(tmp_path / split / name)
    dataset = load(tmp_path, model="model.pt")
    shades = [dataset.pictures.open(row).getpixel((0, 0))[0] for row in dataset.rows("test")]
    assert len(dataset) == 16 and shades == list(range(100, 108))
