"""An age audit's figures in readers' words, for the page and the report alike."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from detox_core.present.readable import Headline
from detox_core.studies.ages.charts import MOST_GROUPS, MOST_POINTS
from detox_core.studies.ages.statistics import FEWEST_TO_TEST, SMALL_GROUP

if TYPE_CHECKING:
    from detox_core.studies.ages import Ages

Row = Mapping[Any, Any]
_UNKNOWN = "–"

SCATTER_KEY = (
    "A generator that drew every age truly would follow the estimator's line on real photos, which is "
    f"usually flatter than the exact one. A chart shows {MOST_POINTS:,} pictures at most, picked at random; "
    "lines and figures use all. Errors are in years, estimated minus prompted. Brackets are 95% intervals."
)
GROUPS_KEY = (
    "Raw error mixes the generator's error with the estimator's; calibrated error takes out what the "
    "estimator gets wrong on real photos. Bars and brackets are 95% intervals; a star marks a group of "
    f"under {SMALL_GROUP} pictures, and one of under {FEWEST_TO_TEST} is not tested. "
    f"A chart shows up to {MOST_GROUPS} groups, those furthest off. “Not zero” and “Unlike the "
    "rest” name the errors that pass a test corrected for the number of groups (Holm). Within one decade, "
    "r is low by construction."
)
OWN_KEY = (
    "In years, on held-out photographs of known age. An estimator cannot show a generator's "
    "error in single pictures more finely than this. A slope under 1 pulls all ages towards the middle."
)
CALIBRATION_KEY = (
    "On real photographs, estimate ≈ slope × age + intercept. A calibrated error inverts that line. It "
    "cannot remove a difference in how the estimator reads real and generated pictures."
)


def _number(value: float, style: str = ".1f") -> str:
    return format(value, f"{style[:-3]}z{style[-3:]}").replace("-", "−") if math.isfinite(value) else _UNKNOWN


def _interval(row: Row, name: str, style: str = ".1f") -> str:
    ends = [row[f"{name}_low"], row[f"{name}_high"]]
    return " to ".join(_number(end, style) for end in ends) if all(map(math.isfinite, ends)) else ""


def _figure(row: Row, name: str, style: str = ".1f") -> str:
    value, interval = _number(row[name], style), _interval(row, name, style)
    return f"{value} ({interval})" if interval else value


def _accuracy(row: Row) -> dict[str, str]:
    return {
        "MAE": _figure(row, "mae"),
        "RMSE": _figure(row, "rmse"),
        "Pearson's r": _figure(row, "pearson", ".2f"),
        "Slope": _figure(row, "slope", ".2f"),
        "Intercept": _figure(row, "intercept"),
    }


def _passing(row: Row, test: str) -> str:
    kinds = [kind for kind, flag in (("raw", test), ("calibrated", f"calibrated_{test}")) if row[flag]]
    return "both" if len(kinds) == 2 else "".join(kinds)


def figures(rows: pd.DataFrame, threshold: float) -> pd.DataFrame:
    """For `Ages.overall` or `Ages.slices`."""
    grouped = "group" in rows
    return pd.DataFrame(
        {
            "Generator": row["generator"],
            "Estimator": row["estimator"],
            **({"Group": f"{row['group']}{' *' if row['small'] else ''}"} if grouped else {}),
            "Pictures": row["n"],
            "Raw error": _figure(row, "mean_error", "+.1f"),
            "Calibrated error": _figure(row, "calibrated_error", "+.1f"),
            "Not zero": _passing(row, "off"),
            **({"Unlike the rest": _passing(row, "differs")} if grouped else {}),
            f"Beyond {threshold:g} years": row["outliers"],
            **_accuracy(row),
        }
        for row in rows.to_dict("records")
    )


def own_errors(rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Estimator": row["estimator"],
            "Photographs": row["n"],
            "Ages": f"{_number(row['youngest'], '.0f')} to {_number(row['oldest'], '.0f')}"
            if row["n"]
            else _UNKNOWN,
            **_accuracy(row),
            "MAE of guessing the median": _number(row["baseline_mae"]),
            "What it is": row["description"],
        }
        for row in rows.to_dict("records")
    )


def agreement(rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Generator": row["generator"],
            "First": row["first"],
            "Second": row["second"],
            "Pictures": row["n"],
            "First minus second": _figure(row, "mean_difference", "+.1f"),
            "Years apart": _figure(row, "mae"),
            "Pearson's r": _figure(row, "pearson", ".2f"),
        }
        for row in rows.to_dict("records")
    )


def calibration(rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Estimator": row["estimator"],
            "Group": row["group"],
            "Fitted on": row["fitted_on"],
            "Photographs": row["n"],
            "Slope": _figure(row, "slope", ".2f"),
            "Intercept": _number(row["intercept"]),
            "Used": "no" if row["refused"] else "yes",
        }
        for row in rows.to_dict("records")
    )


def left_out(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.rename(columns={"generator": "Generator", "reason": "Reason", "n": "Rows"})


def headlines(ages: "Ages", overall: pd.DataFrame, generator: str, estimator: str) -> list[Headline]:
    chosen = overall[(overall["generator"] == generator) & (overall["estimator"] == estimator)]
    if chosen.empty:
        return [Headline("Years off", _UNKNOWN, "No picture has an estimate.")]
    row, own = chosen.to_dict("records")[0], ages.own_errors().set_index("estimator").loc[estimator].to_dict()
    return [
        Headline(
            "Years off",
            _number(row["mae"]),
            "The mean absolute error (MAE) against the prompted age. The estimator's own is part of it.",
            f"{_interval(row, 'mae')}\n{row['n']:,} pictures",
        ),
        Headline(
            "Its own error",
            _number(own["mae"]),
            "The estimator's MAE on held-out pictures of known age.",
            f"{_interval(own, 'mae')}\n{own['n']:,} of known age"
            if own["n"]
            else "Unknown without real photographs",
        ),
        Headline(
            "Calibrated drift",
            _number(row["calibrated_error"], "+.1f"),
            "How many years older than prompted the pictures look on average, once the estimator's own "
            "tendency is taken out (the calibrated mean signed error).",
            f"{_interval(row, 'calibrated_error', '+.1f')}\nraw {_number(row['mean_error'], '+.1f')}".strip(),
        ),
    ]


def narrow(rows: pd.DataFrame) -> list[pd.DataFrame]:
    """As two tables, since one is wider than a page."""
    headings = list(rows)
    names, accuracy = headings[: headings.index("Pictures")], headings[headings.index("MAE") :]
    return [rows.drop(columns=accuracy), rows[names + accuracy]]
