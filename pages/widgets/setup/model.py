"""The model half of the Setup form."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import streamlit as st

from detox_core import Spec
from detox_core.base.text import counted
from detox_core.live import studies as live
from detox_core.present import drafting
from detox_core.present.drafting import (
    CHECKPOINT_SUFFIXES,
    SUGGESTED_BACKBONE,
    Source,
    checkpoint_name,
    model_format,
    model_kind,
)
from detox_core.spec import DEMO, IN_MEMORY, MODEL_OPTIONS
from pages.state.kinds import READING
from pages.widgets.setup.fields import Fields
from pages.widgets.setup.model_options import (
    choose_colours,
    choose_outputs,
    choose_phrases,
    choose_size,
    type_outputs,
)
from pages.widgets.setup.task import choose_scores
from pages.widgets.text import plain
from pages.widgets.waiting import finished


def _demo(fields: Fields, source: Source, start: Spec) -> Spec:
    st.caption("A small smile detector that has learnt to rely on neckties.")
    if start.target != source.suggested.target:
        st.warning("This model predicts only the expression. For another target, choose a backbone.")
    return replace(start, model=DEMO)


def _backbone(fields: Fields, source: Source, start: Spec) -> Spec:
    left, right = st.columns([3, 2])
    with left:
        name = fields.text(
            "Backbone name",
            start.model or SUGGESTED_BACKBONE,
            SUGGESTED_BACKBONE,
            "A timm or transformers model, downloaded once from the Hugging Face hub.",
        )
    with right:
        size = choose_size(fields, start)
    st.caption("Unless its labels are your classes, Detox fits a head for them on the train split.")
    spec = replace(start, model=name or SUGGESTED_BACKBONE, image_size=size)
    return choose_colours(fields, choose_phrases(fields, source, spec), of_file=False)


def _checkpoint(fields: Fields, source: Source, start: Spec) -> Spec:
    hint = "Saved weights, a transformers folder or an .onnx file. No code in them is run."
    path = fields.file(
        "Checkpoint file", start.model, "Type a path, or upload below", hint, CHECKPOINT_SUFFIXES
    )
    name = checkpoint_name(path) if path else None
    kind = model_format(name) if name else None
    left, right = st.columns([3, 2])
    with left:
        arch = fields.text(
            "Architecture",
            start.arch,
            "in the file" if kind else "guessed from the weights",
            "A torchvision or timm name, such as resnet18. Your own class, as FILE.py:NAME, works once "
            "detox is started with that --arch.",
            disabled=bool(kind),
        )
    with right:
        size = choose_size(fields, start)
    outputs = start.outputs if name == start.model else None
    spec = replace(start, model=name, arch=None if kind else arch or None, image_size=size, outputs=outputs)
    spec = choose_phrases(fields, source, spec) if kind == "published" else replace(spec, phrases=None)
    spec = choose_colours(fields, spec, of_file=True)
    if name is None or not spec.target:
        return spec
    classes = source.classes(spec.target, spec)[0]
    if not spec.positive or spec.target not in source.columns:
        classes = source.labels(spec) or classes
    fields = fields.under(name).under(spec.target)
    if kind:
        return type_outputs(fields, spec)
    alone = Spec(**{field: getattr(spec, field) for field in ("model", "arch", "image_size", *MODEL_OPTIONS)})
    found = finished(
        READING,
        (alone.key, len(classes), *live.model_stamps(alone)),
        lambda: drafting.inspect_checkpoint(alone, len(classes)),
        slot="checkpoint",
    )
    if found is None:
        return spec
    st.caption(plain(f"Read as {found.arch}, with {counted(found.outputs, 'output')}."))
    return choose_outputs(fields, classes, found.outputs, spec)


def _in_memory(fields: Fields, source: Source, start: Spec) -> Spec:
    st.caption("The module that was handed over from Python.")
    return choose_colours(fields, replace(start, image_size=choose_size(fields, start)), of_file=False)


# Each kind of model: its name, and the controls that fill in a spec.
_KINDS: dict[str, tuple[str, Callable[[Fields, Source, Spec], Spec]]] = {
    "demo": ("Demo", _demo),
    "backbone": ("Backbone", _backbone),
    "checkpoint": ("Checkpoint", _checkpoint),
    "scores": ("Scores", choose_scores),
    "memory": ("From Python", _in_memory),
}


def choose_model(fields: Fields, source: Source, spec: Spec) -> Spec:
    """`spec` with the chosen model or scores, which may still be missing."""
    scored = spec.scores or not (spec.model or source.has_pictures(spec))
    usual: str = "scores" if scored else model_kind(spec.model or SUGGESTED_BACKBONE)
    usual = "memory" if (spec.model or "").startswith(IN_MEMORY) else usual
    # The demo's model knows only drawn portraits, and the demo's table holds no scores.
    unfit = ("memory", "scores" if source.path == DEMO else "demo")
    kind = fields.kind(
        "Model",
        {kind: name for kind, (name, _) in _KINDS.items() if kind not in unfit or kind == usual},
        usual,
        "A backbone is a pretrained network from the hub. A checkpoint is on this machine. Scores are "
        "a model's outputs, already in the table.",
    )
    if kind != usual:
        stale: dict[str, Any] = dict.fromkeys(
            ("model", "arch", "image_size", "outputs", "scores", "runs", *MODEL_OPTIONS)
        )
        spec = replace(spec, **stale)
    return _KINDS[kind][1](fields.under(kind), source, spec)
