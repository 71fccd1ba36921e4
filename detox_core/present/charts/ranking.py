"""Every column, by how much the model's errors differ with it."""

import altair as alt
import pandas as pd

from detox_core.evaluation.ranking import RankedColumns
from detox_core.metrics.counts import CRITERIA
from detox_core.present.charts.base import GREY, ORANGE, Chart, series, share_tips, template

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
