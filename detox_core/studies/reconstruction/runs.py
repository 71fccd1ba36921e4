"""What training yields: one run for each dark share and repeat."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from detox_core.studies.reconstruction.data import ToneData
from detox_core.studies.reconstruction.settings import VaeSettings

MEASURES = ("mse", "latent_std", "contrast")
LOSSES = ("loss", "pixel", "kl", "perceptual")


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

    def _stacked(self, table: str, columns: list[str]) -> pd.DataFrame:
        parts = [
            getattr(run, table).assign(dark_share=run.dark_share, repeat=run.repeat) for run in self.runs
        ]
        columns = ["dark_share", "repeat", *columns]
        return pd.concat(parts, ignore_index=True)[columns] if parts else pd.DataFrame(columns=columns)


def run_means(pictures: pd.DataFrame) -> pd.DataFrame:
    groups = pictures.groupby(["dark_share", "repeat", "tone"], observed=True)
    return groups.agg(n=("row", "size"), **{name: (name, "mean") for name in MEASURES}).reset_index()


@dataclass(frozen=True, eq=False)
class Progress:
    """What `Experiment.run` publishes after each epoch. `curves` includes the run under way."""

    finished: Runs
    dark_share: float
    repeat: int
    curves: pd.DataFrame
