"""The model half of the Setup form."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import streamlit as st

from detox_core.base.text import counted
from detox_core.data.files import stamp
from detox_core.data.sources import Source
from detox_core.data.spec import DEMO, Size, Spec, read_size, size_text
from detox_core.models.choice import CHECKPOINT_SUFFIXES, SUGGESTED_BACKBONE, model_kind
from pages.state import drafting
from pages.state.drafting import checkpoint_name
from pages.state.kinds import READING
from pages.widgets.setup.fields import Fields
from pages.widgets.text import plain
from pages.widgets.waiting import finished


def _image_size(fields: Fields, start: Spec) -> Size | None:
    typed = fields.text(
        "Image size",
        size_text(start.image_size) if start.image_size else None,
        "the model's own",
        "The whole picture is resized to this, with no crop: 224, or height x width. Left empty, "
        "the architecture's usual resizing and cropping apply. Give a checkpoint its training size.",
    )
    return read_size(typed) if typed else None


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
            "A pretrained timm network, downloaded once from the Hugging Face hub.",
        )
    with right:
        size = _image_size(fields, start)
    st.caption("Detox fits a head, the last layer, for your target on the train split.")
    return replace(start, model=name or SUGGESTED_BACKBONE, image_size=size)


def _checkpoint(fields: Fields, source: Source, start: Spec) -> Spec:
    hint = "Saved weights. They are read without running any code from the file."
    path = fields.file(
        "Checkpoint file", start.model, "Type a path, or upload below", hint, CHECKPOINT_SUFFIXES
    )
    left, right = st.columns([3, 2])
    with left:
        arch = fields.text(
            "Architecture",
            start.arch,
            "guessed from the weights",
            "A torchvision or timm name, such as resnet18 or timm/vit_base_patch16_224.",
        )
    with right:
        size = _image_size(fields, start)
    name = checkpoint_name(path) if path else None
    outputs = start.outputs if name == start.model else None
    spec = replace(start, model=name, arch=arch or None, image_size=size, outputs=outputs)
    if name is None:
        return spec
    key = (name, spec.arch, size)
    found = finished(
        READING,
        (*key, stamp(Path(name).expanduser())),
        lambda: drafting.inspect_checkpoint(*key),
        slot="checkpoint",
    )
    if found is None:
        return spec
    st.caption(plain(f"Read as {found.arch}, with {counted(found.outputs, 'output')}."))
    classes = source.classes(spec.target, spec)[0] if spec.target else []
    return _choose_outputs(fields.under(name), classes, found.outputs, spec)


def _choose_outputs(fields: Fields, classes: list[str], width: int, spec: Spec) -> Spec:
    if not classes:
        return spec
    fits = width == len(classes) or (width, len(classes)) == (1, 2)
    with st.expander("Which output means which class", expanded=not fits or spec.outputs is not None):
        chosen = fields.several(
            "Outputs",
            [str(output) for output in range(width)],
            [str(output) for output in spec.outputs or ()],
            "Choose one output for each class, in the order of the classes. For two classes, one output "
            "can serve: it is then the logit of the positive class.",
        )
        outputs = tuple(map(int, chosen)) or None
        st.caption(plain(drafting.outputs_sentence(outputs or range(width), classes, spec.positive)))
    return replace(spec, outputs=outputs)


def _scores(fields: Fields, source: Source, start: Spec) -> Spec:
    column = fields.one(
        "Column of scores",
        source.columns,
        start.scores or next(iter(source.score_columns), None),
        "The model's probabilities or logits for the positive class, or its predicted classes.",
    )
    st.caption("Needs no pictures. Of the corrections, only the threshold methods apply.")
    return replace(start, scores=column)


# Each kind of model: its name, and the controls that fill in a spec.
_KINDS: dict[str, tuple[str, Callable[[Fields, Source, Spec], Spec]]] = {
    "demo": ("Demo", _demo),
    "backbone": ("Backbone", _backbone),
    "checkpoint": ("Checkpoint", _checkpoint),
    "scores": ("Scores", _scores),
}


def choose_model(fields: Fields, source: Source, spec: Spec) -> Spec:
    """`spec` with the chosen model or scores, which may still be missing."""
    usual = "scores" if spec.scores else model_kind(spec.model or SUGGESTED_BACKBONE)
    # The demo's model knows only drawn portraits, and the demo's table holds no scores.
    unfit = "scores" if source.path == DEMO else "demo"
    kind = fields.kind(
        "Model",
        {kind: name for kind, (name, _) in _KINDS.items() if kind != unfit or kind == usual},
        usual,
        "A backbone is a pretrained network that Detox adapts to your target. A checkpoint is a model that "
        "you trained. Scores are a model's outputs, already in the table.",
    )
    if kind != usual:
        spec = replace(spec, model=None, arch=None, image_size=None, outputs=None, scores=None)
    return _KINDS[kind][1](fields.under(kind), source, spec)
