"""What kind of model a name means, and which options apply to it. Free of torch, so that forms stay quick."""

import os
import zipfile
from pathlib import Path
from typing import Any, Literal

from detox_core.errors import DetoxError
from detox_core.spec import DEMO, Spec

CHECKPOINT_SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".tar", ".pt2", ".onnx")
SUGGESTED_BACKBONE = "timm/resnet18.a1_in1k"
PRESET_BACKBONES = {
    "VGG16": "timm/vgg16.tv_in1k",
    "ResNet-50": "timm/resnet50.a1_in1k",
    "InceptionV3": "timm/inception_v3.tv_in1k",
    "ResNet-18": SUGGESTED_BACKBONE,
    "DINOv2": "facebook/dinov2-small",
}
# Formats that people will try, and that Detox reads only once they are exported to ONNX.
FOREIGN_SUFFIXES = {
    **dict.fromkeys((".h5", ".hdf5", ".keras"), "Keras"),
    ".pb": "TensorFlow",
    ".tflite": "TensorFlow Lite",
    ".caffemodel": "Caffe",
    ".pdparams": "Paddle",
}
ModelKind = Literal["demo", "checkpoint", "backbone"]
PROGRAMS = {
    "pt2": "a torch.export program",
    "torchscript": "a TorchScript program",
    "onnx": "an ONNX program",
}
# A file that gives a zip archive's format away.
_TELLTALES = {
    "archive_format": "pt2",
    "serialized_exported_program.json": "pt2",
    "constants.pkl": "torchscript",
    "detox.json": "export",
}


def model_format(name: str) -> str | None:
    """A local model that is not plain weights is "published" (with a config.json), "export" or a program."""
    path = Path(os.path.expanduser(name))  # noqa: PTH111
    if (suffix := path.suffix.lower()[1:]) in ("pt2", "onnx"):
        return suffix
    for telltale, kind in (("detox.json", "export"), ("config.json", "published")):
        if name != DEMO and os.path.isfile(path / telltale):  # noqa: PTH113
            return kind
    try:
        with zipfile.ZipFile(path) as archive:
            inside = {member.rpartition("/")[2] for member in archive.namelist()}
    except (OSError, ValueError, zipfile.BadZipFile):
        return None
    return next((kind for telltale, kind in _TELLTALES.items() if telltale in inside), None)


def model_kind(name: str) -> ModelKind:
    """Anything on this machine is a "checkpoint", and anything on the hub a "backbone"."""
    if name == DEMO:
        return "demo"
    path = Path(name).expanduser()
    looks_like_file = (
        name.lower().endswith((*CHECKPOINT_SUFFIXES, *FOREIGN_SUFFIXES))
        or path.is_absolute()
        or name[:1] == "."
    )
    return (
        "checkpoint"
        if looks_like_file or path.is_file() or model_format(name) or (path / "saved_model.pb").is_file()
        else "backbone"
    )


def is_published(name: str | None) -> bool:
    """Whether it is on the hub, or in a folder such as the hub would give."""
    return name is not None and (model_kind(name) == "backbone" or model_format(name) == "published")


def assuming(spec: Spec, name: str) -> dict[str, Any]:
    """The settings of a choice that adds one assumption."""
    return {"assume": (*(spec.assume or ()), name)}


def refuse_options(spec: Spec, cause: str, *names: str) -> None:
    """An option that cannot apply is never ignored."""
    if given := [f"{{{name}}}" for name in names if getattr(spec, name) is not None]:
        raise DetoxError(f"{cause}.", f"Leave {' and '.join(given)} out.", code="option-does-not-apply")


def regression(cause: str, otherwise: str = "") -> DetoxError:
    return DetoxError(
        f"{cause}, and Detox does not audit regression.",
        "Write its outputs into the table, bin them at the same edges as the target's {bins}, and give that "
        "column as {scores}." + otherwise,
        code="regression",
    )
