"""The maps in a grid of groups with random groups beside them, and how alike the groups are."""

import functools

import altair as alt
import numpy as np
import pandas as pd
from markupsafe import Markup
from PIL import Image
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from detox_core.explain.saliency.overlay import data_uri
from detox_core.present.charts.base import Chart, template
from detox_core.present.markup.templates import render
from detox_core.studies.topomaps.atlas import SMALL_GROUP, Atlas, Profiles

_STEPS = 15
_BLANK = 2 * _STEPS + 1
_ENDS = np.array([(0, 150, 70, 255), (255, 255, 255, 255), (123, 50, 148, 255)])
_PALETTE = np.column_stack([np.interp(np.linspace(0, 2, _BLANK), range(3), end) for end in _ENDS.T])
_MOST_ACROSS = 12
_LABEL_ROOM = 130


@functools.lru_cache(maxsize=8)
def map_grid(atlas: Atlas) -> Markup:
    """The attribute with the most values runs across, and the others down."""
    keys = [atlas.grouping.keys[group] for group in atlas.present]
    columns = atlas.grouping.columns
    used = [set(values) for values in zip(*keys, strict=True)]
    across = max(range(len(columns)), key=lambda i: (len(used[i]) <= _MOST_ACROSS, len(used[i])))
    heads = [v for v in dict.fromkeys(key[across] for key in atlas.grouping.keys) if v in used[across]]
    down = [i for i in range(len(columns)) if i != across]
    lines: dict[tuple[str, ...], list[int | None]] = {
        tuple(key[i] for i in down): [None] * len(heads) for key in atlas.grouping.keys
    }
    for place, key in enumerate(keys):
        lines[tuple(key[i] for i in down)][heads.index(key[across])] = place
    limit, panels = atlas.limit, {}
    for version, profiles in atlas.versions.items():
        for kind, values in (("Real groups", profiles.real), ("Random groups", profiles.random)):
            title = f"{version}: {kind.lower()}" if atlas.after else kind
            panels[title] = list(map(_picture, atlas.layout.paint(values) / limit))
    return render(
        "topomaps/topomaps",
        panels=panels,
        heads=heads,
        across=columns[across],
        down=[columns[i] for i in down],
        lines={name: line for name, line in lines.items() if any(place is not None for place in line)},
        labels=atlas.labels,
        sizes=atlas.sizes.tolist(),
        small=SMALL_GROUP,
        limit=f"{limit:.2g}",
    )


def _picture(values: np.ndarray) -> str:
    levels = np.nan_to_num(np.rint((np.clip(values, -1, 1) + 1) * _STEPS), nan=_BLANK)
    picture = Image.fromarray(levels.astype(np.uint8))
    picture.putpalette(_PALETTE.round().astype(np.uint8).tobytes() + bytes(4), "RGBA")
    return data_uri(picture)


def similarity_matrix(atlas: Atlas, profiles: Profiles) -> Chart:
    """Before and after share the order of the original."""
    distances = squareform(1 - atlas.before.similarity, checks=False)
    order = hierarchy.leaves_list(hierarchy.linkage(distances, "average", optimal_ordering=True))
    labels, n = np.array(atlas.labels)[order], len(order)
    values = profiles.similarity[np.ix_(order, order)].ravel().round(3)
    table = pd.DataFrame({"row": labels.repeat(n), "column": np.tile(labels, n), "similarity": values})
    return Chart(_matrix(n), table.assign(place=np.arange(n * n)))


@template
def _matrix(groups: int) -> alt.Chart:
    step = int(np.clip(420 / groups, 8, 50))
    size = min(step, 11)
    # Left to the order of the rows, a chart on a page keeps that of the first table it was given.
    order = alt.EncodingSortField("place", op="min")
    scale = alt.Scale(domain=[-1, 0, 1], range=["#009646", "#F4F4F4", "#7B3294"], interpolate="rgb")
    axis = alt.Axis(title=None, labelFontSize=size, labelLimit=220, labelOverlap=False, ticks=False)
    return (
        alt.Chart(height=groups * step + _LABEL_ROOM)
        .mark_rect(aria=False)
        .encode(
            x=alt.X("column:N", sort=order, axis=alt.Axis(title=None, labelFontSize=size, labelOverlap=True)),
            y=alt.Y("row:N", sort=order, axis=axis),
            color=alt.Color("similarity:Q", scale=scale, title="Similarity"),
            tooltip=[
                alt.Tooltip("row:N", title="Group"),
                alt.Tooltip("column:N", title="and"),
                alt.Tooltip("similarity:Q", title="Similarity", format=".2f"),
            ],
        )
    )


def variation_rows(atlas: Atlas) -> pd.DataFrame:
    table = atlas.variation.sort_values("attribute", kind="stable")
    rows = pd.DataFrame(
        {
            "Attribute": table["attribute"],
            "Model": table["version"],
            "Explains": table["share"].map("{:.2%}".format),
            "By chance": table["chance"].map("{:.2%}".format),
            "p-value": table["p"].map("{:.3f}".format),
        }
    )
    return rows if atlas.after else rows.drop(columns="Model")
