"""Files that can be read in more than one way, or are no tables."""

import zipfile
from dataclasses import replace

import openpyxl
import pandas as pd
import pytest

from detox_core import DetoxError, Spec
from detox_core.data.sources import open_source
from tests.questions import asked

TEXT = "y,town\nno,Ely\nyes,Côte\nno,Zürich\n"


def towns(spec):
    return list(open_source(spec).table["town"])


@pytest.mark.parametrize("encoding", ["cp1252", "mac_roman"])
def test_another_encoding_is_asked_for_with_a_preview(tmp_path, encoding):
    (path := tmp_path / "t.csv").write_bytes(TEXT.encode(encoding))
    question = asked(spec := Spec(data=path), open_source)["encoding"]
    assert "Line 3" in question.text
    (choice,) = [choice for choice in question.choices if choice.settings == {"encoding": encoding}]
    assert (choice.evidence, towns(spec.answered(choice))) == ("yes,Côte", ["Ely", "Côte", "Zürich"])


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
def test_one_bad_byte_is_named_and_garbles_nothing(tmp_path, mark):
    (path := tmp_path / "t.csv").write_bytes(mark + TEXT.encode() + b"yes,K\xf6ln\n")
    with pytest.raises(DetoxError, match=r"Line 5 of t\.csv is not UTF-8"):
        open_source(str(path))


def test_a_byte_order_mark_is_believed(tmp_path):
    (path := tmp_path / "t.csv").write_bytes(TEXT.encode("utf-16"))
    assert towns(Spec(data=path))[1] == "Côte"
    with pytest.raises(DetoxError, match="Leave out --encoding"):
        open_source(Spec(data=path, encoding="cp1252"))
    path.write_bytes(TEXT.encode("utf-16-be"))
    with pytest.raises(DetoxError, match="utf-16-be"):
        open_source(Spec(data=path))
    assert towns(Spec(data=path, encoding="utf-16-be"))[1] == "Côte"


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_cell_may_hold_a_whole_mask(tmp_path, delimiter):
    table = pd.DataFrame({"y": ["no", "yes"], "mask": ",".join("01" * 70_000), "g": "a"})
    table.to_csv(tmp_path / "t.csv", sep=delimiter, index=False)
    assert open_source(str(tmp_path / "t.csv")).table.to_numpy().tolist() == table.to_numpy().tolist()


def test_a_workbook_with_two_tables_asks_which(tmp_path):
    book = openpyxl.Workbook()
    for name, rows in (("Old", 9), ("New", 4)):
        sheet = book.create_sheet(name)
        for row in [["y", "town"], *[["no", name]] * rows]:
            sheet.append(row)
    book.save(path := tmp_path / "t.xlsx")
    choices = asked(spec := Spec(data=path), open_source)["sheet"].choices
    assert [towns(spec.answered(choice)) for choice in choices] == [["Old"] * 9, ["New"] * 4]
    with pytest.raises(DetoxError):
        open_source(replace(spec, sheet=("New", "Newer")))


@pytest.mark.parametrize("name", ["model.pt", "best.pth.tar", "weights", "net.onnx"])
def test_a_checkpoint_is_named_for_what_it_is(tmp_path, name):
    with zipfile.ZipFile(tmp_path / name, "w") as archive:
        archive.writestr("model/data.pkl", "")
    with pytest.raises(DetoxError, match=r"is a model, not a table.*--model"):
        open_source(str(tmp_path / name))
