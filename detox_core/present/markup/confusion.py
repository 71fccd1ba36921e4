"""Confusion tables per group."""

from collections.abc import Sequence

import numpy as np

from detox_core.evaluation.audit import Audit
from detox_core.metrics.counts import ratio
from detox_core.present.markup.templates import render


def worst_first(audit: Audit) -> list[int]:
    """The codes of the groups that have pictures."""
    table = audit.group_table()
    return table["code"][table["n"] > 0].tolist()


def confusion_tables(audit: Audit, codes: Sequence[int | None], before: Audit | None = None) -> str:
    """With `before`, each cell reads "before → after". A code of None is everyone."""
    tables = []
    for code in codes:
        counts = audit.confusion(code)
        tables.append(
            {
                "name": "Everyone" if code is None else audit.grouping.labels[code],
                "small": code is not None and audit.small[code],
                "counts": counts,
                "shares": ratio(counts, counts.sum(axis=1, keepdims=True).clip(1)),
                "before": None if before is None else before.confusion(code),
            }
        )
    return render("confusion", tables=tables, classes=audit.spoken)


def commonest_mistake(audit: Audit, code: int | None) -> tuple[int, int]:
    """The fullest cell off the diagonal, or on it where there are no mistakes."""
    counts = audit.confusion(code)
    mistakes = counts - np.diag(np.diag(counts))
    return divmod(int((mistakes if mistakes.any() else counts).argmax()), len(counts))
