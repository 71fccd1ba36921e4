"""The report's section on where the attributes are encoded."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from detox_core.present.command_line import command, correction_flags, flags, study_flags
from detox_core.present.names import method_name
from detox_core.present.report import blocks
from detox_core.studies import papers
from detox_core.studies.probes import KINDS, VIEWS, Probes, ProbeSettings, Subject, answers, charts, tables

TITLE = "Where the attributes are encoded"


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
    subject, settings = probes.subject, probes.settings
    errors_at = errors_at or tables.error_layer(probes)
    parts: list[str] = [
        str(papers.REPRESENTATIONS),
        answers.what_is_known(probes),
        f"{about(subject)} Probe: {KINDS[settings.kind].lower()}. Pictures: {VIEWS[settings.view].lower()}. "
        f"Brackets hold 95% intervals. {charts.key(probes)} {charts.CONTROLS_KEY}",
        blocks.bullets(probes.verdicts()),
        blocks.cautions(probes.warnings()),
        blocks.table(tables.accuracies(probes, probes.peaks())),
    ]
    for attribute in probes.attributes:
        drawn = charts.by_layer(probes, attribute)
        parts += [blocks.subheading(attribute), blocks.chart(drawn, f"Probes for {attribute} by layer")]
    parts += [blocks.subheading("Errors"), answers.commonest_mistake(probes, errors_at)]
    for title, table in tables.errors(probes, errors_at).items():
        parts += [blocks.subheading(title), blocks.table(table)]
    if before is not None:
        parts += [
            blocks.subheading("Before and after the correction"),
            blocks.bullets(probes.against(before)),
        ]
        parts += [blocks.table(tables.before_and_after(before, probes))] if probes.changed else []
        parts += _charts({"Before": before, "After": probes})
    if views:
        parts += [blocks.subheading("Is it the face?"), blocks.bullets(answers.what_it_rests_on(views))]
        parts += [blocks.table(tables.side_by_side(views)), *_charts(views)]
    if backbones:
        parts += [
            blocks.subheading("Models"),
            blocks.table(tables.side_by_side(backbones)),
            *_charts(backbones),
        ]
    others = [other.subject.spec.model for other in (backbones or {}).values() if other is not probes]
    extra = flags({"all_views": bool(views), "also": tuple(others)})
    parts += [blocks.subheading("How this was measured"), blocks.bullets([*subject.notes, *probes.notes()])]
    return blocks.Section(TITLE, [*parts, blocks.code(command("probe", *_flags(probes), *extra))])


def _charts(named: Mapping[str, Probes]) -> list[str]:
    parts: list[str] = []
    for attribute in next(iter(named.values())).attributes:
        description = f"{attribute}: the share of new pictures read right"
        parts += [description, blocks.chart(charts.compared(named, attribute), description)]
    return parts


def _flags(probes: Probes) -> list[str]:
    subject, usual = probes.subject, asdict(ProbeSettings(seed=probes.subject.spec.seed))
    changed = {name: value for name, value in asdict(probes.settings).items() if value != usual[name]}
    changed["probe_seed"] = changed.pop("seed", None)
    changed["by"] = None if subject.columns == subject.spec.groups else subject.columns
    correction = correction_flags(subject.result) if subject.result else []
    return [*study_flags(subject.spec), *correction, *flags(changed)]
