"""The tables of an audit, a change and a comparison."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from detox_core.comparison.entry import Entry
from detox_core.comparison.judging import lowest_found
from detox_core.comparison.search import Comparison
from detox_core.evaluation import differences
from detox_core.evaluation.adjusting import Adjusted
from detox_core.evaluation.audit import Audit
from detox_core.evaluation.change import Change
from detox_core.evaluation.ranking import Labels, RankedColumns
from detox_core.evaluation.runs import Runs
from detox_core.evaluation.words.glossary import (
    ACCURACIES,
    ACCURACY,
    BEYOND,
    GLOSSARY,
    GROUP_MEASURES,
    RIGHT,
    Term,
)
from detox_core.metrics.counts import CRITERIA, ODDS, OF_EVERY_CLASS, Criterion, tally
from detox_core.metrics.figures import Figures
from detox_core.metrics.intervals import UNDEFINED, Estimate, wilson
from detox_core.present.readable import entry_name, layer_name
from detox_core.present.table import Column, Table

_NO_GAP = [None] * (len(ACCURACIES) + 1)


def _criteria(audit: Audit) -> list[str]:
    """Over every class, the gaps that concern one class are left out."""
    return list(OF_EVERY_CLASS if audit.every_class else CRITERIA)


def _figure_names(audit: Audit) -> Column:
    terms: list[Term | Criterion] = [GLOSSARY[name] for name in (*ACCURACIES, "auc")]
    terms += [CRITERIA[key] for key in _criteria(audit)]
    return Column("Figure", [f"{about.title} ({about.term})" for about in terms])


def _worst(audit: Audit, estimated: bool | None = None) -> Estimate:
    worst = differences.worst_served(audit, estimated)
    return worst.figure if worst else UNDEFINED


def _figures(audit: Audit) -> list[Estimate]:
    accuracies = audit.mean_cell_accuracy, _worst(audit, False), audit.balanced_accuracy, audit.accuracy
    return [*accuracies, audit.curves.auc(), *map(audit.gap, _criteria(audit))]


def _estimates(audit: Audit) -> list[Estimate | None]:
    accuracies = audit.pooled.mean_cell_accuracy, _worst(audit, True)
    return [*accuracies, *_NO_GAP[2:], *map(audit.pooled.gap, _criteria(audit))]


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


def rate_title(audit: Figures, rate: str, about: int) -> str:
    """With more than two classes, it names the one that is meant."""
    named = len(audit.classes) > 2 and rate not in ("accuracy", "mean_cell_accuracy")
    return GROUP_MEASURES[rate].title + f": {audit.spoken[about]}" * named


def groups_table(
    audit: Audit, criterion: str | None = None, codes: Sequence[int] | None = None, most: int | None = None
) -> Table:
    """The rate that holds the gap comes first, and so do the groups that fare worst by it.

    It has all the groups, those with the given `codes`, or the `most` that the sentences need.
    """
    criterion = criterion or audit.criterion
    first, about = differences.telling_rate(audit, criterion)
    rows = audit.group_table().sort_values("code", ignore_index=True)
    rates = list(dict.fromkeys([first, *CRITERIA[ODDS].rates]))
    limits = {rate: audit.shown.rate(rate, about) for rate in rates}
    served = limits[first][0] * (-1 if GROUP_MEASURES[first].high_is_bad else 1)
    order = np.lexsort((-rows["n"], served, ~rows["counted"], rows["n"] == 0))
    order = order if codes is None else order[np.isin(order, codes)]
    if most:
        claims = differences.headline(audit, criterion), differences.widest(audit, criterion)
        told = [code for claim in claims if claim for code in claim.subject.codes]
        told += [*(audit.worst_cell or ())[:1], *(claim.subject.code for claim in differences.behind(audit))]
        order = order[np.isin(order, pd.unique(np.array([*told, *order]))[:most])]
    rows, columns, mark = rows.iloc[order], [], "≈ " * audit.estimated
    for rate, (value, low, high) in limits.items():
        title, (hits, n) = rate_title(audit, rate, about), tally(audit.counts, rate, about)
        columns.append(Column(mark + title, value[order], "share", (low[order], high[order])))
        counted = [f"{hits[code]:,} of {n[code]:,}" if n[code] else "" for code in order]
        columns.append(Column(f"{title.partition(' (')[0].partition(':')[0]}, counted", counted))
    columns.insert(2, Column("Note", np.array(_marks(audit), object)[order]))
    columns.append(Column.within(mark + GROUP_MEASURES["mean_cell_accuracy"].title, rows, "estimate"))
    return Table([Column("Group", rows["group"]), *columns, Column("Pictures", rows["n"])])


def _marks(audit: Audit) -> list[str]:
    """For each group, what the audit's claims say of it; or else why it says little."""
    marks: list[list[str]] = [[] for _ in audit.counts]
    if (worst := differences.worst_served(audit)) and worst.named:
        marks[worst.cell[0]].append("worst served")
    for code, label in (claim.subject for claim in differences.behind(audit)):
        if sum(mark != "worst served" for mark in marks[code]) < 2:
            marks[code].append("clearly worse" + ("" if label is None else f" on “{audit.spoken[label]}”"))
    empty = ~audit.cells[1].any(axis=1)
    plain = np.select([empty, ~audit.grouping.counted, audit.small], ["empty", "not in gaps", "small"], "")
    return [", ".join(own) or str(other) for own, other in zip(marks, plain, strict=True)]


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
    marks = [rows["clearly_worse"], rows["change"] < 0, rows["small"]]
    return Table(
        [
            Column("Group", rows["group"]),
            Column("Label", rows["label"]),
            Column("Pictures", rows["n"]),
            Column(f"{RIGHT} before", rows["before"], "share"),
            Column("After", rows["after"], "share"),
            Column.within("Change", rows, "change", "change"),
            Column("Note", np.select(marks, ["clearly worse", "could be chance", "small"], "")),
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
        worst = [_worst(audit) if audit else None for audit in audits]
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
    who = [
        audit.grouping.labels[worst.cell[0]]
        if label in labels.differing and (worst := differences.worst_served(audit)) and worst.named
        else ""
        for label, audit in zip(labels.worst_first, audits, strict=True)
    ]
    return Table(
        [
            Column("Label", labels.worst_first),
            Column("Cases", [int(audit.confusion()[audit.positive].sum()) for audit in audits]),
            Column("Note", notes),
            Column.of(CRITERIA[labels.criterion].title, gaps, "gap"),
            Column.of(GLOSSARY["worst_cell_accuracy"].title, list(map(_worst, audits))),
            Column("Who", who),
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


def ranked_table(ranking: RankedColumns) -> Table:
    audits = [ranking.audits[name] for name in ranking.worst_first]
    verdicts = ["yes" if name in ranking.differing else "no" for name in ranking.worst_first]
    return Table(
        [
            Column("Column", ranking.worst_first),
            Column.of(
                CRITERIA[ranking.criterion].title, [a.shown.gap(ranking.criterion) for a in audits], "gap"
            ),
            Column("Gap is", ["estimated" if audit.estimated else "counted" for audit in audits]),
            Column("More than chance", verdicts),
        ]
    )


def adjusted_table(adjusted: Adjusted) -> Table:
    rates, audit = adjusted.rates(), adjusted.audit
    return Table(
        [
            Column("Rate", [rate_title(audit, rate, adjusted.shown[0][0].about) for rate in rates["rate"]]),
            Column("Group", [audit.grouping.labels[code] for code in rates["code"]]),
            Column("Pictures", rates["n"].tolist()),
            Column.within("As counted", rates, "crude"),
            Column.within("At the same mix", rates, "adjusted"),
        ]
    )


def gaps_table(runs: Runs) -> Table:
    claims, audits = runs.claims.values(), runs.audits.values()
    return Table(
        [
            Column("Run", list(runs.audits)),
            Column("Pictures", [audit.n for audit in audits]),
            Column(
                "Threshold", ["" if audit.threshold is None else f"{audit.threshold:.4g}" for audit in audits]
            ),
            Column.of(CRITERIA[runs.criterion].title, [claim.figure for claim in claims], "gap"),
            Column("More than chance", ["yes" if claim.beyond_chance else "no" for claim in claims]),
        ]
    )


def rates_table(runs: Runs) -> Table:
    """A row for each group and run."""
    rates = [(str(title), own) for title, own in runs.rates().groupby("rate", sort=False)]
    return Table(
        [
            Column("Run", rates[0][1]["run"].tolist()),
            Column("Group", rates[0][1]["group"].tolist()),
            *(Column(title, own["value"], "share", (own["low"], own["high"])) for title, own in rates),
        ]
    )
