"""Results as HTML for a notebook: the answer first, and details a click away. It needs no scripts."""

from collections.abc import Iterable, Sequence
from functools import singledispatch
from typing import Any

from markupsafe import Markup

from detox_core.base.paths import ASSETS
from detox_core.comparison.search import Comparison
from detox_core.errors import in_python, is_limit
from detox_core.evaluation.audit import Audit
from detox_core.evaluation.change import Change
from detox_core.evaluation.words.changes import NOBODY_FELL
from detox_core.explain.discovery.findings import Discovery
from detox_core.gate.check import Check
from detox_core.present import discovery, overview, readable, tables
from detox_core.present.charts.change import before_and_after
from detox_core.present.charts.groups import heat_map, key
from detox_core.present.diff import Diff
from detox_core.present.readable import at_layer, entry_name, method_name
from detox_core.present.report import blocks
from detox_core.present.table import Table
from detox_core.result import Result

_MOST_ROWS, _MOST_CHARTED = 12, 120


def html(value: object) -> str:
    style = Markup((ASSETS / "notebook.css").read_text(encoding="utf-8"))
    # Without the last two classes, a pair of dollar signs in users' text would be typeset.
    frame = Markup('<div class="dx-cell tex2jax_ignore mathjax_ignore"><style>{}</style>{}</div>')
    return str(frame.format(style, _joined(_view(value))))


def _joined(parts: Iterable[str]) -> Markup:
    """As in a report, a plain string is a paragraph of text."""
    return Markup().join(p if isinstance(p, Markup) else Markup("<p>{}</p>").format(p) for p in parts if p)


def _title(text: str) -> Markup:
    return Markup('<p class="dx-head">{}</p>').format(text)


def _details(title: str, *parts: str) -> Markup:
    body = _joined(parts)
    return Markup("<details><summary>{}</summary>{}</details>").format(title, body) if body else body


def _table(table: Table, most: int = blocks.MOST_ROWS) -> Markup:
    rows = table.frame()
    shown = Markup('<div class="dx-scroll">{}</div>').format(blocks.table(rows.head(most)))
    return _joined([shown, f"… and {len(rows) - most:,} more rows." * (len(rows) > most)])


def _cautions(warnings: Iterable[str], intake: Any = None) -> Markup:
    lost = [intake.summary()] if intake and len(intake.excluded) else []
    return blocks.cautions(map(in_python, [*lost, *warnings]))


def _notes(notes: Iterable[str], intake: Any = None) -> Markup:
    read = [note for note in intake.notes if not is_limit(note)] if intake else []
    lines = [*dict.fromkeys(map(in_python, [*notes, *read]))]
    return _details(f"Notes ({len(lines)})", blocks.bullets(lines))


def _rows(audit: Audit) -> str:
    rows = readable.SPLIT_NAMES.get(audit.split or "", "pictures")
    focus = "every class" if audit.every_class else f"positive: “{audit.classes[audit.positive]}”"
    point = "" if audit.threshold is None else f", above {audit.threshold:.4g}"
    return f"{audit.n:,} {rows}, by {' × '.join(audit.grouping.columns)} ({focus}{point})"


@singledispatch
def _view(evaluator: Any) -> Sequence[str]:
    """Of a Study. It does not run the model."""
    spec, samples, notes = evaluator.spec, evaluator.samples, evaluator.predictor.notes
    sizes = overview.group_sizes(evaluator).drop(columns="positive_share") if spec.groups else None
    cautions = [note for note in (*samples.intake.notes, *notes) if is_limit(note)]
    return [
        _title(f"Study of “{spec.target}”: {len(samples):,} rows ({samples.layout})"),
        _cautions([*evaluator.changes_since_saved, *cautions], samples.intake),
        *(f"{name}: {fact}" for name, fact in overview.model_facts(evaluator).items()),
        "It has no groups yet." if sizes is None else _table(Table.of(sizes), _MOST_ROWS),
        _details("Splits", _table(Table.of(overview.split_sizes(evaluator)))),
        _notes([], samples.intake),
    ]


@_view.register
def _audit(audit: Audit) -> Sequence[str]:
    groups, criterion = tables.groups_table(audit), audit.criterion
    charted = len(audit.counts) <= _MOST_CHARTED and audit.compared_cells.any()
    return [
        _title(f"Audit of {_rows(audit)}"),
        _cautions([*audit.warnings, *readable.too_fine(audit)], audit.intake),
        audit.summary(),
        blocks.figures(readable.audit_headlines(audit, criterion)),
        blocks.bullets(map(in_python, audit.findings())),
        _joined([blocks.chart(heat_map(audit), "The gap, group by group"), key(audit, criterion)])
        if charted
        else "",
        _table(tables.groups_table(audit, most=_MOST_ROWS)),
        _details("Every group", _table(groups)) if len(audit.counts) > _MOST_ROWS else "",
        _details("Class by class", _table(tables.classes_table(audit))) if len(audit.classes) > 2 else "",
        _details("Beyond one threshold", _table(tables.scores_table(audit), 50))
        if audit.curves.has_scores and charted
        else "",
        _details("All figures", _table(tables.figures_table(audit))),
        _notes([*readable.class_view(audit, criterion), *audit.notes()], audit.intake),
    ]


def _changed(change: Change, criterion: str | None = None) -> list[str]:
    worse = change.worse()
    figures = blocks.figures(readable.change_headlines(change, criterion or change.before.criterion))
    if not change.before.compared_cells.any():
        return [figures]
    return [
        figures,
        blocks.chart(before_and_after(change), "Right answers before and after"),
        _title("Who got worse") if len(worse) else NOBODY_FELL,
        _table(tables.changed_cells_table(worse, change.before), _MOST_ROWS) if len(worse) else "",
        _details("Every group", _table(tables.changed_cells_table(change.cell_table(), change.before))),
        _details("All figures", _table(tables.changed_figures_table(change))),
    ]


@_view.register
def _change(change: Change) -> Sequence[str]:
    before = change.before
    lead = _title(f"Before and after, on {_rows(before)}"), _cautions(before.warnings, before.intake)
    return [*lead, change.summary(), *_changed(change)]


@_view.register
def _result(result: Result) -> Sequence[str]:
    change, trial, layer = result.change(), result.trial, result.trial.settings.layer
    place = f" {at_layer(result.evaluator.layers, layer)}" if layer else ""
    told = [readable.NEEDS_GROUPS] * trial.method.needs_groups
    return [
        _title(f"{method_name(trial.method.name)}{place}, at strength {result.strength:g}"),
        _cautions([*change.before.warnings, *told], change.before.intake),
        f"On {_rows(change.before)}. {result.summary()}",
        *_changed(change, result.chosen[0].criterion),
        _notes([*trial.notes("test"), *change.before.notes()], change.before.intake),
    ]


@_view.register
def _comparison(search: Comparison) -> Sequence[str]:
    if not (entries := search.entries):
        return ["This comparison has not run yet. Call its run()."]
    evaluator, best, before = search.evaluator, search.recommended, entries[0].change().before
    failures = [f"{entry_name(entry)} failed. {entry.error}" for entry in entries if entry.error]
    return [
        _title(f"Methods compared on {before.n:,} test pictures, by {' × '.join(before.grouping.columns)}"),
        _cautions([*evaluator.warnings("test", before), *failures], evaluator.samples.intake),
        search.verdict(),
        _table(tables.comparison_table(search, entries, "test")),
        _title(f"Recommended: {entry_name(best)}") if best.result else "",
        *(_changed(best.change(), search.goal.criterion) if best.result else ()),
        _notes([*best.notes, *before.notes()], evaluator.samples.intake),
    ]


@_view.register
def _discovery(found: Discovery) -> Sequence[str]:
    return [
        _title("Groups that nobody labelled"),
        _cautions(found.warnings, found.samples.intake),
        discovery.verdict(found),
        _table(discovery.slices_table(found.slices)) if found.slices else "",
        _details("How they were found", discovery.method(found)),
        _notes(found.notes),
    ]


@_view.register
def _diff(diff: Diff) -> Sequence[str]:
    return [
        _title(f"Two models on {_rows(diff.before)}"),
        _cautions(diff.warnings(), diff.first.samples.intake),
        blocks.bullets(diff.sides()),
        diff.summary(),
        *_changed(diff.change),
        _details("Where they disagree", _table(Table.of(diff.disagreements()), 50)),
        _notes(diff.notes()),
    ]


@_view.register
def _check(check: Check) -> Sequence[str]:
    cautions = _cautions(check.warnings)
    return [_title(check.summary()), cautions, check.subject(), blocks.bullets(check.lines())]
