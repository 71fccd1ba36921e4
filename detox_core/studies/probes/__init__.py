"""Where in a network the attributes can be read: the probes, and what is shown of them."""

import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from detox_core.base import jobs
from detox_core.errors import DetoxError
from detox_core.metrics.grouping import Grouping, group_rows
from detox_core.models.linear import solver
from detox_core.present.command_line import command, correction_flags, flags, study_flags
from detox_core.present.readable import method_name
from detox_core.present.report import blocks
from detox_core.studies.probes import figures
from detox_core.studies.probes.findings import Probes, what_it_rests_on
from detox_core.studies.probes.fitting import Components, measure
from detox_core.studies.probes.sampling import KINDS, SMALLEST_CAP, VIEWS, ProbeSettings, Sample, draw
from detox_core.studies.probes.subject import Subject, attributes_of, usual_columns
from detox_core.studies.sheets import Paper, Report, Sheet, as_text

__all__ = ["SMALLEST_CAP", "ProbeSettings", "Subject", "attributes_of", "probe", "usual_columns"]

PAPER = Paper(
    "What does a network know about people's attributes, and which groups look alike to it?",
    "Krug and Stober",
    "Assessing Intersectional Bias in Representations of Pre-Trained Image Recognition Models",
    "2506.03664",
)
# Fitting holds about four copies.
_MOST_MAP_BYTES = 1 << 30


def probe(subject: Subject, settings: ProbeSettings | None = None) -> Probes:
    """Probe each of the subject's columns, and their intersection, at every layer."""
    settings = settings or ProbeSettings()
    sample, seen = draw(subject, settings), subject.viewed(settings.view)
    wanted = {subject.model.network.cut(layer).name for layer in settings.layers or subject.layers}
    layers = [layer for layer in subject.layers if layer in wanted]
    groupings, rows = _groupings(subject, sample), np.concatenate([sample.train, sample.held])
    if settings.kind == "maps":
        _require_room(subject, layers, len(rows))
    else:
        seen.pooled(layers[0], rows)
    results, marks = [], {}
    for done, layer in enumerate(layers):
        with jobs.part("Fitting the probes", done, len(layers)):
            features = (seen.maps if settings.kind == "maps" else seen.pooled)(layer, rows)
            if not np.isfinite(features).all():
                raise DetoxError(f"The model overflows {subject.at(layer)}.", "Lower {strength}.")
            train, held = np.split(features.reshape(len(rows), -1), [len(sample.train)])
            depth = subject.layers.index(layer) / max(len(subject.layers) - 1, 1)
            with solver():
                inner = [Components(train[~fold], train[fold]) for fold in sample.folds]
                space = Components(train, held)
            for name, grouping in groupings.items():
                with solver():
                    line, marks[layer, name] = measure(grouping, space, inner, sample, settings)
                results.append({"layer": layer, "depth": depth, "attribute": name} | line)
    return Probes(subject, settings, sample, pd.DataFrame(results), groupings, marks)


def probe_views(subject: Subject, settings: ProbeSettings | None = None) -> dict[str, Probes]:
    """The same probes on the original and each altered view, by the view's title."""
    found = {}
    for done, (view, title) in enumerate(VIEWS.items()):
        with jobs.part(f"Probing the pictures: {title.lower()}", done, len(VIEWS)):
            found[title] = probe(subject, replace(settings or ProbeSettings(), view=view))
    return found


def _groupings(subject: Subject, sample: Sample) -> dict[str, Grouping]:
    sets = [*((column,) for column in subject.columns), subject.columns]
    groupings = {" × ".join(columns): group_rows(subject.attributes, columns) for columns in sets}
    for name, grouping in groupings.items():
        if len(np.intersect1d(grouping.codes[sample.train], grouping.codes[sample.held])) < 2:
            raise DetoxError(
                f"Fewer than two values of “{name}” occur in both the training and the held-out pictures, "
                "so there is nothing to tell apart. Choose other columns, or add pictures."
            )
    return groupings


def _require_room(subject: Subject, layers: list[str], rows: int) -> None:
    widest = max(layers, key=lambda layer: math.prod(subject.map_shape(layer)))
    if rows > (most := _MOST_MAP_BYTES // (4 * math.prod(subject.map_shape(widest)))):
        raise DetoxError(
            f"The maps {subject.at(widest)} fit in memory for {most:,} pictures, and there are {rows:,}. "
            "Lower the cap per group, choose other layers, or probe the channel means."
        )


def show_layers(sheet: Sheet, probes: Probes) -> None:
    for name in sheet.side_by_side(probes.attributes):
        sheet.chart(figures.by_layer(probes, name), f"Probes for {name} by layer")
    sheet.note(f"{figures.key(probes)} {figures.CONTROLS_KEY}")
    sheet.say(*probes.verdicts())
    sheet.limits(probes.warnings())
    with sheet.folded("All figures"):
        sheet.table(figures.accuracies(probes))
    with sheet.folded("How this was measured"):
        sheet.note(about(probes.subject), *probes.subject.notes, *probes.notes())


def show_runs(sheet: Sheet, runs: Mapping[str, Probes], *, table: bool = True) -> None:
    """Several runs by name, on one chart for each attribute."""
    first = next(iter(runs.values()))
    for name in sheet.side_by_side(first.attributes):
        sheet.chart(figures.compared(runs, name), f"{name}: the share of new pictures read right")
    sheet.note(figures.key(max(runs.values(), key=lambda run: len(run.changed))))
    if table:
        sheet.table(figures.side_by_side(runs))


def show_change(sheet: Sheet, before: Probes, after: Probes) -> None:
    if after.changed:
        sheet.table(figures.before_and_after(before, after))
    sheet.note(*after.caveats())


def show_views(sheet: Sheet, views: Mapping[str, Probes]) -> None:
    if len(views) == len(VIEWS):
        sheet.answer(what_it_rests_on(views))
    show_runs(sheet, views)
    sheet.note(
        "These are the same probes on altered pictures. The network was not trained on such pictures, which "
        "may itself cost something."
    )


def show_errors(sheet: Sheet, probes: Probes, layer: str) -> None:
    sheet.answer([probes.mistakes(layer) + " This is after the correction." * bool(probes.subject.result)])
    for title, rows in figures.errors(probes, layer).items():
        sheet.heading(title)
        sheet.table(rows)


def about(subject: Subject) -> str:
    """What was looked into, which need not be what the rest of a report is about."""
    corrected = ""
    if result := subject.result:
        layer = f", {subject.at(result.trial.settings.layer)}," if result.trial.settings.layer else ""
        corrected = (
            f" Correction: {method_name(result.trial.method.name)}{layer} at strength {result.strength:g}."
        )
    return f"Model: {subject.name.rstrip('.')}.{corrected} Data: {Path(subject.spec.data).name}."


def section(
    probes: Probes,
    *,
    before: Probes | None = None,
    views: Mapping[str, Probes] | None = None,
    backbones: Mapping[str, Probes] | None = None,
    errors_at: str | None = None,
) -> blocks.Section:
    """`before` is the same run without the correction. `views` and `backbones` are runs by name."""
    used = f"Probe: {KINDS[probes.settings.kind].lower()}. Pictures: {VIEWS[probes.settings.view].lower()}."
    sheet = Report(PAPER, probes.answer(), f"{used} Brackets hold 95% intervals.")
    show_layers(sheet, probes)
    sheet.heading("Errors")
    show_errors(sheet, probes, errors_at or probes.best_layer())
    if before is not None:
        sheet.heading("Before and after the correction")
        sheet.say(*probes.against(before)[: len(probes.attributes)])
        show_change(sheet, before, probes)
        show_runs(sheet, {"Before": before, "After": probes}, table=False)
    if views:
        sheet.heading("Is it the face?")
        show_views(sheet, views)
    if backbones:
        sheet.heading("Models")
        show_runs(sheet, backbones)
    others = [other.subject.spec.model for other in (backbones or {}).values() if other is not probes]
    extra = flags({"all_views": bool(views), "also": tuple(others)})
    sheet.html(blocks.code(command("probe", *_flags(probes), *extra)))
    return sheet.section("Where the attributes are encoded", probes.subject.names)


def paragraphs(found: Probes, before: Probes | None, runs: Mapping[str, Mapping[str, Probes]]) -> list[str]:
    """For the terminal. `runs` holds the views or backbones that were probed too."""
    shown = {"Class-balanced accuracy, with 95% intervals": figures.accuracies(found)}
    where = found.subject.at(found.best_layer())
    shown |= {f"{title}, {where}": rows for title, rows in figures.errors(found).items()}
    if before and found.changed:
        shown["From the correction on"] = figures.before_and_after(before, found)
    shown |= {kind.capitalize(): figures.side_by_side(named) for kind, named in runs.items()}
    return [*as_text(shown), "\n".join(found.verdicts() + (found.against(before) if before else []))]


def values(found: Probes, before: Probes | None, runs: Mapping[str, Mapping[str, Probes]]) -> dict[str, Any]:
    shown = found.to_dict()
    if before:
        shown |= {"before": before.to_dict(), "correction_verdicts": found.against(before)}
        shown["compared"] = found.compared(before).to_dict("records")
    return shown | {kind: [run.to_dict() for run in named.values()] for kind, named in runs.items()}


def _flags(probes: Probes) -> list[str]:
    subject, usual = probes.subject, asdict(ProbeSettings(seed=probes.subject.spec.seed))
    changed = {name: value for name, value in asdict(probes.settings).items() if value != usual[name]}
    changed["probe_seed"] = changed.pop("seed", None)
    changed["by"] = None if subject.columns == subject.spec.groups else subject.columns
    correction = correction_flags(subject.result) if subject.result else []
    return [*study_flags(subject.spec), *correction, *flags(changed)]
