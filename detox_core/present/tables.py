"""The tables of an audit, a change and a comparison."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from detox_core.comparison.entry import Entry
from detox_core.comparison.judging import lowest_found
from detox_core.comparison.search import Comparison
from detox_core.evaluation.audit import Audit
from detox_core.evaluation.change import Change
from detox_core.evaluation.label_overview import Labels
from detox_core.evaluation.words.glossary import (
    ACCURACIES,
    ACCURACY,
    BEYOND,
    GLOSSARY,
    GROUP_MEASURES,
    RIGHT,
    Term,
)
from detox_core.metrics.counts import CRITERIA, ODDS, Criterion
from detox_core.metrics.intervals import Estimate, wilson
from detox_core.present.names import entry_name, layer_name
from detox_core.present.table import Column, Table

_NO_GAP = [None] * (len(ACCURACIES) + 1)


def _criteria(audit: Audit) -> list[str]:
    """Over every class, the gaps that concern one class are left out."""
    return [ODDS, "accuracy"] if audit.every_class else list(CRITERIA)


def _figure_names(audit: Audit) -> Column:
    terms: list[Term | Criterion] = [GLOSSARY[name] for name in (*ACCURACIES, "auc")]
    terms += [CRITERIA[key] for key in _criteria(audit)]
    return Column("Figure", [f"{about.title} ({about.term})" for about in terms])


def _figures(audit: Audit) -> list[Estimate]:
    return [
        *(getattr(audit, name) for name in ACCURACIES),
        audit.curves.auc(),
        *map(audit.gap, _criteria(audit)),
    ]


def _estimates(audit: Audit) -> list[Estimate | None]:
    pooled = audit.pooled
    accuracies = pooled.mean_cell_accuracy, pooled.worst_cell_accuracy
    return [*accuracies, *_NO_GAP[2:], *map(pooled.gap, _criteria(audit))]


def _by_chance(title: str, audit: Audit, part: str) -> Column:
    return Column(title, [*_NO_GAP, *(getattr(audit.chance(key), part) for key in _criteria(audit))], "share")


def figures_table(audit: Audit) -> Table:
    columns = [Column.of("Estimated", _estimates(audit))] if audit.estimated else []
    columns += [Column.of("Counted", _figures(audit))]
    columns += [_by_chance("By chance", audit, "typical"), _by_chance("Up to", audit, "high")]
    ratios = Column.of("Lowest / highest", [*_NO_GAP, *map(audit.ratio, _criteria(audit))])
    return Table([_figure_names(audit), *columns, ratios])


def changed_figures_table(change: Change) -> Table:
    """By counting. Where cells are small, the estimates follow."""
    before, after = change.before, change.after
    paired = [change.accuracy_change, *_NO_GAP[1:], *map(change.gap_change, _criteria(before))]
    columns = [Column.of("Before", _figures(before)), Column.of("After", _figures(after))]
    columns += [Column.of("Paired change", paired, "change"), _by_chance("By chance", after, "typical")]
    for title, audit in (
        (("Estimated before", before), ("Estimated after", after)) if change.estimated else ()
    ):
        columns.append(Column(title, [figure and figure.value for figure in _estimates(audit)], "share"))
    return Table([_figure_names(before), *columns])


def groups_table(audit: Audit, codes: Sequence[int] | None = None) -> Table:
    """Worst first: all the groups, or those with the given `codes`."""
    rows = audit.group_table()
    rows = rows if codes is None else rows[rows["code"].isin(codes)]
    marks = [rows["n"] == 0, ~rows["counted"], rows["stands_out"], rows["small"]]
    columns = [
        Column("Group", rows["group"]),
        Column("Pictures", rows["n"]),
        Column("Note", np.select(marks, ["empty", "not in gaps", "clearly worse", "small"], "")),
    ]
    (accuracy, about), *rates = GROUP_MEASURES.items()
    if audit.estimated:
        columns.append(Column.within(f"≈ {about.title}", rows, "estimate"))
    columns.append(Column.within("Counted" if audit.estimated else about.title, rows, accuracy))
    return Table(
        columns + [Column.within(about.title, rows, name) for name, about in rates if not audit.every_class]
    )


def classes_table(audit: Audit, most: int | None = None) -> Table:
    """The classes whose right answers differ most between groups, with the two groups furthest apart."""
    rows = audit.class_table().dropna().head(most or len(audit.classes))
    columns = [Column("Class", rows["class"]), Column("Pictures", rows["n"])]
    for side in ("worst", "best"):
        at = rows[side].to_numpy(), rows["number"].to_numpy()
        names = np.array(audit.grouping.labels)[at[0]]
        counted = [
            f"{name}: {right:,} of {n:,}"
            for name, right, n in zip(names, *(c[at] for c in audit.cells), strict=True)
        ]
        limits = audit.pooled.cells if audit.estimated else wilson(*audit.effective_cells)
        title = "Estimated right" if audit.estimated else RIGHT
        columns += [Column("Furthest behind" if side == "worst" else "Furthest ahead", counted)]
        columns += [Column(f"{title}, {side}", limits[0][at], "share", (limits[1][at], limits[2][at]))]
    return Table(columns)


def scores_table(audit: Audit) -> Table:
    """What holds at any threshold, and precision, for everyone and then each group."""
    rows = audit.group_table().query("n > 0")
    codes = [None, *rows["code"]]
    figures = [
        Column.of(GLOSSARY[name].title, list(map(getattr(audit.curves, name), codes))) for name in BEYOND
    ]
    return Table(
        [Column("Group", ["Everyone", *rows["group"]]), Column("Pictures", [audit.n, *rows["n"]]), *figures]
    )


def attributes_table(audit: Audit, criterion: str) -> Table:
    """Each attribute's share of the differences, and its gap with the others ignored."""
    shares = {driver.attribute: driver for driver in audit.pooled.drivers}
    names = [*shares] if shares else [*audit.grouping.columns]
    alone = [audit.by(name) if name else None for name in names]
    columns = [Column("Attribute", [name or "Particular combinations" for name in names])]
    if shares:
        columns.append(
            Column("Estimated share of the differences", [d.share for d in shares.values()], "share")
        )
        columns.append(Column("Note", ["" if d.clear else "could be chance" for d in shares.values()]))
    gaps = [one.shown.gap(criterion) if one else None for one in alone]
    columns.append(Column.of(f"{CRITERIA[criterion].title} by it alone", gaps, "gap"))
    return Table(
        [*columns, Column("Gap is", [one and ("estimated" if one.estimated else "counted") for one in alone])]
    )


def changed_cells_table(rows: pd.DataFrame, audit: Audit | None = None) -> Table:
    """Rows of `Change.cell_table` or `Change.worse`, largest fall first. `audit` gives the classes' names."""
    if audit:
        rows = rows.assign(label=rows["label"].map(dict(zip(audit.classes, audit.spoken, strict=True))))
    rows = rows[rows["n"] > 0].sort_values("change", kind="stable", key=lambda change: change.round(12))
    marks = [rows["clearly_worse"], rows["small"], rows["change"] < 0]
    return Table(
        [
            Column("Group", rows["group"]),
            Column("Label", rows["label"]),
            Column("Pictures", rows["n"]),
            Column(f"{RIGHT} before", rows["before"], "share"),
            Column("After", rows["after"], "share"),
            Column.within("Change", rows, "change", "change"),
            Column("Note", np.select(marks, ["clearly worse", "small", "could be chance"], "")),
        ]
    )


def comparison_table(search: Comparison, entries: Sequence[Entry], split: str) -> Table:
    criterion, front, best = search.goal.criterion, search.front(split), search.recommended
    audits = [None if entry.error else entry.change(split).after for entry in entries]

    shown = [audit.shown if audit else None for audit in audits]
    estimated = " (estimated)" * any(audit.estimated for audit in audits if audit)
    figures = [
        Column.of(ACCURACY + estimated, [side.mean_cell_accuracy if side else None for side in shown]),
        Column.of(
            CRITERIA[criterion].title + estimated,
            [side.gap(criterion) if side else None for side in shown],
            "gap",
        ),
    ]
    if search.goal.floor:
        found = [lowest_found(audit) if audit else None for audit in audits]
        figures.append(Column.of("Lowest share found" + estimated, found))
    elif not search.goal.closes_gap:
        worst = [side.worst_cell_accuracy if side else None for side in shown]
        figures.append(Column.of(GLOSSARY["worst_cell_accuracy"].title + estimated, worst))

    def note(entry: Entry, audit: Audit | None) -> str:
        marks = {
            "failed": audit is None,
            "recommended": entry is best,
            "no useful solution": audit and audit.near_constant,
            "needs the group": audit and entry.needs_groups,
            "not beaten on both": entry in front,
        }
        return ", ".join(mark for mark, holds in marks.items() if holds)

    return Table(
        [
            Column("#", range(len(entries))),
            Column("Method", list(map(entry_name, entries))),
            Column("Note", list(map(note, entries, audits))),
            Column(
                "Layer",
                [entry.layer and layer_name(search.evaluator.layers, entry.layer) for entry in entries],
            ),
            Column("Strength", [entry.strength for entry in entries]),
            *figures,
            Column("Seconds", [round(entry.seconds, 1) for entry in entries]),
        ]
    )


def confusion_table(classes: Sequence[str], counts: np.ndarray) -> Table:
    return Table([Column("True \\ predicted", classes), *map(Column, classes, counts.T.tolist())])


def labels_table(labels: Labels) -> Table:
    audits = [labels.audits[label] for label in labels.worst_first]
    notes = [
        ", ".join(["groups differ"] * (label in labels.differing) + ["estimated"] * audit.estimated)
        for label, audit in zip(labels.worst_first, audits, strict=True)
    ]
    gaps = [audit.shown.gap(labels.criterion) for audit in audits]
    return Table(
        [
            Column("Label", labels.worst_first),
            Column("Cases", [int(audit.confusion()[audit.positive].sum()) for audit in audits]),
            Column("Note", notes),
            Column.of(CRITERIA[labels.criterion].title, gaps, "gap"),
            Column.of(GLOSSARY["worst_cell_accuracy"].title, [a.shown.worst_cell_accuracy for a in audits]),
            Column("Who", [a.worst_cell and a.grouping.labels[a.worst_cell[0]] for a in audits]),
            Column.of(GLOSSARY["auc"].title, [audit.curves.auc() for audit in audits]),
        ]
    )


def mistakes_table(audit: Audit, code: int | None, most: int = 10) -> Table:
    """The commonest confusions, where a table of all would not fit."""
    counts = audit.confusion(code) * ~np.eye(len(audit.classes), dtype=bool)
    order = np.argsort(-counts, axis=None, kind="stable")[: min(most, np.count_nonzero(counts))]
    true, said = np.unravel_index(order, counts.shape)
    names = np.array(audit.spoken)
    return Table(
        [
            Column("Labelled", names[true]),
            Column("Model says", names[said]),
            Column("Pictures", counts[true, said]),
        ]
    )
