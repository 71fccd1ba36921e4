"""The report's section on where the attributes are encoded."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from detox_core.present.report import blocks
from detox_core.present.report.command import command, correction_flags, flags, study_flags
from detox_core.studies.representations.probes import (
    KINDS,
    VIEWS,
    Probes,
    ProbeSettings,
    Subject,
    charts,
    tables,
)

TITLE = "Where the attributes are encoded"


def about(subject: Subject) -> str:
    """What was looked into, which need not be what the rest of a report is about."""
    corrected = ""
    if result := subject.result:
        layer = f" at {result.trial.settings.layer}" if result.trial.settings.layer else ""
        corrected = f", corrected by {result.trial.method.name}{layer} at strength {result.strength:g}"
    return f"Model: {subject.name}{corrected}. Data: {Path(subject.spec.data).name}."


def section(
    probes: Probes,
    *,
    before: Probes | None = None,
    views: Mapping[str, Probes] | None = None,
    backbones: Mapping[str, Probes] | None = None,
) -> blocks.Section:
    """`before` is the same run without the correction. `views` and `backbones` are runs by name."""
    subject, settings = probes.subject, probes.settings
    parts: list[str] = [
        f"{about(subject)} Probe: {KINDS[settings.kind].lower()}. Pictures: {VIEWS[settings.view].lower()}. "
        "Brackets and bands are 95% intervals.",
        blocks.bullets(probes.verdicts()),
        blocks.cautions(probes.warnings()),
        blocks.table(tables.accuracies(probes.best())),
    ]
    for attribute in probes.attributes:
        drawn = charts.by_layer(probes, attribute)
        parts += [blocks.subheading(attribute), blocks.chart(drawn, f"Probes for {attribute} by layer")]
    for title, table in tables.errors(probes).items():
        parts += [blocks.subheading(title), blocks.table(table)]
    if before is not None:
        parts += [
            blocks.subheading("Before and after the correction"),
            blocks.bullets(probes.against(before)),
        ]
        parts += _charts({"Before": before, "After": probes})
    for title, named in (("Is it the face?", views), ("Backbones", backbones)):
        if named:
            parts += [blocks.subheading(title), blocks.table(tables.side_by_side(named)), *_charts(named)]
    others = [other.subject.spec.model for other in (backbones or {}).values() if other is not probes]
    extra = flags({"all_views": bool(views), "also": tuple(others)})
    parts += [blocks.subheading("How this was measured"), blocks.bullets([*subject.notes, *probes.notes()])]
    return blocks.Section(TITLE, [*parts, blocks.code(command("probe", *_flags(probes), *extra))])


def _charts(named: Mapping[str, Probes]) -> list[str]:
    parts: list[str] = []
    for attribute in next(iter(named.values())).attributes:
        description = f"{attribute}: held-out class-balanced accuracy"
        parts += [description, blocks.chart(charts.compared(named, attribute), description)]
    return parts


def _flags(probes: Probes) -> list[str]:
    subject, usual = probes.subject, asdict(ProbeSettings(seed=probes.subject.spec.seed))
    changed = {name: value for name, value in asdict(probes.settings).items() if value != usual[name]}
    changed["probe_seed"] = changed.pop("seed", None)
    changed["by"] = None if subject.columns == subject.spec.groups else subject.columns
    correction = correction_flags(subject.result) if subject.result else []
    return [*study_flags(subject.spec), *correction, *flags(changed)]
