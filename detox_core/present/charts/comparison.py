"""Methods side by side."""

from collections.abc import Sequence

import altair as alt
import numpy as np
import pandas as pd

from detox_core.comparison.entry import Entry
from detox_core.comparison.search import Comparison
from detox_core.evaluation.words.glossary import ACCURACY
from detox_core.metrics.counts import CRITERIA
from detox_core.present.charts.base import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    Chart,
    series,
    share_tips,
    template,
)
from detox_core.present.readable import entry_name

MOST_CELLS = 6
_ROLES = {
    "Original": (GREY, "square"),
    "Recommended": (BLUE, "diamond"),
    "Practically tied": (GREEN, "cross"),
    "Other": ("#A070C0", "circle"),
}


_COLOURS, _SHAPES = zip(*_ROLES.values(), strict=True)
_NAME_PIXELS = 370


def _shape() -> alt.Shape:
    return alt.Shape("role:N", scale=alt.Scale(domain=list(_ROLES), range=list(_SHAPES)))


def standings(
    comparison: Comparison, entries: Sequence[Entry], tied: Sequence[Entry], split: str
) -> pd.DataFrame:
    """One row a result: the recommended, those tied with it, the others by gap, the useless, the original."""
    criterion, front, best = comparison.goal.criterion, comparison.front(split), comparison.recommended
    rows = []
    for entry in entries:
        if entry.error:
            continue
        after = entry.change(split).after
        audit, useless = after.shown, entry.result is not None and bool(after.near_constant)
        name = "No use: " * useless + entry_name(entry) + ", needs the group" * entry.needs_groups
        roles = (entry.result is None, entry is best, entry in tied, True)
        row = {
            "entry": entry.name,
            "name": name,
            "front": entry in front,
            "role": list(_ROLES)[roles.index(True)],
        }
        row["place"] = 4 if entry.result is None else 3 if useless else roles.index(True) - 1
        for field, figure in (("accuracy", audit.mean_cell_accuracy), ("gap", audit.gap(criterion))):
            row |= {field: figure.value, f"{field}_low": figure.low, f"{field}_high": figure.high}
        rows.append(row)
    table = pd.DataFrame(rows).sort_values(["place", "gap"], kind="stable", ignore_index=True)
    return table.reset_index(names="rank")


@template
def _ranking(field: str, title: str, named: bool) -> alt.TopLevelMixin:
    names = alt.Axis(
        labelLimit=_NAME_PIXELS, labelOverlap=False, labelFlush=False, grid=True, ticks=False, labels=named
    )
    colour = series("role", list(_ROLES), _COLOURS).legend(
        alt.Legend(title=None, orient="bottom", symbolOpacity=1, symbolStrokeWidth=0) if named else None
    )
    top = alt.Axis(orient="top", tickCount=4, labelExpr="format(100 * datum.value, '.0f')")
    base = alt.Chart().encode(
        x=alt.X(f"{field}:Q", title=title, axis=top, scale=alt.Scale(zero=field == "gap")),
        y=alt.Y("name:N", title=None, sort=alt.EncodingSortField("rank", op="min"), axis=names),
        color=colour,
        tooltip=[
            alt.Tooltip("name:N", title="Method"),
            *share_tips(field, title, f"{field}_low", f"{field}_high"),
        ],
    )
    return alt.layer(
        base.mark_rule(opacity=0.4, strokeWidth=2).encode(x=f"{field}_low:Q", x2=f"{field}_high:Q"),
        base.mark_point(filled=True, size=100, opacity=1).encode(
            shape=_shape().legend(None) if not named else _shape()
        ),
        base.mark_text(dy=-12, fontSize=11)
        .transform_calculate(text=f"format(100 * datum.{field}, '.1f')")
        .encode(text="text:N"),
    ).properties(height=alt.Step(34))


def ranking_pair(table: pd.DataFrame, criterion: str) -> tuple[Chart, Chart]:
    """`standings` a row each, so that close results stay apart. The second borrows the first's names."""
    accuracy = _ranking("accuracy", f"{ACCURACY}, % (higher is better)", True)
    gap = _ranking("gap", f"{CRITERIA[criterion].title}, points (lower is better)", False)
    return Chart(accuracy, table), Chart(gap, table)


@template
def _trade_off(gap_title: str) -> alt.TopLevelMixin:
    share, loose = alt.Axis(format="%", tickCount=6), alt.Scale(zero=False)
    x = alt.X("gap:Q", title=f"{gap_title} (further left is better)", axis=share)
    y = alt.Y("accuracy:Q", title=f"{ACCURACY} (higher is better)", axis=share, scale=loose)
    tips = [
        alt.Tooltip("name:N", title="Method"),
        *share_tips("accuracy", ACCURACY, "accuracy_low", "accuracy_high"),
        alt.Tooltip("gap:Q", title=gap_title, format=".1%"),
    ]
    zoom = alt.selection_interval(name="zoom", bind="scales", zoom="wheel![event.shiftKey]")
    base = alt.Chart().encode(x=x, y=y)
    coloured = base.encode(color=series("role", list(_ROLES), _COLOURS), tooltip=tips)
    return alt.layer(
        coloured.mark_rule(opacity=0.3).encode(x="gap_low:Q", x2="gap_high:Q"),
        coloured.mark_rule(opacity=0.3).encode(y="accuracy_low:Q", y2="accuracy_high:Q"),
        base.mark_line(color=GREY, strokeDash=[6, 3], interpolate="step-after").transform_filter(
            "datum.front"
        ),
        coloured.mark_point(filled=True, size=130, opacity=1).encode(shape=_shape()).add_params(zoom),
    ).properties(height=400)


def trade_off(table: pd.DataFrame, criterion: str) -> Chart:
    """`standings` as accuracy against gap, with the leaders drawn last, so that nothing hides them."""
    return Chart(_trade_off(CRITERIA[criterion].title), table[::-1])


@template
def _group_changes(lines: int) -> alt.TopLevelMixin:
    top = alt.Axis(
        orient="top",
        labelPadding=4 + 13 * (lines - 1),
        labelAngle=0,
        labelLimit=90,
        labelOverlap=False,
        labelFlush=False,
        labelExpr="split(datum.value, '\\n')",
    )
    base = alt.Chart().encode(
        x=alt.X("cell:N", title=None, sort=None, axis=top),
        y=alt.Y(
            "name:N",
            title=None,
            sort=None,
            axis=alt.Axis(labelLimit=_NAME_PIXELS, labelOverlap=False, labelFlush=False),
        ),
        tooltip=[
            alt.Tooltip("name:N", title="Method"),
            alt.Tooltip("cell:N", title="Group"),
            *share_tips("value", "Change"),
        ],
    )
    scale = alt.Scale(domain=[-0.5, 0, 0.5], range=[ORANGE, "#F2F2F2", BLUE], interpolate="rgb", clamp=True)
    return alt.layer(
        base.mark_rect(stroke="#8884").encode(color=alt.Color("value:Q", scale=scale, legend=None)),
        base.mark_text(color="black").encode(text="text:N"),
    ).properties(height=alt.Step(24))


def group_changes(entries: Sequence[Entry], split: str) -> Chart:
    """Each method's change in accuracy, in the label × group cells that some method most surely moved."""
    tables = {
        entry_name(entry): entry.change(split).cell_table().query("n > 0")
        for entry in entries
        if entry.result
    }
    sure = np.max(
        [np.maximum(table["change_low"], -table["change_high"]) for table in tables.values()], axis=0
    )
    shown = np.sort(np.argsort(-sure, kind="stable")[:MOST_CELLS])
    table = pd.concat(
        [table.iloc[shown].assign(name=name) for name, table in tables.items()], ignore_index=True
    )
    audit = entries[0].change(split).before
    labels = table["label"].map(dict(zip(audit.classes, audit.spoken, strict=True)))
    # One line for each attribute, so that no name is cut short.
    groups = table["group"].str.replace(" · ", "\n")
    rows = {
        "name": table["name"],
        "cell": groups + "\n" + labels + table["n"].map("\n{:,} pictures".format),
        "text": (100 * table["change"]).map("{:+.0f}".format),
        "value": table["change"],
        "low": table["change_low"],
        "high": table["change_high"],
    }
    return Chart(_group_changes(len(audit.grouping.columns) + 2), pd.DataFrame(rows))
