"""Pretrained backbones by name."""

import inspect
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from detox_core.base import jobs
from detox_core.errors import DetoxError
from detox_core.models.choice import model_format
from detox_core.models.formats import transformers_format
from detox_core.models.formats.architectures import (
    timm_preprocessing,
    timm_size_option,
    torchvision_preprocessing,
)
from detox_core.models.formats.hub_files import ANSWER_SECONDS, hub_file, settings
from detox_core.models.preprocessing import Preprocessing
from detox_core.spec import Size

Backbone = tuple[nn.Module, str, Preprocessing]


def repository_of(name: str) -> str:
    """The folder, or the full name on the hub."""
    if model_format(name):
        return name
    if "/" not in (repository := name.removeprefix("hf-hub:")):
        repository = f"timm/{repository}"
    if (bare := repository.removeprefix("timm/")) != repository:
        import timm

        if bare in timm.list_models() and (known := timm.models.get_pretrained_cfg(bare)) and known.tag:
            repository += f".{known.tag}"
    return repository


def load_backbone(name: str, n_classes: int, image_size: Size | None) -> Backbone:
    """A pretrained network, its architecture's name and its own preprocessing.

    Its head is blank, except that a timm model keeps one that has `n_classes` outputs.
    """
    if name.startswith("torchvision/"):
        return _torchvision_backbone(name.removeprefix("torchvision/"), n_classes)
    import timm

    repository = repository_of(name)
    config = settings(repository, "config.json")
    load = _timm_backbone if timm.is_model(str(config.get("architecture"))) else _transformers_backbone
    try:
        return load(repository, config, n_classes, image_size)
    except (RuntimeError, KeyError, TypeError, AssertionError, SafetensorError) as error:
        raise DetoxError(
            f"The files of “{repository}” do not make a usable model ({' '.join(str(error).split())[:200]}).",
            "Delete it from the Hugging Face cache and try again, or choose another {model} or {image_size}.",
        ) from error


def _timm_backbone(
    repository: str, config: dict[str, Any], n_classes: int, image_size: Size | None
) -> Backbone:
    import timm

    arch, own = config["architecture"], config.get("pretrained_cfg", config)
    # One of timm's own options names a file for it to unpickle.
    if loading := set(config.get("model_args", {})) & set(inspect.signature(timm.create_model).parameters):
        raise DetoxError(
            f"The config.json of “{repository}” sets {', '.join(sorted(loading))}, which could run code.",
            "Remove that from its model_args.",
        )
    overlay = {"file": str(hub_file(repository, "model.safetensors")), "custom_load": False}
    overlay["num_classes"] = own.get("num_classes", config.get("num_classes"))
    size = image_size or own.get("input_size", [None])[-1]
    model = timm.create_model(
        arch,
        pretrained=True,
        pretrained_cfg_overlay=overlay,
        num_classes=n_classes,
        **config.get("model_args", {}) | timm_size_option(arch, size),
    )
    return model, f"timm/{arch}", timm_preprocessing(timm.data.resolve_model_data_config(model) | own)


def _transformers_backbone(
    repository: str, config: dict[str, Any], n_classes: int, image_size: Size | None
) -> Backbone:
    if (arch := transformers_format.equivalent(config)) is None:
        raise DetoxError(
            f"“{repository}” is neither a timm model nor a standard ResNet, ViT or DINOv2 in the "
            "transformers format.",
            "Choose a {model} such as timm/resnet18.a1_in1k, or pass your own nn.Module.",
        )
    preprocessing = transformers_format.preprocessing(settings(repository, "preprocessor_config.json"))
    state = load_file(hub_file(repository, "model.safetensors"))
    model = transformers_format.convert(arch, state, n_classes, image_size or preprocessing.size)
    return model, f"timm/{arch}", preprocessing


def _torchvision_backbone(name: str, n_classes: int) -> Backbone:
    from torchvision import models

    if name not in models.list_models(models):
        raise DetoxError(
            f"torchvision has no classifier “{name}”.", "Use a name such as torchvision/resnet18."
        )
    weights = models.get_model_weights(name).DEFAULT
    jobs.report(f"Downloading {name}", 0, 1)
    try:
        if not Path(torch.hub.get_dir(), "checkpoints", Path(weights.url).name).is_file():
            # torchvision's own download would wait for ever on a silent network.
            urlopen(Request(weights.url, method="HEAD"), timeout=ANSWER_SECONDS).close()
        model = models.get_model(name, weights=weights, progress=False)
    except (OSError, RuntimeError) as error:
        raise DetoxError(
            f"torchvision's weights for {name} could not be downloaded ({error}).",
            "Try again in a few minutes."
            if getattr(error, "status", None) in (429, 500, 502, 503, 504)
            else "Check the network, or use a checkpoint file. The demo needs no network.",
        ) from error
    linear = [(path, part) for path, part in model.named_modules() if isinstance(part, nn.Linear)]
    if not linear:
        raise DetoxError(f"{name} has no linear head to fit.", "Use another backbone, such as resnet18.")
    path, head = linear[-1]
    model.set_submodule(path, nn.Linear(head.in_features, n_classes))
    return model, f"torchvision/{name}", torchvision_preprocessing(weights)
