"""Build torchvision and timm architectures, and fill them strictly with a checkpoint's weights."""

import warnings
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from detox_core.errors import DetoxError
from detox_core.models.preprocessing import Preprocessing

DEMO_ARCH = "demo"
State = Mapping[str, torch.Tensor]

# Tried in order when no architecture is named.
COMMON = (
    *(f"torchvision/resnet{depth}" for depth in (18, 34, 50, 101, 152)),
    *(f"torchvision/vgg{depth}{norm}" for depth in (11, 13, 16, 19) for norm in ("", "_bn")),
    *(f"torchvision/densenet{depth}" for depth in (121, 161, 169, 201)),
    *(f"{library}/efficientnet_b{size}" for library in ("torchvision", "timm") for size in range(5)),
    *(f"torchvision/{name}" for name in ("inception_v3", "alexnet", "resnext50_32x4d", "wide_resnet50_2")),
    *(f"torchvision/mobilenet_{name}" for name in ("v2", "v3_small", "v3_large")),
    *(f"torchvision/{name}" for name in ("efficientnet_v2_s", "convnext_tiny", "vit_b_16", "vit_b_32")),
    *(f"timm/vit_{size}_patch16_224" for size in ("tiny", "small", "base")),
    *(f"timm/{name}" for name in ("vgg16", "vgg19", "convnext_tiny", "mobilenetv3_large_100")),
)


def _spellings(arch: str) -> list[str]:
    """The library-qualified names that a name can mean. torchvision comes first where both have it."""
    library, _, name = arch.strip().lower().rpartition("/")
    found = []
    if library in ("", "torchvision"):
        import torchvision

        if name in torchvision.models.list_models(torchvision.models):
            found.append(f"torchvision/{name}")
    if library in ("", "timm"):
        import timm

        if timm.is_model(name):
            found.append(f"timm/{name}")
    if not found:
        raise DetoxError(
            f"Neither torchvision nor timm has an architecture called “{arch}”. "
            "Use a name such as resnet18, vgg16 or timm/vit_base_patch16_224."
        )
    return found


def timm_preprocessing(config: Mapping[str, Any]) -> Preprocessing:
    size = config["input_size"][-1]
    whole = config.get("crop_mode") == "squash" and config.get("crop_pct", 1) == 1
    resize = None if whole else int(size / (config.get("crop_pct") or 0.875))
    return Preprocessing(size, resize, config["interpolation"], tuple(config["mean"]), tuple(config["std"]))


def torchvision_preprocessing(weights: Any) -> Preprocessing:
    own = weights.transforms()
    return Preprocessing(
        own.crop_size[0], own.resize_size[0], own.interpolation.value, tuple(own.mean), tuple(own.std)
    )


def timm_size_option(name: str, image_size: int | None) -> dict[str, Any]:
    """Transformers are built for one size; convolutional networks take no such option."""
    import timm

    config = timm.models.get_pretrained_cfg(name)
    return {"img_size": image_size} if image_size and config and config.fixed_input_size else {}


def _build(arch: str, state: State, image_size: int | None) -> tuple[nn.Module, Preprocessing]:
    """The architecture with its class layers as wide as the checkpoint's."""
    library, name = arch.split("/")
    model: Any
    if library == "timm":
        import timm

        try:
            model = timm.create_model(name, **timm_size_option(name, image_size))
        except RuntimeError as error:
            raise DetoxError(
                f"timm cannot build “{name}”: {error} Leave out the part after the dot."
            ) from error
        preprocessing = timm_preprocessing(timm.data.resolve_model_data_config(model))
        default_width = model.num_classes
    else:
        import torchvision

        options: dict[str, Any] = {}
        if name in ("inception_v3", "googlenet"):
            # transform_input is how torchvision builds the pretrained models that people fine-tune.
            auxiliary = any(key.lower().startswith("aux") for key in state)
            options = {"aux_logits": auxiliary, "transform_input": True, "init_weights": False}
        elif name.startswith("vit_") and image_size:
            options = {"image_size": image_size}
        model = torchvision.models.get_model(name, **options)
        preprocessing = torchvision_preprocessing(torchvision.models.get_model_weights(name).DEFAULT)
        default_width = 1000
    last = [path for path, module in model.named_modules() if isinstance(module, nn.Linear | nn.Conv2d)][-1]
    for path, module in list(model.named_modules()):
        saved = state.get(f"{path}.weight")
        if saved is None or saved.ndim < 2 or not isinstance(module, nn.Linear | nn.Conv2d):
            continue
        if len(module.weight) == default_width and (path == last or "aux" in path.lower()):
            _resize(module, len(saved))
    return model, preprocessing


def _resize(layer: nn.Linear | nn.Conv2d, width: int) -> None:
    layer.weight = nn.Parameter(layer.weight.new_empty(width, *layer.weight.shape[1:]))
    if layer.bias is not None:
        layer.bias = nn.Parameter(layer.bias.new_empty(width))
    setattr(layer, "out_features" if isinstance(layer, nn.Linear) else "out_channels", width)


def _mismatches(model: nn.Module, state: State) -> list[str]:
    expected = model.state_dict()
    problems = []
    for key, value in expected.items():
        if key not in state:
            # Checkpoints from before PyTorch 0.4.1 have no such counter, and it changes no result.
            if not key.endswith("num_batches_tracked"):
                problems.append(f"it has no “{key}”")
        elif state[key].shape != value.shape:
            problems.append(f"its “{key}” has shape {list(state[key].shape)}, not {list(value.shape)}")
    return problems + [f"it has an extra “{key}”" for key in state if key not in expected]


def _misfit(arch: str, state: State, image_size: int | None) -> list[str]:
    with torch.device("meta"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return _mismatches(_build(arch, state, image_size)[0], state)
        except (RuntimeError, NotImplementedError):
            pass  # A few architectures compute with real numbers while they are built.
        except AssertionError as error:
            return [f"it cannot take pictures of {image_size} pixels ({error})"]
    return _mismatches(_build(arch, state, image_size)[0], state)


def identify(state: State, arch: str | None, image_size: int | None) -> str:
    """The library-qualified architecture that the weights fit exactly."""
    if arch == DEMO_ARCH:
        return arch
    misfits = []
    for candidate in _spellings(arch) if arch else COMMON:
        if not (problems := _misfit(candidate, state, image_size)):
            return candidate
        misfits.append((len(problems), candidate, problems[0]))
    _, closest, problem = min(misfits)
    if arch:
        raise DetoxError(
            f"The checkpoint does not fit {closest}: {problem}. Name the architecture that it was "
            "trained with, or leave the architecture out to have it guessed."
        )
    raise DetoxError(
        f"The checkpoint fits none of the common architectures (closest is {closest}, but {problem}). "
        "Name its torchvision or timm architecture (--arch), or pass your own nn.Module from Python."
    )


def restore(arch: str, state: State, image_size: int | None) -> tuple[nn.Module, Preprocessing]:
    """An identified architecture holding exactly these weights, and its own preprocessing."""
    model: nn.Module
    if arch == DEMO_ARCH:
        from detox_core.models.demo_net import IMAGE_SIZE, MEAN, STD, DemoNet

        model, preprocessing = DemoNet(), Preprocessing(IMAGE_SIZE, mean=MEAN, std=STD)
    else:
        model, preprocessing = _build(arch, state, image_size)
    if problems := _mismatches(model, state):
        raise DetoxError(f"The checkpoint does not fit {arch}: {problems[0]}. Name its real architecture.")
    model.load_state_dict(state)
    return model, preprocessing
