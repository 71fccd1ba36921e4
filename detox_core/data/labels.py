"""Several labels a picture, as one ordinary two-class set-up for each label."""

from dataclasses import replace

from detox_core.base.questions import ask
from detox_core.base.text import listing
from detox_core.data.columns.names import chosen_columns
from detox_core.data.scores.selection import column_by_label
from detox_core.data.sources import Source, open_source
from detox_core.data.target import several_labels
from detox_core.errors import Choice, DetoxError, Notice
from detox_core.spec import Spec


def label_specs(spec: Spec, source: Source | None = None) -> dict[str, Spec]:
    """Empty unless `spec` has several labels a picture and names none as positive.

    A label with no column of scores is left out.
    """
    source = source or open_source(spec)
    if not (labels := several_labels(source.table, spec := source.complete(spec))):
        return {}
    in_cells = spec.target in source.columns
    specs = {
        label: replace(spec, positive=label) if in_cells else replace(spec, target=label) for label in labels
    }
    if columns := chosen_columns(source.table, spec):
        if own := column_by_label(source.table, spec, columns, labels):
            return {label: replace(specs[label], scores=own[label]) for label in labels if label in own}
        if len(columns) > 1:
            cause = (
                f"'{spec.target}' gives a picture several labels, and {listing(columns)} names none of them."
            )
            raise DetoxError(
                cause, "Give {scores} a column named for each of {labels}.", labels=listing(labels, 30)
            )
        choices = (Choice(label, {"positive" if in_cells else "target": label}) for label in labels)
        ask("scores-class", f"Which of the {len(labels):,} labels does '{columns[0]}' speak for?", *choices)
    outputs = spec.outputs or range(len(labels))
    if len(outputs) != len(labels):
        raise DetoxError(
            f"There are {len(labels)} labels, but {len(outputs)} of the model's outputs were chosen.",
            "Give {outputs} one for each of {labels}, in that order.",
            labels=listing(labels, 30),
        )
    return {label: replace(specs[label], outputs=(at,)) for label, at in zip(labels, outputs, strict=True)}


def label_notes(specs: dict[str, Spec], labels: list[str]) -> list[Notice]:
    """Which of `labels` the set-ups leave out, and which of a model's outputs each has."""
    notes = []
    if lacking := [label for label in labels if label not in specs]:
        text = f"No column of scores is named for {listing(lacking)}, so those labels are not audited."
        notes.append(Notice("labels-unscored", text, "Add their columns to {scores}."))
    if order := [f"{own.outputs[0]} is '{label}'" for label, own in specs.items() if own.outputs]:
        text = f"Of the model's outputs, {', '.join(order[:40])}."
        notes.append(Notice("label-order", text, "{outputs} sets another order."))
    return notes
