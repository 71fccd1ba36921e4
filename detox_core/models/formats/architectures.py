"""Build torchvision and timm architectures, and fill them strictly with a checkpoint's weights."""

import contextlib
import inspect
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from detox_core.base import jobs
from detox_core.errors import DetoxError
from detox_core.models.formats import refitting
from detox_core.models.formats.checkpoints import State, is_bookkeeping, plain_name
from detox_core.models.formats.demo_net import PREPROCESSING, DemoNet
from detox_core.models.preprocessing import Preprocessing
from detox_core.spec import Size, Spec

DEMO_ARCH = "demo"


# Tried in order when no architecture is named, each family only if the checkpoint has its telltale key.
_FAMILIES = {
    "layer1.0.conv1.weight": [
        *(f"torchvision/resnet{depth}" for depth in (18, 50, 34, 101, 152)),
        *(f"torchvision/{name}" for name in ("resnext50_32x4d", "wide_resnet50_2")),
    ],
    "features.0.weight": [
        *(f"torchvision/vgg{depth}{norm}" for depth in (16, 19, 11, 13) for norm in ("", "_bn")),
        "torchvision/alexnet",
    ],
    "pre_logits.fc1.weight": [f"timm/vgg{depth}{norm}" for depth in (16, 19, 11, 13) for norm in ("", "_bn")],
    "features.conv0.weight": [f"torchvision/densenet{depth}" for depth in (121, 161, 169, 201)],
    "Conv2d_1a_3x3.conv.weight": ["torchvision/inception_v3"],
    "features.1.0.block.0.0.weight": [
        f"torchvision/efficientnet_{size}" for size in ("b0", "b1", "b2", "b3", "b4", "v2_s")
    ],
    "features.1.conv.0.0.weight": ["torchvision/mobilenet_v2"],
    "features.1.block.0.0.weight": ["torchvision/mobilenet_v3_small", "torchvision/mobilenet_v3_large"],
    "conv_stem.weight": [*(f"timm/efficientnet_b{size}" for size in range(5)), "timm/mobilenetv3_large_100"],
    "features.1.0.layer_scale": ["torchvision/convnext_tiny"],
    "stages.0.blocks.0.gamma": ["timm/convnext_tiny"],
    "class_token": ["torchvision/vit_b_16", "torchvision/vit_b_32"],
    "cls_token": [
        *(f"timm/vit_{size}_patch16_224" for size in ("tiny", "small", "base")),
        *(f"timm/vit_{size}_patch14_dinov2" for size in ("small", "base")),
    ],
}
# Each has a twin, ported from TensorFlow, with the same keys and shapes but another padding.
_WITH_TWIN = ("timm/efficientnet", "timm/mobilenetv3")


def twin_of(guessed: str) -> str | None:
    """Another architecture that the same weights fit, and that computes something else with them."""
    return guessed.replace("timm/", "timm/tf_") if guessed.startswith(_WITH_TWIN) else None


def _spellings(arch: str) -> list[str]:
    """The library-qualified names that a name can mean. torchvision comes first where both have it."""
    if arch == DEMO_ARCH:
        return [arch]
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
            f"Neither torchvision nor timm has an architecture called “{arch}”.",
            "Set {arch} to a name such as resnet18, vgg16 or timm/vit_base_patch16_224.",
        )
    return found


def timm_preprocessing(config: Mapping[str, Any]) -> Preprocessing:
    (channels, height, width), share = config["input_size"], config.get("crop_pct") or 0.875
    crop = config["crop_mode"] if config.get("crop_mode") in ("squash", "border") else "centre"
    whole = crop == "squash" and share == 1
    return Preprocessing(
        (height, width),
        None if whole else (int(height / share), int(width / share)),
        config["interpolation"],
        tuple(config["mean"]),
        tuple(config["std"]),
        crop="centre" if whole else crop,
        grey=channels == 1,
    )


def torchvision_preprocessing(weights: Any) -> Preprocessing:
    own = weights.transforms()
    return Preprocessing(
        own.crop_size[0], own.resize_size[0], own.interpolation.value, tuple(own.mean), tuple(own.std)
    )


def timm_size_option(name: str, image_size: Size | None) -> dict[str, Any]:
    """Transformers are built for one size; convolutional networks take no such option."""
    import timm

    config = timm.models.get_pretrained_cfg(name)
    return {"img_size": image_size} if image_size and config and config.fixed_input_size else {}


def timm_options(config: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that a model was built with. One of timm's own would name a file for it to unpickle."""
    import timm

    options = dict(config.get("model_args") or {})
    if loading := options.keys() & inspect.signature(timm.create_model).parameters:
        cause = f"The model's configuration sets {', '.join(sorted(loading))}, which could run code."
        raise DetoxError(cause, "Remove that from its model_args.")
    return options


def _trained_size(name: str, state: State) -> int | None:
    """The picture size that a vision transformer's position embedding was made for."""
    places = state.get("pos_embed", state.get("encoder.pos_embedding"))
    patch = state.get("patch_embed.proj.weight", state.get("conv_proj.weight"))
    if not name.startswith(("vit_", "deit")) or places is None or patch is None:
        return None
    return math.isqrt(places.shape[1]) * patch.shape[-1] if (places.ndim, patch.ndim) == (3, 4) else None


def _build(arch: str, state: State, image_size: Size | None) -> tuple[nn.Module, Preprocessing]:
    """The architecture with its class layers as wide as the checkpoint's."""
    if arch == DEMO_ARCH:
        return DemoNet(), PREPROCESSING
    library, name = arch.split("/")
    image_size = image_size or _trained_size(name, state)
    model: Any
    if library == "timm":
        import timm

        try:
            model = timm.create_model(
                name, num_classes=refitting.STANDARD_CLASSES, **timm_size_option(name, image_size)
            )
        except RuntimeError as error:
            raise DetoxError(
                f"timm cannot build “{name}”: {error}", "In {arch}, leave out the part after the dot."
            ) from error
        preprocessing = timm_preprocessing(timm.data.resolve_model_data_config(model))
    else:
        import torchvision

        options: dict[str, Any] = {}
        if name in ("inception_v3", "googlenet"):
            # transform_input is how torchvision builds the pretrained models that people fine-tune.
            auxiliary = any(key.lower().startswith("aux") for key in state)
            options = {"aux_logits": auxiliary, "transform_input": True, "init_weights": False}
        elif name.startswith("vit_") and image_size:
            assert isinstance(image_size, int), "it takes only squares"
            options = {"image_size": image_size}
        model = torchvision.models.get_model(name, **options)
        preprocessing = torchvision_preprocessing(torchvision.models.get_model_weights(name).DEFAULT)
    if image_size and image_size != preprocessing.size:
        preprocessing = preprocessing.whole_picture(image_size)
    if refitting.make_grey(model, state):
        preprocessing = replace(preprocessing, grey=True)
        if hasattr(model, "transform_input"):
            model.transform_input = False
    refitting.refit_heads(model, state)
    return model, preprocessing


def tensors(model: nn.Module) -> State:
    """Its state dict, which may also hold other things."""
    return {key: value for key, value in model.state_dict().items() if torch.is_tensor(value)}


def mismatches(model: nn.Module, state: State) -> list[str]:
    expected = {plain_name(key): value for key, value in tensors(model).items()}
    problems = []
    for key, value in expected.items():
        if key not in state:
            # Checkpoints from before PyTorch 0.4.1 have no such counter, and it changes no result.
            if not key.endswith("num_batches_tracked"):
                problems.append(f"it has no “{key}”")
        elif not nn.parameter.is_lazy(value) and state[key].shape != value.shape:
            problems.append(f"its “{key}” has shape {list(state[key].shape)}, not {list(value.shape)}")
    return problems + [
        f"it has an extra “{key}”" for key in state if key not in expected and not is_bookkeeping(key)
    ]


def _blank(arch: str, state: State, image_size: Size | None) -> nn.Module:
    """As `_build`, where only its shapes are of use."""
    with jobs.hushing():
        # A few architectures compute with real numbers while they are built.
        with contextlib.suppress(RuntimeError, DetoxError), torch.device("meta"):
            return _build(arch, state, image_size)[0]
        return _build(arch, state, image_size)[0]


def _misfit(arch: str, state: State, image_size: Size | None) -> list[str]:
    try:
        return mismatches(_blank(arch, state, image_size), state)
    except AssertionError as error:
        return [f"it cannot take pictures of {image_size} pixels ({error})"]


def anchors(arch: str | None) -> list[str]:
    """Names of which the architecture's weights hold at least one."""
    if arch is None:
        return list(_FAMILIES)
    return [next(iter(model.state_dict())) for model in blanks(arch)]


def blanks(arch: str) -> list[nn.Module]:
    """Each architecture that the name can mean, as its library builds it. Only its shapes are of use."""
    return [_blank(name, {}, None) for name in _spellings(arch)]


def knows_size(arch: str, state: State) -> bool:
    """Whether the weights themselves fix the size of the pictures."""
    library, _, name = arch.rpartition("/")
    if arch == DEMO_ARCH or _trained_size(name, state):
        return True
    return library == "timm" and bool(timm_size_option(name, 1))


def identify(state: State, arch: str | None, image_size: Size | None) -> str:
    """The library-qualified architecture that the weights fit exactly."""
    misfits = []
    likely = [name for key, family in _FAMILIES.items() if key in state for name in family]
    for candidate in _spellings(arch) if arch else likely:
        if not (problems := _misfit(candidate, state, image_size)):
            return candidate
        misfits.append((len(problems), candidate, problems[0]))
    if arch:
        _, closest, problem = min(misfits)
        raise DetoxError(
            f"The checkpoint does not fit {closest}: {problem}.",
            "If it is another architecture, correct {arch} or leave it out. If you changed "
            "this one, give your own class there, as FILE.py:NAME.",
        )
    hint = " (closest is {1}, but {2})".format(*min(misfits)) if misfits else ""
    raise DetoxError(
        f"The checkpoint fits none of the common architectures{hint}.",
        "Set {arch} to its name in torchvision or timm, or to your own class, as FILE.py:NAME.",
    )


def restore(arch: str, state: State, image_size: Size | None) -> tuple[nn.Module, Preprocessing]:
    """An identified architecture holding exactly these weights, and its own preprocessing."""
    if arch.startswith(("torchvision/resnet", "torchvision/vgg", "torchvision/vit")):
        # Skips the random start, seconds for a large model, where the weights will replace all of it.
        with torch.device("meta"):
            model, preprocessing = _build(arch, state, image_size)
        model.to_empty(device="cpu")
    else:
        model, preprocessing = _build(arch, state, image_size)
    if problems := mismatches(model, state):
        raise DetoxError(f"The checkpoint does not fit {arch}: {problems[0]}.", "Correct {arch}.")
    return filled(model, state), preprocessing


def rebuild(description: Mapping[str, Any], state: State) -> nn.Module:
    """The module of an export."""
    arch, size = description["architecture"], Spec(image_size=description["image_size"]).image_size
    if not arch.startswith("timm/") or not (options := timm_options(description.get("config", {}))):
        return restore(arch, state, size)[0]
    import timm

    name = _spellings(arch)[0].removeprefix("timm/")
    options |= timm_size_option(name, tuple(description["input_shape"][1:]))
    options["num_classes"] = refitting.STANDARD_CLASSES
    model = timm.create_model(name, **options)
    refitting.refit_heads(model, state)
    model.load_state_dict(state)
    return model


def filled(model: nn.Module, state: State) -> nn.Module:
    """With weights that have no `mismatches`."""
    own = model.state_dict()  # It also carries the versions of its layers.
    for key in tensors(model):
        own[key] = state.get(plain_name(key), torch.tensor(0))
    model.load_state_dict(own)
    return model
