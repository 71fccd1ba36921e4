"""The probes' charts and tables, for people."""

from collections.abc import Mapping

import altair as alt
import pandas as pd

from detox_core.present.charts.base import (
    GREY,
    SERIES,
    Chart,
    series,
    share_tips,
    template,
)
from detox_core.present.readable import layer_title
from detox_core.studies.probes.findings import Probes

_LINES = {
    "New pictures": "held_out",
    "Training": "train",
    "Shuffled labels": "shuffled",
    "Guessing": "chance",
}
CONTROLS_KEY = (
    "A training line far above that for new pictures is memorising. With shuffled labels there is nothing "
    "to find, so that line should stay near guessing."
)
_MOST_LABELS, _LEGEND_LETTERS = 8, 44  # what fits in half a page
_DASHES = ([1, 0], [8, 3], [2, 2], [5, 5], [8, 3, 2, 3], [12, 2])
_percent = "{:.1%}".format


def key(probes: Probes) -> str:
    """How to read the charts."""
    return (
        "A probe is a small classifier that guesses an attribute from one layer. Bands are 95% intervals on "
        "new pictures. A ring marks the layer that the training pictures pick, if it beats guessing."
    ) + " The upright line marks the correction." * bool(probes.changed)


@template
def _curves(
    names: tuple[str, ...], colours: tuple[str, ...], by_depth: bool, layers: int
) -> alt.TopLevelMixin:
    order = alt.EncodingSortField("depth", op="min")
    x = alt.X(
        "title:N",
        title=None,
        sort=order,
        axis=alt.Axis(labelAngle=-30, labelLimit=160, labelOverlap=layers > _MOST_LABELS),
    )
    if by_depth:
        x = alt.X("depth:Q", title="Depth, from the picture to the answer", axis=alt.Axis(format="%"))
    y, low = (
        alt.Y(f"{field}:Q", title="Read right", axis=alt.Axis(format="%"), stack=None)
        for field in ("value", "low")
    )
    colour = series("line", names, colours)
    if len("".join(names)) > _LEGEND_LETTERS:
        colour = colour.legend(
            title=None, orient="top", columns=2, labelLimit=180, symbolOpacity=1, symbolStrokeWidth=0
        )
    base = alt.Chart().encode(x=x, y=y, color=colour)
    dashes = alt.Scale(domain=list(names), range=[*(_DASHES * len(names))[: len(names) - 1], [5, 5]])
    tips = [
        alt.Tooltip("line:N", title="Line"),
        alt.Tooltip("name:N", title="Layer"),
        *share_tips("value", "Class-balanced accuracy"),
        alt.Tooltip("n:Q", title="New pictures"),
    ]
    return alt.layer(
        base.mark_area(opacity=0.15).encode(y=low, y2="high:Q"),
        base.mark_line().encode(strokeDash=alt.StrokeDash("line:N", scale=dashes, legend=None)),
        base.mark_point(filled=True, opacity=1).encode(tooltip=tips),
        base.transform_filter("datum.best").mark_point(size=170, strokeWidth=1.5, opacity=1),
        alt.Chart().transform_filter("datum.edit").mark_rule(color=GREY).encode(x=x),
    ).properties(height=320)


def _line(probes: Probes, attribute: str, name: str, column: str = "held_out") -> pd.DataFrame:
    rows = probes.table[probes.table["attribute"] == attribute]
    kept = ["layer", "depth", "n", *(("low", "high") if column == "held_out" else ())]
    best, held_out = probes.readable().get(attribute, {}).get("layer"), column == "held_out"
    return rows[kept].assign(
        line=name,
        value=rows[column],
        title=[layer_title(probes.subject.layers, layer) for layer in rows["layer"]],
        name=rows["layer"].map(probes.subject.named),
        best=(rows["layer"] == best) & held_out,
        edit=rows["layer"].isin(probes.changed[:1]) & held_out,
    )


def by_layer(probes: Probes, attribute: str) -> Chart:
    """Held-out accuracy with its interval, beside training accuracy, the shuffled control and chance."""
    lines = [_line(probes, attribute, name, column) for name, column in _LINES.items()]
    drawn = _curves(tuple(_LINES), (*SERIES[:3], GREY), False, len(probes.layers))
    return Chart(drawn, pd.concat(lines, ignore_index=True))


def compared(named: Mapping[str, Probes], attribute: str) -> Chart:
    """Held-out accuracy of several runs: before and after, views of the pictures, or backbones.

    Different models are placed by relative depth.
    """
    first = next(iter(named.values()))
    by_depth = any(
        probes.subject.model.network is not first.subject.model.network for probes in named.values()
    )
    lines = [_line(probes, attribute, name) for name, probes in named.items()]
    lines.append(_line(first, attribute, "Guessing", "chance"))
    colours = (*(SERIES[:-1] * len(named))[: len(named)], GREY)
    return Chart(
        _curves((*named, "Guessing"), colours, by_depth, len(first.layers)),
        pd.concat(lines, ignore_index=True),
    )


def _intervals(rows: pd.DataFrame, value: str, prefix: str = "") -> list[str]:
    figures = rows[[value, f"{prefix}low", f"{prefix}high"]].to_numpy()
    return [f"{share:.1%} [{low:.1%}, {high:.1%}]" for share, low, high in figures]


def accuracies(probes: Probes, rows: pd.DataFrame | None = None) -> pd.DataFrame:
    """Those `rows` of `probes.table`; by default all, attribute by attribute."""
    if rows is None:
        rows = probes.table.set_index("attribute").loc[probes.attributes].reset_index()
    return pd.DataFrame(
        {
            "Attribute": rows["attribute"],
            "Layer": rows["layer"].map(probes.subject.named),
            "New pictures": _intervals(rows, "held_out"),
            "Training": rows["train"].map(_percent)
            + rows["memorises"].map({True: " (memorises)", False: ""}),
            "Shuffled": rows["shuffled"].map(_percent),
            "Guessing": rows["chance"].map(_percent),
            "Two-way choice": _intervals(rows, "two_way", "two_way_"),
        }
    )


def side_by_side(named: Mapping[str, Probes]) -> pd.DataFrame:
    """Each run's best layer for each attribute."""
    parts = [accuracies(probes, probes.best()).assign(Run=name) for name, probes in named.items()]
    rows = pd.concat(parts).sort_index(kind="stable", ignore_index=True)
    return rows[["Attribute", "Run", "Layer", "New pictures", "Guessing"]]


def before_and_after(before: Probes, after: Probes) -> pd.DataFrame:
    """Layer by layer from the correction on. Ahead of it the two are the same."""
    rows = after.compared(before)
    rows = rows.iloc[rows["attribute"].map(after.attributes.index).argsort(kind="stable")]
    shown = accuracies(after, rows).assign(Before=_intervals(rows, "before", "before_"))
    return shown.rename(columns={"New pictures": "After"})[
        ["Attribute", "Layer", "Before", "After", "Guessing"]
    ]


def errors(probes: Probes, layer: str | None = None, most: int = 10) -> dict[str, pd.DataFrame]:
    """The error tables of one layer that have any rows, by title."""
    layer = layer or probes.best_layer()
    common, kinds = probes.confusions(layer).head(most), probes.error_kinds(layer)
    near = probes.near_misses(layer)
    tables: dict[str, dict[str, pd.Series | list[str]]] = {
        "Commonest confusions": {
            "True group": common["true"],
            "Taken for": common["guessed"],
            "Wrong in": common["wrong"],
            "Pictures": [f"{count} of {of}" for count, of in common[["count", "of"]].to_numpy()],
        },
        "Which attribute was wrong": {
            "Wrong in": kinds["wrong"],
            "Errors": kinds["count"],
            "Share of errors": _intervals(kinds, "share"),
        },
        "Errors that land in the next bracket": {
            "Attribute": near["attribute"],
            "Errors": near["errors"],
            "Next bracket": _intervals(near, "share"),
            "By chance": near["chance"].map(_percent),
        },
    }
    return {title: table for title, columns in tables.items() if len(table := pd.DataFrame(columns))}
