"""The heat map of an audit."""

import altair as alt
import numpy as np
import pandas as pd

from detox_core.evaluation.audit import Audit
from detox_core.evaluation.words.glossary import GLOSSARY, GROUP_MEASURES, Term
from detox_core.metrics.counts import tally
from detox_core.present.charts.base import Chart, share_tips, template
from detox_core.present.readable import percent

MOST_CLASSES = 12
_MOST_ACROSS, _MOST_WITH_COUNTS = 18, 8
_ENDS = ("", "_low", "_high")


@template
def _heat_map(
    title: str, high_is_bad: bool, rows: int, across: int, two_lines: bool, x_title: str, y_title: str
) -> alt.TopLevelMixin:
    slanted, tiles_height = across > 10, rows * (44 if rows <= 4 else 36 if two_lines else 28)
    lines = alt.Undefined if slanted else "split(datum.label, ' · ')"
    axis = alt.Axis(
        orient="top", labelAngle=-35 * slanted, labelLimit=170, labelOverlap=False, labelExpr=lines
    )
    base = alt.Chart().encode(
        x=alt.X("across:N", title=x_title, sort=alt.EncodingSortField("x", op="min"), axis=axis),
        y=alt.Y(
            "down:N",
            title=y_title,
            sort=alt.EncodingSortField("y", op="min"),
            axis=alt.Axis(labelLimit=460, labelOverlap=False),
        ),
        tooltip=[
            alt.Tooltip("group:N", title="Group"),
            *share_tips("value", title),
            alt.Tooltip("counted:N", title="Counted"),
        ],
    )
    scale = alt.Scale(domain=[0, 1], scheme="oranges", reverse=not high_is_bad)
    legend = alt.Legend(format="%", title=None, gradientLength=min(110, max(tiles_height - 16, 50)))
    empty = base.mark_rect(color="#8882", stroke="#8884")
    tiles = base.mark_rect(stroke="#8884").encode(color=alt.Color("value:Q", scale=scale, legend=legend))
    ink = alt.when("datum.value == null").then(alt.value("#888"))
    ink = ink.when("datum.value > 0.65" if high_is_bad else "datum.value < 0.35").then(alt.value("white"))
    text = base.mark_text(fontSize=11 if two_lines else 12, lineBreak="\n", dy=-6 * two_lines).encode(
        text="text:N", color=ink.otherwise(alt.value("black"))
    )
    height = max(tiles_height, 66) + (160 if slanted else 90 + 14 * x_title.count(" · "))
    return alt.layer(empty, tiles.transform_filter("isValid(datum.value)"), text).properties(height=height)


def measure_term(audit: Audit, measure: str) -> Term:
    """A single attribute's accuracy is spread over the true classes."""
    by_class = measure == "mean_cell_accuracy" and len(audit.grouping.columns) == 1
    return GLOSSARY["cell_accuracy"] if by_class else GROUP_MEASURES[measure]


def heat_map(audit: Audit, measure: str) -> Chart:
    """Attributes down and across. Where cells are small it shows estimates, with the counts under them."""
    columns, keys, about = audit.grouping.columns, audit.grouping.keys, measure_term(audit, measure)
    if about is GLOSSARY["cell_accuracy"]:
        return class_map(audit)
    table = audit.group_table().sort_values("code")
    if measure == "mean_cell_accuracy":
        hits, n = audit.cells
        limits = [table["estimate" + end] for end in _ENDS]
    else:
        hits, n = (part[:, None] for part in tally(audit.counts, measure, audit.positive))
        limits = list(
            audit.pooled.rate(measure) if audit.estimated else (table[measure + end] for end in _ENDS)
        )
    across = _columns_across(keys, _MOST_WITH_COUNTS if audit.estimated else _MOST_ACROSS)
    down = [place for place in range(len(columns)) if place not in across]
    table = table.assign(
        down=[" · ".join(key[place] for place in down) for key in keys],
        across=[" · ".join(key[place] for place in across) or about.title for key in keys],
        counted=list(map(_counted, hits, n)),
        **dict(zip(("value", "low", "high"), limits, strict=True)),
    )
    titles = " · ".join(columns[place] for place in across), " · ".join(columns[place] for place in down)
    return _drawn(audit, table, about, *titles)


def class_map(audit: Audit) -> Chart:
    """Right answers by class and group. Of many classes, those that differ most, worst first."""
    names = {"estimate" + end: name for end, name in zip(_ENDS, ("value", "low", "high"), strict=True)}
    table = audit.cell_table().drop(columns=["low", "high"]).rename(columns=names)
    table["counted"] = list(map(_counted, *(part.reshape(-1, 1) for part in audit.cells)))
    table = table[table.groupby("code")["n"].transform("sum") > 0]
    titles, sides = ("True label", " · ".join(audit.grouping.columns)), ["label", "group"]
    if len(audit.classes) > 2:
        shown = audit.class_table()["class"].tolist()[:MOST_CLASSES]
        if audit.worst_cell and (worst := audit.classes[audit.worst_cell[1]]) not in shown:
            shown[-1] = worst
        rank = {name: place for place, name in enumerate(shown)}
        table = table[table["label"].isin(rank)].sort_values(
            "label", key=lambda c: c.map(rank), kind="stable"
        )
        if table["code"].nunique() < len(rank):  # Names read better down the side.
            titles, sides = titles[::-1], sides[::-1]
    table = table.assign(label=table["label"].map(dict(zip(audit.classes, audit.spoken, strict=True))))
    table = table.assign(across=table[sides[0]], down=table[sides[1]])
    return _drawn(audit, table, GLOSSARY["cell_accuracy"], *titles)


def _counted(hits: np.ndarray, n: np.ndarray) -> str:
    """The count behind a figure. That of a mean over classes is one for each, where two will do."""
    if len(n) > 2:
        return f"n = {n.sum():,}" if n.any() else ""
    return ", ".join(f"{right:,}/{rows:,}" for right, rows in zip(hits, n, strict=True) if rows)


def _drawn(audit: Audit, table: pd.DataFrame, about: Term, x_title: str, y_title: str) -> Chart:
    text = [
        ("–" if np.isnan(value) else "≈" * audit.estimated + percent(value))
        + f"\n{count}" * (audit.estimated and bool(count))
        for value, count in zip(table["value"], table["counted"], strict=True)
    ]
    x, y = (pd.factorize(table[side])[0] for side in ("across", "down"))
    table = table[["group", "down", "across", "value", "low", "high", "counted"]].assign(text=text, x=x, y=y)
    title = f"{about.title} (estimated)" if audit.estimated else about.title
    shape = int(y.max()) + 1, int(x.max()) + 1, audit.estimated
    return Chart(_heat_map(title, about.high_is_bad, *shape, x_title, y_title), table)


def _columns_across(keys: tuple[tuple[str, ...], ...], most: int) -> list[int]:
    """As many of the last attributes as fit across the page, leaving at least one to go down it."""
    sizes = [len(set(values)) for values in zip(*keys, strict=True)]
    across: list[int] = []
    for place in reversed(range(len(sizes))):
        fits = np.prod([sizes[other] for other in (*across, place)]) <= most
        if fits and len(across) < len(sizes) - 1:
            across.insert(0, place)
    return across
