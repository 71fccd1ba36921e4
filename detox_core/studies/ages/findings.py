"""The result of an age audit, as tidy tables. An error is the estimated minus the prompted age.

`x*` stands for the three columns `x`, `x_low` and `x_high`: a value and its 95% interval. NaN is undefined.
FIGURES are n, unestimated, mae*, rmse*, pearson*, slope*, intercept*, mean_error*, calibrated_error*,
outliers (a count), and the Holm-corrected flags `off` and `calibrated_off` (the error is not zero).
Each flag `f` has its own p-value in `f_p` (NaN for too few pictures), and the corrected one in `f_holm`.
"""

import itertools
import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from detox_core.base.outputs import Place
from detox_core.base.text import find_column, listing
from detox_core.data.files import stamp
from detox_core.errors import DetoxError
from detox_core.metrics.grouping import group_rows
from detox_core.metrics.intervals import ALPHA
from detox_core.metrics.significance import holm_adjusted
from detox_core.spec import DEMO
from detox_core.studies.ages import export, statistics
from detox_core.studies.ages.calibration import Calibration, uncalibrated
from detox_core.studies.ages.estimators import Estimator
from detox_core.studies.ages.faces import (
    DECADE,
    OUTLIER_YEARS,
    TOLERANCE_YEARS,
    Faces,
    Portraits,
    checked_years,
)

_DIFFERS = ("differs", "calibrated_differs")
_LINE_COLUMNS = "estimator group fitted_on fallback n slope slope_low slope_high intercept refused"
_AGREEMENT = {"mean_error": "mean_difference", "mae": "mae", "pearson": "pearson"}
# A verdict may err once in twenty. The whole, the drift with age and the decades take a sixth of that each,
# and the tables of groups share the other half.
SIXTH = 6
_ENDS = ("", "_low", "_high")


class Findings:
    """Every table takes milliseconds: the estimators have already run."""

    def __init__(self, audited: Portraits, real: Faces | None, estimators: Sequence[Estimator]) -> None:
        self.audited, self.real = audited, real
        self.by_name = {estimator.name: estimator for estimator in estimators}
        self.spec, self.pictures = audited.age_spec, audited.pictures
        self.drawn = self.spec.data == DEMO
        self.generators: tuple[str, ...] = tuple(audited.generators.remove_unused_categories().categories)
        self.estimators = tuple(self.by_name)
        self.columns: tuple[str, ...] = tuple(audited.attributes)
        self._lines: dict[tuple[str, tuple[str, ...]], Calibration] = {}

    def lines(self, estimator: str, by: Sequence[str] = ()) -> Calibration | None:
        """The calibration for the spec's groups and `by`; None if the estimator's own error is unknown."""
        held_out = self.by_name[estimator].held_out
        if self.real is None or held_out is None:
            return None
        columns = tuple(c for c in dict.fromkeys((*self.spec.groups, *by)) if c in self.real.attributes)
        if (estimator, columns) not in self._lines:
            self._lines[estimator, columns] = Calibration(self.audited, self.real, held_out, columns)
        return self._lines[estimator, columns]

    def overall(self, threshold: float = OUTLIER_YEARS) -> pd.DataFrame:
        """generator, estimator, FIGURES."""
        table = self._figures(np.zeros(len(self.audited), int), 1, (), threshold, SIXTH)
        return table.drop(columns=["group", *table.filter(like="differs")])

    def slices(self, by: Sequence[str] | None = None, threshold: float = OUTLIER_YEARS) -> pd.DataFrame:
        """generator, estimator, group (a label, in order), values (a tuple), small, FIGURES, and the flags
        `differs` and `calibrated_differs` (from the other groups). `by` defaults to the spec's groups."""
        return self.cut(columns := self.settled(by), columns, threshold)

    def cuts(self, by: tuple[str, ...]) -> list[tuple[str, ...]]:
        """Each column is tested alone, and so are their intersections."""
        return list(dict.fromkeys([*((column,) for column in by), by]))

    def cut(
        self, columns: tuple[str, ...], by: tuple[str, ...], threshold: float = OUTLIER_YEARS
    ) -> pd.DataFrame:
        """The slices of `columns`, as one of the tables behind the verdict on `by`."""
        grouping = group_rows(self.audited.attributes, columns)
        tables = SIXTH if columns == (DECADE,) else 2 * len(self.cuts(by))
        table = self._figures(grouping.codes, len(grouping.keys), columns, threshold, tables)
        table.insert(3, "values", pd.Series([grouping.keys[code] for code in table["group"]], dtype=object))
        table.insert(4, "small", table["n"] < statistics.SMALL_GROUP)
        return table.assign(group=np.array(grouping.labels, object)[table["group"]])

    def settled(self, by: Sequence[str] | None) -> tuple[str, ...]:
        names = (by,) if isinstance(by, str) else by or self.spec.groups
        return tuple(dict.fromkeys(find_column(name, self.columns, "a slice") for name in names))

    def _figures(
        self, codes: np.ndarray, size: int, by: Sequence[str], threshold: float, tables: int
    ) -> pd.DataFrame:
        checked_years(threshold, "outlier threshold")
        parts = []
        for generator, estimator, rows in self._pairs(None, None):
            groups, lines = statistics.Groups(codes[rows], size), self.lines(estimator.name, by)
            pair = {"ages": self.audited.ages[rows], "estimates": estimator.estimates[rows]}
            errors = pair["estimates"] - pair["ages"]
            present = np.bincount(codes[self.audited.generators == generator], minlength=size)
            columns = statistics.accuracy(groups, **pair) | statistics.tests(groups, errors)
            columns |= lines.figures(groups, rows, **pair) if lines else uncalibrated(size)
            columns["outliers"] = groups.sum(np.abs(errors) > threshold).astype(int)
            columns["unestimated"] = present - groups.n
            names = {"generator": generator, "estimator": estimator.name, "group": np.arange(size)}
            parts.append(pd.DataFrame(names | columns)[present > 0])
        table = pd.concat(parts, ignore_index=True)
        for flag in ("off", "calibrated_off", *_DIFFERS):
            table[f"{flag}_p"] = table[f"{flag}_p"].mask(table["n"] < statistics.FEWEST_TO_TEST)
            table[f"{flag}_holm"] = np.minimum(
                _corrected(table, flag) * (1 if flag in _DIFFERS else tables), 1
            )
            table[flag] = table[f"{flag}_holm"] <= ALPHA
        return table

    def drifts(self, *, by_group: bool = False) -> pd.DataFrame:
        """How the error changes with the prompted age within groups, calibrated where every row can be.

        generator, estimator, n, calibrated, drift* (years a decade), the fitted line's ends youngest,
        oldest, at_youngest and at_oldest, and the flag `drifts`. With `by_group`, a row for each `group`.
        """
        columns, codes = [c for c in self.spec.groups if c != DECADE], np.zeros(len(self.audited), int)
        labels = np.full(len(codes), "", object)
        if columns:
            grouping = group_rows(self.audited.attributes, columns)
            codes = np.unique(grouping.codes, return_inverse=True)[1]
            labels = np.array(grouping.labels, object)[grouping.codes]
        parts = self._pairs(None, None)
        if by_group:
            parts = [
                (one, two, rows[codes[rows] == code])
                for one, two, rows in parts
                for code in np.unique(codes[rows])
            ]
        found = []
        for generator, estimator, rows in parts:
            lines = self.lines(estimator.name)
            shown, doubt = estimator.estimates[rows], None
            if lines and not np.isnan(calibrated := lines.ages(rows, shown)).any():
                shown, doubt = calibrated, partial(lines.doubt, rows, shown=calibrated)
            groups, ages = statistics.Groups(codes[rows], codes.max() + 1), self.audited.ages[rows]
            names = {"generator": generator, "estimator": estimator.name, "calibrated": doubt is not None}
            names |= {"group": labels[rows[0]]} if by_group else {}
            found.append(names | statistics.drift(groups, ages, shown - ages, doubt))
        table = pd.DataFrame(found or [{"generator": "", "estimator": "", "drifts_p": np.nan}])
        allowed = np.minimum(_corrected(table, "drifts") * SIXTH, 1)
        return table.assign(drifts_holm=allowed, drifts=allowed <= ALPHA)

    def _pairs(self, generator: str | None, estimator: str | None) -> list[tuple[str, Estimator, np.ndarray]]:
        """Each chosen generator and estimator, with the rows that have an estimate."""
        return [
            (name, own, np.flatnonzero((self.audited.generators == name) & ~np.isnan(own.estimates)))
            for name in _chosen(generator, self.generators, "generator")
            for own in map(self.by_name.__getitem__, _chosen(estimator, self.estimators, "estimator"))
        ]

    def points(self, generator: str | None = None, estimator: str | None = None) -> pd.DataFrame:
        """row, name, generator, estimator, group, prompted, estimate, error, calibrated_error."""
        audited, parts = self.audited, []
        grouping = group_rows(audited.attributes, self.spec.groups)
        for name, own, rows in self._pairs(generator, estimator):
            ages, estimates, lines = audited.ages[rows], own.estimates[rows], self.lines(own.name)
            columns = {"row": rows, "name": audited.names[rows], "generator": name, "estimator": own.name}
            columns["group"] = np.array(grouping.labels, object)[grouping.codes[rows]]
            columns |= {"prompted": ages, "estimate": estimates, "error": estimates - ages}
            columns["calibrated_error"] = lines.ages(rows, estimates) - ages if lines else np.nan
            parts.append(pd.DataFrame(columns))
        return pd.concat(parts, ignore_index=True)

    def examples(self, generator: str, estimator: str, count: int) -> pd.DataFrame:
        """`points` spread over the prompted ages, with the groups taking turns. Errors play no part."""
        points = self.points(generator, estimator).sample(frac=1, random_state=self.spec.seed)
        if self.pictures:
            points = points[self.audited.pictured[points["row"]]]
        groups = sorted(points["group"].value_counts().index[:count])
        chosen = []
        for place in range(count if groups else 0):
            own = points[points["group"] == groups[place % len(groups)]]
            turns = math.ceil(count / min(len(groups), 2))
            wanted = points["prompted"].quantile((place * turns // count + 0.5) / turns)
            chosen.append((own["prompted"] - wanted).abs().idxmin())
        return points.loc[list(dict.fromkeys(chosen))]

    def tables_changed(self) -> bool:
        """Whether a table on disk is no longer the one that was read."""
        stamps = self.audited.stamps | (self.real.stamps if self.real else {})
        return any(stamp(path) != old for path, old in stamps.items())

    def outliers(
        self, generator: str | None = None, estimator: str | None = None, threshold: float = OUTLIER_YEARS
    ) -> pd.DataFrame:
        """The `points` beyond the threshold, worst first."""
        points = self.points(generator, estimator)
        beyond = points[points["error"].abs() > checked_years(threshold, "outlier threshold")]
        return beyond.sort_values("error", key=abs, ascending=False, kind="stable", ignore_index=True)

    def own_errors(self) -> pd.DataFrame:
        """On real photographs: estimator, description, n (0: unknown), mae*, rmse*, pearson*, slope*,
        intercept*, mean_error*, baseline_mae (guessing the median), youngest, oldest."""
        rows = []
        for own in self.by_name.values():
            ages = estimates = np.empty(0)
            about = dict.fromkeys(("baseline_mae", "youngest", "oldest"), np.nan)
            if self.real is not None and own.held_out is not None:
                ages, estimates = (side[~np.isnan(own.held_out)] for side in (self.real.ages, own.held_out))
                baseline = np.abs(ages - np.median(ages)).mean()
                about = {"baseline_mae": baseline, "youngest": ages.min(), "oldest": ages.max()}
            figures = statistics.as_one_group(ages=ages, estimates=estimates)
            rows.append({"estimator": own.name, "description": own.description} | figures | about)
        return pd.DataFrame(rows)

    def calibration(self, by: Sequence[str] | None = None) -> pd.DataFrame:
        """estimator, group, fitted_on, fallback, n, slope*, intercept, refused."""
        found = {name: self.lines(name, self.settled(by)) for name in self.estimators}
        tables = [lines.table.assign(estimator=name) for name, lines in found.items() if lines]
        table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
        return table.reindex(columns=_LINE_COLUMNS.split())

    def agreement(self) -> pd.DataFrame:
        """generator, first, second, n, mean_difference* (first minus second), mae*, pearson*."""
        kept = {"n": "n"} | {old + end: new + end for old, new in _AGREEMENT.items() for end in _ENDS}
        table = []
        for generator in self.generators:
            rows = self.audited.generators == generator
            for first, second in itertools.combinations(self.by_name.values(), 2):
                found = statistics.as_one_group(ages=second.estimates[rows], estimates=first.estimates[rows])
                table.append([generator, first.name, second.name, *(found[name] for name in kept)])
        return pd.DataFrame(table, columns=["generator", "first", "second", *kept.values()])

    def left_out(self) -> pd.DataFrame:
        """generator, reason, n. Rows that only some estimators lack are `unestimated` in the figures."""
        return self.audited.left_out.copy()

    def within(
        self, tolerance: float = TOLERANCE_YEARS, generator: str | None = None, estimator: str | None = None
    ) -> pd.DataFrame:
        """The table's rows whose raw error is within the tolerance, by one estimator or by all of them."""
        checked_years(tolerance, "tolerance")
        estimates = {n: self.by_name[n].estimates for n in _chosen(estimator, self.estimators, "estimator")}
        close = np.all([np.abs(own - self.audited.ages) <= tolerance for own in estimates.values()], axis=0)
        close &= self.audited.generators.isin(_chosen(generator, self.generators, "generator"))
        added = {name: own.round(2) for name, own in estimates.items() if name not in self.spec.estimates}
        table = self.audited.table.reset_index(drop=True)
        return table.assign(**{f"estimate by {name}": own for name, own in added.items()})[close]

    def export(
        self,
        path: Place,
        tolerance: float = TOLERANCE_YEARS,
        generator: str | None = None,
        estimator: str | None = None,
    ) -> Path:
        """Write those pictures and their table to a new folder or .zip."""
        output, chosen = export.destination(path), self.within(tolerance, generator, estimator)
        return output.write(export.files(self.audited, chosen) if output.folder else self.zipped(chosen))

    def zipped(self, chosen: pd.DataFrame) -> bytes:
        """`chosen` is from `within`."""
        return export.zipped(export.files(self.audited, chosen))


def rows_of(table: pd.DataFrame, generator: str | None, estimator: str | None = None) -> pd.DataFrame:
    """The part of a table that is about one generator and estimator. None stands for all."""
    table = table if generator is None else table[table["generator"] == generator]
    return table if estimator is None else table[table["estimator"] == estimator]


def _corrected(table: pd.DataFrame, flag: str) -> np.ndarray:
    """Holm's correction over the whole table. Two groups set against each other are one test, not two."""
    p_values = table[f"{flag}_p"].to_numpy()
    test = np.arange(len(table))
    if flag in _DIFFERS:
        for rows in table.groupby(["generator", "estimator"]).indices.values():
            tested = rows[~np.isnan(p_values[rows])]
            if len(tested) == 2 and math.isclose(p_values[tested[0]], p_values[tested[1]], rel_tol=1e-6):
                test[tested[1]] = tested[0]
    return holm_adjusted(np.where(test == np.arange(len(table)), p_values, np.nan))[test]


def _chosen(name: str | None, names: tuple[str, ...], kind: str) -> tuple[str, ...]:
    if name is not None and name not in names:
        raise DetoxError(f"There is no {kind} '{name}'. Choose from {listing(names)}.")
    return names if name is None else (name,)
