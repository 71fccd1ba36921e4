"""FairFace as its authors publish it: two tables beside `train/` and `val/`."""

from pathlib import Path

import pandas as pd

from detox_core.base.text import find_column, listing
from detox_core.data.files import stamp
from detox_core.data.intake import Notes
from detox_core.data.layouts.layout import Layout
from detox_core.data.tables.reading import TEXT, read_table
from detox_core.spec import Spec

_FAIRFACE_TABLES = {"train": "fairface_label_train.csv", "val": "fairface_label_val.csv"}
_FAIRFACE_COLUMNS = ("file", "age", "gender", "race")


def read_fairface(path: Path, spec: Spec) -> Layout | None:
    if not path.is_dir() and path.name not in _FAIRFACE_TABLES.values():
        return None
    folder = path if path.is_dir() else path.parent
    stamps = {folder / name: stamp(folder / name) for name in _FAIRFACE_TABLES.values()}
    parts, notes = [], Notes()
    for split, name in _FAIRFACE_TABLES.items():
        if (folder / name).is_file():
            table, table_notes = read_table(folder / name, spec)
            usual = {
                find_column(column, list(table.columns), f"FairFace's {column} in {name}"): column
                for column in _FAIRFACE_COLUMNS
            }
            table = table.rename(columns=usual)
            parts.append(table if "split" in table else table.assign(split=split))
            notes += table_notes
    if not parts:
        return None
    if len(parts) > 1 and not path.is_dir():
        notes.add("tables-joined", f"Read both of FairFace's tables, {listing(_FAIRFACE_TABLES.values())}.")
    return Layout(
        name="FairFace",
        table=pd.concat(parts).astype(TEXT).fillna(""),
        notes=notes,
        folder=folder,
        stamps=stamps,
        task=Spec(target="gender", groups=("race", "age"), image_column="file", split_column="split"),
    )
