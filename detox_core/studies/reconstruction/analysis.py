"""What the test pictures' errors say: gaps between tones, their confounds, and the latent deviation."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

import pandas as pd

from detox_core.data.columns.categories import MISSING
from detox_core.studies.reconstruction.analysis_intervals import UNKNOWN, Estimate, excess, gap, mean
from detox_core.studies.reconstruction.runs import Runs
from detox_core.studies.reconstruction.settings import TONES

# Pictures of each tone that a diagnosis needs before its gap is measured.
SMALLEST_CELL = 20
# Below one grey level of contrast, an error relative to the contrast means nothing.
_FLAT = (1 / 255) ** 2
_BANDS = 5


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

    def standard_gap(self, share: float, measure: str) -> Estimate:
        """The gap in units of the measure's spread between pictures, which compares two measures."""
        rows = self._mixes[share]
        spread = rows.groupby(["repeat", "tone"], observed=True)[measure].var().mean() ** 0.5
        return gap(rows, rows[measure] / spread) if spread > 0 else self.gap(share, measure)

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

    def correlations(self, share: float) -> list[float]:
        """For each repeat, the rank correlation of latent deviation with error within a tone."""
        rows = self._mixes[share]
        ranks = rows.groupby(["repeat", "tone"], observed=True)[["latent_std", "mse"]].rank(pct=True)
        return [
            float(run["latent_std"].corr(run["mse"]))
            for _, run in ranks.groupby(rows["repeat"])
            if run.nunique().min() > 2
        ]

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


def analyse(runs: Runs) -> Analysis:
    return Analysis(runs.pictures, runs.data.levels)


def _counts(pictures: pd.DataFrame, level: str) -> pd.DataFrame:
    counts = pd.crosstab(pictures[level].astype(object), pictures["tone"].astype(object))
    return counts.reindex(columns=list(TONES), fill_value=0)
