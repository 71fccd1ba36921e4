"""What scores show beyond one threshold: ranking, precision and calibration, for everyone or one group."""

import math
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit, log_softmax

from detox_core.metrics import intervals
from detox_core.metrics.counts import class_tallies, ratio
from detox_core.metrics.figures import Figures
from detox_core.metrics.intervals import UNDEFINED, Estimate, Z
from detox_core.metrics.repeats import design_effects

BINS = 10
_ROC_POINTS = np.linspace(0, 1, 51)


def _variance(influences: np.ndarray, units: np.ndarray) -> float:
    """Of a figure that each row moves by its influence. One unit's rows move it together."""
    sums = np.bincount(np.unique(units, return_inverse=True)[1], influences)
    return float((sums**2).sum() * len(sums) / max(len(sums) - 1, 1))


def _below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The share of `others` under each value, with ties as halves."""
    ordered = np.sort(others)
    return (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")) / (2 * len(others))


class Curves:
    """A `code` of None is everyone. Over every class, AUC and precision are means over the classes, and
    calibration is that of the predicted class's probability."""

    def __init__(self, figures: Figures) -> None:
        self._figures, self.has_scores = figures, figures.logits is not None
        self.has_probabilities = self.has_scores and figures.scale != "other"

    @cached_property
    def _margins(self) -> np.ndarray:
        """Each class's log-odds against the rest, (rows, classes)."""
        logits = self._figures.logits
        assert logits is not None
        if logits.shape[1] == 2:
            return logits - logits[:, ::-1]
        logs = log_softmax(logits, axis=1)
        return logs - np.log(-np.expm1(logs).clip(max=-1e-300))

    def _part(self, code: int | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Some rows' places, labels and units."""
        codes, units = self._figures.grouping.codes, self._figures.clusters
        places = np.arange(len(codes)) if code is None else np.flatnonzero(codes == code)
        return places, self._figures.labels[places], places if units is None else units[places]

    def _classes(self, present: np.ndarray) -> np.ndarray:
        return present if self._figures.every_class else present[present == self._figures.positive]

    def auc(self, code: int | None = None) -> Estimate:
        """Wilson limits, at the n that DeLong's variance implies, or Newcombe's if that is smaller."""
        if not self.has_scores:
            return UNDEFINED
        places, labels, units = self._part(code)
        if len(present := np.unique(labels)) < 2 or not len(classes := self._classes(present)):
            return UNDEFINED
        influences, values, doubts = np.zeros(len(places)), [], []
        for about in classes:
            yes, margins = labels == about, self._margins[places, about]
            beaten, beating = _below(margins[yes], margins[~yes]), 1 - _below(margins[~yes], margins[yes])
            values.append(area := beaten.mean())
            influences[yes] += (beaten - area) / len(beaten)
            influences[~yes] += (beating - area) / len(beating)
            m, n = (side.sum() if 0 < area < 1 else len(set(units[side])) for side in (yes, ~yes))
            doubts.append((1 + ((m + n) / 2 - 1) * ((1 - area) / (2 - area) + area / (1 + area))) / (m * n))
        value, variance = float(np.mean(values)), _variance(influences / len(classes), units)
        effective = min(
            len(classes) / np.mean(doubts), value * (1 - value) / variance if variance else math.inf
        )
        return Estimate.of(
            intervals.wilson(np.asarray(value * effective), np.asarray(effective)), len(places)
        )

    @cached_property
    def _precisions(self) -> np.ndarray:
        """Right picks, picks and their design effect, (3, groups + 1, classes). Everyone comes last."""
        figures = self._figures
        tallies = np.stack([figures.cells[0], class_tallies(figures.counts, "selection_rate")[0]])
        tallies = np.concatenate([tallies, tallies.sum(axis=1, keepdims=True)], axis=1)
        right, units, (groups, classes) = figures.right, figures.clusters, figures.cells[1].shape
        picks = figures.grouping.codes * classes + figures.predictions
        by_group = design_effects(right, picks, units, groups * classes)
        effects = np.append(by_group, design_effects(right, figures.predictions, units, classes))
        return np.concatenate([tallies, effects.reshape(1, -1, classes)])

    def precision(self, code: int | None = None) -> Estimate:
        right, picked, effect = self._precisions[:, -1 if code is None else code]
        if not len(classes := self._classes(np.flatnonzero(picked))):
            return UNDEFINED
        limits = intervals.mean_of_rates((right / effect)[classes], (picked / effect)[classes])
        return Estimate.of(limits, picked[classes].sum())

    def _forecasts(self, code: int | None) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each row's probability, whether it came true, its bin, and its unit."""
        places, labels, units = self._part(code)
        margins = self._margins[places]
        about = margins.argmax(axis=1) if self._figures.every_class else self._figures.positive
        chances = expit(margins[np.arange(len(places)), about])
        bins = np.searchsorted(np.linspace(0, 1, BINS + 1)[1:-1], chances.round(12))
        return chances, labels == about, bins, units

    def calibration_error(self, code: int | None = None) -> Estimate:
        """The mean distance of ten bins from the diagonal. The lower limit allows for noise inflating it."""
        if not self.has_probabilities or not len((forecasts := self._forecasts(code))[0]):
            return UNDEFINED
        chances, came_true, bins, units = forecasts
        errors = (came_true - chances) / len(chances)
        by_bin = np.bincount(bins, errors)
        influences = np.sign(by_bin)[bins] * errors
        noise = max(
            _variance(influences - influences.mean(), units), (chances * (1 - chances)).mean() / len(bins)
        )
        variances = (_variance(errors[bins == at], units[bins == at]) for at in np.unique(bins))
        luck = sum(math.sqrt(2 / math.pi * variance) for variance in variances)
        value, reach = float(np.abs(by_bin).sum()), Z * max(math.sqrt(noise), 1 / len(bins))
        return Estimate(value, max(value - luck - reach, 0.0), min(value + reach, 1.0), len(bins))

    def reliability(self, code: int | None = None) -> pd.DataFrame:
        """For each occupied bin: the mean `probability`, and the share that came true (`value`)."""
        chances, came_true, bins, units = self._forecasts(code)
        n, hits, total = (np.bincount(bins, weights, BINS) for weights in (None, came_true, chances))
        effect = design_effects(came_true, bins, units, BINS)
        value, low, high = intervals.wilson(hits / effect, n / effect)
        return pd.DataFrame(
            {"probability": ratio(total, n), "value": value, "low": low, "high": high, "n": n}
        )[n > 0]

    def roc(self, code: int | None = None) -> pd.DataFrame:
        """The share found (`value`) at each share of `false_alarms`, with limits for each point by itself."""
        places, labels, _ = self._part(code)
        yes, margins = labels == self._figures.positive, self._margins[places, self._figures.positive]
        if yes.all() or not yes.any():
            return pd.DataFrame(columns=["false_alarms", "value", "low", "high"])
        bars = np.r_[np.inf, np.unique(margins)[::-1]]
        found, alarms = (
            1 - np.searchsorted(np.sort(margins[side]), bars) / side.sum() for side in (yes, ~yes)
        )
        effects = self._figures.cell_effects if code is None else self._figures.cell_effects[code]
        m, n = yes.sum() / effects.max(), (~yes).sum() / effects.max()
        # Where the bar lies is uncertain too, so the curve is also read at the limits of the false alarms.
        value, left, right = (
            np.interp(at, alarms, found) for at in intervals.wilson(_ROC_POINTS * n, np.asarray(n))
        )
        _, low, high = intervals.wilson(value * m, np.asarray(m))
        low, high = value - np.hypot(value - low, value - left), value + np.hypot(high - value, right - value)
        return pd.DataFrame(
            {"false_alarms": _ROC_POINTS, "value": value, "low": low.clip(0), "high": high.clip(0, 1)}
        )

    @cached_property
    def scores(self) -> np.ndarray:
        """The positive class's, in the threshold's units."""
        margins = self._margins[:, self._figures.positive]
        return expit(margins) if self._figures.scale == "probability" else margins

    @cached_property
    def thresholds(self) -> list[float]:
        """Those worth trying, a round step apart."""
        if self._figures.scale == "probability":
            return [step / 100 for step in range(1, 100)]
        rough = max(np.ptp(self.scores), 1e-6) / 100
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(times * power for times in (1, 2, 5, 10) if times * power >= rough)
        places = range(math.floor(self.scores.min() / step), math.ceil(self.scores.max() / step) + 2)
        return [round(place * step, 10) for place in places]

    def histogram(self, code: int | None = None) -> pd.DataFrame:
        """The share of positive pictures, and of the others, in each of twenty bins that all groups share."""
        places, labels, _ = self._part(code)
        edges = np.histogram_bin_edges(
            self.scores, 2 * BINS, (0, 1) if self._figures.scale == "probability" else None
        )
        parts = []
        for positive in (False, True):
            n = np.histogram(self.scores[places[(labels == self._figures.positive) == positive]], edges)[0]
            columns = {"start": edges[:-1], "end": edges[1:], "positive": positive, "n": n}
            parts.append(pd.DataFrame(columns | {"share": ratio(n, n.sum())}))
        return pd.concat(parts, ignore_index=True)
