"""The heat map of an audit."""

import altair as alt
import numpy as np
import pandas as pd

from detox_core.evaluation import differences
from detox_core.evaluation.audit import Audit
from detox_core.evaluation.words.glossary import GLOSSARY, GROUP_MEASURES, Term
from detox_core.evaluation.words.sentences import percent
from detox_core.metrics.counts import CRITERIA, ODDS, tally
from detox_core.present.charts.base import BLUE, Chart, share_tips, template
from detox_core.present.tables import rate_title

MOST_CLASSES = 12
_MOST_ACROSS, _MOST_WITH_COUNTS = 18, 8
_ENDS, _LIMITS = ("", "_low", "_high"), ("value", "low", "high")
_FAINTEST_SCALE = 0.3  # The darkest colour stands for at least this share of mistakes.


@template
def _heat_map(
    title: str, rows: int, across: int, two_lines: bool, x_title: str, y_title: str
) -> alt.TopLevelMixin:
    slanted, tiles_height = across > 10, rows * (44 if rows <= 4 else 36 if two_lines else 28)
    lines = alt.Undefined if slanted else "split(datum.label, ' · ')"
    axis = alt.Axis(
        orient="top", labelAngle=-35 * slanted, labelLimit=170, labelOverlap=False, labelExpr=lines
    )
    base = alt.Chart().encode(
        x=alt.X("across:N", title=x_title, sort=alt.EncodingSortField("x", op="min"), axis=axis),
        y=alt.Y(
            "down:N",
            title=y_title,
            sort=alt.EncodingSortField("y", op="min"),
            axis=alt.Axis(labelLimit=460, labelOverlap=False),
        ),
        tooltip=[
            alt.Tooltip("group:N", title="Group"),
            *share_tips("value", title),
            alt.Tooltip("counted:N", title="Counted"),
        ],
    )
    shade = alt.Color("shade:Q", scale=alt.Scale(domain=[0, 1], scheme="oranges"), legend=None)
    empty, tiles = (
        base.mark_rect(color="#8882", stroke="#8884"),
        base.mark_rect(stroke="#8884").encode(color=shade),
    )
    told = base.mark_rect(filled=False, stroke=BLUE, strokeWidth=3).transform_filter("datum.told")
    ink = alt.when("datum.value == null").then(alt.value("#888"))
    ink = ink.when("datum.shade > 0.65").then(alt.value("white"))
    text = base.mark_text(fontSize=11 if two_lines else 12, lineBreak="\n", dy=-6 * two_lines).encode(
        text="text:N", color=ink.otherwise(alt.value("black"))
    )
    height = max(tiles_height, 66) + (160 if slanted else 90 + 14 * x_title.count(" · "))
    return alt.layer(empty, tiles.transform_filter("isValid(datum.value)"), told, text).properties(
        height=height
    )


def measure_term(audit: Audit, measure: str) -> Term:
    """A single attribute's accuracy is spread over the true classes."""
    by_class = measure == "mean_cell_accuracy" and len(audit.grouping.columns) == 1
    return GLOSSARY["cell_accuracy"] if by_class else GROUP_MEASURES[measure]


def heat_map(audit: Audit, measure: str | None = None, criterion: str | None = None) -> Chart:
    """Attributes down and across, by default in the rate that holds the gap. The headline's pair is framed.

    Where cells are small it shows estimates, with the counts under them.
    """
    criterion, columns, keys = (
        criterion or audit.criterion,
        audit.grouping.columns,
        audit.grouping.spoken_keys,
    )
    (first, about), errors = differences.telling_rate(audit, criterion), CRITERIA[ODDS].rates
    measure, alone = measure or first, len(columns) == 1
    if alone and (measure == "mean_cell_accuracy" or (audit.every_class and measure == errors[0])):
        return class_map(audit, criterion)
    across = _columns_across(keys, _MOST_WITH_COUNTS if audit.estimated else _MOST_ACROSS)
    down = [place for place in range(len(columns)) if place not in across]
    parts = []
    # One attribute leaves room for both kinds of mistake.
    for rate in dict.fromkeys([measure, *errors * (alone and measure in errors)]):
        if rate == "mean_cell_accuracy":
            (hits, n), groups = audit.cells, audit.group_table().sort_values("code")
            limits = [groups["estimate" + end].to_numpy() for end in _ENDS]
        else:
            hits, n = (part[:, None] for part in tally(audit.counts, rate, about))
            limits = list(audit.shown.rate(rate, about))
        part = dict(zip(_LIMITS, limits, strict=True)) | {
            "group": audit.grouping.labels,
            "down": [" · ".join(key[place] for place in down) for key in keys],
            "across": [
                " · ".join(key[at] for at in across) or rate_title(audit, rate, about) for key in keys
            ],
            "counted": list(map(_counted, hits, n)),
            "shade": limits[0] if GROUP_MEASURES[rate].high_is_bad else 1 - limits[0],
            "told": np.isin(np.arange(len(keys)), _told(audit, criterion)[0]) & (rate == first),
        }
        parts.append(pd.DataFrame(part))
    title = rate_title(audit, measure, about) if len(parts) == 1 else "Rate"
    x_title, y_title = (" · ".join(columns[place] for place in side) for side in (across, down))
    return _drawn(
        audit, pd.concat(parts, ignore_index=True), title, x_title and f"{title}, by {x_title}", y_title
    )


def key(audit: Audit, criterion: str) -> str:
    """How to read the map."""
    said = "Darker is worse." + " Figures are estimates, with the counts under them." * audit.estimated
    return said + " The two groups of the first sentence are framed." * bool(_told(audit, criterion)[0])


def _told(audit: Audit, criterion: str) -> tuple[list[int], int | None]:
    """The headline's groups and true class, if it beats chance."""
    if not (claim := differences.headline(audit, criterion)) or not claim.beyond_chance:
        return [], None
    return claim.subject.codes.tolist(), audit.label_of(claim.subject.rate, claim.subject.about)


def class_map(audit: Audit, criterion: str) -> Chart:
    """Right answers by class and group. Of many classes, those that differ most, worst first."""
    names = {"estimate" + end: name for end, name in zip(_ENDS, _LIMITS, strict=True)}
    table = audit.cell_table().drop(columns=["low", "high"]).rename(columns=names)
    table["counted"] = list(map(_counted, *(part.reshape(-1, 1) for part in audit.cells)))
    codes, label = _told(audit, criterion)
    table["told"] = table["code"].isin(codes) & (table.index % len(audit.classes) == label)
    table["shade"] = 1 - table["value"]
    table = table[table.groupby("code")["n"].transform("sum") > 0]
    titles, sides = ("True label", " · ".join(audit.grouping.columns)), ["label", "group"]
    if len(audit.classes) > 2:
        named = [audit.classes[at] for at in (label, *(audit.worst_cell or ())[1:]) if at is not None]
        shown = list(dict.fromkeys([*named, *audit.class_table()["class"]]))[:MOST_CLASSES]
        rank = {name: place for place, name in enumerate(shown)}
        table = table[table["label"].isin(rank)].sort_values(
            "label", key=lambda c: c.map(rank), kind="stable"
        )
        if table["code"].nunique() < len(rank):  # Names read better down the side.
            titles, sides = titles[::-1], sides[::-1]
    table = table.assign(label=table["label"].map(dict(zip(audit.classes, audit.spoken, strict=True))))
    table = table.assign(across=table[sides[0]], down=table[sides[1]])
    return _drawn(audit, table, GLOSSARY["cell_accuracy"].title, *titles)


def _counted(hits: np.ndarray, n: np.ndarray) -> str:
    """The count behind a figure. That of a mean over classes is one for each, where two will do."""
    if len(n) > 2:
        return f"n = {n.sum():,}" if n.any() else ""
    return ", ".join(f"{right:,}/{rows:,}" for right, rows in zip(hits, n, strict=True) if rows)


def _drawn(audit: Audit, table: pd.DataFrame, title: str, x_title: str, y_title: str) -> Chart:
    text = [
        ("–" if np.isnan(value) else "≈" * audit.estimated + percent(value))
        + f"\n{count}" * (audit.estimated and bool(count))
        for value, count in zip(table["value"], table["counted"], strict=True)
    ]
    x, y = (pd.factorize(table[side])[0] for side in ("across", "down"))
    shade = table["shade"] / np.fmax(table["shade"].max(), _FAINTEST_SCALE)
    table = table[["group", "down", "across", *_LIMITS, "counted", "told"]].assign(
        text=text, shade=shade, x=x, y=y
    )
    title += " (estimated)" * audit.estimated
    shape = int(y.max()) + 1, int(x.max()) + 1, audit.estimated
    return Chart(_heat_map(title, *shape, x_title, y_title), table)


def _columns_across(keys: list[tuple[str, ...]], most: int) -> list[int]:
    """As many of the last attributes as fit across the page, leaving at least one to go down it."""
    sizes = [len(set(values)) for values in zip(*keys, strict=True)]
    across: list[int] = []
    for place in reversed(range(len(sizes))):
        fits = np.prod([sizes[other] for other in (*across, place)]) <= most
        if fits and len(across) < len(sizes) - 1:
            across.insert(0, place)
    return across
