"""What kind of model a name means. Free of torch, so that forms and scores-only audits stay quick."""

from pathlib import Path
from typing import Literal

from detox_core.data.spec import DEMO

CHECKPOINT_SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".tar")
SUGGESTED_BACKBONE = "timm/resnet18.a1_in1k"
PRESET_BACKBONES = {
    "VGG16": "timm/vgg16.tv_in1k",
    "ResNet-50": "timm/resnet50.a1_in1k",
    "InceptionV3": "timm/inception_v3.tv_in1k",
    "ResNet-18": SUGGESTED_BACKBONE,
    "DINOv2": "facebook/dinov2-small",
}
ModelKind = Literal["demo", "checkpoint", "backbone"]


def model_kind(name: str) -> ModelKind:
    if name == DEMO:
        return "demo"
    path = Path(name).expanduser()
    looks_like_file = name.lower().endswith(CHECKPOINT_SUFFIXES) or path.is_absolute() or name[:1] == "."
    return "checkpoint" if looks_like_file or path.is_file() else "backbone"
