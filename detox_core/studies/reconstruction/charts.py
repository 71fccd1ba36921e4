"""Reconstruction error and latent deviation by training mix and tone, confounds, losses and pictures."""

from collections.abc import Mapping
from dataclasses import asdict

import altair as alt
import numpy as np
import pandas as pd
from markupsafe import Markup
from PIL import Image

from detox_core.explain.saliency.overlay import data_uri, thumbnail
from detox_core.present.charts.base import GREEN, GREY, SERIES, Chart, series, template
from detox_core.present.markup.pictures import Tile
from detox_core.present.markup.templates import render
from detox_core.studies.reconstruction.analysis import Analysis, Estimate, run_means
from detox_core.studies.reconstruction.plan import TONES
from detox_core.studies.reconstruction.runs import Runs
from detox_core.studies.reconstruction.verdicts import mix_name

MEASURES = {"mse": "Error (MSE)", "latent_std": "Latent deviation"}
MOST_DIAGNOSES = 25
_MIX = "Training mix"
_TONE = series("tone", TONES, SERIES[1:3])
_NAME = alt.Y("name:N", title=None, sort=None, axis=alt.Axis(labelLimit=220, labelOverlap=False))
_TIPS = [
    alt.Tooltip("value:Q", title="Value", format=".3~r"),
    alt.Tooltip("low:Q", title="95% interval from", format=".3~r"),
    alt.Tooltip("high:Q", title="to", format=".3~r"),
    alt.Tooltip("n:Q", title="Pictures", format=","),
]
# One fixed scale, so that maps can be compared between mixes, repeats and studies.
_FULL_ERROR = 0.25
_RAMP = np.array([(255, 255, 255), (230, 97, 0), (60, 10, 0)])


def _y(field: str, title: str) -> alt.Y:
    return alt.Y(f"{field}:Q", title=title, scale=alt.Scale(zero=False), axis=alt.Axis(format="~r"))


def _zero() -> alt.Chart:
    return alt.Chart().transform_aggregate(lines="count()").mark_rule(color=GREY, strokeDash=[4, 4])


@template
def _points(across: str, title: str, by_tone: bool) -> alt.TopLevelMixin:
    """Repeat 0 stands for all of them together, and has an interval."""
    x = alt.X("at:N", title=across, sort=None, axis=alt.Axis(labelAngle=0))
    base = alt.Chart().encode(x=x, y=_y("value", title), color=_TONE if by_tone else alt.value(GREEN))
    place = "(datum.tone == 'light' ? 0.27 : 0.63)" if by_tone else "0.45"
    base = base.transform_calculate(place=f"{place} + (datum.repeat > 0 ? 0.1 : 0)").encode(
        xOffset=alt.XOffset("place:Q", scale=alt.Scale(domain=[0, 1]))
    )
    pooled, single = base.transform_filter("datum.repeat == 0"), base.transform_filter("datum.repeat > 0")
    layers = [
        pooled.mark_rule(strokeWidth=2).encode(y=_y("low", title), y2="high:Q"),
        pooled.mark_point(filled=True, size=90, opacity=1).encode(tooltip=_TIPS),
        single.mark_point(size=28, strokeWidth=1.3).encode(
            tooltip=[alt.Tooltip("repeat:Q", title="Repeat"), _TIPS[0]]
        ),
    ]
    return alt.layer(*layers, *([] if by_tone else [_zero().encode(y=alt.datum(0))])).properties(height=320)


def _with_repeats(pooled: list[dict[str, object]], runs: pd.DataFrame) -> pd.DataFrame:
    table = pd.concat([pd.DataFrame(pooled).assign(repeat=0), runs.assign(repeat=runs["repeat"] + 1)])
    return table.assign(at=table["dark_share"].map(mix_name)).reset_index(drop=True)


def by_mix(analysis: Analysis, measure: str) -> Chart:
    """Each tone's mean with its interval, and every repeat beside it."""
    pooled = [
        {"dark_share": share, "tone": tone, **asdict(analysis.mean(share, tone, measure))}
        for share in analysis.shares
        for tone in TONES
    ]
    runs = run_means(analysis.table).rename(columns={measure: "value"})
    return Chart(_points(_MIX, MEASURES[measure], True), _with_repeats(pooled, runs))


def gaps(analysis: Analysis, measure: str) -> Chart:
    pooled = [{"dark_share": share, **asdict(analysis.gap(share, measure))} for share in analysis.shares]
    means = run_means(analysis.table).pivot(index=["dark_share", "repeat"], columns="tone", values=measure)
    runs = (means["dark"] - means["light"]).rename("value").reset_index()
    return Chart(_points(_MIX, f"{MEASURES[measure]}, dark minus light", False), _with_repeats(pooled, runs))


def error_by_deviation(analysis: Analysis, share: float) -> Chart:
    table = analysis.error_by_deviation(share).rename(columns={"band": "at"}).assign(repeat=0)
    return Chart(_points("Latent deviation, lowest fifth to highest", MEASURES["mse"], True), table)


@template
def _shares() -> alt.Chart:
    x = alt.X("share:Q", title="Share of that tone's pictures", axis=alt.Axis(format="%"))
    tips = [alt.Tooltip("name:N", title="Diagnosis"), alt.Tooltip("share:Q", format=".1%"), _TIPS[-1]]
    bars = alt.Chart().mark_bar().encode(x=x, y=_NAME, color=_TONE, tooltip=tips)
    return bars.encode(yOffset=alt.YOffset("tone:N", sort=list(TONES))).properties(height=alt.Step(9))


def diagnosis_mix(analysis: Analysis, level: str) -> Chart:
    """The rarest diagnoses share one pair of bars."""
    mix = analysis.diagnosis_mix(level)
    names = mix["diagnosis"].unique()
    name = mix["diagnosis"].where(
        mix["diagnosis"].isin(names[:MOST_DIAGNOSES]), f"({len(names) - MOST_DIAGNOSES} more)"
    )
    shown = mix.assign(name=name).groupby(["name", "tone"], sort=False, as_index=False)[["n", "share"]].sum()
    return Chart(_shares(), shown)


@template
def _forest(title: str, form: str) -> alt.TopLevelMixin:
    value, low = (alt.X(f"{field}:Q", title=title, axis=alt.Axis(format=form)) for field in ("value", "low"))
    colour = alt.when("datum.overall").then(alt.value(GREEN)).otherwise(alt.value(GREY))
    base = alt.Chart().encode(y=_NAME, color=colour, tooltip=[alt.Tooltip("name:N", title="Gap"), *_TIPS])
    return alt.layer(
        base.mark_rule(strokeWidth=2).encode(x=low, x2="high:Q"),
        base.mark_point(filled=True, size=70, opacity=1).encode(x=value),
        _zero().encode(x=alt.datum(0)),
    ).properties(height=alt.Step(26))


def _forest_lines(named: Mapping[str, Estimate], *, overall: bool) -> list[dict[str, object]]:
    return [{"name": name, "overall": overall, **asdict(found)} for name, found in named.items() if found.n]


def within_diagnoses(analysis: Analysis, share: float, level: str) -> Chart:
    """The gap before and after adjustment, and then in each diagnosis that has enough pictures."""
    found = analysis.adjusted(share, level)
    overall = {
        "All pictures": analysis.gap(share),
        "These diagnoses, as they come": found.unadjusted,
        "These diagnoses, adjusted": found.gap,
    }
    lines = _forest_lines(overall, overall=True) + _forest_lines(found.within, overall=False)
    return Chart(_forest("Error (MSE), dark minus light", "~r"), pd.DataFrame(lines))


def relative_gaps(analysis: Analysis) -> Chart:
    named = {mix_name(share): analysis.relative_gap(share) for share in analysis.shares}
    drawn = _forest("Error as a share of a flat-colour guess's, dark minus light", "~%")
    return Chart(drawn, pd.DataFrame(_forest_lines(named, overall=True)))


@template
def _losses(mixes: tuple[str, ...], epochs: int) -> alt.Chart:
    return (
        alt.Chart()
        .mark_line(point=alt.OverlayMarkDef(size=12))
        .encode(
            x=alt.X("epoch:Q", title="Epoch", scale=alt.Scale(domain=[1, epochs]), axis={"tickMinStep": 1}),
            y=alt.Y("loss:Q", title="Training loss", scale=alt.Scale(type="log", nice=False)),
            color=series("mix", mixes, SERIES * len(mixes)),
            detail="repeat:N",
        )
        .properties(height=280)
    )


def loss_curves(curves: pd.DataFrame, shares: tuple[float, ...], epochs: int) -> Chart:
    """A line for each run."""
    table = curves[["epoch", "loss", "repeat"]].assign(mix=curves["dark_share"].map(mix_name))
    return Chart(_losses(tuple(map(mix_name, shares)), epochs), table)


def gallery(runs: Runs, repeat: int) -> Markup:
    """Holds the pictures themselves: call it only once the user has asked to see them."""
    chosen = [run for run in runs.runs if run.repeat == repeat]
    rows, originals = chosen[0].gallery_rows, chosen[0].originals
    about = runs.data.table.iloc[rows]
    lines = {
        "Original": [
            Tile(_source(pixels), str(name), (tone,))
            for pixels, name, tone in zip(originals, about["name"], about["tone"], strict=True)
        ]
    }
    for run in chosen:
        errors = run.pictures.set_index("row")["mse"].loc[rows]
        lines[mix_name(run.dark_share)] = [Tile(_source(pixels)) for pixels in run.reconstructions]
        lines[f"Error, {mix_name(run.dark_share)}"] = [
            Tile(_source(error_map(original, redrawn)), lines=(f"error {error:.4f}",))
            for original, redrawn, error in zip(originals, run.reconstructions, errors, strict=True)
        ]
    return render("reconstruction/gallery", lines=lines, full=_FULL_ERROR, drawn=runs.data.pictures.drawn)


def error_map(original: np.ndarray, redrawn: np.ndarray) -> np.ndarray:
    """Each pixel's root mean square error over the colours, painted from white to dark brown."""
    error = np.sqrt((((original.astype(float) - redrawn) / 255) ** 2).mean(axis=-1))
    steps = np.linspace(0, _FULL_ERROR, len(_RAMP))
    return np.stack([np.interp(error, steps, colour) for colour in _RAMP.T], axis=-1).astype(np.uint8)


def _source(pixels: np.ndarray) -> str:
    return data_uri(thumbnail(Image.fromarray(pixels)))
