"""Pretrained backbones by name, and files from the Hugging Face hub."""

import json
from pathlib import Path

from torch import nn

from detox_core import jobs
from detox_core.errors import DetoxError
from detox_core.models.architectures import timm_preprocessing, timm_size_option, torchvision_preprocessing
from detox_core.models.preprocessing import Preprocessing

_ANSWER_SECONDS = 10


def _hub_file(repository: str, filename: str) -> Path:
    """A file from the local hub cache, downloaded first if need be."""
    import huggingface_hub as hub

    try:
        if isinstance(cached := hub.try_to_load_from_cache(repository, filename), str):
            return Path(cached)
        jobs.report(f"Downloading {repository}", 0, 1)
        # One plain request first: the download itself would retry a dead network for a long time.
        hub.get_hf_file_metadata(hub.hf_hub_url(repository, filename), timeout=_ANSWER_SECONDS)
        return Path(hub.hf_hub_download(repository, filename))
    except Exception as error:  # The HTTP library, and so its errors, differ between hub versions.
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404) or isinstance(error, hub.errors.HFValidationError):
            raise DetoxError(
                f"The Hugging Face hub has no public timm model “{repository}” with safetensors weights. "
                "Check the name (for example timm/resnet18.a1_in1k), or give the path of a checkpoint."
            ) from error
        raise DetoxError(
            f"“{repository}” could not be downloaded from the Hugging Face hub ({type(error).__name__}). "
            "Check the network and the free disk space, or use a checkpoint file. The demo needs no network."
        ) from error


def load_backbone(name: str, n_classes: int, image_size: int | None) -> tuple[nn.Module, str, Preprocessing]:
    """A pretrained network with a blank head, its architecture's name and its own preprocessing."""
    if name.startswith("torchvision/"):
        return _torchvision_backbone(name.removeprefix("torchvision/"), n_classes)
    import timm

    repository = name.removeprefix("hf-hub:")
    if "/" not in repository:
        known = timm.models.get_pretrained_cfg(name) if name in timm.list_models() else None
        repository = f"timm/{name}.{known.tag}" if known and known.tag else f"timm/{name}"
    config = json.loads(_hub_file(repository, "config.json").read_text(encoding="utf-8"))
    arch = config.get("architecture", "")
    if not timm.is_model(arch):
        raise DetoxError(f"“{repository}” is not a timm model. Use one such as timm/resnet18.a1_in1k.")
    own = config.get("pretrained_cfg", config)
    overlay = {"file": str(_hub_file(repository, "model.safetensors")), "custom_load": False}
    overlay["num_classes"] = own.get("num_classes", config.get("num_classes"))
    model = timm.create_model(
        arch,
        pretrained=True,
        pretrained_cfg_overlay=overlay,
        num_classes=n_classes,
        **config.get("model_args", {}) | timm_size_option(arch, image_size),
    )
    return model, f"timm/{arch}", timm_preprocessing(timm.data.resolve_model_data_config(model) | own)


def _torchvision_backbone(name: str, n_classes: int) -> tuple[nn.Module, str, Preprocessing]:
    from torchvision import models

    if name not in models.list_models(models):
        raise DetoxError(f"torchvision has no classifier “{name}”. Use a name such as torchvision/resnet18.")
    weights = models.get_model_weights(name).DEFAULT
    jobs.report(f"Downloading {name}", 0, 1)
    try:
        model = models.get_model(name, weights=weights, progress=False)
    except OSError as error:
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
