"""A model from the hub or from a folder with a config.json, built by the library that wrote it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

import torch
from torch import nn

from detox_core.base import jobs
from detox_core.base.failures import blaming
from detox_core.base.questions import Unanswered
from detox_core.base.text import counted, listing
from detox_core.errors import DetoxError
from detox_core.models.choice import model_format, refuse_options
from detox_core.models.formats import architectures, hub_files, transformers_models
from detox_core.models.formats.checkpoints import read_weights
from detox_core.models.formats.loaded_module import LoadedModule
from detox_core.models.formats.output_names import Head, choose_head, labels_in
from detox_core.models.formats.transformers_models import Config
from detox_core.spec import Spec


def repository_of(name: str) -> str:
    """The folder, or the full name on the hub."""
    if model_format(name):
        return name
    if "/" not in (repository := name.removeprefix("hf-hub:")):
        repository = f"timm/{repository}"
    if (bare := repository.removeprefix("timm/")) != repository and "." not in bare:
        import timm

        if timm.is_model(bare) and (known := timm.models.get_pretrained_cfg(bare)) and known.tag:
            repository += f".{known.tag}"
    return repository


def current_config(name: str) -> Config:
    if name.startswith("torchvision/"):
        return {}
    hub_files.refresh(repository := repository_of(name))
    return hub_files.settings(repository, "config.json")


def _head(spec: Spec, config: Config, classes: Sequence[str]) -> Head | None:
    """None if one is to be fitted. With no classes to match, only a folder keeps its head."""
    if classes:
        return choose_head(config, classes, spec)
    outputs = tuple(range(len(labels_in(config))))
    return Head(outputs) if outputs and model_format(str(spec.model)) else None


def fits_head(spec: Spec, classes: Sequence[str]) -> bool:
    config = current_config(str(spec.model))
    try:
        return not transformers_models.is_zero_shot(config) and _head(spec, config, classes) is None
    except Unanswered:  # It is asked on loading, when there are pictures to try each choice on.
        return False


def read_published(spec: Spec, n_classes: int, classes: Sequence[str] = ()) -> LoadedModule:
    name = str(spec.model)
    refuse_options(spec, f"“{name}” says itself how it is built", "arch", "weights_key")
    config, title = current_config(name), Path(name).name if model_format(name) else name
    if config:
        spec = replace(spec, model=repository_of(name))
        title += f" (revision {revision[:7]})" if (revision := hub_files.revision(str(spec.model))) else ""
    if transformers_models.is_zero_shot(config):
        phrases = _phrases(spec, classes)
        said = [f"“{phrase}” for '{name}'" for phrase, name in zip(phrases, classes, strict=False)]
        title += f", zero-shot, with {', '.join(said[:6])}{' and so on' * (len(said) > 6)}" * bool(said)
        return replace(transformers_models.zero_shot(spec, config, phrases), description=title)
    refuse_options(spec, f"{title} is not a zero-shot model, such as CLIP or SigLIP", "phrases")
    head = _head(spec, config, classes)
    new_head = None if head else n_classes
    if not config:
        loaded = _from_torchvision(name.removeprefix("torchvision/"), n_classes)
    elif "architecture" in config:
        loaded = _from_timm(spec, config, new_head)
    else:
        loaded = transformers_models.classifier(spec, config, new_head)
    if head is None:
        return replace(loaded, description=title, blank_head=True)
    return replace(loaded, description=f"{title}, with its own head", notes=head.notes, outputs=head.outputs)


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


def _from_timm(spec: Spec, config: Config, new_head: int | None) -> LoadedModule:
    import timm

    name, arch = str(spec.model), str(config["architecture"])
    with hub_files.blaming_files(name):
        options = architectures.timm_options(config)
        weights = hub_files.hub_file(name, "model.safetensors", "pytorch_model.bin")
        stored = {key for state in read_weights(weights).values() for key in state}
        # With the head that it was saved with, timm loads strictly. With another, it would skip any weight.
        model: Any = timm.create_model(
            f"local-dir:{weights.parent}",
            pretrained=True,
            **architectures.timm_size_option(arch, spec.image_size),
        )
        # A few architectures are lenient even so. A key that timm renames is both absent and spare.
        own = {key for key in model.state_dict() if not key.endswith("num_batches_tracked")}
        if len(own - stored) > len(stored - model.state_dict().keys()):
            raise KeyError(f"no weights for {listing(sorted(own - stored), 3)}")
        if new_head:
            model.reset_classifier(new_head)
        preprocessing = architectures.timm_preprocessing(timm.data.resolve_model_data_config(model))
    return LoadedModule(
        model, preprocessing, name, f"timm/{arch}", {"model_args": options} if options else None
    )


def _from_torchvision(name: str, n_classes: int) -> LoadedModule:
    from torchvision import models

    if name not in models.list_models(models):
        raise DetoxError(
            f"torchvision has no classifier “{name}”.", "Use a name such as torchvision/resnet18."
        )
    weights = models.get_model_weights(name).DEFAULT
    jobs.report(f"Downloading {name}", 0, 1)
    remedy = "Check the network and try again, or use a checkpoint file. The demo needs no network."
    with blaming(f"torchvision's weights for {name} could not be downloaded", remedy):
        if not Path(torch.hub.get_dir(), "checkpoints", Path(weights.url).name).is_file():
            # torchvision's own download would wait for ever on a silent network.
            urlopen(Request(weights.url, method="HEAD"), timeout=hub_files.ANSWER_SECONDS).close()
        model = models.get_model(name, weights=weights, progress=False)
    linear = [(path, part) for path, part in model.named_modules() if isinstance(part, nn.Linear)]
    if not linear:
        raise DetoxError(f"{name} has no linear head to fit.", "Use another backbone, such as resnet18.")
    path, head = linear[-1]
    model.set_submodule(path, nn.Linear(head.in_features, n_classes))
    return LoadedModule(model, architectures.torchvision_preprocessing(weights), name, f"torchvision/{name}")
