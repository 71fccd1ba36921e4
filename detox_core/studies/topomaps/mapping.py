"""Maps of the pictures that the probes use, so that their activations are stored once."""

from dataclasses import replace

import numpy as np

from detox_core.base.text import counted
from detox_core.studies.probes import VIEWS, ProbeSettings, Subject
from detox_core.studies.probes.sampling import draw
from detox_core.studies.topomaps.atlas import Atlas, atlas_of, profiles_of
from detox_core.studies.topomaps.likeness import likeness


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
    atlas = atlas_of(features, grouping, layer=layer, embedding=embedding, seed=settings.seed)
    atlas = replace(atlas, rows=rows, notes=tuple(notes), layers=subject.layers)
    return with_correction(atlas, subject) if subject.result else atlas


def who_looks_alike(subject: Subject, settings: ProbeSettings) -> str:
    """What the maps of the last layer would say, without the cost of laying them out."""
    rows, layer = _independent_rows(subject, settings)[0], subject.layers[-1]
    grouping = subject.grouping.take(rows)
    profiles = profiles_of(subject.viewed(settings.view).pooled(layer, rows), grouping, settings.seed)
    return likeness(profiles, grouping, subject.at(layer))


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
