"""ResNet, ViT and DINOv2 weights in the transformers format, as their timm equivalents."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

from detox_core.models.formats.architectures import State, timm_size_option
from detox_core.models.preprocessing import Preprocessing
from detox_core.spec import Size

_RESNETS = {
    ("basic", 2, 2, 2, 2): "resnet18",
    ("basic", 3, 4, 6, 3): "resnet34",
    ("bottleneck", 3, 4, 6, 3): "resnet50",
    ("bottleneck", 3, 4, 23, 3): "resnet101",
    ("bottleneck", 3, 8, 36, 3): "resnet152",
}
# By width and number of attention heads; the latter cannot be checked against the weights.
_SIZES = {(192, 3): "tiny", (384, 6): "small", (768, 12): "base", (1024, 16): "large"}
_PARTS = {"convolution": "conv", "normalization": "bn"}
# Applied in order.
_RENAMES = (
    (r"^embedder\.embedder\.(\w+)", lambda m: f"{_PARTS[m[1]]}1"),
    (r"^encoder\.stages\.(\d+)\.layers", lambda m: f"layer{int(m[1]) + 1}"),
    (r"\.layer\.(\d)\.(convolution|normalization)", lambda m: f".{_PARTS[m[2]]}{int(m[1]) + 1}"),
    (r"shortcut\.convolution", "downsample.0"),
    (r"shortcut\.normalization", "downsample.1"),
    (r"^embeddings\.cls_token", "cls_token"),
    (r"^embeddings\.position_embeddings", "pos_embed"),
    (r"^embeddings\.patch_embeddings\.projection", "patch_embed.proj"),
    (r"^encoder\.layer", "blocks"),
    (r"attention\.attention", "attn"),
    (r"attention\.output\.dense", "attn.proj"),
    (r"intermediate\.dense", "mlp.fc1"),
    (r"output\.dense", "mlp.fc2"),
    (r"layernorm_before", "norm1"),
    (r"layernorm_after", "norm2"),
    (r"layer_scale(\d)\.lambda1", r"ls\1.gamma"),
    (r"^layernorm", "norm"),
)
_UNUSED = ("classifier.", "pooler.", "embeddings.mask_token")


def equivalent(config: Mapping[str, Any]) -> str | None:
    """The timm architecture that computes the same features, if there is one."""
    import timm

    kind, activation = config.get("model_type"), config.get("hidden_act")
    if kind == "resnet" and activation == "relu":
        if config.get("downsample_in_first_stage") or config.get("downsample_in_bottleneck"):
            return None
        return _RESNETS.get((config.get("layer_type", ""), *config.get("depths", ())))
    if kind in ("vit", "dinov2") and activation == "gelu" and not config.get("use_swiglu_ffn"):
        size = _SIZES.get((config.get("hidden_size", 0), config.get("num_attention_heads", 0)))
        name = f"vit_{size}_patch{config.get('patch_size')}_{'224' if kind == 'vit' else 'dinov2'}"
        return name if timm.is_model(name) else None
    return None


def preprocessing(config: Mapping[str, Any], usual: Size = 224) -> Preprocessing:
    """From an image processor's settings. One that does not resize expects pictures of the `usual` size."""
    given = config["size"]
    size, resize, crop = _size(given), None, "centre"
    if config.get("do_center_crop"):
        size, resize = _size(config["crop_size"]), size
        crop = "squash" if isinstance(given, dict) and given.get("height") else crop
    elif not config.get("do_resize", True):
        size = usual
    elif "crop_pct" in config and isinstance(size, int) and size < 384:  # From there on, it stops cropping.
        resize = int(size / config["crop_pct"])
    interpolation = Image.Resampling(config.get("resample", Image.Resampling.BILINEAR)).name.lower()
    normalises, rescales = config.get("do_normalize", "image_mean" in config), config.get("do_rescale", True)
    mean, std = (config["image_mean"], config["image_std"]) if normalises else (0, 1)
    factor = 255 * config.get("rescale_factor", 1 / 255) if rescales else 1
    mean, std = (tuple(np.atleast_1d(values) / round(factor, 12)) for values in (mean, std))
    bgr = bool(config.get("do_flip_channel_order"))
    return Preprocessing(size, resize, interpolation, mean, std, crop, rescale=rescales, bgr=bgr)


def _size(size: Any) -> Size:
    if not isinstance(size, dict):
        return size
    return size.get("shortest_edge") or (size["height"], size.get("width") or size["height"])


def convert(arch: str, state: State, n_classes: int, image_size: Size) -> nn.Module:
    """The timm model holding exactly these weights, with a blank head."""
    import timm

    model: Any = timm.create_model(arch, num_classes=n_classes, **timm_size_option(arch, image_size))
    weights = _renamed(state)
    if "pos_embed" in weights:
        weights["pos_embed"] = _resized(weights["pos_embed"], model.patch_embed.grid_size)
    head = model.get_classifier().state_dict(prefix=f"{model.pretrained_cfg['classifier']}.")
    model.load_state_dict(weights | head)
    return model


def _renamed(state: State) -> dict[str, torch.Tensor]:
    weights = {}
    for saved, value in state.items():
        key = re.sub(r"^(resnet|vit|dinov2)\.", "", saved)
        if not key.startswith(_UNUSED):
            for pattern, replacement in _RENAMES:
                key = re.sub(pattern, replacement, key)
            weights[key] = value
    for key in [key for key in weights if ".query." in key]:
        parts = [weights.pop(key.replace("query", part)) for part in ("query", "key", "value")]
        weights[key.replace("query", "qkv")] = torch.cat(parts)
    return weights


def _resized(places: torch.Tensor, grid: tuple[int, int]) -> torch.Tensor:
    """Position embeddings for another grid. Unlike timm's own, and like transformers', with no smoothing."""
    side = math.isqrt(places.shape[1])
    square = places[:, 1:].float().unflatten(1, (side, side)).movedim(-1, 1)
    square = nn.functional.interpolate(square, grid, mode="bicubic")
    return torch.cat([places[:, :1], square.flatten(2).mT], dim=1)
