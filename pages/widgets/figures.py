"""Headline figures and charts."""

import time
import unicodedata
from collections.abc import Sequence
from typing import Any, Literal

import streamlit as st

from detox_core.present.charts import Chart
from detox_core.present.readable import Headline
from detox_core.present.tables import Table
from pages.widgets.text import plain

# The theme turns green into blue and red into orange, which colour-blind readers can tell apart.
_COLOURS: dict[str, Literal["green", "red", "gray"]] = {"good": "green", "bad": "red", "neutral": "gray"}


def headlines(figures: Sequence[Headline]) -> None:
    for column, figure in zip(st.columns(len(figures), gap="small"), figures, strict=True):
        with column.container(gap=None):
            st.metric(
                figure.label,
                figure.value,
                figure.beside or None,
                delta_color=_COLOURS[figure.tone],
                delta_arrow="off",
                help=figure.help,
            )
            st.caption("  \n".join(map(plain, figure.detail.splitlines())))


def let_the_browser_paint() -> None:
    """The browser draws all that arrives together in one go, which would hold figures back for the charts."""
    time.sleep(0.04)


def draw(chart: Chart) -> None:
    st.vega_lite_chart(chart.table, chart.spec, width="stretch")


def clicked(chart: Chart, name: str) -> dict[str, Any]:
    """Draw a chart that has a selection, and give the fields of the mark that was just clicked, if any."""
    # A new key after each click, so that the chart forgets it.
    clicks = st.session_state.setdefault("clicks", {})
    key = f"{name}-{clicks.get(name, 0)}"
    event = st.vega_lite_chart(chart.table, chart.spec, width="stretch", on_select="rerun", key=key)
    marks = [mark for chosen in event["selection"].values() for mark in chosen]
    clicks[name] = clicks.get(name, 0) + bool(marks)
    return dict(marks[0]) if marks else {}


def _pixels(text: str) -> int:
    wide = (unicodedata.east_asian_width(letter) in "WF" for letter in text)
    return sum(
        14 if is_wide else 8 if letter.isupper() else 6 for letter, is_wide in zip(text, wide, strict=True)
    )


def show_table(table: Table, **options: Any) -> None:
    """Intervals stand beside their figures, so a short heading is enough and leaves room for the rest."""
    rows = table.frame()
    short: dict[str, Any] = {
        title: {"label": "95% interval", "width": 100} for title in table.interval_titles()
    }
    # Left to itself, the grid keeps the widths of the table that it showed before.
    for title in rows.select_dtypes(exclude="number").columns.difference(list(short)):
        cells = rows[title].dropna().astype(str).unique()
        width = min(600, 26 + max(map(_pixels, [title, *cells])))
        short[title] = None if title == "Note" and not any(cells) else {"width": width}
    st.dataframe(rows, hide_index=True, placeholder="–", column_config=short, **options)
