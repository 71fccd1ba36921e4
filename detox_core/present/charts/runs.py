"""Every run's gap, and the rates behind it, in one chart."""

import altair as alt
import pandas as pd

from detox_core.evaluation.runs import Runs
from detox_core.metrics.counts import CRITERIA
from detox_core.present.charts.base import SERIES, Chart, share_tips, template

_MOST_GROUPS = 6


@template
def _dots(rows: int, runs: int) -> alt.TopLevelMixin:
    legend = alt.Legend(title="Run", orient="top", symbolOpacity=1, symbolStrokeWidth=0)
    base = alt.Chart().encode(
        y=alt.Y(
            "measure:N",
            title=None,
            sort=None,
            axis=alt.Axis(labelLimit=320),
            scale=alt.Scale(paddingInner=0.3),
        ),
        yOffset=alt.YOffset("run:N", sort=None),
        color=alt.Color("run:N", sort=None, scale=alt.Scale(range=list(SERIES)), legend=legend),
        tooltip=[
            alt.Tooltip("run:N", title="Run"),
            *share_tips("value", "Figure"),
            alt.Tooltip("n:Q", title="Pictures"),
        ],
    )
    axis = alt.Axis(format="%")
    intervals = base.mark_rule(opacity=0.6).encode(x=alt.X("low:Q", title=None, axis=axis), x2="high:Q")
    dots = base.mark_point(filled=True, size=45, opacity=1).encode(x="value:Q")
    return alt.layer(intervals, dots).properties(height=90 + rows * (14 + 9 * min(runs, 10)))


def runs_chart(runs: Runs) -> Chart:
    """Of many groups, those with the most pictures."""
    title = CRITERIA[runs.criterion].title
    gaps = pd.DataFrame(
        {"run": run, "measure": title, "n": runs.audits[run].n}
        | {part: getattr(claim.figure, part) for part in ("value", "low", "high")}
        for run, claim in runs.claims.items()
    )
    rates = runs.rates()
    largest = rates.groupby("group", sort=False)["n"].sum().nlargest(_MOST_GROUPS).index
    rates = rates[rates["group"].isin(largest)]
    rates = rates.assign(measure=rates["rate"] + " · " + rates["group"])
    table = pd.concat([gaps, rates[gaps.columns]], ignore_index=True)
    return Chart(_dots(table["measure"].nunique(), len(runs.audits)), table)
