"""The result of an age audit, as tidy tables. An error is the estimated minus the prompted age.

`x*` stands for the three columns `x`, `x_low` and `x_high`: a value and its 95% interval. NaN is undefined.
FIGURES are n, unestimated, mae*, rmse*, pearson*, slope*, intercept*, mean_error*, calibrated_error*,
outliers (a count), and the Holm-corrected flags `off` and `calibrated_off` (the error is not zero).
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from detox_core.data.images import Pictures
from detox_core.studies.ages.settings import OUTLIER_YEARS, TOLERANCE_YEARS, AgeSpec


class Ages:
    spec: AgeSpec  # with every column settled
    drawn: bool  # the demo; its first warning says so
    generators: tuple[str, ...]
    estimators: tuple[str, ...]
    columns: tuple[str, ...]  # what `slices` can cut by: DECADE first
    pictures: Pictures | None  # `pictures.open(row)`; None for a table alone

    def overall(self, threshold: float = OUTLIER_YEARS) -> pd.DataFrame:
        """generator, estimator, FIGURES."""
        raise NotImplementedError

    def slices(self, by: Sequence[str] | None = None, threshold: float = OUTLIER_YEARS) -> pd.DataFrame:
        """generator, estimator, group (a label, in order), values (a tuple), small, FIGURES, and the flags
        `differs` and `calibrated_differs` (from the other groups). `by` defaults to the spec's groups."""
        raise NotImplementedError

    def points(self, generator: str | None = None, estimator: str | None = None) -> pd.DataFrame:
        """row, name, generator, estimator, group, prompted, estimate, error, calibrated_error."""
        raise NotImplementedError

    def outliers(
        self, generator: str | None = None, estimator: str | None = None, threshold: float = OUTLIER_YEARS
    ) -> pd.DataFrame:
        """The `points` beyond the threshold, worst first."""
        raise NotImplementedError

    def own_errors(self) -> pd.DataFrame:
        """On real photographs: estimator, description, n (0: unknown), mae*, rmse*, pearson*, slope*,
        intercept*, mean_error*, baseline_mae (guessing the median), youngest, oldest."""
        raise NotImplementedError

    def calibration(self) -> pd.DataFrame:
        """estimator, group, fitted_on, fallback, n, slope*, intercept, refused."""
        raise NotImplementedError

    def agreement(self) -> pd.DataFrame:
        """generator, first, second, n, mean_difference* (first minus second), mae*, pearson*."""
        raise NotImplementedError

    def left_out(self) -> pd.DataFrame:
        """generator, reason, n."""
        raise NotImplementedError

    def within(
        self, tolerance: float = TOLERANCE_YEARS, generator: str | None = None, estimator: str | None = None
    ) -> pd.DataFrame:
        """The table's rows within the tolerance, by one estimator or by all of them."""
        raise NotImplementedError

    def export(
        self,
        path: str | os.PathLike[str],
        tolerance: float = TOLERANCE_YEARS,
        generator: str | None = None,
        estimator: str | None = None,
    ) -> Path:
        """Write those pictures and their table to a folder or a .zip."""
        raise NotImplementedError

    def export_bytes(
        self, tolerance: float = TOLERANCE_YEARS, generator: str | None = None, estimator: str | None = None
    ) -> bytes:
        raise NotImplementedError

    def verdicts(self) -> list[str]:
        raise NotImplementedError

    def warnings(self) -> list[str]:
        raise NotImplementedError

    def notes(self) -> list[str]:
        raise NotImplementedError

    def to_dict(self, threshold: float = OUTLIER_YEARS) -> dict[str, Any]:
        raise NotImplementedError


def audit_ages(spec: AgeSpec | None = None) -> Ages:
    """Load the pictures and run every estimator. Long work: run it as a job."""
    raise NotImplementedError
