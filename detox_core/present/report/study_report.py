"""The report of a study and its correction, on the test split."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from markupsafe import Markup

from detox_core.base import jobs
from detox_core.data.columns.names import join_columns, split_names
from detox_core.data.sources import is_held
from detox_core.errors import DetoxError
from detox_core.evaluation.audit import Audit
from detox_core.evaluation.evaluator import Evaluator
from detox_core.evaluation.runs import Runs
from detox_core.evaluation.words.changes import NOBODY_FELL
from detox_core.evaluation.words.glossary import ACCURACIES, GLOSSARY, WORDS, Term
from detox_core.explain.discovery import discover
from detox_core.explain.gallery import telling_rows
from detox_core.metrics.counts import CRITERIA, ODDS, Criterion
from detox_core.present import discovery, overview, readable, tables
from detox_core.present.charts import curves
from detox_core.present.charts.change import before_and_after, crude_and_adjusted
from detox_core.present.charts.groups import MOST_CLASSES, heat_map, key
from detox_core.present.charts.rankings import runs_chart
from detox_core.present.command_line import command, correction_flags, flags, study_flags
from detox_core.present.markup import THRESHOLD_NOTE, Averages, confusion_tables, side_by_side, worst_first
from detox_core.present.markup.pairs import map_title
from detox_core.present.readable import at_layer, method_name, spoken_classes
from detox_core.present.report.blocks import (
    Section,
    bullets,
    chart,
    code,
    document,
    figures,
    subheading,
    table,
)
from detox_core.present.report.first_page import first_page
from detox_core.present.report.privacy import row_names, without_people
from detox_core.present.tables import gaps_table
from detox_core.result import Result

_SPLIT = "test"
_TABLES = 6
_EXPLAINED = ("true_positive_rate", "false_positive_rate", "specificity", "precision", *ACCURACIES[:2])
_LIMITS = (
    "Only the groups named here were measured. A small gap does not make a model fair.",
    "Labels and groups are taken as the data set gives them. Gender, race and age are often as others "
    "perceived them.",
    "The figures hold for pictures like these. Other cameras, places or people may give other results.",
    "Intervals cover the luck of the sample only. If settings were chosen by their test results, the "
    "figures flatter them.",
    "A saliency map is a clue to what a model uses, not a proof.",
)


def report(
    evaluator: Evaluator,
    result: Result | None = None,
    *,
    by: Sequence[str] | None = None,
    criterion: str | None = None,
    use: str = "",
    pictures: bool | None = None,
    probes: bool = False,
    extra: Sequence[Section] = (),
    by_run: Mapping[str, Evaluator] | None = None,
) -> str:
    """`by` adds another slicing beside the study's groups. Only `pictures` shows or names people.

    `probes` says that the `extra` sections are those of `--probes`, for the command that is shown.
    """
    samples, spec = evaluator.samples, evaluator.spec
    shown = bool(samples.pictures and samples.pictures.drawn) if pictures is None else pictures
    criterion = result.chosen[0].criterion if result else criterion or ODDS
    slicings = list(dict.fromkeys([evaluator.spec.groups, tuple(by or evaluator.spec.groups)]))
    audits = [evaluator.audit(_SPLIT, by=columns) for columns in slicings]
    jobs.report("Writing the report", 0, 1)
    runs = Runs.of(by_run, _SPLIT, None, criterion) if by_run else None
    sections = [
        first_page(evaluator, audits[0], result, criterion, use, runs),
        *map(_runs, filter(None, [runs])),
    ]
    sections += [*_discoveries(evaluator), _glossary(criterion), _data_and_model(evaluator, shown)]
    sections += [_audit(audit, criterion) for audit in audits]
    if result:
        sections += [_correction(result, columns, criterion) for columns in slicings]
        sections.append(_saliency(result, shown))
    again = study_flags(spec if pictures else without_people(spec)) + (
        correction_flags(result) if result else ["--no-correction"]
    )
    again += flags({"criterion": None if result or criterion == ODDS else criterion, "use": use or None})
    again += flags({"by": slicings[-1] if len(slicings) > 1 else None, "pictures": pictures})
    again += flags({"no_pictures": pictures is False})
    again += flags({"probes": probes})
    if not pictures:
        again = [_file_name(word) if word in spec.inputs else word for word in again]
    sections += [*extra, Section("Limits", [bullets(_LIMITS)]), _reproducing(evaluator, again)]
    title = f"Bias report: {spec.target} by {' × '.join(spec.groups)}"
    return document(title, sections, pictures=bool(pictures), names=row_names(samples))


def _file_name(given: str) -> str:
    """A path that leaves the working folder tells of the machine, and of whose it is."""
    if len(paths := [Path(name).expanduser() for name in split_names(given)]) > 1 and all(
        map(Path.is_file, paths)
    ):
        shared = os.path.commonpath([path.resolve() for path in paths])
        return join_columns([str(path.resolve().relative_to(shared)) for path in paths])
    path = Path(given).expanduser()
    return path.resolve().name if path.is_absolute() or ".." in path.parts else given


def _discoveries(evaluator: Evaluator) -> list[Section]:
    """They are sought and confirmed outside the test split."""
    try:
        found = discover(evaluator)
    except DetoxError as error:
        return [Section("Other groups that it fails", [f"None were sought. {error.notice.text}"])]
    lines = [f"“{discovery.title(one)}”: {discovery.what_goes_wrong(one)}" for one in found.confirmed]
    blocks = [bullets(lines) if lines else discovery.verdict(found), discovery.method(found)]
    return [Section("Other groups that it fails", blocks)]


def _glossary(criterion: str) -> Section:
    terms: list[Criterion | Term] = [CRITERIA[criterion], *(GLOSSARY[name] for name in _EXPLAINED)]
    lines = [f"{term.title}: {term.help}" for term in terms]
    return Section(
        "Glossary", [bullets([*lines, *(f"{word}: {meaning}" for word, meaning in WORDS.items())])]
    )


def _runs(runs: Runs) -> Section:
    drawn = chart(runs_chart(runs), "Each run's gap and rates")
    return Section("Every run", [runs.summary(), drawn, table(gaps_table(runs).frame())])


def _data_and_model(evaluator: Evaluator, names: bool) -> Section:
    samples, intake = evaluator.samples, evaluator.samples.intake
    reasons = intake.excluded.groupby("reason", sort=False).size().reset_index(name="rows")
    focus = f"“{spoken_classes(samples)[samples.positive]}” as the positive class"
    focus = "every class in view" if samples.require_task().every_class else focus
    sizes = overview.group_sizes(evaluator).drop(columns="positive_share")
    return Section(
        "Data and model",
        [
            f"{samples.layout}, from {evaluator.spec.data if names else _file_name(evaluator.spec.data)}. "
            f"The target is “{evaluator.spec.target}”, with {focus}.",
            *(f"{heading}. {text}" for heading, text in overview.model_facts(evaluator).items()),
            subheading("Splits"),
            table(overview.split_sizes(evaluator).rename(columns=str.capitalize)),
            subheading("Groups, over all splits"),
            table(sizes.rename(columns={"group": "Group", "rows": "Rows"})),
            subheading("Exclusions and repairs"),
            f"Of {intake.rows_read:,} rows read, {len(intake.excluded):,} were left out.",
            table(reasons.rename(columns=str.capitalize)) if len(reasons) else "",
            table(intake.excluded.head(20).rename(columns=str.capitalize)) if names and len(reasons) else "",
            bullets(intake.notes),
        ],
    )


def _audit(audit: Audit, criterion: str) -> Section:
    blocks = [audit.summary(criterion), bullets(audit.findings(criterion))]
    blocks.append(figures(readable.audit_headlines(audit, criterion)))
    if audit.compared_cells.any():
        blocks += [
            chart(heat_map(audit, criterion=criterion), "The gap, group by group"),
            key(audit, criterion),
        ]
        blocks.append(table(tables.groups_table(audit, criterion).frame()))
    for own in [audit.adjusted()] if audit.adjust_for else audit.confounders(criterion)[:1]:
        if own.shown:
            blocks += [subheading(f"At the same mix of {' × '.join(own.columns)}")]
            blocks += [chart(crude_and_adjusted(own), "Rates as counted, and at the same mix")]
            blocks += [table(tables.adjusted_table(own).frame())]
    if len(audit.classes) > 2:
        blocks += [subheading("Class by class"), table(tables.classes_table(audit, MOST_CLASSES).frame())]
    if audit.curves.has_scores:
        blocks += [subheading("Beyond one threshold"), table(tables.scores_table(audit).frame())]
        if not audit.every_class:
            blocks.append(chart(curves.roc(audit, curves.telling_groups(audit)), "ROC curves"))
    blocks += [subheading("All figures"), table(tables.figures_table(audit).frame())]
    blocks.append(
        bullets([*readable.too_fine(audit), *readable.class_view(audit, criterion), *audit.notes()])
    )
    return Section(f"The original model, by {' × '.join(audit.grouping.columns)}", blocks)


def _correction(result: Result, by: tuple[str, ...], criterion: str) -> Section:
    change, method, layer = result.change(_SPLIT, by=by), result.trial.method, result.trial.settings.layer
    worse, place = change.worse(), f", {at_layer(result.evaluator.layers, layer)}" if layer else ""
    blocks = [
        f"{method_name(method.name)}{place}, at strength "
        f"{result.strength:g}. {method.description} Source: {method.source}.",
        figures(readable.change_headlines(change, criterion)),
        change.summary(criterion),
    ]
    if change.before.compared_cells.any():
        blocks += [
            table(tables.changed_figures_table(change).frame().iloc[:, :7]),
            chart(before_and_after(change), "Right answers before and after"),
            subheading("Answers before → after, the least accurate groups first"),
            Markup(
                confusion_tables(change.after, [None, *worst_first(change.before)][:_TABLES], change.before)
            ),
            subheading("Groups that got worse"),
            table(tables.changed_cells_table(worse, change.before).frame()) if len(worse) else NOBODY_FELL,
        ]
    return Section(f"The correction, by {' × '.join(by)}", [*blocks, bullets(result.trial.notes(_SPLIT))])


def _saliency(result: Result, pictures: bool) -> Section:
    evaluator, title = result.evaluator, "What the model looks at"
    if evaluator.predictor.inputs is None:
        return Section(title, ["Saliency maps need a model that takes pictures, and this study has none."])
    blocks: list[str] = [] if result.trial.correction.changes_network else [THRESHOLD_NOTE]
    try:
        if pictures:
            rows = telling_rows(evaluator, _SPLIT, 6)
            blocks.append(
                f"{map_title(evaluator)} maps. "
                "Up to half of the pictures are picked from the original's mistakes."
            )
            blocks.append(Markup(side_by_side(evaluator, rows, {"Before": None, "After": result})))
        blocks += _averages(result, pictures)
    except DetoxError as error:
        blocks.append(str(error))
    return Section(title, blocks)


def _averages(result: Result, pictures: bool) -> list[str]:
    """Average maps, and the measures of a preset region. `pictures` allows average faces."""
    from detox_core.explain.saliency.explainers import EXPLAINERS, USUAL_KIND

    if (model := result.evaluator.model) is None:  # An average of occlusion maps would take many minutes.
        return [f"Average maps need the model itself, and {result.evaluator.predictor.why_uncut}."]
    found = Averages(result, USUAL_KIND, _SPLIT)
    blocks = [
        EXPLAINERS[USUAL_KIND].obstacle(model.arch) or "",
        found.html(region=found.region, pictures=pictures),
    ]
    if found.region is not None and found.group in (None, *found.found.codes):
        blocks.append(found.measures(found.region, found.group))
    return blocks


def _reproducing(evaluator: Evaluator, words: list[str]) -> Section:
    own_module = evaluator.model is not None and evaluator.model.arch is None
    how = "The model was given as a Python module, which no command can name."
    if held := is_held(evaluator.spec.data):
        how = "The data was given in Python, where no command can name it."
    digests = bullets(f"Digest of the {name}: {digest}" for name, digest in evaluator.digests().items())
    return Section(
        "To reproduce it",
        [how if own_module or held else code(command("report", *words, "--out", "report.html")), digests],
    )
