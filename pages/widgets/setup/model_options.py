"""The Setup form's fields for what a model takes and returns."""

import re
from dataclasses import replace
from typing import Any

import streamlit as st

from detox_core import DetoxError, Spec
from detox_core.present import drafting
from detox_core.present.drafting import Source
from detox_core.spec import MODEL_OPTIONS, Size, read_size, size_text
from pages.widgets.setup.fields import Fields
from pages.widgets.text import plain


def choose_size(fields: Fields, start: Spec) -> Size | None:
    typed = fields.text(
        "Image size",
        size_text(start.image_size) if start.image_size else None,
        "the model's own",
        "The whole picture is resized to this, with no crop: 224, or height x width. Left empty, "
        "the architecture's usual resizing and cropping apply. Give a checkpoint its training size.",
    )
    return read_size(typed) if typed else None


def choose_colours(fields: Fields, start: Spec, *, of_file: bool) -> Spec:
    """The options that most models leave alone."""
    names = [name for name in MODEL_OPTIONS if name not in ("phrases", "assume")]
    with st.expander("Colours and output", expanded=any(getattr(start, name) for name in names)):
        hint = "As in training: one number, or three for red, green and blue, with colours from 0 to 1."
        changes: dict[str, Any] = {}
        for (name, label), column in zip(
            (("mean", "Mean"), ("std", "Deviation")), st.columns(2), strict=True
        ):
            with column:
                shown = drafting.edges_text(getattr(start, name) or ())
                changes[name] = drafting.read_numbers(fields.text(label, shown, "the model's own", hint))
        blue = fields.switch("Blue first", bool(start.bgr), "For a model trained on OpenCV's BGR.")
        changes["bgr"] = start.bgr if blue == bool(start.bgr) else blue or None
        if of_file:
            hint = "If the model returns a dict or a tuple: the key, or the position from 0, of its logits."
            changes["output"] = fields.text("Part of the output", start.output, "Automatic", hint) or None
            hint = "If the checkpoint holds several state dicts: the key of one, such as state_dict_ema."
            changes["weights_key"] = (
                fields.text("Set of weights", start.weights_key, "Automatic", hint) or None
            )
    return replace(start, **changes)


def choose_phrases(fields: Fields, source: Source, spec: Spec) -> Spec:
    classes = source.classes(spec.target, spec)[0] if spec.target else []
    with st.expander(
        "Phrases", expanded=bool(spec.phrases) or bool(re.search("(?i)clip|siglip", spec.model or ""))
    ):
        st.caption("Only for a zero-shot model, such as CLIP or SigLIP: a phrase for each class.")
        earlier = dict(zip(classes, spec.phrases or (), strict=False))
        phrases = tuple(
            fields.under(spec.target).text(
                plain(f"Phrase for {name}"), earlier.get(name), "a photo of …", None
            )
            for name in classes
        )
    return replace(spec, phrases=phrases if any(phrases) else None)


def type_outputs(fields: Fields, spec: Spec) -> Spec:
    hint = "The output for each class, from 0, in the order of the classes. For two classes, one can serve."
    typed = drafting.read_numbers(
        fields.text("Outputs", drafting.edges_text(spec.outputs or ()), "its own", hint)
    )
    if not all(number.is_integer() for number in typed or ()):
        raise DetoxError("Outputs are counted in whole numbers, from 0.", "Write {outputs} as in 1, 0.")
    return replace(spec, outputs=tuple(map(int, typed)) if typed else None)


def choose_outputs(fields: Fields, classes: list[str], width: int, spec: Spec) -> Spec:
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
