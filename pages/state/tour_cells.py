"""The label × group cells that the tour follows, and their pictures and dots."""

import numpy as np

from detox_core.evaluation.audit import Audit
from detox_core.evaluation.change import Change
from detox_core.evaluation.evaluator import Evaluator
from detox_core.explain.gallery import cells_of, shuffled
from pages.state.dots import Dots

# Steps that help to choose stay on the tuning pictures; only the last opens the test pictures.
SPLIT = "tune"


def cell_name(audit: Audit, cell: int) -> str:
    code, label = divmod(cell, len(audit.classes))
    return f"“{audit.grouping.labels[code]}”, labelled “{audit.spoken[label]}”"


def tally(audit: Audit, cell: int) -> tuple[int, int]:
    right, n = (int(part.ravel()[cell]) for part in audit.cells)
    return right, n


def cell_dots(audit: Audit, cell: int, heading: str) -> Dots:
    return Dots(heading, cell_name(audit, cell), *tally(audit, cell))


def extremes(audit: Audit) -> tuple[int, int]:
    """The worst and best cell, by the figures that the Audit page shows.

    Both have one label: a label that is hard for everyone is no gap between groups.
    """
    if audit.worst_cell is None:
        return (fullest := int(audit.cells[1].argmax())), fullest
    widest, (code, label) = audit.class_table().iloc[0], audit.worst_cell
    if widest["spread"] > 0 and audit.chance("equalized_odds").exceeded:
        code, label = widest["worst"], widest["number"]
    others = np.nan_to_num(audit.cell_accuracies[:, label], nan=-2)
    others[code] = -1
    return int(code * len(audit.classes) + label), int(others.argmax() * len(audit.classes) + label)


def before_and_after(change: Change, cell: int, heading: str) -> list[Dots]:
    return [
        cell_dots(audit, cell, f"{heading}, {stage}")
        for stage, audit in (("before", change.before), ("after", change.after))
    ]


def weakest_rows(evaluator: Evaluator, n: int) -> np.ndarray:
    """Pictures of the cell that is furthest behind, its mistakes first."""
    rows = shuffled(evaluator, evaluator.rows(SPLIT))
    rows = rows[cells_of(evaluator, rows) == extremes(evaluator.audit(SPLIT))[0]]
    return rows[np.argsort(evaluator.predictions(rows) == evaluator.samples.labels[rows], kind="stable")][:n]
