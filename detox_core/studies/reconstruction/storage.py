"""A finished run as one file of plain arrays."""

import zipfile
import zlib
from pathlib import Path

import numpy as np
import pandas as pd

from detox_core.base.cache import atomic
from detox_core.studies.reconstruction.runs import LOSSES, MEASURES, Run

VERSION = 1
_ARRAYS = ("training_rows", "gallery_rows", "originals", "reconstructions")
_VALUES = ("dark_share", "repeat", "seconds", "device")


def write(path: Path, run: Run) -> None:
    arrays = {name: getattr(run, name) for name in (*_ARRAYS, *_VALUES)}
    arrays |= {f"curve_{name}": run.curve[name].to_numpy() for name in ("epoch", *LOSSES)}
    arrays |= {f"test_{name}": run.pictures[name].to_numpy() for name in ("row", *MEASURES)}
    with atomic(path) as partial, partial.open("wb") as file:
        np.savez_compressed(file, version=VERSION, **arrays)


def read(path: Path, table: pd.DataFrame) -> Run | None:
    """The run, with names and diagnoses from `table`. None if absent or damaged: it is then trained anew."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            if stored["version"] != VERSION:
                return None
            measures = {name: stored[f"test_{name}"] for name in MEASURES}
            tested = table.iloc[stored["test_row"]].reset_index(drop=True)
            return Run(
                curve=pd.DataFrame({name: stored[f"curve_{name}"] for name in ("epoch", *LOSSES)}),
                pictures=tested.assign(fold=stored["repeat"].item(), **measures),
                **{name: stored[name] for name in _ARRAYS},
                **{name: stored[name].item() for name in _VALUES},
            )
    except (OSError, ValueError, KeyError, IndexError, EOFError, zipfile.BadZipFile, zlib.error):
        return None
