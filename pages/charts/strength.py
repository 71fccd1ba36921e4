"""Accuracy and gap along the strength."""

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
