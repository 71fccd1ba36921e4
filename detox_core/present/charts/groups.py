"""The heat map of an audit."""

import altair as alt
import numpy as np
import pandas as pd

from detox_core.metrics import Audit
from detox_core.metrics.glossary import GLOSSARY, GROUP_MEASURES
from detox_core.present.charts.base import Chart, share_tips, template
from detox_core.present.readable import percent

_MOST_ACROSS = 18


@template
def _heat_map(
    title: str, high_is_bad: bool, rows: int, across: int, x_title: str, y_title: str
) -> alt.TopLevelMixin:
    axis = alt.Axis(orient="top", labelAngle=0 if across <= 10 else -35, labelLimit=170, labelOverlap=False)
    base = alt.Chart().encode(
        x=alt.X("across:N", title=x_title, sort=alt.EncodingSortField("x", op="min"), axis=axis),
        y=alt.Y(
            "down:N",
            title=y_title,
            sort=alt.EncodingSortField("y", op="min"),
            axis=alt.Axis(labelLimit=300, labelOverlap=False),
        ),
        tooltip=[
            alt.Tooltip("group:N", title="Group"),
            *share_tips("value", title),
            alt.Tooltip("n:Q", title="Pictures"),
        ],
    )
    scale = alt.Scale(domain=[0, 1], scheme="oranges", reverse=not high_is_bad)
    legend = alt.Legend(format="%", title=None, gradientLength=110)
    empty = base.mark_rect(color="#8882", stroke="#8884")
    tiles = base.mark_rect(stroke="#8884").encode(color=alt.Color("value:Q", scale=scale, legend=legend))
    ink = alt.when("datum.value == null").then(alt.value("#888"))
    ink = ink.when("datum.value > 0.65" if high_is_bad else "datum.value < 0.35").then(alt.value("white"))
    text = base.mark_text(fontSize=12).encode(text="text:N", color=ink.otherwise(alt.value("black")))
    height = 90 + rows * (44 if rows <= 4 else 28)
    return alt.layer(empty, tiles.transform_filter("isValid(datum.value)"), text).properties(height=height)


def heat_map(audit: Audit, measure: str) -> Chart:
    """Attributes down and across. A single attribute's accuracy is spread over the true classes."""
    columns, keys = audit.grouping.columns, audit.grouping.keys
    about = GROUP_MEASURES[measure]
    if len(columns) == 1 and measure == "mean_cell_accuracy":
        about = GLOSSARY["cell_accuracy"]
        table = audit.cell_table().rename(columns={"accuracy": "value"})
        table = table.assign(down=table["group"], across=table["label"])
        titles = "True label", columns[0]
    else:
        names = {measure: "value", f"{measure}_low": "low", f"{measure}_high": "high"}
        table = audit.group_table().sort_values("code").rename(columns=names)
        across = _columns_across(keys)
        down = [place for place in range(len(columns)) if place not in across]
        table = table.assign(
            down=[" · ".join(key[place] for place in down) for key in keys],
            across=[" · ".join(key[place] for place in across) or about.title for key in keys],
        )
        titles = " · ".join(columns[place] for place in across), " · ".join(columns[place] for place in down)
    text = [
        "–" if np.isnan(value) else percent(value) + "*" * small
        for value, small in zip(table["value"], table["small"], strict=True)
    ]
    table = table.assign(text=text, x=pd.factorize(table["across"])[0], y=pd.factorize(table["down"])[0])
    shown = ["group", "down", "across", "x", "y", "value", "low", "high", "n", "text"]
    shape = int(table["y"].max()) + 1, int(table["x"].max()) + 1
    return Chart(_heat_map(about.title, about.high_is_bad, *shape, *titles), table[shown])


def _columns_across(keys: tuple[tuple[str, ...], ...]) -> list[int]:
    """As many of the last attributes as fit across the page, leaving at least one to go down it."""
    sizes = [len(set(values)) for values in zip(*keys, strict=True)]
    across: list[int] = []
    for place in reversed(range(len(sizes))):
        fits = np.prod([sizes[other] for other in (*across, place)]) <= _MOST_ACROSS
        if fits and len(across) < len(sizes) - 1:
            across.insert(0, place)
    return across
