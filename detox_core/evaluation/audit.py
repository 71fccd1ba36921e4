"""An audit: its figures as tables, sentences and JSON."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from detox_core.base.arguments import typed
from detox_core.base.display import Displayed
from detox_core.base.remembering import remembered
from detox_core.base.text import counted
from detox_core.errors import Notice
from detox_core.evaluation import adjusting, differences
from detox_core.evaluation.adjusting import Adjusted
from detox_core.evaluation.words import advice, findings, summary
from detox_core.evaluation.words.glossary import ACCURACIES, BEYOND
from detox_core.metrics import intervals
from detox_core.metrics.counts import CRITERIA, ODDS, RATES, class_gaps, spread, tally
from detox_core.metrics.estimates import Assessment
from detox_core.metrics.intervals import ALPHA, as_columns, as_json


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Audit(Assessment, Displayed):
    """One set of predictions, group by group.

    One that a study hands out also has its `split`, its `warnings` and the `Intake` of its data, and
    can give its rows' `attributes`.
    """

    split: str | None = None
    warnings: Sequence[Notice] = ()
    intake: Any = None
    attributes: Callable[[], pd.DataFrame] = pd.DataFrame
    adjust_for: tuple[str, ...] = ()
    binned: tuple[str, ...] = ()  # Those of the `attributes` that are numbers in bins.

    def __repr__(self) -> str:
        gap = self.shown.gap(self.criterion)
        figure = f"{gap.value:.3f} [{gap.low:.3f}, {gap.high:.3f}]" if gap.defined else "undefined"
        told = [
            f"Audit of {self.n:,} rows by {' × '.join(self.grouping.columns)}: "
            f"{CRITERIA[self.criterion].title.lower()} {'≈' * self.estimated}{figure}",
            f"{self.left_out:,} left out" * bool(self.left_out),
            counted(len(self.warnings), "warning") * bool(self.warnings),
        ]
        return f"<{'; '.join(filter(None, told))}>"

    @property
    def stands_out(self) -> np.ndarray:
        """The groups that clearly do worse than the others, in one class or in all: bool (groups,)."""
        return np.asarray((self.behind <= ALPHA).any(axis=1))

    def _outcomes(self) -> dict[str, np.ndarray]:
        tp, positives = tally(self.counts, "true_positive_rate", self.positive)
        fp, negatives = tally(self.counts, "false_positive_rate", self.positive)
        return {"n": positives + negatives, "tp": tp, "fp": fp, "tn": negatives - fp, "fn": positives - tp}

    def group_table(self) -> pd.DataFrame:
        """One row per group, lowest class-balanced accuracy first; then uncounted groups, then empty ones.

        Where cells are small, the order follows the column `estimate`. Otherwise that is the counted figure.
        """
        labels = np.array(self.grouping.labels, dtype=object)
        table = {"code": np.arange(len(labels)), "group": labels} | self._outcomes()
        figures = {"mean_cell_accuracy": intervals.mean_of_rates(*self.effective_cells)}
        figures |= {rate: self.rate(rate, self.positive) for rate in RATES}
        figures["estimate"] = self.pooled.groups if self.estimated else figures["mean_cell_accuracy"]
        table |= as_columns(**figures)
        table |= {"small": self.small, "counted": self.grouping.counted, "stands_out": self.stands_out}
        n = table["n"]
        order = np.lexsort((labels, -n, table["estimate"], ~self.grouping.counted, n == 0))
        return pd.DataFrame({name: column[order] for name, column in table.items()})

    def cell_table(self) -> pd.DataFrame:
        """One row per group × true class, in code order. `estimate` is as in `group_table`."""
        value, low, high = own = intervals.wilson(*self.effective_cells)
        figures = {"correct": self.cells[0], "accuracy": value, "low": low, "high": high}
        figures |= as_columns(estimate=self.pooled.cells if self.estimated else own)
        return pd.DataFrame(self.cell_columns(figures))

    def class_table(self) -> pd.DataFrame:
        """One row per class, against the rest. The widest shown spread of right answers comes first."""
        shown, n = self.cell_accuracies, self.cells[1].sum(axis=0)
        table = {"number": np.arange(len(n)), "class": self.classes, "n": n, "spread": spread(shown.T)}
        table |= {"equalized_odds_gap": class_gaps(self.counts, self.grouping.counted, ODDS)}
        table |= {
            "worst": np.nan_to_num(shown, nan=2).argmin(axis=0),
            "best": np.nan_to_num(shown, nan=-1).argmax(axis=0),
        }
        return pd.DataFrame(table).sort_values(
            ["spread", "n"], ascending=False, kind="stable", ignore_index=True
        )

    @typed
    def adjusted(self, columns: str | Sequence[str] | None = None) -> Adjusted:
        """The groups as if they had the same mix of these columns, or else of the study's `adjust_for`."""
        names = (columns,) if isinstance(columns, str) else tuple(columns or self.adjust_for)
        return self._adjusted(names)

    @remembered
    def _adjusted(self, names: tuple[str, ...]) -> Adjusted:
        return adjusting.adjusted(self, self.attributes(), names, self.binned)

    @remembered
    def _search(self, criterion: str) -> adjusting.Search | None:
        return adjusting.search(self, self.attributes(), criterion, self.binned)

    def why_unexplained(self, criterion: str) -> str:
        return findings.unexplained(self._search(criterion))

    @typed
    def confounders(self, criterion: str | None = None) -> list[Adjusted]:
        """The columns with which much of the gap goes, beyond chance. The strongest comes first."""
        return searched.found if (searched := self._search(criterion or self.criterion)) else []

    def at_the_same_mix(self, columns: Sequence[str] | None = None) -> str:
        return findings.if_mixed_alike(self.adjusted(columns))

    def telling_rate(self, criterion: str) -> str:
        return differences.telling_rate(self, criterion)[0]

    def explanations(self, criterion: str | None = None) -> list[Notice]:
        """Sentences on the adjusted gap that was asked for, and on any strong column that was not."""
        asked = [Notice("adjusted", self.at_the_same_mix())] if self.adjust_for else []
        unasked = [own for own in self.confounders(criterion) if own.columns[0] not in self.adjust_for]
        return asked + ([Notice("confounder", findings.goes_with(unasked))] if unasked else [])

    @typed
    def findings(self, criterion: str | None = None) -> list[Notice]:
        """What follows the summary: what drives a gap and what kind it is, or what would settle it."""
        return self.explanations(criterion) + findings.findings(self, criterion or self.criterion)

    @typed
    def summary(self, criterion: str | None = None) -> str:
        return summary.summary(self, criterion or self.criterion)

    def notes(self) -> list[str]:
        return summary.notes(self)

    def to_dict(self) -> dict[str, Any]:
        """The figures as JSON values, with None for undefined. Only those under `pooled` are estimates."""
        figures = {name: getattr(self, name) for name in ACCURACIES} | {"auc": self.curves.auc()}
        figures |= {criterion.json_key: self.gap(key) for key, criterion in CRITERIA.items()}
        outcomes = {name: column.tolist() for name, column in self._outcomes().items()}
        outcomes["counted"] = self.grouping.counted.tolist()
        if len(self.classes) > 2:
            outcomes["confusion"] = self.counts.tolist()
        cause, needed = advice.cause(self), advice.more_pictures(self, self.criterion)
        worst = differences.worst_served(self)

        def group(code: int) -> dict[str, Any]:
            beyond = {name: getattr(self.curves, name)(code) for name in BEYOND}
            counts = {name: column[code] for name, column in outcomes.items()}
            more = {"more_needed": int(needed[code])}
            return {"group": self.grouping.named(code)} | counts | as_json(beyond) | more

        by_class = self.class_table()[["class", "n", "equalized_odds_gap"]].astype(object)
        return {
            "n": self.n,
            **as_json(figures),
            "headline": differences.headline_json(self, self.criterion),
            "adjusted": self.adjusted().to_dict() if self.adjust_for else None,
            "worst_served": worst and worst.to_dict(self),
            "ratios": {key: self.ratio(key).to_dict() for key in CRITERIA},
            "chance": {criterion.json_key: self.chance(key).to_dict() for key, criterion in CRITERIA.items()},
            "cause": cause and cause.kind,
            "near_constant": self.near_constant,
            "classes": list(self.classes),
            "positive": self.classes[self.positive],
            "every_class": self.every_class,
            "threshold": self.threshold,
            "left_out": self.left_out,
            "estimated": self.estimated,
            "groups": list(map(group, range(len(self.counts)))),
            "by_class": by_class.where(by_class.notna(), None).to_dict("records"),
            "pooled": self.pooled.to_dict(),
        }
