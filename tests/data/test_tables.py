import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detox_core.data import limits
from detox_core.data.dataset import load_dataset
from detox_core.data.tables.reading import read_table
from detox_core.errors import DetoxError
from detox_core.spec import Spec

CLEAN = "id,older,origin,score\n007,yes,Côte,0.75\n008,no,None,0.25\n009,no,NA,0.625\n010,yes,Côte,0.125\n"
HEADER, BODY = CLEAN.split("\n", 1)
SAVINGS = {
    "clean": CLEAN.encode(),
    "semicolons": CLEAN.replace(",", ";").encode(),
    "tabs": CLEAN.replace(",", "\t").encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "blank rows": ("\n" + CLEAN.replace("\n", "\n\n,,,\n")).encode(),
    "title": f"Faces, second round\n\n{CLEAN}".encode(),
    "title from a spreadsheet": f"Faces,,,\nSaved:,today,,\n{CLEAN}".encode(),
    "headings over the header": f"Picture,,,Model\n{CLEAN}".encode(),
    "delimiter hint": ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
    "padded": CLEAN.replace(",", " , ").encode(),
    "re-cased header": f"{HEADER.upper()}\n{BODY}".encode(),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").encode(),
    "trailing delimiters": CLEAN.replace("\n", ",,\n").encode(),
    "repeated header": CLEAN.replace("009", f"{HEADER}\n009").encode(),
    "unnamed index": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())).encode(),
}


def load(path):
    return load_dataset(Spec(data=str(path), target="older", groups=("origin",), scores="score"))


def assert_clean(dataset):
    assert list(dataset.names) == ["007", "008", "009", "010"]
    assert dataset.classes == ("no", "yes")
    assert list(dataset.labels) == [1, 0, 0, 1]
    assert list(dataset.attributes[dataset.spec.groups[0]]) == ["Côte", "None", "NA", "Côte"]
    assert 1 / (1 + np.exp(-dataset.logits[:, 1])) == pytest.approx([0.75, 0.25, 0.625, 0.125])
    assert dataset.intake.rows_read == 4


@pytest.mark.parametrize("saving", SAVINGS)
def test_every_saving_gives_the_clean_result(tmp_path, saving):
    (tmp_path / "t.csv").write_bytes(SAVINGS[saving])
    assert_clean(load(tmp_path / "t.csv"))


def test_xlsx_behind_a_cover_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Labels")
    sheet.append(["A title"])
    sheet.append(HEADER.split(","))
    for number, older, origin, score in (line.split(",") for line in BODY.splitlines()):
        sheet.append([int(number), older, origin, float(score)])
        sheet.cell(sheet.max_row, 1).number_format = "000"
    book.save(tmp_path / "t.xlsx")
    assert_clean(dataset := load(tmp_path / "t.xlsx"))
    assert any("'Labels'" in note for note in dataset.intake.notes)


def test_date_cells_in_xlsx_become_ranges_again(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["older", "origin", "score"])
    ages = ["0-2", datetime.date(2024, 3, 9), datetime.date(2019, 10, 1), "20-29"]
    for older, age in zip("0101", ages, strict=True):
        book.active.append([older, age, 0.5])
    book.save(tmp_path / "t.xlsx")
    assert list(load(tmp_path / "t.xlsx").attributes["origin"]) == ["0-2", "3-9", "10-19", "20-29"]


def test_parquet(tmp_path):
    frame = pd.DataFrame([line.split(",") for line in BODY.splitlines()], columns=HEADER.split(","))
    frame.astype({"score": float, "origin": "category"}).to_parquet(tmp_path / "t.parquet")
    assert_clean(load(tmp_path / "t.parquet"))


def test_rows_keep_the_numbers_they_have_in_the_file(tmp_path):
    (tmp_path / "t.csv").write_text('Title\na,b\n1,2\n\n3,"two\nlines"\n')
    table, _ = read_table(tmp_path / "t.csv")
    assert table["b"].to_dict() == {3: "2", 5: "two\nlines"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"older,origin,score\n", "no rows"),
        (CLEAN.replace("0.25", "0,25").encode(), "Row 3 .* more cells"),
        (CLEAN.replace("0.25", '"0.25').encode(), "Line 3 .* quotation mark"),
        (CLEAN.replace("id,", "Older,").encode(), r"no column 'older'.*Older \(column 1\)"),
        (b"\xd0\xcf\x11\xe0\x00\x00abcdefghi", r"\.xls"),
        (b"PK\x03\x04broken", "xlsx"),
        (b"PAR1broken", "Parquet"),
    ],
)
def test_unreadable_tables_are_refused_with_the_cause(tmp_path, content, cause):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(DetoxError, match=cause):
        load(tmp_path / "t.csv")


@pytest.mark.parametrize(
    "limit", ["MAX_ROWS", "MAX_COLUMNS", "MAX_TABLE_BYTES", "MAX_GROUP_VALUES", "MAX_COMBINATIONS"]
)
def test_limits(tmp_path, monkeypatch, limit):
    (tmp_path / "t.csv").write_bytes(SAVINGS["clean"])
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(DetoxError, match="limit"):
        load(tmp_path / "t.csv")


@pytest.mark.slow
def test_a_damaged_table_loads_with_every_row_accounted_for_or_is_refused(tmp_path):
    pieces = st.sampled_from(
        ['"', ",", ";", "\n", "\r", "", " ", "-1", "1e999", "²", "Oct-19", "\0", "%", "#"]
    )
    outcomes = set()

    @settings(max_examples=120)
    @given(st.lists(st.tuples(st.integers(0, len(CLEAN)), st.integers(0, 4), pieces), max_size=3))
    def check(edits):
        text = CLEAN
        for place, removed, piece in edits:
            text = text[:place] + piece + text[place + removed :]
        (tmp_path / "t.csv").write_bytes(text.encode())
        try:
            dataset = load(tmp_path / "t.csv")
        except DetoxError:
            outcomes.add("refused")
            return
        outcomes.add("loaded")
        counted = dataset.attributes[dataset.spec.groups[0]].value_counts().sum()
        assert counted + len(dataset.intake.excluded) == dataset.intake.rows_read

    check()
    assert outcomes == {"loaded", "refused"}
