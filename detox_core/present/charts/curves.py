"""Scores beyond one threshold, for a few groups side by side."""

from collections.abc import Callable, Sequence

import altair as alt
import pandas as pd

from detox_core.evaluation.audit import Audit
from detox_core.evaluation.words.glossary import GLOSSARY
from detox_core.metrics.counts import ODDS
from detox_core.present.charts.base import (
    GREY,
    SERIES,
    Chart,
    percent_x,
    percent_y,
    series,
    share_tips,
    template,
)

MOST_GROUPS = 5
_DASHES = [[1, 0], [6, 3], [2, 2], [8, 3, 2, 3], [1, 4]]


def telling_groups(audit: Audit) -> list[int]:
    """All of a few groups; of many, the two that set the gap and then the largest."""
    table = audit.group_table().query("n > 0")
    table = table[table["counted"]] if table["counted"].any() else table  # Every group may be missing.
    if len(table) <= MOST_GROUPS or (widest := audit.widest(ODDS)) is None:
        return table["code"].head(MOST_GROUPS).tolist()
    ends = widest.contrast.codes[[widest.rates.argmin(), widest.rates.argmax()]]
    return list(dict.fromkeys([*ends.tolist(), *table.nlargest(2, "n")["code"].tolist()]))


def _stacked(
    audit: Audit, codes: Sequence[int], rows: Callable[[int], pd.DataFrame]
) -> tuple[tuple[str, ...], pd.DataFrame]:
    names = tuple(audit.grouping.labels[code] for code in codes)
    return names, pd.concat([rows(code).assign(group=name) for code, name in zip(codes, names, strict=True)])


@template
def _lines(names: tuple[str, ...], x: str, x_title: str, y_title: str, bands: bool) -> alt.TopLevelMixin:
    colour = series("group", names)
    across = 2 if max(map(len, names)) <= 24 else 1
    colour["legend"]["columns"], colour["legend"]["labelLimit"] = across, 380
    base = alt.Chart().encode(x=percent_x(x, x_title), color=colour)
    doubt = base.mark_area(opacity=0.15) if bands else base.mark_rule(opacity=0.6)
    dashes = alt.StrokeDash("group:N", scale=alt.Scale(domain=list(names), range=_DASHES), legend=None)
    tips = [alt.Tooltip("group:N", title="Group"), *share_tips("value", y_title)]
    diagonal = alt.Chart().mark_rule(color=GREY, strokeDash=[3, 3])
    diagonal = diagonal.encode(x=alt.datum(0), y=alt.datum(0), x2=alt.datum(1), y2=alt.datum(1))
    return alt.layer(
        diagonal.transform_aggregate(rows="count()"),
        doubt.encode(y=percent_y("low", y_title), y2="high:Q"),
        base.mark_line(point=not bands).encode(y="value:Q", strokeDash=dashes, tooltip=tips),
    ).properties(height=310 + 18 * -(-len(names) // across))


def roc(audit: Audit, codes: Sequence[int]) -> Chart:
    names, rows = _stacked(audit, codes, audit.curves.roc)
    titles = (GLOSSARY[name].title for name in ("false_positive_rate", "true_positive_rate"))
    return Chart(_lines(names, "false_alarms", next(titles), next(titles), True), rows)


def reliability(audit: Audit, codes: Sequence[int]) -> Chart:
    names, rows = _stacked(audit, codes, audit.curves.reliability)
    return Chart(_lines(names, "probability", "The model's probability", "How often it is so", False), rows)


@template
def _histograms(sides: tuple[str, str], groups: int) -> alt.TopLevelMixin:
    tips = [alt.Tooltip("side:N", title="Label"), alt.Tooltip("n:Q", title="Pictures")]
    bars = (
        alt.Chart()
        .mark_bar(opacity=0.65)
        .encode(
            x=alt.X("start:Q", title="Score", bin="binned"),
            x2="end:Q",
            y=alt.Y("share:Q", title=None, stack=None, axis=alt.Axis(format="%", tickCount=3)),
            color=series("side", sides, (GREY, SERIES[2])),
            tooltip=tips,
        )
    )
    line = alt.Chart().mark_rule(strokeDash=[4, 3], color=GREY, strokeWidth=2).encode(x="max(threshold):Q")
    panel = alt.layer(bars, line, data=alt.NamedData("scores")).properties(width=340, height=100)
    return panel.facet(alt.Facet("group:N", title=None, sort=None), columns=min(groups, 2))


def histograms(audit: Audit, codes: Sequence[int]) -> Chart:
    positive = audit.spoken[audit.positive]
    sides = audit.spoken[1 - audit.positive] if len(audit.classes) == 2 else f"not {positive}", positive
    rows = _stacked(audit, codes, audit.curves.histogram)[1]
    rows = rows.assign(side=[sides[side] for side in rows["positive"].astype(int)], threshold=audit.threshold)
    return Chart(_histograms(sides, len(codes)), rows)
