"""What a form must know before there is a study. Pages take the lower layers' names from here too."""

# ruff: noqa: F401

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from detox_core.base.cache_space import Space
from detox_core.base.text import listing
from detox_core.data.columns.categories import MISSING
from detox_core.data.columns.names import join_columns, split_columns, split_names
from detox_core.data.columns.numbers import checked_edges, number_text
from detox_core.data.files import stamp
from detox_core.data.layouts import fairface
from detox_core.data.runs import run_files
from detox_core.data.shaping import portable_keys
from detox_core.data.sources import Source, open_source
from detox_core.data.splits import ROLES
from detox_core.data.tables.reading import TABLE_SUFFIXES
from detox_core.errors import DetoxError, Question
from detox_core.models.choice import (
    CHECKPOINT_SUFFIXES,
    PRESET_BACKBONES,
    SUGGESTED_BACKBONE,
    model_format,
    model_kind,
)
from detox_core.spec import Spec
from detox_core.storage import uploads

_MOST_NAMED = 12


class Draft:
    """Data with guesses at its columns, given where its pictures are. Opening may unzip or download."""

    def __init__(self, opening: Spec, folder: str = "") -> None:
        self.source, self.folder = open_source(opening), folder or None
        self.suggested = self.source.suggested
        if folder:
            self.suggested = self.source.with_columns(
                replace(self.suggested, images_folder=folder, image_column=None, scores=None)
            )
        self.has_pictures = self.source.has_pictures(self.suggested)

    def starting_from(self, spec: Spec) -> Spec:
        """A filling of the form: `spec` if it is a workable set-up of this data, else the suggestion."""
        start = self.source.starting_from(spec)
        return self.suggested if start is self.source.suggested else start


def answerer(source: Source, spec: Spec) -> tuple[str | None, ...]:
    """Whose answers a set-up audits, and on what."""
    positive = spec.target and source.classes(spec.target, spec)[1]
    return spec.target, positive, spec.model, spec.scores


def without_stale_answers(source: Source, spec: Spec, start: Spec) -> Spec:
    """What was said of one model's answers on one class does not hold for another's."""
    if answerer(source, spec) == answerer(source, start):
        return spec
    readings = {
        name: how for name, how in (spec.read_as or {}).items() if how not in ("positive", "negative")
    }
    spec = replace(spec, threshold=None, read_as=readings)
    same_model = (spec.model, spec.scores) == (start.model, start.scores)
    return spec if same_model else replace(spec, assume=None, unseen=None)


def scores_or_question(source: Source, spec: Spec) -> tuple[str | None, list[Question]]:
    """The table's scores, or the question of which. Its choices settle nothing else."""
    try:
        return source.find_scores(spec), []
    except DetoxError as error:
        return None, [
            replace(own, choices=[choice for choice in own.choices if choice.settings.keys() == {"scores"}])
            for own in error.questions
        ]


def draft_key(opening: Spec, folder: str) -> Hashable:
    stamps = (stamp(Path(name).expanduser()) for name in (*opening.inputs, folder) if name)
    return "draft", opening.key, folder, *stamps


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint's architecture, and how many outputs it has."""

    arch: str
    outputs: int


def inspect_checkpoint(spec: Spec, n_classes: int) -> Checkpoint:
    import torch

    from detox_core.models.loading import read_model
    from detox_core.models.network.heads import find_head, read_from

    ready = read_model(replace(spec, second_hand=True), n_classes)
    read_from(ready.module, spec.output)
    with torch.no_grad():
        output = find_head(ready.module.eval(), torch.zeros(2, *ready.preprocessing.under(spec).shape))[2]
    return Checkpoint(ready.arch or Path(str(spec.arch)).name, output[0].numel())


def read_numbers(text: str) -> tuple[float, ...] | None:
    """A mean or deviation as typed, or as pasted from code."""
    try:
        return tuple(float(part) for part in re.findall(r"[^,;\s()\[\]]+", text)) or None
    except ValueError:
        raise DetoxError(f"“{text}” is not a list of numbers. Write it as in 0.5, 0.5, 0.5.") from None


def outputs_sentence(outputs: Sequence[int], classes: Sequence[str], positive: str | None) -> str:
    """What each of a model's outputs will be taken for."""
    if (len(outputs), len(classes)) == (1, 2):
        return f"Output {outputs[0]} is the logit of “{positive}”."
    if len(outputs) != len(classes):
        return f"Choose one output for each class, in this order: {listing(classes, _MOST_NAMED)}."
    pairs = [f"{output} is “{name}”" for output, name in zip(outputs, classes, strict=True)]
    return f"Output {', '.join(pairs[:_MOST_NAMED])}{', and so on' * (len(pairs) > _MOST_NAMED)}."


def among(values: Sequence[str], options: Sequence[str], edges: Sequence[float] | None = None) -> list[str]:
    """The options that `values` name, however they are spelt."""
    spelling = dict(zip(portable_keys(options, edges), options, strict=True))
    return list(dict.fromkeys(spelling[key] for key in portable_keys(values, edges) if key in spelling))


def merged_sets(
    merges: Mapping[str, str], options: Sequence[str], edges: Sequence[float] | None
) -> list[tuple[str, list[str]]]:
    """Each new name, with the options that are merged into it."""
    sets = [
        (name or MISSING, among([old for old, new in merges.items() if new == name], options, edges))
        for name in dict.fromkeys(merges.values())
    ]
    return [(name, members) for name, members in sets if members]


def edges_text(edges: Sequence[float]) -> str:
    return ", ".join(map(number_text, edges))


def read_edges(text: str, column: str) -> tuple[float, ...]:
    """Bin edges as typed, apart by commas, semicolons or spaces."""
    return checked_edges(re.findall(r"[^,;\s]+", text), column)


def checkpoint_name(path: str) -> str:
    """A checkpoint's path in a form that is never taken for a hub name, even if there is no such file."""
    return path if model_kind(path) == "checkpoint" else str(Path(path).absolute())
