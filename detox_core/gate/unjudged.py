"""The rows that enter no figure, and how far they could move one."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from detox_core.base.text import counted, words
from detox_core.data.intake import NO_ANSWER, NO_LABEL, NO_SPLIT, Intake
from detox_core.errors import with_code
from detox_core.evaluation.audit import Audit
from detox_core.metrics.grouping import MISSING

UNKNOWN_GROUP = "unknown-group"
KINDS = (UNKNOWN_GROUP, NO_ANSWER, NO_LABEL, NO_SPLIT)  # What a user may set aside.
Tally = Counter[tuple[tuple[str, ...], int]]  # Rows by group and class. MISSING and -1 could be any.


def lost_rows(intake: Intake) -> list[str]:
    """A phrase for each reason for which rows were left out without anyone's asking."""
    sizes = intake.unchosen["reason"].value_counts()
    return [f"{counted(size, 'row')} left out because {reason}" for reason, size in sizes.items()]


def lost(audit: Audit, set_aside: Collection[str]) -> dict[str, Tally]:
    """By kind, the rows that were left out and might have been in this audit's split."""
    found: dict[str, Tally] = {}
    # A joined table of truth may hold pictures for which the data has no row, and so no answer.
    for note in with_code(audit.intake.notes if audit.intake else (), "table-joined"):
        if (
            words(audit.target or "") in note.values["brings"]
            and note.values["spare"]
            and NO_ANSWER not in set_aside
        ):
            found[NO_ANSWER] = Counter({((MISSING,) * len(audit.grouping.columns), -1): note.values["spare"]})
    if (rows := audit.intake and audit.intake.lost) is None:
        return found
    groups = rows.groups.astype(object).reindex(columns=list(audit.grouping.columns)).fillna(MISSING)
    keys = groups.astype(str).to_numpy()
    for row in rows.of(audit.split or "all"):
        if rows.kinds[row] not in set_aside:
            found.setdefault(rows.kinds[row], Counter())[tuple(keys[row]), rows.labels[row]] += 1
    return found


def ungrouped(audit: Audit) -> Tally:
    sizes = audit.cells[1] * ~audit.grouping.counted[:, None]
    return Counter({(audit.grouping.keys[code], at): int(sizes[code, at]) for code, at in np.argwhere(sizes)})


def share(audit: Audit, rows: Tally) -> float:
    """The largest share of a cell that these rows could make up. No rate or gap could move by more."""
    keys, could = np.array(audit.grouping.keys, object), np.zeros(audit.cells[1].shape)
    for (key, label), n in rows.items():
        groups = ((keys == np.array(key, object)) | (np.array(key, object) == MISSING)).all(axis=1)
        cells = (
            audit.compared_cells & groups[:, None] & ((np.arange(len(audit.classes)) == label) | (label < 0))
        )
        if not cells.any():
            return 1.0
        could += n * cells
    return float((could / np.maximum(could + audit.cells[1], 1)).max())
