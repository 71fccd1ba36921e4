"""A change: its paired figures as tables, sentences and JSON."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from detox_core.base.display import Displayed
from detox_core.evaluation.audit import Audit
from detox_core.evaluation.words import changes
from detox_core.metrics.counts import CRITERIA
from detox_core.metrics.paired import Paired


@dataclass(frozen=True, eq=False, repr=False)
class Change(Paired, Displayed):
    """The same rows, before and after."""

    before: Audit
    after: Audit

    def __repr__(self) -> str:
        return f"<Change on {self.before.n:,} rows: {self.fixed:,} fixed, {self.broken:,} broken>"

    def cell_table(self) -> pd.DataFrame:
        """Accuracy before and after: one row per group × true class, in code order."""
        return pd.DataFrame(self.cell_columns)

    def worse(self) -> pd.DataFrame:
        """The cells whose accuracy fell, largest fall first."""
        return pd.DataFrame({name: column[self.fallen] for name, column in self.cell_columns.items()})

    def telling_cells(self, most: int) -> np.ndarray:
        """Rows of `cell_table`: those that were surely weakest, and those that fell furthest.

        The weakest alone would flatter any change, as extremes drift back towards the middle.
        """
        table = self.cell_columns
        occupied = np.flatnonzero(table["n"] > 0)
        weakest = occupied[np.argsort(table["before_high"][occupied], kind="stable")]
        chosen = pd.unique(np.concatenate([self.surest_falls[: most // 2], weakest]))[:most]
        return weakest[np.isin(weakest, chosen)]

    def summary(self, criterion: str | None = None) -> str:
        return changes.summary(self, criterion or self.before.criterion)

    def to_dict(self) -> dict[str, Any]:
        """Both audits and the paired differences as JSON values, with None for undefined."""
        grouping, table = self.before.grouping, self.cell_columns
        moves = {"mean_cell_accuracy": self.accuracy_change}
        moves |= {criterion.json_key: self.gap_change(key) for key, criterion in CRITERIA.items()}
        shown = ("n", "before", "after", "change", "change_low", "change_high", "small", "clearly_worse")
        return {
            "before": self.before.to_dict(),
            "after": self.after.to_dict(),
            "fixed": self.fixed,
            "broken": self.broken,
            "changes": {name: figure.to_dict() for name, figure in moves.items()},
            "levelled_down": {c.json_key: self.levelled_down(key) for key, c in CRITERIA.items()},
            "worse": [
                {
                    "group": grouping.named(table["code"][row]),
                    "label": table["label"][row],
                    **{name: table[name][row].item() for name in shown},
                }
                for row in self.fallen
            ],
        }
