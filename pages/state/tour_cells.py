"""The label × group cells that the tour follows, and their pictures and dots. None stands for everyone."""

import numpy as np

from detox_core.evaluation.audit import Audit
from detox_core.evaluation.change import Change
from detox_core.evaluation.differences import Cell, behind, headline
from detox_core.evaluation.evaluator import Evaluator
from detox_core.explain.gallery import cells_of, shuffled
from pages.state.dots import Dots

# Steps that help to choose stay on the tuning pictures; only the last opens the test pictures.
SPLIT = "tune"


def cell_name(audit: Audit, cell: Cell | None) -> str:
    return f"“{audit.grouping.labels[cell[0]]}”, labelled “{audit.spoken[cell[1]]}”" if cell else "everyone"


def cell_dots(audit: Audit, cell: Cell | None, heading: str) -> Dots:
    right, n = (int(part[cell] if cell else part.sum()) for part in audit.cells)
    return Dots(heading, cell_name(audit, cell) if cell else "Counted one by one", right, n)


def told_of(audit: Audit) -> list[Cell]:
    """The headline's two cells, the worse first; or else one that is clearly behind; or else none."""
    if (claim := headline(audit, audit.criterion)) and claim.beyond_chance:
        pair = claim.subject
        if (label := audit.label_of(pair.rate, pair.about)) is not None:
            return [(code, label) for code in pair.codes.tolist()]
    cells = [claim.subject for claim in behind(audit)]
    return [(code, label) for code, label in cells if label is not None][:1]


def followed(evaluator: Evaluator) -> Cell | None:
    return next(iter(told_of(evaluator.audit(SPLIT))), None)


def before_and_after(change: Change, cell: Cell | None, heading: str) -> list[Dots]:
    return [
        cell_dots(audit, cell, f"{heading if cell else 'Everyone'}, {stage}")
        for stage, audit in (("before", change.before), ("after", change.after))
    ]


def weakest_rows(evaluator: Evaluator, n: int) -> np.ndarray:
    """Pictures of the cell that the tour follows, its mistakes first."""
    rows = shuffled(evaluator, evaluator.rows(SPLIT))
    if cell := followed(evaluator):
        rows = rows[cells_of(evaluator, rows) == cell[0] * len(evaluator.samples.classes) + cell[1]]
    return rows[np.argsort(evaluator.predictions(rows) == evaluator.samples.labels[rows], kind="stable")][:n]
