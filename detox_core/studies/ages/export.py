"""The pictures that show the age asked for, with their table, as a zip or a folder."""

import io
import re
import zipfile
from pathlib import Path, PurePosixPath

import pandas as pd

from detox_core.base import jobs
from detox_core.base.outputs import Files, Output, Place
from detox_core.data.pictures.decoding import PICTURE_SUFFIXES
from detox_core.data.pictures.images import FilePictures, Pictures
from detox_core.storage.spreadsheet import csv_bytes
from detox_core.studies.ages.faces import Portraits

TABLE = "portraits.csv"


def destination(place: Place) -> Output:
    return Output(place, "a set of portraits", folder=Path(place).suffix.lower() != ".zip")


def files(audited: Portraits, chosen: pd.DataFrame) -> Files:
    """One file at a time. `chosen` is indexed by the audited rows; its table names the copies."""
    if audited.pictures is not None:
        names: list[str] = []
        for row in chosen.index:
            jobs.report("Copying the pictures", len(names), len(chosen))
            if not audited.pictured[row]:
                names.append("")
                continue
            name, content = _picture(audited.pictures, row)
            names.append(f"images/{len(names) + 1:05d}-{name}")
            yield names[-1], content
        chosen = chosen.assign(**{audited.image_column or "file": names})
    yield TABLE, csv_bytes(chosen)


def zipped(contents: Files) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in contents:
            archive.writestr(name, content)
    return buffer.getvalue()


def _picture(pictures: Pictures, row: int) -> tuple[str, bytes]:
    """A harmless file name, and the file's own bytes where there is a file."""
    written = PurePosixPath(pictures.name(row).replace("\\", "/"))
    stem = re.sub(r"[^\w.-]", "_", written.stem)[:50]
    if isinstance(pictures, FilePictures) and written.suffix.lower() in PICTURE_SUFFIXES:
        return stem + written.suffix, pictures.content(row)
    buffer = io.BytesIO()
    pictures.open(row).save(buffer, "PNG")
    return f"{stem}.png", buffer.getvalue()
