"""FairFace: its authors' two tables beside `train/` and `val/`, or a download of its validation faces."""

import contextlib
import os
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from detox_core.base import jobs
from detox_core.base.cache import cache_dir
from detox_core.base.cache_space import Space
from detox_core.base.text import find_column, listing
from detox_core.data.files import stamp
from detox_core.data.intake import Notes
from detox_core.data.layouts.layout import Layout
from detox_core.data.tables.reading import TEXT, read_table
from detox_core.errors import DetoxError
from detox_core.spec import Spec

_TABLES = {"train": "fairface_label_train.csv", "val": "fairface_label_val.csv"}
_COLUMNS = ("file", "age", "gender", "race")
NAME = "fairface"
SIZE_MB = 63
ROWS = 10_954
LICENCE = "CC BY 4.0"
CREDIT = "FairFace (Kärkkäinen and Joo, 2021)"

_REPOSITORY = "HuggingFaceM4/FairFace"
_REVISION = "54d573cdb8b5af490ba8da9da2799628f6e5c496"
_FILE = "0.25/validation-00000-of-00001-951dbd63c8724ee1.parquet"
_ANSWER_SECONDS = 8


def read_fairface(path: Path, spec: Spec) -> Layout | None:
    if not path.is_dir() and path.name not in _TABLES.values():
        return None
    folder = path if path.is_dir() else path.parent
    stamps = {folder / name: stamp(folder / name) for name in _TABLES.values()}
    parts, notes = [], Notes()
    for split, name in _TABLES.items():
        if (folder / name).is_file():
            table, table_notes = read_table(folder / name, spec)
            usual = {
                find_column(column, list(table.columns), f"FairFace's {column} in {name}"): column
                for column in _COLUMNS
            }
            table = table.rename(columns=usual)
            parts.append(table if "split" in table else table.assign(split=split))
            notes += table_notes
    if not parts:
        return None
    if len(parts) > 1 and not path.is_dir():
        notes.add("tables-joined", f"Read both of FairFace's tables, {listing(_TABLES.values())}.")
    return Layout(
        name="FairFace",
        table=pd.concat(parts).astype(TEXT).fillna(""),
        notes=notes,
        folder=folder,
        stamps=stamps,
        task=Spec(target="gender", groups=("race", "age"), image_column="file", split_column="split"),
    )


def spec() -> Spec:
    """The ready task. Nothing is downloaded until its data is opened."""
    return Spec(
        data=NAME, target="gender", groups=("race", "age"), model="timm/resnet18.a1_in1k", image_size=128
    )


def is_named(data: str) -> bool:
    """Whether `data` means this download. A local file or folder of the same name comes first."""
    return data == NAME and not os.path.lexists(data)


def local_path() -> Path:
    """Where the file is, or will be."""
    return cache_dir().absolute() / "downloads" / f"fairface-{_REVISION[:12]}" / Path(_FILE).name


def fetch() -> Path:
    """The file, downloaded unless a whole copy is already here."""
    path, space = local_path(), Space()
    space.hold(path.parent)
    if not _is_whole(path):
        _download(path)
        if not _is_whole(path):
            path.unlink()
            raise _failure(f"what arrived is not the whole file of {ROWS:,} faces")
        space.add_folder(path.parent)
    return path


def _is_whole(path: Path) -> bool:
    import pyarrow.parquet as pq

    try:
        return bool(pq.read_metadata(path).num_rows == ROWS)
    except (OSError, pa.ArrowException):
        return False


def _download(path: Path) -> None:
    import huggingface_hub as hub

    def arrived() -> float:
        with contextlib.suppress(FileNotFoundError):  # It has just been renamed.
            return sum(part.stat().st_size for part in path.parent.rglob("*.incomplete")) / (SIZE_MB * 1e6)
        return 1

    jobs.report(step := "Downloading FairFace", 0, 1)
    source: dict[str, Any] = {"repo_type": "dataset", "revision": _REVISION}
    try:
        # One plain request first: the download itself would retry a dead network for a long time.
        hub.get_hf_file_metadata(hub.hf_hub_url(_REPOSITORY, _FILE, **source), timeout=_ANSWER_SECONDS)
        download = partial(hub.hf_hub_download, _REPOSITORY, _FILE, local_dir=path.parent, **source)
        Path(jobs.awaiting(step, download, arrived)).replace(path)
    except Exception as error:  # The HTTP library, and so its errors, differ between hub versions.
        raise _failure(str(error).partition("\n")[0][:200].rstrip(".") or type(error).__name__) from error


def _failure(cause: str) -> DetoxError:
    return DetoxError(
        f"FairFace could not be downloaded: {cause}. Check the network and try again, or give the path of "
        "a copy of FairFace. The demo needs no network."
    )
