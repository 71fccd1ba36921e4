"""An export as the model of a study, so that it can be audited afresh."""

import json
from pathlib import Path

import torch

from detox_core.data.samples import Samples
from detox_core.errors import DetoxError
from detox_core.metrics.decisions import barred
from detox_core.models import consent
from detox_core.models.choice import refuse_options
from detox_core.models.closed import ClosedModel, own_threshold_note
from detox_core.models.formats import output_names, own_code
from detox_core.models.network.heads import readout
from detox_core.models.preprocessing import Preprocessing
from detox_core.models.saved_model.reading import load
from detox_core.spec import own_class


def load_export(samples: Samples, device: str | None = None) -> ClosedModel:
    spec, path = samples.spec, Path(str(samples.spec.model)).expanduser()
    if code := own_class(spec.arch):
        consent.require(spec, "arch")
    idle = ["weights_key", "phrases", "output", "assume", *["arch"] * (not code)]
    if not spec.saved_digests:  # A saved study may hold them, and must open.
        refuse_options(spec, f"{path.name} is a Detox export, which says itself how it is built", *idle)
    saved = load(path, spec.arch if code else None, device=device)
    manifest = saved.manifest
    if saved.network is None:
        raise DetoxError(
            f"{path.name} is a rule on a column of scores, and holds no network.",
            "Apply it with `detox predict`, and audit the result as a column of {scores}.",
        )
    if (recipe := manifest["network"]["preprocessing"]) is None:
        raise DetoxError(f"{path.name} learnt from a data loader, so its preprocessing is unknown.")
    if (preprocessing := Preprocessing(**recipe).under(spec)).shape != Preprocessing(**recipe).shape:
        refuse_options(
            spec, f"{path.name} takes pictures only at the size that it was made for", "image_size"
        )
    head = output_names.required(saved.classes, samples.classes, spec)
    matrix = readout(len(saved.classes), head.outputs, len(samples.classes), samples.positive)
    thresholds, fallbacks = saved.thresholds(samples.table, len(samples))
    notes = [*head.notes, *fallbacks]
    common, positive, point = (saved.common_offsets, manifest["positive"], manifest.get("operating_point"))
    bar = point["bar"] if point and not spec.has_operating_point else None
    if point and bar is not None:
        notes.append(own_threshold_note(point))

    key = [*(manifest[part] for part in ("files", "network", "thresholds")), bar, matrix.tolist()]
    if code:  # An edit to it may leave the export's own check of three inputs unmoved.
        key.append(own_code.build(spec, len(saved.classes)).key)

    def classifier(pictures: torch.Tensor) -> torch.Tensor:
        logits = barred(saved.logits(pictures) - common, positive, bar)
        return torch.from_numpy(logits).float() @ matrix

    return ClosedModel(
        classifier,
        samples,
        preprocessing,
        key=json.dumps(key),
        description=f"{path.name}, a Detox export ({manifest['settings']['method']})",
        kind="a Detox export",
        notes=tuple(notes),
        shifts=(thresholds - common) @ matrix.numpy() if saved.needs_groups else None,
    )
