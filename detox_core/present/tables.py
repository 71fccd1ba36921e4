"""The tables of an audit, a change and a comparison."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from detox_core.evaluation.comparison import Entry, Search
from detox_core.metrics import CRITERIA, Audit, Change, Criterion, Estimate
from detox_core.metrics.glossary import ACCURACIES, ACCURACY, GLOSSARY, GROUP_MEASURES, RIGHT, Term
from detox_core.present.table import Column, Table

_MOST_CLASSES_ACROSS = 12
_NO_GAP = [None] * len(ACCURACIES)


def _figure_names() -> Column:
    terms: list[Term | Criterion] = [*(GLOSSARY[name] for name in ACCURACIES), *CRITERIA.values()]
    return Column("", [f"{about.title} ({about.term})" for about in terms])


def _figures(audit: Audit) -> list[Estimate]:
    return [*(getattr(audit, name) for name in ACCURACIES), *map(audit.gap, CRITERIA)]


def _by_chance(title: str, audit: Audit, part: str) -> Column:
    return Column(title, [*_NO_GAP, *(getattr(audit.chance(key), part) for key in CRITERIA)], "share")


def figures_table(audit: Audit) -> Table:
    chance = _by_chance("Gap by chance alone", audit, "typical"), _by_chance("Up to", audit, "high")
    return Table([_figure_names(), Column.of("Value", _figures(audit)), *chance])


def changed_figures_table(change: Change) -> Table:
    paired = [change.accuracy_change, *_NO_GAP[1:], *map(change.gap_change, CRITERIA)]
    return Table(
        [
            _figure_names(),
            Column.of("Before", _figures(change.before)),
            Column.of("After", _figures(change.after)),
            Column.of("Paired change", paired, "change"),
            _by_chance("By chance", change.after, "typical"),
        ]
    )


def groups_table(audit: Audit) -> Table:
    """Worst first."""
    rows = audit.group_table()
    marks = [rows["n"] == 0, ~rows["counted"], rows["stands_out"], rows["small"]]
    return Table(
        [
            Column("Group", rows["group"]),
            Column("Pictures", rows["n"]),
            Column("Note", np.select(marks, ["empty", "not in gaps", "clearly worse", "small"], "")),
            *(Column.within(about.title, rows, name) for name, about in GROUP_MEASURES.items()),
        ]
    )


def confusion_table(classes: Sequence[str], counts: np.ndarray) -> Table:
    """With many classes, a list of the cells that are not zero."""
    if len(classes) <= _MOST_CLASSES_ACROSS:
        return Table([Column("True \\ predicted", classes), *map(Column, classes, counts.T.tolist())])
    true, predicted = (np.array(classes)[places] for places in counts.nonzero())
    return Table(
        [Column("True", true), Column("Predicted", predicted), Column("n", counts[counts > 0].tolist())]
    )


def changed_cells_table(rows: pd.DataFrame) -> Table:
    """Rows of `Change.cell_table` or `Change.worse`, largest fall first."""
    rows = rows[rows["n"] > 0].sort_values("change", kind="stable", key=lambda change: change.round(12))
    marks = [rows["clearly_worse"], rows["small"], rows["change"] < 0]
    return Table(
        [
            Column("Group", rows["group"]),
            Column("Label", rows["label"]),
            Column("Pictures", rows["n"]),
            Column(f"{RIGHT} before", rows["before"], "share"),
            Column("After", rows["after"], "share"),
            Column.within("Change", rows, "change", "change"),
            Column("Note", np.select(marks, ["clearly worse", "small", "could be chance"], "")),
        ]
    )


def comparison_table(search: Search, entries: Sequence[Entry], split: str) -> Table:
    criterion, front, best = search.goal.criterion, search.front(split), search.recommended
    audits = [None if entry.error else entry.change(split).after for entry in entries]

    gaps = [audit.gap(criterion) if audit else None for audit in audits]

    def note(entry: Entry, audit: Audit | None) -> str:
        marks = {
            "failed": audit is None,
            "recommended": entry is best,
            "no useful solution": audit and audit.near_constant,
            "needs the group": audit and entry.needs_groups,
            "on the front": entry in front,
        }
        return ", ".join(mark for mark, holds in marks.items() if holds)

    return Table(
        [
            Column("#", range(len(entries))),
            Column("Method", [entry.name for entry in entries]),
            Column("Note", list(map(note, entries, audits))),
            Column("Layer", [entry.layer for entry in entries]),
            Column("Strength", [entry.strength for entry in entries]),
            Column.of(ACCURACY, [audit.mean_cell_accuracy if audit else None for audit in audits]),
            Column.of(CRITERIA[criterion].title, gaps, "gap"),
            Column("Seconds", [round(entry.seconds, 1) for entry in entries]),
        ]
    )
