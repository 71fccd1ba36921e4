"""What the test pictures' errors say, with intervals that cover both pictures and training runs."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from detox_core.data.columns.categories import MISSING
from detox_core.evaluation.claims import ranked, supported
from detox_core.metrics import intervals
from detox_core.studies.reconstruction.plan import TONES

T = TypeVar("T")
MEASURES = ("mse", "latent_std", "contrast")
# Pictures of each tone that a diagnosis needs before its gap is measured.
SMALLEST_CELL = 20
# Below one grey level of contrast, an error relative to the contrast means nothing.
_FLAT = (1 / 255) ** 2
_BANDS = 5
# A latent gap surely under this share of the error gap, both in standard deviations, is no warning.
_FAINT = 0.5
# A p-value is read off the intervals at these levels.
_LEVELS = np.sort(np.r_[intervals.ALPHA, np.geomspace(1e-9, 1, 64)])[::-1]


@dataclass(frozen=True)
class Estimate(intervals.Estimate):
    """`n` counts different pictures. `p_value` tests it against zero, as if it were the only figure."""

    p_value: float = math.nan

    @property
    def sign(self) -> int:
        """1 or -1 where the interval leaves out zero, and otherwise 0."""
        return int(self.low > 0) - int(self.high < 0)


UNKNOWN = Estimate(math.nan, math.nan, math.nan, 0)


@dataclass(frozen=True, eq=False)
class Adjusted:
    """The gap in error within diagnoses, at one mix and label level.

    `gap` weighs the diagnoses equally. `unadjusted` is the plain gap on the same pictures.
    """

    gap: Estimate
    unadjusted: Estimate
    within: dict[str, Estimate]
    diagnoses_left_out: int
    pictures_left_out: dict[str, int]


class Analysis:
    """`table` is as `Runs.pictures`. `levels` gives its diagnosis columns their names in the user's data."""

    def __init__(self, table: pd.DataFrame, levels: Mapping[str, str] | None = None) -> None:
        self.table = table.reset_index(drop=True)
        self.levels = dict(levels or {})
        self._mixes = {float(share): rows for share, rows in self.table.groupby("dark_share")}
        self.shares = tuple(self._mixes)
        self.repeats = min((rows["repeat"].nunique() for rows in self._mixes.values()), default=0)

    @property
    def most_even(self) -> float:
        return min(self.shares, key=lambda share: abs(share - 0.5))

    def mean(self, share: float, tone: str, measure: str = "mse") -> Estimate:
        rows = self._of(share, tone)
        return mean(rows, rows[measure])

    def gap(self, share: float, measure: str = "mse") -> Estimate:
        """Dark minus light."""
        return gap(self._mixes[share], self._mixes[share][measure])

    def excess(self, share: float) -> Estimate:
        """How much more error dark pictures have, as a share of light ones' error."""
        return excess(self._mixes[share], self._mixes[share]["mse"])

    def signs(self, figures: Mapping[T, Estimate]) -> dict[T, int]:
        """1 or -1 for each figure that beats chance with allowance for the others, and otherwise 0.

        One repeat cannot show the luck of training, so it supports no claim.
        """
        p_values = [found.p_value if self.repeats > 1 else math.nan for found in figures.values()]
        sure = {claim.subject for claim in supported(ranked(list(figures), list(figures.values()), p_values))}
        return {subject: found.sign * (subject in sure) for subject, found in figures.items()}

    def sides(self) -> dict[float, int]:
        """In each mix, 1 if dark pictures clearly fare worse, and -1 if light ones do."""
        return self.signs({share: self.gap(share) for share in self.shares})

    def standard_gap(self, share: float, measure: str) -> Estimate:
        """The gap in units of the measure's spread between pictures, which compares two measures."""
        return gap(self._mixes[share], self._standard(share, measure))

    def warning_margin(self, share: float) -> Estimate:
        """How far the gap in latent deviation exceeds the least that would warn of the gap in error."""
        values = self._standard(share, "latent_std") - _FAINT * self._standard(share, "mse")
        return gap(self._mixes[share], values)

    def _standard(self, share: float, measure: str) -> pd.Series:
        rows = self._mixes[share]
        spread = rows.groupby(["repeat", "tone"], observed=True)[measure].var().mean() ** 0.5
        return rows[measure] / (spread if spread > 0 else 1)

    def relative_gap(self, share: float) -> Estimate:
        """The gap in error as a share of the error of painting each picture in its mean colour."""
        rows = self._mixes[share][self._mixes[share]["contrast"] > _FLAT]
        return gap(rows, rows["mse"] / rows["contrast"])

    @property
    def flat_pictures(self) -> int:
        """How many pictures `relative_gap` leaves out."""
        return self.table.loc[self.table["contrast"] <= _FLAT, "row"].nunique()

    def cost_of_scarcity(self, tone: str) -> Estimate:
        """A tone's error in the mix with least of it, minus that with most, paired by picture and repeat."""
        if len(self.shares) < 2:
            return UNKNOWN
        least, most = self.shares[0], self.shares[-1]
        if tone == "light":
            least, most = most, least
        pairs = self._of(least, tone).merge(self._of(most, tone), on=["repeat", "row", "unit"])
        return mean(pairs, pairs["mse_x"] - pairs["mse_y"])

    def adjusted(self, share: float, level: str) -> Adjusted:
        rows = self._mixes[share]
        pictures = rows.drop_duplicates("row")
        counts = _counts(pictures, level).drop(index=MISSING, errors="ignore")
        usable = counts.index[counts.min(axis=1) >= SMALLEST_CELL]
        kept = rows[rows[level].isin(usable)]
        left_out = pictures.loc[~pictures[level].isin(usable), "tone"]
        return Adjusted(
            gap=gap(kept, kept["mse"], kept[level]),
            unadjusted=gap(kept, kept["mse"]),
            within={str(name): gap(part, part["mse"]) for name, part in kept.groupby(level, observed=True)},
            diagnoses_left_out=len(counts) - len(usable),
            pictures_left_out={tone: int((left_out == tone).sum()) for tone in TONES},
        )

    def diagnosis_mix(self, level: str) -> pd.DataFrame:
        """`n` and `share` of each tone's test pictures by `diagnosis`, the commonest first."""
        counts = _counts(self.table.drop_duplicates("row"), level)
        counts = counts.loc[(counts / counts.sum()).sum(axis=1).sort_values(ascending=False).index]
        mix = counts.rename_axis(index="diagnosis", columns="tone").stack().rename("n").reset_index()
        return mix.assign(share=mix["n"] / mix.groupby("tone")["n"].transform("sum"))

    def mix_difference(self, level: str) -> float:
        """The share of one tone's pictures that would need another diagnosis for the two mixes to match."""
        shares = self.diagnosis_mix(level).pivot(index="diagnosis", columns="tone", values="share")
        return float((shares["dark"] - shares["light"]).abs().sum() / 2)

    def correlation(self, share: float) -> Estimate:
        """The rank correlation of latent deviation with error, within a tone and a run."""
        rows = self._mixes[share]
        cells = [rows["repeat"], rows["tone"]]
        ranks = rows.groupby(cells, observed=True)[["latent_std", "mse"]].rank(pct=True)
        ranks -= ranks.groupby(cells, observed=True).transform("mean")
        if not (scale := (ranks**2).mean().prod() ** 0.5) > 0:
            return UNKNOWN
        found = mean(rows, ranks.prod(axis=1) / scale)
        return Estimate(found.value, max(found.low, -1), min(found.high, 1), found.n, found.p_value)

    def error_by_deviation(self, share: float) -> pd.DataFrame:
        """Each tone's mean error in fifths of the latent deviation, ranked within each run."""
        rows = self._mixes[share]
        below = rows.groupby("repeat")["latent_std"].rank(method="min") - 1
        bands = (below * _BANDS // rows.groupby("repeat")["row"].transform("size")).astype(int) + 1
        return pd.DataFrame(
            {"band": band, "tone": tone, **asdict(mean(part, part["mse"]))}
            for (band, tone), part in rows.groupby([bands, "tone"], observed=True)
        )

    def _of(self, share: float, tone: str) -> pd.DataFrame:
        return self._mixes[share][self._mixes[share]["tone"] == tone]


def _counts(pictures: pd.DataFrame, level: str) -> pd.DataFrame:
    counts = pd.crosstab(pictures[level].astype(object), pictures["tone"].astype(object))
    return counts.reindex(columns=list(TONES), fill_value=0)


def run_means(pictures: pd.DataFrame) -> pd.DataFrame:
    groups = pictures.groupby(["dark_share", "repeat", "tone"], observed=True)
    return groups.agg(n=("row", "size"), **{name: (name, "mean") for name in MEASURES}).reset_index()


def contrast(rows: pd.DataFrame) -> Estimate:
    """The sum over cells of `weight` times the cell's mean `value`, each picture counting once.

    `rows` has one line per `repeat` and picture (`row`), with `cell`, `weight` and `value`. Pictures
    of one `unit` (copies, or one person) are one draw.

    The spread between repeats holds the training noise, and as much of the sampling of pictures as
    the repeats do not share. It gets Student's t for the few repeats that there are, and the shared
    part is added. Few repeats can agree by luck, so the result is never narrower than the interval
    for the pictures alone. With one repeat, that is all it is.
    """
    if rows.empty:
        return UNKNOWN
    picture, unit, cell, repeat = (pd.factorize(rows[name])[0] for name in ("row", "unit", "cell", "repeat"))
    values, n = rows["value"].to_numpy(float), int(picture.max()) + 1
    once = 1 / np.bincount(picture)[picture]
    size, units = np.bincount(cell, once), _distinct(unit, by=cell)
    share = rows["weight"].to_numpy(float) * once / size[cell]
    value = float(share @ values)
    if units.min() < 2:
        return Estimate(value, math.nan, math.nan, n)

    residual = values - (np.bincount(cell, once * values) / size)[cell]
    influence = share * residual * np.sqrt(units / (units - 1))[cell]
    variances = np.bincount(unit, influence) ** 2
    by_cell = np.bincount(cell, (variances / np.bincount(unit))[unit])
    # Welch's degrees of freedom, since a small cell's spread is itself poorly known.
    freedom = by_cell.sum() ** 2 / (by_cell**2 / (units - 1)).sum() if by_cell.any() else 1.0
    for_pictures = stdtrit(freedom, 1 - _LEVELS / 2) ** 2
    reach = for_pictures * variances.sum()
    if (runs := repeat.max() + 1) > 1:
        # As in the jackknife: a repeat that weighs more pulls the mean towards itself, and so hides its luck.
        leverage = np.bincount(repeat, abs(share)) / abs(share).sum()
        between = (runs - 1) * (np.bincount(repeat, influence) / (1 - leverage)).var()
        tested = _distinct(repeat, by=unit)
        shared = variances @ (1 - (runs - tested) / (tested * (runs - 1)))
        reach = np.maximum(reach, stdtrit(runs - 1, 1 - _LEVELS / 2) ** 2 * between + for_pictures * shared)
    half = math.sqrt(reach[_LEVELS.tolist().index(intervals.ALPHA)])
    p_value = math.exp(np.interp(value**2, reach, np.log(_LEVELS))) if value else 1.0
    return Estimate(value, value - half, value + half, n, p_value)


def _distinct(codes: np.ndarray, *, by: np.ndarray) -> np.ndarray:
    """How many different `codes` go with each value of `by`."""
    span = codes.max() + 1
    return np.bincount(np.unique(by * span + codes) // span)


def mean(rows: pd.DataFrame, values: pd.Series) -> Estimate:
    return contrast(rows.assign(value=values, cell=0, weight=1.0))


def gap(rows: pd.DataFrame, values: pd.Series, strata: pd.Series | None = None) -> Estimate:
    """Dark minus light. With `strata`, which must each hold both tones, the plain mean of their gaps."""
    if rows["tone"].nunique() < 2:
        return UNKNOWN
    dark = (rows["tone"] == "dark").to_numpy()
    stratum = np.zeros(len(rows), int) if strata is None else pd.factorize(strata)[0]
    weight = np.where(dark, 1, -1) / (stratum.max() + 1)
    return contrast(rows.assign(value=values, cell=2 * stratum + dark, weight=weight))


def excess(rows: pd.DataFrame, values: pd.Series) -> Estimate:
    """Dark over light, less one. The interval is found on the log scale, so it never reaches -100%."""
    means = {tone: mean(rows[own := rows["tone"] == tone], values[own]).value for tone in TONES}
    if not all(value > 0 for value in means.values()):
        return UNKNOWN
    # The delta method: the log of a mean moves by the mean's own relative change.
    relative, ratio = (
        gap(rows, values / rows["tone"].map(means).astype(float)),
        means["dark"] / means["light"],
    )
    return Estimate(
        ratio - 1, ratio * math.exp(relative.low) - 1, ratio * math.exp(relative.high) - 1, relative.n
    )
