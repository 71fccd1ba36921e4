"""Several audits in one chart: every run, or every column."""

import altair as alt
import pandas as pd

from detox_core.evaluation.ranking import RankedColumns
from detox_core.evaluation.runs import Runs
from detox_core.metrics.counts import CRITERIA
from detox_core.present.charts.base import GREY, ORANGE, SERIES, Chart, series, share_tips, template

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


_VERDICTS = ("More than chance", "Could be chance")


@template
def _bars(rows: int, title: str) -> alt.TopLevelMixin:
    base = alt.Chart().encode(
        y=alt.Y("column:N", title=None, sort=None, axis=alt.Axis(labelLimit=260, labelOverlap=False)),
        tooltip=[alt.Tooltip("column:N", title="Column"), *share_tips("value", title)],
    )
    axis = alt.Axis(labelExpr="round(100 * datum.value)")
    bars = base.mark_bar(cursor="pointer").encode(
        x=alt.X("value:Q", title=f"{title} in points, with 95% intervals", axis=axis),
        color=series("verdict", _VERDICTS, (ORANGE, GREY)),
    )
    click = alt.selection_point(name="click", fields=["column"])
    limits = base.mark_rule(color=GREY, strokeWidth=2).encode(x="low:Q", x2="high:Q")
    return alt.layer(bars.add_params(click), limits).properties(height=100 + 24 * rows)


def ranked_columns(ranking: RankedColumns) -> Chart:
    gaps = {claim.subject: claim.figure for claim in ranking.claims}
    table = pd.DataFrame(
        {"column": name, "verdict": _VERDICTS[name not in ranking.differing]}
        | {part: getattr(gaps[name], part) for part in ("value", "low", "high")}
        for name in ranking.worst_first
    )
    return Chart(_bars(len(table), CRITERIA[ranking.criterion].title), table)
