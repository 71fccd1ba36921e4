"""Accuracy and gap along the strength, and for every pair of layer and strength."""

import altair as alt
import numpy as np
import pandas as pd

from detox_core.evaluation.words.glossary import ACCURACY
from detox_core.metrics.counts import CRITERIA
from detox_core.present.charts.base import (
    BLUE,
    GREY,
    ORANGE,
    Chart,
    percent_y,
    series,
    template,
)


@template
def _curve(gap_title: str) -> alt.TopLevelMixin:
    names = (ACCURACY, gap_title)
    base = alt.Chart().encode(
        x=alt.X("strength:Q", title="Strength", scale=alt.Scale(nice=False), axis=alt.Axis(tickCount=6))
    )
    lines = base.encode(y=percent_y("value", None), color=series("measure", names, (BLUE, ORANGE)))
    dashes = alt.StrokeDash(
        "measure:N", scale=alt.Scale(domain=list(names), range=[[1, 0], [6, 3]]), legend=None
    )
    tips = [alt.Tooltip("strength:Q", title="Strength"), alt.Tooltip("value:Q", title="Value", format=".1%")]
    return alt.layer(
        base.mark_rule(color=GREY).transform_filter("datum.chosen"),
        lines.mark_line().encode(strokeDash=dashes, tooltip=tips),
        lines.mark_point(filled=True, size=80, opacity=1).transform_filter("datum.chosen"),
    ).properties(height=210)


def strength_curve(curve: pd.DataFrame, criterion: str, strength: float) -> Chart:
    title = CRITERIA[criterion].title
    strengths = np.tile(curve["strength"], 2)
    table = {
        "strength": strengths,
        "measure": np.repeat([ACCURACY, title], len(curve)),
        "value": np.concatenate([curve["accuracy"], curve["gap"]]),
        "chosen": np.isclose(strengths, strength),
    }
    return Chart(_curve(title), pd.DataFrame(table))


@template
def _grid(title: str, colour: str, n_layers: int) -> alt.TopLevelMixin:
    base = alt.Chart().encode(
        x=alt.X("strength:O", title="Strength", axis=alt.Axis(labelAngle=0)),
        y=alt.Y("name:N", title=None, sort=None, axis=alt.Axis(labelLimit=230, labelOverlap=False)),
    )
    tips = [
        alt.Tooltip(field, title=name)
        for field, name in (("name:N", "Layer"), ("strength:O", "Strength"), ("text:N", title))
    ]
    cells = base.mark_rect(color=colour, cursor="pointer").encode(
        fillOpacity=alt.FillOpacity("shade:Q", scale=None),
        stroke=alt.condition("datum.chosen", alt.value(colour), alt.value("transparent")),
        strokeWidth=alt.value(3),
        tooltip=tips,
    )
    # The text takes the page's own colour, so that it shows in light and dark.
    numbers = base.mark_text(cursor="pointer", color="currentColor", fontSize=13).encode(
        text="text:N", tooltip=tips
    )
    click = alt.selection_point("pair", fields=["layer", "strength"], toggle=False)
    return alt.layer(cells.add_params(click), numbers).properties(title=title, height=30 * n_layers + 80)


def pair_grids(
    table: pd.DataFrame, names: dict[str, str], titles: tuple[str, str], chosen: tuple[str | None, float]
) -> list[Chart]:
    """One for accuracy and one for the gap, from a row for each pair. Unknown ones stay blank."""
    places = table[["layer", "strength"]].assign(
        name=table["layer"].map(names),
        chosen=(table["layer"] == chosen[0]) & (table["strength"] == chosen[1]),
    )
    charts = []
    for column, title, colour in zip(("accuracy", "gap"), titles, (BLUE, ORANGE), strict=True):
        values = table[column].astype(float)
        shade = (0.05 + 0.6 * (values - values.min()) / max(values.max() - values.min(), 0.1)).fillna(0)
        text = [
            "" if pd.isna(value) else f"{100 * value:.0f}{'' if exact else '?'}{' ✗' * useless}"
            for value, exact, useless in zip(values, table["exact"], table["useless"], strict=True)
        ]
        charts.append(Chart(_grid(title, colour, len(names)), places.assign(shade=shade, text=text)))
    return charts
