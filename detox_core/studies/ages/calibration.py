"""Taking an estimator's own error out: estimate = k·age + c on real photographs, inverted."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse import coo_array

from detox_core.data.columns.categories import MISSING, value_key
from detox_core.metrics.counts import ratio
from detox_core.metrics.grouping import group_rows
from detox_core.metrics.intervals import Z
from detox_core.studies.ages.faces import OLDEST, Faces
from detox_core.studies.ages.statistics import Columns, Groups, combined, interval, p_value

FEWEST_FOR_A_LINE = 30
FLATTEST_SLOPE = 0.2
EVERYONE = "everyone"
_FEWEST_IN_A_DECADE = 10
_DECADES = OLDEST // 10 + 1

Match = tuple[tuple[str, str], ...]  # the (column, value) pairs that a line's photographs share


class Calibration:
    """One estimator's lines for the groups of `columns`.

    A group with too few real photographs takes the line of the closest wider group, or else everyone's.
    """

    def __init__(self, audited: Faces, real: Faces, held_out: np.ndarray, columns: Sequence[str]) -> None:
        self._real, self._held_out = real, held_out
        self._members: dict[Match, np.ndarray] = {(): np.flatnonzero(~np.isnan(held_out))}
        self.columns = tuple(column for column in columns if column in real.attributes)
        self._values = {column: _coded(real.attributes[column]) for column in self.columns}
        if self.columns:
            grouping = group_rows(audited.attributes, self.columns)
            present, codes = np.unique(grouping.codes, return_inverse=True)
            labels = [grouping.labels[group] for group in present]
            wanted = [tuple(zip(self.columns, grouping.keys[group], strict=True)) for group in present]
        else:
            codes, labels, wanted = np.zeros(len(audited), int), [EVERYONE], [()]
        closest = [self._closest(match) for match in wanted]
        lines = {match: place for place, match in enumerate(dict.fromkeys(closest))}
        of_group = np.array([lines[match] for match in closest])
        self._line = of_group[codes]
        self._fit([self._photographs(match) for match in lines])
        self._allowance = self.bend[(audited.ages // 10).astype(int)]
        self.table = pd.DataFrame(
            {
                "group": labels,
                "fitted_on": [" · ".join(value for _, value in match) or EVERYONE for match in closest],
                "fallback": [used != own for used, own in zip(closest, wanted, strict=True)],
            }
            | {name: values[of_group] for name, values in self._figures.items()}
        )

    def _photographs(self, match: Match) -> np.ndarray:
        if match not in self._members:
            rows, (column, value) = self._photographs(match[:-1]), match[-1]
            codes, code_of = self._values[column]
            self._members[match] = rows[codes[rows] == code_of.get(value_key(value), -1)]
        return self._members[match]

    def _closest(self, match: Match) -> Match:
        wider = (part for size in range(len(match), 0, -1) for part in itertools.combinations(match, size))
        return next((part for part in wider if len(self._photographs(part)) >= FEWEST_FOR_A_LINE), ())

    def _fit(self, members: list[np.ndarray]) -> None:
        rows, count = np.concatenate(members), len(members)
        lines = Groups(np.repeat(np.arange(count), [len(own) for own in members]), count)
        line, ages, estimates = lines.codes, self._real.ages[rows], self._held_out[rows]
        x, middle = lines.centred(ages), lines.mean(ages)
        spread = lines.sum(x * x)
        slope = ratio(lines.sum(x * estimates), spread)
        intercept = lines.mean(estimates) - slope * middle
        residuals = estimates - slope[line] * ages - intercept[line]

        # A sandwich (HC3) covariance of all slopes and intercepts: errors grow with age, lines may share
        # photographs, and pictures of one person count once.
        weight = ratio(x, spread[line])
        pull = ratio(residuals, 1 - 1 / lines.n[line] - x * weight)
        influence = np.nan_to_num([pull * weight, pull * (1 / lines.n[line] - middle[line] * weight)])
        units = rows if self._real.units is None else self._real.units[rows]
        places = np.tile(units, 2), np.concatenate([line, count + line])
        by_unit = coo_array((influence.ravel(), places), (len(self._real), 2 * count)).tocsr()
        self._covariance = (by_unit.T @ by_unit).toarray()

        slopes = interval("slope", slope, self._covariance.diagonal()[:count], lines.n - 2)
        refused = ~(slopes["slope_low"] >= FLATTEST_SLOPE) | (lines.n < FEWEST_FOR_A_LINE)
        self._slope, self._intercept = np.where(refused, np.nan, slope), intercept
        self._figures = {"n": lines.n} | slopes | {"intercept": intercept, "refused": refused}

        # What calibration leaves on the real photographs of each decade, where no generator is to blame.
        left = residuals / self._slope[line]
        once = np.unique(rows, return_index=True)[1]
        once = once[~np.isnan(left[once])]
        decades = Groups((ages[once] // 10).astype(int), _DECADES)
        self.bend = np.where(decades.n >= _FEWEST_IN_A_DECADE, decades.mean(left[once]), 0)
        self.clearly_bent = np.abs(self.bend) > Z * np.sqrt(decades.variance_of_mean(left[once]))

    def ages(self, rows: np.ndarray, estimates: np.ndarray) -> np.ndarray:
        """The calibrated ages of audited rows; NaN where the line was refused."""
        line = self._line[rows]
        return (estimates - self._intercept[line]) / self._slope[line]

    def figures(
        self, groups: Groups, rows: np.ndarray, *, ages: np.ndarray, estimates: np.ndarray
    ) -> Columns:
        """calibrated_error* and its p-values. A group with any refused row has none."""
        shown = self.ages(rows, estimates)
        whole = (groups.sum(np.isnan(shown)) == 0)[groups.codes]
        groups, rows, shown = Groups(groups.codes[whole], groups.size), rows[whole], shown[whole]
        errors, line, count = shown - ages[whole], self._line[rows], len(self._slope)

        # The delta method: how each group's total moves with each slope and each intercept.
        cells = Groups(groups.codes * count + line, groups.size * count)
        parts = (cells.sum(-factor / self._slope[line]).reshape(-1, count) for factor in (shown, 1))
        moves = np.column_stack([*parts, groups.sum(self._allowance[rows])])
        others, their_mean, their_variance = groups.rest(errors)
        own_moves = ratio(moves, groups.n[:, None])
        their_moves = ratio(moves.sum(axis=0) - moves, others[:, None])

        mean, own = groups.mean(errors), (groups.cautious_variance(errors), groups.n - 1)
        alone = combined(own, self._uncertainty(own_moves))
        against = combined(own, (their_variance, others - 1), self._uncertainty(own_moves - their_moves))
        return interval("calibrated_error", mean, *alone) | {
            "calibrated_off_p": p_value(mean, *alone),
            "calibrated_differs_p": p_value(mean - their_mean, *against),
        }

    def doubt(
        self, rows: np.ndarray, weights: np.ndarray, shown: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """What the lines add to the variance of a weighted sum of the calibrated ages `shown`."""
        lines = Groups(self._line[rows], len(self._slope))
        parts = (lines.sum(-weights * factor / self._slope[lines.codes]) for factor in (shown, 1))
        return self._uncertainty(np.hstack([*parts, weights @ self._allowance[rows]])[None])

    def _uncertainty(self, moves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The variance that the lines add, with the square of the bend that no line can follow."""
        gradient, bend = moves[:, :-1], moves[:, -1]
        variance = ((gradient @ self._covariance) * gradient).sum(axis=1) + bend**2
        return variance, np.full(len(moves), max(self._figures["n"].min(), FEWEST_FOR_A_LINE) - 2)


def _coded(cells: pd.Series) -> tuple[np.ndarray, dict[str, int]]:
    """Each row's code, and the code of each known value however it is spelt."""
    values = pd.Categorical(cells)
    return values.codes, {value_key(own): at for at, own in enumerate(values.categories) if own != MISSING}


def uncalibrated(size: int) -> Columns:
    names = ("error", "error_low", "error_high", "off_p", "differs_p")
    return {f"calibrated_{name}": np.full(size, np.nan) for name in names}
