"""Estimated against prompted age, and the error of each group."""

import altair as alt
import numpy as np
import pandas as pd

from detox_core.present.charts.base import BLUE, GREY, ORANGE, Chart, series, template
from detox_core.studies.ages.findings import Findings, rows_of

MOST_POINTS, MOST_GROUPS = 1500, 30
_PICTURES, _FITTED, _REAL, _EXACT = "Pictures", "Line on these pictures", "Line on real photos", "Exact"
_KINDS = {"Raw": "mean_error", "Calibrated": "calibrated_error"}


@template
def _scatter(x_title: str, y_title: str, names: tuple[str, ...], span: tuple[int, int]) -> alt.TopLevelMixin:
    colours = {_PICTURES: BLUE, _FITTED: BLUE, _REAL: ORANGE, _EXACT: GREY}
    dashes = {_FITTED: [1, 0], _REAL: [8, 3], _EXACT: [2, 3]}
    scale = alt.Scale(domain=list(span), nice=False)
    base = alt.Chart().encode(
        x=alt.X("x:Q", title=x_title, scale=scale), y=alt.Y("y:Q", title=y_title, scale=scale)
    )
    tips = [
        alt.Tooltip("name:N", title="Picture"),
        alt.Tooltip("group:N", title="Group"),
        alt.Tooltip("x:Q", title=x_title, format=".1f"),
        alt.Tooltip("y:Q", title=y_title, format=".1f"),
    ]
    dash = alt.Scale(domain=list(names), range=[dashes[name] for name in names])
    colour = alt.Scale(domain=list(names), range=[colours[name] for name in names])
    legend = alt.Legend(title=None, orient="top", symbolType="stroke", symbolSize=400)
    return alt.layer(
        base.transform_filter(alt.datum.kind == _PICTURES)
        .mark_circle(size=22, opacity=0.45, color=BLUE)
        .encode(tooltip=tips),
        base.transform_filter(alt.datum.kind != _PICTURES)
        .mark_line(strokeWidth=2.5, clip=True)
        .encode(
            color=alt.Color("kind:N", scale=colour, legend=legend),
            strokeDash=alt.StrokeDash("kind:N", scale=dash, legend=legend),
        ),
    ).properties(height=380)


def with_lines(
    ages: Findings, points: pd.DataFrame, lines: dict[str, tuple[float, float]], x: str, y: str
) -> Chart:
    """`lines` are slopes and intercepts. Undefined ones are left out, and the exact one is added."""
    lines = {name: line for name, line in lines.items() if np.isfinite(line).all()} | {_EXACT: (1, 0)}
    ends = np.array([points["x"].min(), points["x"].max()], dtype=float)
    shown = points.sample(MOST_POINTS, random_state=0) if len(points) > MOST_POINTS else points
    parts = [pd.DataFrame({"kind": name, "x": ends, "y": k * ends + c}) for name, (k, c) in lines.items()]
    table = pd.concat([shown[["name", "group", "x", "y"]].assign(kind=_PICTURES), *parts], ignore_index=True)
    # One range for both axes and every estimator, so that charts side by side can be compared.
    years = np.concatenate([ages.audited.ages, *(own.estimates for own in ages.by_name.values())])
    span = (int(np.nanmin(years) // 5 * 5), int(np.nanmax(years) // 5 * 5 + 5))
    return Chart(_scatter(x, y, tuple(lines), span), table)


def estimated_against_prompted(ages: Findings, generator: str, estimator: str) -> Chart:
    """A generator that drew every age truly would follow the estimator's line on real photos."""
    fitted, own = rows_of(ages.overall(), generator, estimator), rows_of(ages.own_errors(), None, estimator)
    lines = {
        name: (float(rows["slope"].iloc[0]), float(rows["intercept"].iloc[0]))
        for name, rows in ((_FITTED, fitted), (_REAL, own))
        if len(rows)
    }
    points = ages.points(generator, estimator).rename(columns={"prompted": "x", "estimate": "y"})
    return with_lines(ages, points, lines, "Prompted age", "Estimated age")


@template
def _errors(groups: int, low: float, high: float) -> alt.TopLevelMixin:
    order = alt.EncodingSortField("order", op="min")
    scale = alt.Scale(domain=[low, high])
    title = "Years older than prompted (negative: younger)"
    base = alt.Chart().encode(
        y=alt.Y("group:N", title=None, sort=order, axis=alt.Axis(labelLimit=240)),
        yOffset=alt.YOffset("kind:N", scale=alt.Scale(domain=list(_KINDS))),
        color=series("kind", tuple(_KINDS), (GREY, BLUE)),
    )
    tips = [
        alt.Tooltip("group:N", title="Group"),
        alt.Tooltip("value:Q", title="Mean error", format="+.1f"),
        alt.Tooltip("low:Q", title="95% interval from", format="+.1f"),
        alt.Tooltip("high:Q", title="to", format="+.1f"),
        alt.Tooltip("n:Q", title="Pictures"),
    ]
    return alt.layer(
        alt.Chart().transform_aggregate(n="count()").mark_rule(color=GREY).encode(x=alt.datum(0)),
        base.mark_rule(strokeWidth=2, clip=True).encode(
            x=alt.X("low:Q", title=title, scale=scale), x2="high:Q"
        ),
        base.mark_circle(size=70, opacity=1).encode(
            x=alt.X("value:Q", title=title, scale=scale), tooltip=tips
        ),
    ).properties(height=150 + 30 * groups)


def group_errors(slices: pd.DataFrame, generator: str, estimator: str) -> Chart:
    """Raw beside calibrated error, on one scale for all of `slices`. Of many groups, the furthest off."""
    rows = rows_of(slices, generator, estimator).reset_index(drop=True)
    distance = rows["calibrated_error"].fillna(rows["mean_error"]).abs()
    rows = rows.loc[distance.nlargest(MOST_GROUPS).index].sort_index()
    labels = rows["group"].astype(str) + np.where(rows["small"], " *", "")
    parts = [
        rows[[column, f"{column}_low", f"{column}_high", "n"]]
        .set_axis(["value", "low", "high", "n"], axis=1)
        .assign(kind=kind, group=labels, order=rows.index)
        for kind, column in _KINDS.items()
    ]
    # A small group's interval can span a lifetime, so it is cut off rather than setting the scale.
    ends = [f"{column}_{end}" for column in _KINDS.values() for end in ("low", "high")]
    reach = np.r_[0, slices[list(_KINDS.values())].to_numpy(float).ravel()]
    reach = np.r_[reach, slices.loc[~slices["small"], ends].to_numpy(float).ravel()]
    reach = reach[np.isfinite(reach)]
    drawn = _errors(len(rows), float(np.floor(reach.min()) - 1), float(np.ceil(reach.max()) + 1))
    return Chart(drawn, pd.concat(parts, ignore_index=True).dropna(subset="value"))
