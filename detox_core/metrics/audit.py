"""An audit: its figures as tables, sentences and JSON."""

from typing import Any

import numpy as np
import pandas as pd

from detox_core.metrics import intervals, wording
from detox_core.metrics.counts import CRITERIA, RATES, tally
from detox_core.metrics.figures import Figures
from detox_core.metrics.intervals import json_number


class Audit(Figures):
    """One set of predictions, group by group."""

    def _outcomes(self) -> dict[str, np.ndarray]:
        tp, positives = tally(self.counts, "true_positive_rate", self.positive)
        fp, negatives = tally(self.counts, "false_positive_rate", self.positive)
        return {"n": positives + negatives, "tp": tp, "fp": fp, "tn": negatives - fp, "fn": positives - tp}

    def group_table(self) -> pd.DataFrame:
        """One row per group, lowest mean cell accuracy first; then uncounted groups, then empty ones."""
        labels = np.array(self.grouping.labels, dtype=object)
        table = {"code": np.arange(len(labels)), "group": labels} | self._outcomes()
        figures = {"mean_cell_accuracy": intervals.mean_of_rates(*self.cells)}
        figures |= {rate: intervals.wilson(*tally(self.counts, rate, self.positive)) for rate in RATES}
        for name, (value, low, high) in figures.items():
            table |= {name: value, f"{name}_low": low, f"{name}_high": high}
        table |= {"small": self.small, "counted": self.grouping.counted, "stands_out": self.stands_out}
        n = table["n"]
        order = np.lexsort((labels, -n, table["mean_cell_accuracy"], ~self.grouping.counted, n == 0))
        return pd.DataFrame({name: column[order] for name, column in table.items()})

    def cell_table(self) -> pd.DataFrame:
        """One row per group × true class, in code order."""
        correct, n = (part.ravel() for part in self.cells)
        accuracy, low, high = intervals.wilson(correct, n)
        table = self.cell_columns()
        marks = {name: table.pop(name) for name in ("small", "counted")}
        return pd.DataFrame(
            table | {"correct": correct, "accuracy": accuracy, "low": low, "high": high} | marks
        )

    def summary(self, criterion: str = "equalized_odds") -> str:
        return wording.audit_summary(self, criterion)

    def notes(self) -> list[str]:
        return wording.audit_notes(self)

    def to_dict(self) -> dict[str, Any]:
        """The figures as JSON values, with None for undefined."""
        names = ("accuracy", "balanced_accuracy", "mean_cell_accuracy", "worst_cell_accuracy")
        figures = {name: getattr(self, name) for name in names}
        figures |= {criterion.json_key: self.gap(key) for key, criterion in CRITERIA.items()}
        outcomes = {name: column.tolist() for name, column in self._outcomes().items()}
        outcomes["counted"] = self.grouping.counted.tolist()
        if len(self.classes) > 2:
            outcomes["confusion"] = self.counts.tolist()
        return {
            "n": self.n,
            **{name: json_number(figure.value) for name, figure in figures.items()},
            "intervals": {name: figure.to_dict() for name, figure in figures.items()},
            "chance": {criterion.json_key: self.chance(key).to_dict() for key, criterion in CRITERIA.items()},
            "near_constant": self.near_constant,
            "classes": list(self.classes),
            "positive": self.classes[self.positive],
            "groups": [
                {"group": dict(zip(self.grouping.columns, key, strict=True))}
                | {name: column[code] for name, column in outcomes.items()}
                for code, key in enumerate(self.grouping.keys)
            ],
        }
