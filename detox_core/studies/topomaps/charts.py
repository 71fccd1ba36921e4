"""How alike the groups' activation profiles are."""

import altair as alt
import numpy as np
import pandas as pd

from detox_core.present.charts.base import BLUE, ORANGE, Chart, template
from detox_core.studies.topomaps.atlas import Atlas, Profiles
from detox_core.studies.topomaps.variation import alike_together

_LABEL_ROOM = 130


def similarity_matrix(atlas: Atlas, profiles: Profiles) -> Chart:
    """Before and after share the order of the original."""
    order = alike_together(atlas.before.similarity)
    labels, n = np.array(atlas.labels)[order], len(order)
    values = profiles.similarity[np.ix_(order, order)].ravel().round(3)
    table = pd.DataFrame({"row": labels.repeat(n), "column": np.tile(labels, n), "similarity": values})
    return Chart(_matrix(n), table.assign(place=np.arange(n * n)))


@template
def _matrix(groups: int) -> alt.Chart:
    step = int(np.clip(420 / groups, 8, 50))
    size = min(step, 11)
    # Left to the order of the rows, a chart on a page keeps that of the first table it was given.
    order = alt.EncodingSortField("place", op="min")
    scale = alt.Scale(domain=[-1, 0, 1], range=[BLUE, "#F4F4F4", ORANGE], interpolate="rgb")
    axis = alt.Axis(title=None, labelFontSize=size, labelLimit=220, labelOverlap=False, ticks=False)
    return (
        alt.Chart(height=groups * step + _LABEL_ROOM)
        .mark_rect(aria=False)
        .encode(
            x=alt.X("column:N", sort=order, axis=alt.Axis(title=None, labelFontSize=size, labelOverlap=True)),
            y=alt.Y("row:N", sort=order, axis=axis),
            color=alt.Color("similarity:Q", scale=scale, title="Similarity"),
            tooltip=[
                alt.Tooltip("row:N", title="Group"),
                alt.Tooltip("column:N", title="and"),
                alt.Tooltip("similarity:Q", title="Similarity", format=".2f"),
            ],
        )
    )
