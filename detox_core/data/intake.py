"""The account of a loading: what was read, repaired and left out."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from detox_core.base.text import counted, listing
from detox_core.errors import DetoxError, Notice

# The kinds of reason for leaving a row out. A gate must allow for all that the user has not chosen.
CHOSEN, NO_ANSWER, NO_LABEL, NO_SPLIT = "chosen", "no-answer", "no-label", "no-split"


class Notes(list[Notice]):
    def add(self, code: str, text: str, **values: Any) -> None:
        """A note with `columns` among its `values` is dropped where none of those is in use."""
        self.append(Notice(code, text, **values))


@dataclass(frozen=True, eq=False)
class Lost:
    """Rows left out without the user's asking: each one's class (or -1), groups, and possible roles."""

    kinds: np.ndarray
    labels: np.ndarray
    groups: pd.DataFrame
    roles: list[tuple[str, ...]]  # Empty where the row could be in any.

    def of(self, split: str) -> np.ndarray:
        """Those that might have been in a role, in "held-out" or in "all"."""
        wanted = {"fit", "tune", "test"} if split == "held-out" else {split}
        return np.flatnonzero([split == "all" or not own or bool(wanted & {*own}) for own in self.roles])


@dataclass(frozen=True, eq=False)
class Intake:
    """`excluded` has the columns row (as numbered in the file), name and reason. Each note is a `Notice`."""

    rows_read: int = 0
    notes: list[str] = field(default_factory=list)
    excluded: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["row", "name", "reason"]))
    kinds: dict[str, str] = field(default_factory=dict)  # Of each reason.
    lost: Lost | None = None

    @property
    def unchosen(self) -> pd.DataFrame:
        return self.excluded[self.excluded["reason"].map(self.kinds) != CHOSEN]

    @property
    def rows_kept(self) -> int:
        return self.rows_read - len(self.excluded)

    def summary(self) -> str:
        """One line: the rows read and kept, and how many were left out for each reason."""
        if self.excluded.empty:
            return f"Read {counted(self.rows_read, 'row')}; none was left out."
        reasons = "; ".join(
            f"{len(rows):,} because {reason} ({listing(rows['name'], 3)})"
            for reason, rows in self.excluded.groupby("reason", sort=False)
        )
        return f"Read {counted(self.rows_read, 'row')} and kept {self.rows_kept:,}. Left out: {reasons}."


class Ledger:
    """Gathers an Intake. Every row is either kept or has exactly one reason, the first given."""

    def __init__(self, numbers: np.ndarray, names: np.ndarray, notes: list[Notice]) -> None:
        self.notes = Notes(notes)
        self._numbers, self.names = numbers, names
        self._kept = np.ones(len(names), bool)
        self._reasons = np.empty(len(names), object)
        self.kinds: dict[str, str] = {}

    @property
    def kept(self) -> np.ndarray:
        return np.flatnonzero(self._kept)

    def exclude(self, rows: np.ndarray, reason: str, kind: str = NO_ANSWER) -> None:
        """Leave out `rows`, given as positions or as a mask over all rows."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        rows = rows[self._kept[rows]]
        self._kept[rows] = False
        self._reasons[rows], self.kinds[reason] = reason, kind

    def reasons(self, rows: np.ndarray) -> np.ndarray:
        """Why each of `rows` was left out; None if it is kept."""
        return self._reasons[rows]

    def close(self) -> Intake:
        out = ~self._kept
        excluded = {"row": self._numbers[out], "name": self.names[out], "reason": self._reasons[out]}
        return Intake(len(self.names), list(self.notes), pd.DataFrame(excluded), dict(self.kinds))

    def require_rows(self, remedy: str, **values: Any) -> None:
        """Refuse to go on with no row. `remedy` and `values` are those of a `Notice`."""
        if not self._kept.any():
            raise DetoxError(f"No row can be used. {self.close().summary()}", remedy, **values)
