"""One table of values, laid out as text for the terminal, or as a frame for pages and the report."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from detox_core.base.text import printable
from detox_core.metrics.intervals import Estimate

Kind = Literal["plain", "share", "gap", "change"]
_INTERVAL = ": interval"


@dataclass(frozen=True, eq=False)
class Column:
    """A `share` runs from 0 to 1, and a `gap` or a `change` lies between two. Each may have 95% limits."""

    title: str
    values: Iterable[Any]
    kind: Kind = "plain"
    limits: tuple[Iterable[Any], Iterable[Any]] | None = None

    @classmethod
    def of(cls, title: str, figures: Sequence[Estimate | None], kind: Kind = "share") -> "Column":
        """None leaves a cell empty."""
        value, low, high = ([getattr(figure, part, None) for figure in figures] for part in _PARTS)
        return cls(title, value, kind, (low, high))

    @classmethod
    def within(cls, title: str, rows: pd.DataFrame, name: str, kind: Kind = "share") -> "Column":
        """From a frame's columns NAME, NAME_low and NAME_high."""
        return cls(title, rows[name], kind, (rows[f"{name}_low"], rows[f"{name}_high"]))

    def cells(self) -> list[str]:
        if self.kind == "plain":
            return [
                f"{cell:,}" if isinstance(cell, int) else "" if pd.isna(cell) else str(cell)
                for cell in self.values
            ]
        style = "+.3f" if self.kind == "change" else ".3f"
        return [_figure(style, *parts) for parts in zip(self.values, *self.limits or (), strict=True)]

    def shown(self) -> dict[str, list[Any]]:
        """Numbers stay numbers, so that a page can sort by them."""
        if self.kind == "plain":
            return {self.title: list(self.values)}
        unit, style = "%" if self.kind == "share" else "points", "+.1f" if self.kind == "change" else ".1f"
        columns = {f"{self.title}, {unit}": list(np.round(100 * np.array(list(self.values), float), 1))}
        if self.limits:
            columns[f"{self.title}{_INTERVAL}"] = [
                "" if pd.isna(low) else f"{100 * low:{style}} to {100 * high:{style}}"
                for low, high in zip(*self.limits, strict=True)
            ]
        return columns


_PARTS = ("value", "low", "high")


def _figure(style: str, value: float | None, *limits: float) -> str:
    if value is None or math.isnan(value):
        return "" if value is None else "undefined"
    return format(value, style) + (
        " [{}, {}]".format(*(format(end, style) for end in limits)) if limits else ""
    )


@dataclass(frozen=True, eq=False)
class Table:
    columns: Sequence[Column]

    @classmethod
    def of(cls, rows: pd.DataFrame) -> "Table":
        """From cells that are already as they should be shown."""
        return cls([Column(str(title), cells.tolist()) for title, cells in rows.items()])

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(
            {title: cells for column in self.columns for title, cells in column.shown().items()}
        )

    def interval_titles(self) -> list[str]:
        """Among the columns of `frame`."""
        return [column.title + _INTERVAL for column in self.columns if column.limits]

    def text(self) -> str:
        """Aligned columns: words to the left, and figures to the right."""
        aligned = []
        for column in self.columns:
            cells = [printable(cell).replace("\n", " ") for cell in (column.title, *column.cells())]
            words = column.kind == "plain" and any(isinstance(cell, str) for cell in column.values)
            width = max(map(len, cells))
            aligned.append([cell.ljust(width) if words else cell.rjust(width) for cell in cells])
        return "\n".join("   ".join(line).rstrip() for line in zip(*aligned, strict=True))
