"""Methods side by side."""

from collections.abc import Sequence

import altair as alt
import numpy as np
import pandas as pd

from detox_core.evaluation.comparison import Entry, Search
from detox_core.metrics import CRITERIA
from detox_core.metrics.glossary import ACCURACY
from detox_core.present.charts.base import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PINK,
    Chart,
    series,
    share_tips,
    template,
)

MOST_CELLS = 10
_ROLES = {
    "Original": (GREY, "square"),
    "Recommended": (ORANGE, "diamond"),
    "Other": (BLUE, "circle"),
    "Needs the group": (PINK, "triangle-up"),
}


@template
def _trade_off(gap_title: str) -> alt.TopLevelMixin:
    share, loose = alt.Axis(format="%", tickCount=6), alt.Scale(zero=False)
    x = alt.X("gap:Q", title=f"{gap_title} (further left is better)", axis=share)
    y = alt.Y("accuracy:Q", title=f"{ACCURACY} (higher is better)", axis=share, scale=loose)
    colours, shapes = zip(*_ROLES.values(), strict=True)
    tips = [
        alt.Tooltip("name:N", title="Method"),
        *share_tips("accuracy", ACCURACY, "accuracy_low", "accuracy_high"),
        alt.Tooltip("gap:Q", title=gap_title, format=".1%"),
    ]
    zoom = alt.selection_interval(name="zoom", bind="scales", zoom="wheel![event.shiftKey]")
    base = alt.Chart().encode(x=x, y=y)
    coloured = base.encode(color=series("role", list(_ROLES), colours), tooltip=tips)
    shape = alt.Shape("role:N", scale=alt.Scale(domain=list(_ROLES), range=list(shapes)))
    return alt.layer(
        coloured.mark_rule(opacity=0.3).encode(x="gap_low:Q", x2="gap_high:Q"),
        coloured.mark_rule(opacity=0.3).encode(y="accuracy_low:Q", y2="accuracy_high:Q"),
        base.mark_line(color=GREEN, strokeDash=[6, 3], interpolate="step-after").transform_filter(
            "datum.front"
        ),
        coloured.mark_point(filled=True, size=130, opacity=1).encode(shape=shape).add_params(zoom),
        coloured.mark_text(align="left", dx=7, dy=-8, fontSize=12, fontWeight="bold").encode(text="number:N"),
    ).properties(height=400)


def trade_off(comparison: Search, entries: Sequence[Entry], split: str) -> Chart:
    """Accuracy against gap. Points carry their place in `entries`, counted from 0 for the original."""
    criterion, front, best = comparison.goal.criterion, comparison.front(split), comparison.recommended
    rows = []
    for number, entry in enumerate(entries):
        if entry.error:
            continue
        audit = entry.change(split).after.shown
        role = "Recommended" if entry is best else "Needs the group" if entry.needs_groups else "Other"
        row = {"name": entry.name, "number": number, "front": entry in front}
        row["role"] = "Original" if entry.result is None else role
        for name, figure in (("accuracy", audit.mean_cell_accuracy), ("gap", audit.gap(criterion))):
            row |= {name: figure.value, f"{name}_low": figure.low, f"{name}_high": figure.high}
        rows.append(row)
    rows.sort(key=lambda row: row["role"] in ("Original", "Recommended"))  # drawn last, so never hidden
    return Chart(_trade_off(CRITERIA[criterion].title), pd.DataFrame(rows))


@template
def _group_changes(methods: int) -> alt.TopLevelMixin:
    top = alt.Axis(
        orient="top",
        labelPadding=30,
        labelAngle=0,
        labelLimit=130,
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
            axis=alt.Axis(labelLimit=260, labelOverlap=False, labelFlush=False),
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
    ).properties(height=90 + 24 * methods)


def group_changes(entries: Sequence[Entry], split: str) -> Chart:
    """Each method's change in accuracy, in the label × group cells that some method most surely moved."""
    tables = {
        entry.name: entry.change(split).cell_table().query("n > 0") for entry in entries if entry.result
    }
    sure = np.max(
        [np.maximum(table["change_low"], -table["change_high"]) for table in tables.values()], axis=0
    )
    shown = np.sort(np.argsort(-sure, kind="stable")[:MOST_CELLS])
    table = pd.concat(
        [table.iloc[shown].assign(name=name) for name, table in tables.items()], ignore_index=True
    )
    rows = {
        "name": table["name"],
        "cell": table["group"] + "\n" + table["label"] + table["n"].map("\nn = {:,}".format),
        "text": (100 * table["change"]).map("{:+.0f}".format),
        "value": table["change"],
        "low": table["change_low"],
        "high": table["change_high"],
    }
    return Chart(_group_changes(len(tables)), pd.DataFrame(rows))
