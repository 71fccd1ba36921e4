"""A comparison as a table for people."""

from collections.abc import Sequence

import pandas as pd

from detox_core.evaluation.comparison import Entry, Search
from detox_core.metrics import CRITERIA
from detox_core.present.readable import ACCURACY, interval


def comparison_rows(comparison: Search, entries: Sequence[Entry], split: str) -> pd.DataFrame:
    criterion, front, best = comparison.goal.criterion, comparison.front(split), comparison.recommended
    rows = []
    for number, entry in enumerate(entries):
        row: dict[str, object] = {
            "#": number,
            "Method": entry.name,
            "Layer": entry.layer,
            "Strength": entry.strength,
        }
        marks = {"failed": bool(entry.error)}
        if not entry.error:
            audit = entry.change(split).after
            row |= {
                f"{ACCURACY}, %": round(100 * audit.mean_cell_accuracy.value, 1),
                "Interval": interval(audit.mean_cell_accuracy),
                CRITERIA[criterion].title: round(100 * audit.gap(criterion).value, 1),
                "Gap interval": interval(audit.gap(criterion)),
            }
            marks = {
                "recommended": entry is best,
                "no useful solution": audit.near_constant,
                "needs the group": entry.needs_groups,
                "on the front": entry in front,
            }
        note = ", ".join(mark for mark, holds in marks.items() if holds)
        rows.append(row | {"Seconds": round(entry.seconds, 1), "Note": note})
    return pd.DataFrame(rows)
