"""Two figures for each group: before and after a correction, or crude and adjusted."""

import altair as alt
import numpy as np
import pandas as pd

from detox_core.evaluation.adjusting import Adjusted
from detox_core.evaluation.change import Change
from detox_core.evaluation.words.glossary import GROUP_MEASURES, RIGHT
from detox_core.present.charts.base import (
    BLUE,
    GREY,
    Chart,
    percent_x,
    series,
    share_tips,
    template,
)
from detox_core.present.readable import cell_name

MOST_CELLS = 8
_STAGES = ("Before", "After")


@template
def _two_stages(cells: int, stages: tuple[str, str], title: str) -> alt.TopLevelMixin:
    names = alt.Axis(labelLimit=250, labelOverlap=False, labelFlush=False)
    base = alt.Chart().encode(
        y=alt.Y("cell:N", title=None, sort=None, axis=names, scale=alt.Scale(paddingInner=0.5)),
        yOffset=alt.YOffset("stage:N", sort=list(stages)),
        color=series("stage", stages, (GREY, BLUE)),
        tooltip=[
            alt.Tooltip("cell:N", title="Group"),
            *share_tips("value", title),
            alt.Tooltip("n:Q", title="Pictures"),
        ],
    )
    shape = alt.Shape("stage:N", scale=alt.Scale(domain=list(stages), range=["circle", "diamond"]))
    return alt.layer(
        base.mark_rule(strokeWidth=2).encode(x=percent_x("low", f"{title}, with 95% intervals"), x2="high:Q"),
        base.mark_point(filled=True, size=80, opacity=1).encode(x="value:Q", shape=shape),
    ).properties(height=100 + 26 * cells)


def before_and_after(change: Change) -> Chart:
    table, shown = change.cell_columns, change.telling_cells(MOST_CELLS)
    cells = (cell_name(change.before, *divmod(row, len(change.before.classes))) for row in shown)
    names = [f"{cell} ({n:,} pictures)" for cell, n in zip(cells, table["n"][shown], strict=True)]

    def both(suffix: str) -> np.ndarray:
        return np.concatenate([table[f"{stage.lower()}{suffix}"][shown] for stage in _STAGES])

    rows = {"cell": names * 2, "stage": np.repeat(_STAGES, len(shown)), "n": np.tile(table["n"][shown], 2)}
    rows |= {"value": both(""), "low": both("_low"), "high": both("_high")}
    return Chart(_two_stages(len(shown), _STAGES, RIGHT), pd.DataFrame(rows))


def crude_and_adjusted(adjusted: Adjusted) -> Chart:
    """Of many groups, those with the most pictures."""
    rates, stages = adjusted.rates(), ("As counted", "At the same mix")
    rates = rates[rates["code"].isin(rates.groupby("code")["n"].sum().nlargest(MOST_CELLS).index)]
    names = [
        f"{GROUP_MEASURES[rate].title} · {adjusted.audit.grouping.labels[code]}"
        for rate, code in zip(rates["rate"], rates["code"], strict=True)
    ]
    parts = [
        pd.DataFrame({"cell": names, "stage": stage, "n": rates["n"], "value": rates[side]}).assign(
            low=rates[f"{side}_low"], high=rates[f"{side}_high"]
        )
        for stage, side in zip(stages, ("crude", "adjusted"), strict=True)
    ]
    return Chart(_two_stages(len(names), stages, "Rate"), pd.concat(parts, ignore_index=True))
