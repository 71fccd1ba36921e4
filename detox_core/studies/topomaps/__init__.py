"""Topographic maps of the pictures that the probes use, so that their activations are stored once."""

from dataclasses import replace

import numpy as np

from detox_core.base.text import counted
from detox_core.errors import DetoxError
from detox_core.present.report import blocks
from detox_core.result import Result
from detox_core.studies.probes import VIEWS, Probes, ProbeSettings, Subject, about, probe, section
from detox_core.studies.probes.sampling import draw
from detox_core.studies.sheets import Report, Sheet
from detox_core.studies.topomaps.atlas import PERMUTATIONS, SMALL_GROUP, Atlas, atlas_of, profiles_of
from detox_core.studies.topomaps.figures import map_grid, similarity_matrix, variation_rows
from detox_core.studies.topomaps.layout import embeddings
from detox_core.study import Study

__all__ = ["Atlas", "atlas_of", "embeddings", "layer_maps", "with_correction"]

_VARIATION = (
    "The share of the differences between pictures that each attribute explains, beyond the other "
    f"attributes. The p-value comes from {PERMUTATIONS} shuffles of the attribute (a permutation test), so "
    f"it cannot be below {1 / (PERMUTATIONS + 1):.3f}. More values explain more by chance alone."
)
_SIMILARITY = (
    "How alike two groups' maps are (cosine similarity), with similar groups placed together. Maps show "
    "differences from the mean of all groups, so two groups alone are always opposites. This ignores how "
    "strong the maps are."
)


def layer_maps(
    subject: Subject,
    layer: str | None = None,
    settings: ProbeSettings | None = None,
    *,
    embedding: str | None = None,
) -> Atlas:
    """By default at the last layer. If the subject has a correction, before and after it."""
    settings, layer = settings or ProbeSettings(), subject.model.network.cut(layer or subject.layers[-1]).name
    rows, notes = _independent_rows(subject, settings)
    subject = subject.viewed(settings.view)
    if settings.view != "original":
        notes.append(f"Pictures: {VIEWS[settings.view].lower()}.")
    features, grouping = subject.before.pooled(layer, rows), subject.grouping.take(rows)
    atlas = atlas_of(features, grouping, embedding=embedding, seed=settings.seed)
    atlas = replace(atlas, rows=rows, notes=tuple(notes), layer=layer, where=subject.at(layer))
    return with_correction(atlas, subject) if subject.result else atlas


def who_looks_alike(subject: Subject, settings: ProbeSettings) -> str:
    """What the maps of the last layer would say, without the cost of laying them out."""
    rows, layer = _independent_rows(subject, settings)[0], subject.layers[-1]
    features = subject.viewed(settings.view).pooled(layer, rows)
    return profiles_of(features, subject.grouping.take(rows), settings.seed).likeness(subject.at(layer))


def with_correction(atlas: Atlas, subject: Subject) -> Atlas:
    """Add what a correction makes of the maps of `subject.before`."""
    if subject.changes(atlas.layer):
        return atlas.corrected(subject.pooled(atlas.layer, atlas.rows))
    unchanged = f"The correction changes nothing {atlas.where}, so before and after are the same."
    return replace(atlas, after=atlas.before, notes=(*atlas.notes, unchanged))


def _independent_rows(subject: Subject, settings: ProbeSettings) -> tuple[np.ndarray, list[str]]:
    """One picture of each person: shuffling takes every picture for separate evidence."""
    sample = draw(subject, settings)
    rows, notes = np.sort(np.concatenate([sample.train, sample.held])), list(sample.notes)
    if subject.units is None:
        return rows, notes
    first = np.sort(np.unique(subject.units[rows], return_index=True)[1])
    if repeats := len(rows) - len(first):
        notes.append(f"Left out {counted(repeats, 'picture')} whose duplicate or person is already shown.")
    return rows[first], notes


def show_maps(sheet: Sheet, atlas: Atlas) -> None:
    versions = {atlas.where: atlas.before}
    if atlas.after and atlas.after is not atlas.before:
        both = {"without": atlas.before, "with": atlas.after}
        versions = {f"{atlas.where}, {word} the correction": own for word, own in both.items()}
    sheet.answer(own.likeness(where) for where, own in versions.items())
    sheet.html(map_grid(atlas))
    small = int((atlas.sizes < SMALL_GROUP).sum())
    sheet.note(
        f"Each disc holds the {len(atlas.layout.points):,} channels {atlas.where}, placed by "
        f"{atlas.layout.embedding} so that similar ones lie together. Position itself means nothing. "
        f"The number under a disc counts its pictures, of {atlas.sizes.sum():,} in all.",
        "The random groups are the same pictures dealt by chance. Trust only what is stronger than they are.",
        f"⚠ marks the {small} groups under {SMALL_GROUP} pictures: noise alone makes them vivid."
        * bool(small),
        *atlas.notes,
    )
    sheet.heading("What each attribute explains")
    sheet.table(variation_rows(atlas))
    sheet.note(_VARIATION)
    sheet.heading("Which groups look alike")
    sheet.note(_SIMILARITY)
    for version, profiles in atlas.versions.items():
        if atlas.after:
            sheet.say(f"{version} the correction")
        sheet.chart(similarity_matrix(atlas, profiles), "Which groups look alike")


def maps_section(atlas: Atlas, subject: Subject | None = None) -> blocks.Section:
    show_maps(sheet := Report(about(subject) if subject else ""), atlas)
    return sheet.section(f"Activation maps {atlas.where}")


def maps_beside(probes: Probes, layer: str | None = None) -> blocks.Section:
    """Of the probed pictures, by default at the last probed layer. Failing that, why there are none."""
    try:
        atlas = layer_maps(probes.subject, layer or probes.layers[-1], probes.settings)
    except DetoxError as error:
        return blocks.Section("No activation maps", [str(error)])
    return maps_section(atlas, probes.subject)


def sections(study: Study, result: Result | None) -> list[blocks.Section]:
    """Probes at every layer and maps of the last, before and after `result`."""
    subject, settings = Subject.of(study, result=result), ProbeSettings(seed=study.spec.seed)
    found = probe(subject, settings)
    return [section(found, before=probe(subject.before, settings) if result else None), maps_beside(found)]
