"""A model from the hub or from a folder with a config.json: with its own head where that can serve."""

from collections.abc import Sequence
from pathlib import Path

from detox_core.base.text import counted, listing
from detox_core.errors import Caution, DetoxError, Notice
from detox_core.models.choice import model_format
from detox_core.models.formats import hub, transformers_format, transformers_models
from detox_core.models.formats.hub_files import settings
from detox_core.models.formats.loaded_module import Ready
from detox_core.models.formats.output_names import Head, choose_head, labels_in
from detox_core.models.formats.transformers_models import Config
from detox_core.spec import Spec, own_class


def _config(name: str) -> Config:
    return {} if name.startswith("torchvision/") else settings(hub.repository_of(name), "config.json")


def _head(spec: Spec, config: Config, classes: Sequence[str]) -> Head:
    local = model_format(str(spec.model)) == "published"
    if not config or not classes:  # With no classes to match, only a folder keeps its head.
        outputs = tuple(range(len(labels_in(config)))) if local else ()
        return Head(outputs or None, Notice("head-fitted", "Detox fitted a head on the model's features."))
    head = choose_head(config, classes, spec, local=local)
    if head.outputs and not local and "architecture" not in config and not transformers_models.installed():
        text = (
            "The model's own head needs the transformers library, so Detox fitted another. The figures are "
            "not those of the model as published."
        )
        return Head(None, Caution("head-fitted", text, f"Install it: {transformers_models.INSTALL}."))
    return head


def fits_head(spec: Spec, classes: Sequence[str]) -> bool:
    config = _config(str(spec.model))
    return not transformers_models.is_zero_shot(config) and _head(spec, config, classes).outputs is None


def read_published(spec: Spec, n_classes: int, classes: Sequence[str] = ()) -> Ready:
    name = str(spec.model)
    if own_class(spec.arch):
        raise DetoxError(
            f"“{name}” says itself how it is built, so your own class would not be used.",
            "Give its weights file as {model}, or leave {arch} out.",
        )
    config, title = _config(name), Path(name).name if model_format(name) else name
    arch = f"transformers/{config.get('model_type')}"
    if transformers_models.is_zero_shot(config):
        phrases = _phrases(spec, classes)
        module, preprocessing, kept = transformers_models.zero_shot(spec, config, phrases)
        said = [f"“{phrase}” for '{name}'" for phrase, name in zip(phrases, classes, strict=False)]
        title += f", zero-shot, with {', '.join(said[:6])}{' and so on' * (len(said) > 6)}" * bool(said)
        return Ready(module, preprocessing, title, arch, dict(kept))
    if spec.phrases:
        raise DetoxError(f"{title} is not a zero-shot model, such as CLIP or SigLIP.", "Leave {phrases} out.")
    head = _head(spec, config, classes)
    blank, kept_config = head.outputs is None, None
    # Converted backbones need no extra, and the digests in saved studies are theirs.
    if not config or "architecture" in config or (blank and transformers_format.equivalent(config)):
        width = n_classes if blank else len(labels_in(config))
        module, arch, preprocessing = hub.load_backbone(name, width, spec.image_size)
    else:
        module, preprocessing, kept = transformers_models.classifier(spec, config, n_classes * blank or None)
        kept_config = dict(kept)
    return Ready(
        module,
        preprocessing,
        title if blank else f"{title}, with its own head",
        arch,
        kept_config,
        notes=(head.note,) if classes else (),
        blank_head=blank,
        outputs=head.outputs,
    )


def _phrases(spec: Spec, classes: Sequence[str]) -> Sequence[str]:
    if not classes:  # Only its features are wanted.
        return spec.phrases or ("yes", "no")
    phrases = [phrase for phrase in spec.phrases or () if phrase.strip()]
    if len(phrases) != len(classes):
        raise DetoxError(
            f"A zero-shot model needs a phrase for each of the {len(classes)} classes, and it has "
            f"{counted(len(phrases), 'phrase')}.",
            "Give {phrases} such as “a photo of a smiling person”, in this order: {classes}.",
            classes=listing(classes),
        )
    return phrases
