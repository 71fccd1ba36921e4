"""An audit: its figures as tables, sentences and JSON."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from detox_core.base.arguments import typed
from detox_core.base.display import Displayed
from detox_core.base.text import counted
from detox_core.errors import Notice
from detox_core.evaluation import adjusting, differences
from detox_core.evaluation.adjusting import Adjusted
from detox_core.evaluation.words import advice, findings, mixes, summary
from detox_core.evaluation.words.glossary import ACCURACIES, BEYOND
from detox_core.metrics import intervals
from detox_core.metrics.counts import CRITERIA, RATES, class_gaps, count, spread, tally
from detox_core.metrics.curves import Curves
from detox_core.metrics.estimates import Assessment
from detox_core.metrics.figures import Rows
from detox_core.metrics.grouping import Grouping
from detox_core.metrics.intervals import ALPHA, Estimate, Limits, json_number
from detox_core.metrics.significance import Chance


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

    @classmethod
    def of(
        cls,
        labels: ArrayLike,
        predictions: ArrayLike,
        grouping: Grouping,
        classes: tuple[str, ...],
        positive: int,
        *,
        logits: np.ndarray | None = None,
        units: np.ndarray | None = None,
        scale: str = "probability",
        **context: Any,
    ) -> Self:
        """From each row's true and predicted class number. `context` holds the audit's other fields."""
        counts = count(labels=labels, predictions=predictions, grouping=grouping, n_classes=len(classes))
        rows = Rows(np.asarray(labels, np.int64), np.asarray(predictions, np.int64), logits, units, scale)
        return cls(counts=counts, grouping=grouping, classes=classes, positive=positive, rows=rows, **context)

    @cached_property
    def curves(self) -> Curves:
        return Curves(self)

    @typed
    def gap(self, criterion: str) -> Estimate:
        return super().gap(criterion)

    @typed
    def chance(self, criterion: str) -> Chance:
        return super().chance(criterion)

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
        table |= _with_limits(figures)
        table |= {"small": self.small, "counted": self.grouping.counted, "stands_out": self.stands_out}
        n = table["n"]
        order = np.lexsort((labels, -n, table["estimate"], ~self.grouping.counted, n == 0))
        return pd.DataFrame({name: column[order] for name, column in table.items()})

    def cell_table(self) -> pd.DataFrame:
        """One row per group × true class, in code order. `estimate` is as in `group_table`."""
        counted = intervals.wilson(*self.effective_cells)
        table = self.cell_columns()
        marks = {name: table.pop(name) for name in ("small", "counted")}
        table["correct"] = self.cells[0].ravel()
        table |= {name: part.ravel() for name, part in zip(("accuracy", "low", "high"), counted, strict=True)}
        return pd.DataFrame(
            table | _with_limits({"estimate": self.pooled.cells if self.estimated else counted}) | marks
        )

    def class_table(self) -> pd.DataFrame:
        """One row per class, against the rest. The widest shown spread of right answers comes first."""
        shown, n = self.cell_accuracies, self.cells[1].sum(axis=0)
        table = {"number": np.arange(len(n)), "class": self.classes, "n": n, "spread": spread(shown.T)}
        table |= {"equalized_odds_gap": class_gaps(self.counts, self.grouping.counted)}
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
        return self._once(("adjusted", names), lambda: adjusting.adjusted(self, self.attributes(), names))

    @typed
    def confounders(self, criterion: str | None = None) -> list[Adjusted]:
        """The columns with which much of the gap goes, beyond chance. The strongest comes first."""
        key = criterion or self.criterion
        claims = self._once(("confounders", key), lambda: adjusting.confounders(self, self.attributes(), key))
        return [claim.subject for claim in claims]

    def at_the_same_mix(self, columns: Sequence[str] | None = None) -> str:
        return mixes.if_mixed_alike(self.adjusted(columns))

    def telling_rate(self, criterion: str) -> str:
        return differences.telling_rate(self, criterion)[0]

    def explanations(self, criterion: str | None = None) -> list[Notice]:
        """Sentences on the adjusted gap that was asked for, and on any strong column that was not."""
        asked = [Notice("adjusted", self.at_the_same_mix())] if self.adjust_for else []
        unasked = [own for own in self.confounders(criterion) if own.columns[0] not in self.adjust_for]
        return asked + ([Notice("confounder", mixes.goes_with(unasked))] if unasked else [])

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
            return {
                "group": self.grouping.named(code),
                **counts,
                **_json(beyond),
                "more_needed": int(needed[code]),
            }

        return {
            "n": self.n,
            **_json(figures),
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
            "by_class": [
                {
                    "class": row["class"],
                    "n": row["n"],
                    "equalized_odds_gap": json_number(row["equalized_odds_gap"]),
                }
                for row in self.class_table().to_dict("records")
            ],
            "pooled": self.pooled.to_dict(),
        }


def _with_limits(figures: dict[str, Limits]) -> dict[str, np.ndarray]:
    ends = ("", "_low", "_high")
    return {
        name + end: part.ravel()
        for name, limits in figures.items()
        for end, part in zip(ends, limits, strict=True)
    }


def _json(figures: dict[str, Estimate]) -> dict[str, Any]:
    values = {name: json_number(figure.value) for name, figure in figures.items()}
    return values | {"intervals": {name: figure.to_dict() for name, figure in figures.items()}}
