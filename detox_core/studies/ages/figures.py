"""An age audit's charts, tables, headline figures and pictures."""

import math
from collections.abc import Mapping
from typing import Any

import altair as alt
import numpy as np
import pandas as pd
from markupsafe import Markup

from detox_core.errors import DetoxError
from detox_core.explain.saliency.overlay import data_uri, thumbnail
from detox_core.present.charts.base import BLUE, GREY, SERIES, Chart, series, template
from detox_core.present.markup.pictures import Tile
from detox_core.present.markup.templates import render
from detox_core.present.readable import Headline
from detox_core.studies.ages.findings import Findings, rows_of
from detox_core.studies.ages.statistics import FEWEST_TO_TEST, SMALL_GROUP
from detox_core.studies.ages.words import claims

MOST_POINTS, MOST_GROUPS = 1500, 30
_PICTURES, _FITTED, _REAL, _EXACT = "Pictures", "Line on these pictures", "Line on real photos", "Exact"
_KINDS = {"Raw": "mean_error", "Calibrated": "calibrated_error"}
Row = Mapping[Any, Any]
UNKNOWN, YEARS_OFF = "–", "Years off (MAE)"
_ACCURACY = "mae rmse pearson slope intercept"
_STYLES = dict.fromkeys(("mae", "rmse", "intercept", "baseline_mae"), ".1f")
_STYLES |= dict.fromkeys(("pearson", "slope"), ".2f")
_STYLES |= dict.fromkeys(("mean_error", "calibrated_error", "mean_difference"), "+.1f")
_HEADINGS = {
    "n": "Pictures",
    "mean_error": "Raw error",
    "off": "Clearly off",
    "differs": "Unlike the rest",
    "mae": YEARS_OFF,
    "rmse": "Root mean square",
    "pearson": "Correlation",
    "baseline_mae": "Years off by guessing",
}
SCATTER_KEY = (
    "A generator that drew every age truly would follow the estimator's line on real photos, which is "
    f"usually flatter than the exact one. A chart shows {MOST_POINTS:,} pictures at most, picked at random; "
    "lines and figures use all. Errors are in years, estimated minus prompted. Brackets are 95% intervals."
)
GROUPS_KEY = (
    "Raw error mixes the generator's error with the estimator's; calibrated error takes out what the "
    "estimator gets wrong on real photos. Bars and brackets are 95% intervals; a star marks a group of "
    f"under {SMALL_GROUP} pictures, and one of under {FEWEST_TO_TEST} is not tested. "
    f"A chart shows up to {MOST_GROUPS} groups, those furthest off. “Clearly off” and “Unlike the "
    "rest” are tests that allow for the number of groups (Holm)."
)
OWN_KEY = (
    "In years, on held-out photographs of known age. An estimator cannot show a generator's "
    "error in single pictures more finely than this. A slope under 1 pulls all ages towards the middle."
)
CALIBRATION_KEY = (
    "On real photographs, estimate ≈ slope × age + intercept. A calibrated error inverts that line. It "
    "cannot remove a difference in how the estimator reads real and generated pictures."
)


@template
def _scatter(x_title: str, y_title: str, names: tuple[str, ...], span: tuple[int, int]) -> alt.TopLevelMixin:
    colours = {_FITTED: SERIES[2], _REAL: SERIES[0], _EXACT: GREY}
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
        .mark_circle(size=22, opacity=0.45, color=SERIES[2], aria=False)  # A label would name the file.
        .encode(tooltip=tips),
        base.transform_filter(alt.datum.kind != _PICTURES)
        .mark_line(strokeWidth=2.5, clip=True)
        .encode(
            color=alt.Color("kind:N", scale=colour, legend=legend),
            strokeDash=alt.StrokeDash("kind:N", scale=dash, legend=legend),
        ),
    ).properties(height=380)


def _with_lines(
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
    return _with_lines(ages, points, lines, "Prompted age", "Estimated age")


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


def agreement_chart(ages: Findings, generator: str, first: str, second: str) -> Chart:
    one, other = (ages.points(generator, name) for name in (first, second))
    both = one.rename(columns={"estimate": "x"}).merge(other[["row", "estimate"]], on="row")
    points = both.rename(columns={"estimate": "y"})
    return _with_lines(ages, points, {}, "Age by the first estimator", "Age by the second")


def number(row: Row, name: str, end: str = "") -> str:
    value, style = row.get(name + end, math.nan), _STYLES[name].replace(".", "z.")
    return format(value, style).replace("-", "−") if math.isfinite(value) else UNKNOWN


def interval(row: Row, name: str) -> str:
    ends = [number(row, name, end) for end in ("_low", "_high")]
    return "" if UNKNOWN in ends else " to ".join(ends)


def _table(rows: pd.DataFrame, names: str, **headings: str) -> pd.DataFrame:
    """Those of the columns `names` that `rows` has, with each figure's interval in brackets."""
    shown, records = rows.filter(names.split()).reset_index(drop=True), rows.to_dict("records")
    for name in _STYLES.keys() & set(shown):
        shown[name] = [f"{number(row, name)} ({interval(row, name)})".removesuffix(" ()") for row in records]
    usual = {name: name.replace("_", " ").capitalize() for name in names.split()}
    return shown.rename(columns=usual | _HEADINGS | headings)


def errors(rows: pd.DataFrame, threshold: float) -> pd.DataFrame:
    """For `Ages.overall` or `Ages.slices`."""
    for test in {"off", "differs"} & set(rows):
        raw, known = rows[test], rows["calibrated_error"].notna()
        cases = {
            "not tested": rows[f"{test}_p"].isna(),
            "yes": rows[f"calibrated_{test}"],
            "only uncalibrated": raw & known,
            "yes, uncalibrated": raw,
        }
        rows = rows.assign(**{test: np.select(list(cases.values()), list(cases), "no")})
    if "group" in rows:
        rows = rows.assign(group=rows["group"] + np.where(rows["small"], " *", ""))
    names = f"generator estimator group n mean_error calibrated_error off differs outliers {_ACCURACY}"
    return _table(rows, names, outliers=f"Beyond {threshold:g} years")


def own_errors(rows: pd.DataFrame) -> pd.DataFrame:
    ages = [f"{row.youngest:.0f} to {row.oldest:.0f}" if row.n else UNKNOWN for row in rows.itertuples()]
    names = f"estimator n ages {_ACCURACY} baseline_mae description"
    return _table(rows.assign(ages=ages), names, n="Photographs", description="What it is")


def agreement(rows: pd.DataFrame) -> pd.DataFrame:
    names = "generator first second n mean_difference mae pearson"
    return _table(rows, names, mean_difference="First minus second", mae="Years apart")


def calibration(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.assign(used=np.where(rows["refused"], "no", "yes"))
    return _table(rows, "estimator group fitted_on n slope intercept used", n="Photographs")


def left_out(rows: pd.DataFrame) -> pd.DataFrame:
    return _table(rows, "generator reason n", n="Rows")


def narrow(rows: pd.DataFrame) -> list[pd.DataFrame]:
    """As two tables, since one is wider than a page."""
    headings = list(rows)
    names, accuracy = headings[: headings.index("Pictures")], headings[headings.index(YEARS_OFF) :]
    return [rows.drop(columns=accuracy), rows[names + accuracy]]


def main_figures(ages: Findings, overall: pd.DataFrame, generator: str, estimator: str) -> list[Headline]:
    chosen = rows_of(overall, generator, estimator)
    (whole,) = claims(chosen)
    kind = "calibrated_error" if whole.subject.calibrated else "mean_error"
    row, own = chosen.to_dict("records")[0], ages.own_errors().set_index("estimator").loc[estimator].to_dict()
    return [
        Headline(
            "Years off",
            number(row, "mae"),
            "The mean absolute error (MAE) against the prompted age. The estimator's own is part of it.",
            f"{interval(row, 'mae')}\n{row['n']:,} pictures",
        ),
        Headline(
            "On known ages",
            number(own, "mae"),
            "How many years off the estimator is by itself: its MAE on held-out pictures of known age.",
            f"{interval(own, 'mae')}\n{own['n']:,} of known age"
            if own["n"]
            else "Unknown without real photographs",
        ),
        Headline(
            "Mean error",
            number(row, kind),
            "Years older than prompted, over all ages and groups. Calibration takes out the estimator's own.",
            f"{interval(row, kind)}\n{'not ' * (not whole.subject.calibrated)}calibrated"
            + "; may be luck" * (not whole.beyond_chance),
        ),
    ]


def gallery(ages: Findings, points: pd.DataFrame) -> Markup:
    """A row without a picture shows its name instead."""
    tiles = []
    for point in points.to_dict("records"):
        try:
            source = data_uri(thumbnail(ages.pictures.open(point["row"]))) if ages.pictures else ""
        except DetoxError:
            source = ""
        lines = (
            str(point["group"]),
            f"asked for {point['prompted']:g}",
            f"estimated {point['estimate']:.0f}",
        )
        tiles.append(Tile(source, str(point["name"]), lines))
    return render("strip", tiles=tiles, drawn=ages.drawn)
