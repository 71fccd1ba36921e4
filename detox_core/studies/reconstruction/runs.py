"""What training yields: one run for each dark share and repeat, stored as a file of plain arrays."""

import zipfile
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from detox_core.base.cache import atomic
from detox_core.studies.reconstruction.analysis import MEASURES, Analysis, run_means
from detox_core.studies.reconstruction.data import ToneData
from detox_core.studies.reconstruction.plan import VaeSettings

LOSSES = ("loss", "pixel", "kl", "perceptual")
VERSION = 1
_ARRAYS = ("training_rows", "gallery_rows", "originals", "reconstructions")
_VALUES = ("dark_share", "repeat", "seconds", "device")


@dataclass(frozen=True, eq=False, kw_only=True)
class Run:
    """One trained VAE, scored on its test fold. The runs of one repeat share test and gallery rows.

    `curve` has a line for each epoch: epoch (from 1), loss, and its unweighted terms pixel, kl, perceptual.
    `pictures` has a line for each test picture: the columns of `ToneData.table`, fold, mse (pixels in
    [0, 1]), latent_std, and contrast (the MSE of guessing the picture's own mean colour everywhere).
    """

    dark_share: float
    repeat: int  # from 0
    curve: pd.DataFrame
    pictures: pd.DataFrame
    training_rows: np.ndarray
    gallery_rows: np.ndarray  # a few test rows, light ones first
    originals: np.ndarray  # (gallery rows, size, size, 3) bytes
    reconstructions: np.ndarray  # likewise
    seconds: float
    device: str


@dataclass(frozen=True, eq=False)
class Runs:
    """The finished runs of an experiment, by repeat and then by dark share. There may be none."""

    data: ToneData
    settings: VaeSettings
    runs: tuple[Run, ...]

    @property
    def planned(self) -> int:
        return len(self.settings.dark_shares) * self.settings.repeats

    @property
    def complete(self) -> bool:
        return len(self.runs) == self.planned

    @cached_property
    def pictures(self) -> pd.DataFrame:
        """Every run's `pictures`, with dark_share and repeat. A picture occurs once for each share."""
        return self._stacked("pictures", [*self.data.table, "fold", *MEASURES])

    @cached_property
    def curves(self) -> pd.DataFrame:
        """Every run's `curve`, with dark_share and repeat."""
        return self._stacked("curve", ["epoch", *LOSSES])

    @cached_property
    def means(self) -> pd.DataFrame:
        """A line for each dark_share, repeat and tone: n, and the mean mse, latent_std and contrast."""
        return run_means(self.pictures)

    @cached_property
    def analysis(self) -> Analysis:
        return Analysis(self.pictures, self.data.levels)

    def _stacked(self, table: str, columns: list[str]) -> pd.DataFrame:
        parts = [
            getattr(run, table).assign(dark_share=run.dark_share, repeat=run.repeat) for run in self.runs
        ]
        columns = ["dark_share", "repeat", *columns]
        return pd.concat(parts, ignore_index=True)[columns] if parts else pd.DataFrame(columns=columns)


@dataclass(frozen=True, eq=False)
class Progress:
    """What `Experiment.run` publishes after each epoch. `curves` includes the run under way."""

    finished: int
    curves: pd.DataFrame


def write_run(path: Path, run: Run) -> None:
    arrays = {name: getattr(run, name) for name in (*_ARRAYS, *_VALUES)}
    arrays |= {f"curve_{name}": run.curve[name].to_numpy() for name in ("epoch", *LOSSES)}
    arrays |= {f"test_{name}": run.pictures[name].to_numpy() for name in ("row", *MEASURES)}
    with atomic(path) as partial, partial.open("wb") as file:
        np.savez_compressed(file, version=VERSION, **arrays)


def read_run(path: Path, table: pd.DataFrame) -> Run | None:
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
