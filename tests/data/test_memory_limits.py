"""Small files that would take much memory. The limits are lowered, so that the tests stay small."""

import threading
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.xml.constants import SHARED_STRINGS
from PIL import Image, PngImagePlugin

from detox_core.data import limits
from detox_core.data.pictures import decoding
from detox_core.data.sources import open_source
from detox_core.data.tables.reading import read_table
from detox_core.errors import DetoxError
from detox_core.metrics import counts
from detox_core.models.preprocessing import Preprocessing

LONG, ROWS = "x" * 10_000, 500


@pytest.fixture
def tight(monkeypatch):
    monkeypatch.setattr(limits, "FREELY_UNPACKED_BYTES", 10**6)


DELTA = {"use_dictionary": False, "column_encoding": {"a": "DELTA_BYTE_ARRAY"}}


@pytest.mark.parametrize(
    ("column", "options"),
    [
        (lambda text: pa.array([text] * ROWS), {}),
        (lambda text: pa.array([text] * ROWS), {"row_group_size": 300}),
        (lambda text: pa.array([text] * ROWS), DELTA),
        (lambda text: pa.array([text] * ROWS).dictionary_encode(), {}),
        (lambda text: pa.array([[text]] * ROWS), {}),
        (lambda text: pa.array([{"inner": text}] * ROWS), {}),
        (lambda text: pa.array([text.encode()] * ROWS, pa.binary(len(text))), {}),
        (lambda text: pa.array([[0] * (len(text) // 10)] * ROWS), {}),
    ],
)
def test_a_parquet_file_is_measured_by_what_it_holds(column, options, tight, tmp_path):
    pq.write_table(pa.table({"a": column("short"), "b": range(ROWS)}), tmp_path / "fine.parquet", **options)
    assert len(read_table(tmp_path / "fine.parquet")[0]) == ROWS
    pq.write_table(pa.table({"a": column(LONG)}), tmp_path / "long.parquet", **options)
    with pytest.raises(DetoxError, match=r"long\.parquet unpacks to more than the limit of 200 times"):
        read_table(tmp_path / "long.parquet")


def test_a_long_table_that_packs_well_is_read(tight, tmp_path):
    pq.write_table(pa.table({name: ["female"] * 100_000 for name in "abc"}), tmp_path / "sorted.parquet")
    assert len(read_table(tmp_path / "sorted.parquet")[0]) == 100_000


def test_so_are_the_labels_beside_pictures(tight, hub_file):
    with pytest.raises(DetoxError, match="unpacks to more"):
        open_source(str(hub_file(rows=5, caption=[[LONG] * 200] * 5)))


def test_a_workbook_that_repeats_one_long_text(tight, tmp_path):
    main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    rows = '<row><c t="s"><v>0</v></c></row>' * ROWS
    openpyxl.Workbook().save(path := tmp_path / "long.xlsx")
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    listed = f'<Override PartName="/xl/shared.xml" ContentType="{SHARED_STRINGS}"/></Types>'
    parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace("</Types>", listed)
    parts["xl/shared.xml"] = f"<sst {main}><si><t>{LONG}</t></si></sst>"
    parts["xl/worksheets/sheet1.xml"] = f"<worksheet {main}><sheetData>{rows}</sheetData></worksheet>"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    with pytest.raises(DetoxError, match="shorten any long value"):
        read_table(path)


def test_short_rows_under_a_wide_header(tight, tmp_path):
    wide = ",".join(f"c{place}" for place in range(2_000))
    (tmp_path / "wide.csv").write_text("\n".join([wide, *["a"] * 2_000]))
    with pytest.raises(DetoxError, match="unpacks to more"):
        read_table(tmp_path / "wide.csv")


def test_many_classes_are_refused_at_a_stated_limit_before_any_picture_is_read(scored, pictured, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CLASS_SCORES", 2_000)
    monkeypatch.setattr(counts, "MAX_COUNTS", 300)
    names = [f"class {letter}" for letter in "abcdefghij"]
    assert len(scored(y=names * 20, score=names, g=list("abc"))) == 200
    assert len(scored({"sample": 200}, y=names * 21, score=names)) == 200
    with pytest.raises(DetoxError, match=r"the limit is 200 rows, and there are 210.*--sample"):
        scored(y=names * 21, score=names)
    with pytest.raises(DetoxError, match="the limit is 3 groups, and there are 4"):
        pictured(y=names * 20, g=list("abcd"), file=["absent.png"])


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "LA", "I;16", "F", "1", "CMYK"])
def test_a_picture_that_is_converted_in_strips_is_the_same(mode, monkeypatch, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (23, 10, 4), np.uint8)
    picture = Image.fromarray(noise)
    picture = (
        Image.fromarray(noise[..., 0].astype(np.uint16) * 257) if mode == "I;16" else picture.convert(mode)
    )
    picture.save(path := tmp_path / ("a.tiff" if mode in ("F", "CMYK") else "a.png"))
    whole = decoding.decode(path.read_bytes(), "a", white := 255 if mode == "F" else None)
    monkeypatch.setattr(decoding, "_STRIP_PIXELS", 50)
    assert decoding.decode(path.read_bytes(), "a", white).tobytes() == whole.tobytes()


def test_large_pictures_are_decoded_one_at_a_time_and_named_if_memory_runs_out(draw, tmp_path, monkeypatch):
    content, held = (tmp_path / draw("a.png")[0]).read_bytes(), []
    monkeypatch.setattr(decoding, "_large", lock := threading.Lock())

    def load(image):
        held.append(lock.locked())
        raise MemoryError

    monkeypatch.setattr(PngImagePlugin.PngImageFile, "load", load)
    for large in (10_000, 100):
        monkeypatch.setattr(decoding, "_LARGE_PIXELS", large)
        with pytest.raises(DetoxError, match=r"out of memory on the picture 'a\.png'"):
            decoding.examine(content, "a.png")
    assert held == [False, True]


@pytest.mark.parametrize("size", [(20_000, 1), (1, 20_000)])
@pytest.mark.parametrize("crop", ["centre", "squash", "border"])
def test_a_sliver_is_never_enlarged_whole(size, crop, monkeypatch):
    asked, resize = [], Image.Image.resize
    monkeypatch.setattr(Image.Image, "resize", lambda *given: asked.append(given[1]) or resize(*given))
    assert Preprocessing(224, 256, crop=crop).frame(Image.new("RGB", size)).size == (224, 224)
    assert max(map(max, asked)) <= 256


def test_a_longer_one_is_left_out(tmp_path):
    Image.new("1", (limits.MAX_SIDE + 1, 1)).save(tmp_path / "a.png")
    with pytest.raises(decoding.BadPicture, match="one side is over the limit"):
        decoding.examine((tmp_path / "a.png").read_bytes(), "a.png")
