"""Several labels a picture, as one ordinary two-class set-up for each label."""

from dataclasses import replace

from detox_core.base.text import listing
from detox_core.data.scores.selection import column_by_label, score_columns, several_labels
from detox_core.data.sources import Source, open_source
from detox_core.errors import Caution, DetoxError, Notice
from detox_core.spec import Spec


def label_specs(spec: Spec, source: Source | None = None) -> dict[str, Spec]:
    """Empty unless `spec` has several labels a picture and names none as positive.

    A label with no column of scores is left out. `label_cautions` says so, and which output each one got.
    """
    source = source or open_source(spec)
    if not (labels := several_labels(source.table, spec := source.complete(spec))):
        return {}
    in_cells = spec.target in source.columns
    specs = {
        label: replace(spec, positive=label) if in_cells else replace(spec, target=label) for label in labels
    }
    if columns := score_columns(source.table, spec):
        own = column_by_label(source.table, spec, columns, labels)
        if not own:
            raise DetoxError(
                f"'{spec.target}' gives a picture several labels, and {listing(columns)} names none of them.",
                "Choose {positive} from {labels}, or give {scores} a column named for each label."
                if in_cells
                else "Give {scores} a column named for each of {labels}.",
                labels=listing(labels, 30),
            )
        return {label: replace(specs[label], scores=own[label]) for label in labels if label in own}
    outputs = spec.outputs or range(len(labels))
    if len(outputs) != len(labels):
        raise DetoxError(
            f"There are {len(labels)} labels, but {len(outputs)} of the model's outputs were chosen.",
            "Give {outputs} one for each of {labels}, in that order.",
            labels=listing(labels, 30),
        )
    return {label: replace(specs[label], outputs=(at,)) for label, at in zip(labels, outputs, strict=True)}


def label_cautions(spec: Spec, source: Source | None = None) -> list[Notice]:
    """What `label_specs` assumed or left out, to be shown beside the results of its set-ups."""
    source = source or open_source(spec)
    specs, found = label_specs(spec, source), list[Notice]()
    if lacking := [
        label for label in several_labels(source.table, source.complete(spec)) if label not in specs
    ]:
        text = f"No column of scores is named for {listing(lacking)}, so those labels are not audited."
        found.append(Caution("labels-unscored", text, "Add their columns to {scores}."))
    order = [
        f"{own.outputs[0]} is '{label}'" for label, own in specs.items() if own.outputs and not own.scores
    ]
    if order and spec.outputs is None:
        text = f"A trained model's outputs are assumed to follow the labels: {', '.join(order[:40])}."
        found.append(Caution("label-order", text, "If they do not, give each label's output with {outputs}."))
    return found
