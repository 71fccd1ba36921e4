"""Pretrained backbones by name, and files from the Hugging Face hub."""

import json
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from detox_core.base import jobs
from detox_core.base.errors import DetoxError
from detox_core.models import transformers_format
from detox_core.models.architectures import timm_preprocessing, timm_size_option, torchvision_preprocessing
from detox_core.models.preprocessing import Preprocessing

_ANSWER_SECONDS = 10
Backbone = tuple[nn.Module, str, Preprocessing]


def hub_file(repository: str, filename: str) -> Path:
    """A file from the local hub cache, downloaded first if need be."""
    import huggingface_hub as hub

    jobs.report(f"Fetching {repository}", 0, 1)
    try:
        if isinstance(cached := hub.try_to_load_from_cache(repository, filename), str):
            return Path(cached)
        # One plain request first: the download itself would retry a dead network for a long time.
        hub.get_hf_file_metadata(hub.hf_hub_url(repository, filename), timeout=_ANSWER_SECONDS)
        return Path(hub.hf_hub_download(repository, filename))
    except Exception as error:  # The HTTP library, and so its errors, differ between hub versions.
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404) or isinstance(error, hub.errors.HFValidationError):
            raise DetoxError(
                f"The Hugging Face hub has no public model “{repository}” with a file {filename}. "
                "Check the name (for example timm/resnet18.a1_in1k), or give the path of a checkpoint."
            ) from error
        raise DetoxError(
            f"“{repository}” could not be downloaded from the Hugging Face hub ({type(error).__name__}). "
            "Check the network and the free disk space, or use a checkpoint file. The demo needs no network."
        ) from error


def _hub_settings(repository: str, filename: str) -> dict[str, Any]:
    path = hub_file(repository, filename)
    try:
        return dict(json.loads(path.read_text(encoding="utf-8")))
    except (ValueError, TypeError) as error:
        raise DetoxError(
            f"The settings of “{repository}” are damaged. Delete {path} and try again."
        ) from error


def load_backbone(name: str, n_classes: int, image_size: int | None) -> Backbone:
    """A pretrained network with a blank head, its architecture's name and its own preprocessing."""
    if name.startswith("torchvision/"):
        return _torchvision_backbone(name.removeprefix("torchvision/"), n_classes)
    import timm

    repository = name.removeprefix("hf-hub:")
    if "/" not in repository:
        repository = f"timm/{repository}"
    bare = repository.removeprefix("timm/")
    if bare in timm.list_models() and (known := timm.models.get_pretrained_cfg(bare)) and known.tag:
        repository += f".{known.tag}"
    config = _hub_settings(repository, "config.json")
    load = _timm_backbone if timm.is_model(str(config.get("architecture"))) else _transformers_backbone
    try:
        return load(repository, config, n_classes, image_size)
    except (RuntimeError, KeyError, TypeError, AssertionError, SafetensorError) as error:
        raise DetoxError(
            f"The files of “{repository}” do not make a usable model ({' '.join(str(error).split())[:200]}). "
            "Delete it from the Hugging Face cache and try again, or choose another model or image size."
        ) from error


def _timm_backbone(
    repository: str, config: dict[str, Any], n_classes: int, image_size: int | None
) -> Backbone:
    import timm

    arch, own = config["architecture"], config.get("pretrained_cfg", config)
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
    repository: str, config: dict[str, Any], n_classes: int, image_size: int | None
) -> Backbone:
    if (arch := transformers_format.equivalent(config)) is None:
        raise DetoxError(
            f"“{repository}” is neither a timm model nor a standard ResNet, ViT or DINOv2 in the "
            "transformers format. Use one such as timm/resnet18.a1_in1k, or pass your own nn.Module."
        )
    preprocessing = transformers_format.preprocessing(_hub_settings(repository, "preprocessor_config.json"))
    state = load_file(hub_file(repository, "model.safetensors"))
    model = transformers_format.convert(arch, state, n_classes, image_size or preprocessing.size)
    return model, f"timm/{arch}", preprocessing


def _torchvision_backbone(name: str, n_classes: int) -> Backbone:
    from torchvision import models

    if name not in models.list_models(models):
        raise DetoxError(f"torchvision has no classifier “{name}”. Use a name such as torchvision/resnet18.")
    weights = models.get_model_weights(name).DEFAULT
    jobs.report(f"Downloading {name}", 0, 1)
    try:
        if not Path(torch.hub.get_dir(), "checkpoints", Path(weights.url).name).is_file():
            # torchvision's own download would wait for ever on a silent network.
            urlopen(Request(weights.url, method="HEAD"), timeout=_ANSWER_SECONDS).close()
        model = models.get_model(name, weights=weights, progress=False)
    except (OSError, RuntimeError) as error:
        raise DetoxError(
            f"torchvision's weights for {name} could not be downloaded ({error}). "
            "Check the network, or use a checkpoint file. The demo needs no network."
        ) from error
    linear = [(path, part) for path, part in model.named_modules() if isinstance(part, nn.Linear)]
    if not linear:
        raise DetoxError(f"{name} has no linear head to fit. Use another backbone, such as resnet18.")
    path, head = linear[-1]
    model.set_submodule(path, nn.Linear(head.in_features, n_classes))
    return model, f"torchvision/{name}", torchvision_preprocessing(weights)
