"""Read a checkpoint's weights without running any code from it."""

import argparse
import pickle
import re
import threading
import zipfile
from collections.abc import Mapping
from pathlib import Path, PosixPath, PurePosixPath
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file

from detox_core.base import jobs
from detox_core.base.errors import DetoxError

_WRAPPERS = ("state_dict", "model_state_dict", "model", "net", "weights")
_PREFIXES = ("module.", "model.", "net.")
_RE_EXPORT = (
    "In the environment that made it, load the model and run "
    "torch.save(model.state_dict(), 'weights.pt'), then choose that file."
)
_NUMPY_SCALAR = np.float64(0).__reduce__()[0]
# Plain values that training scripts save beside the weights.
_HARMLESS: list[Any] = [
    argparse.Namespace,
    (PurePosixPath, f"{PosixPath.__module__}.PosixPath"),
    _NUMPY_SCALAR,
    (_NUMPY_SCALAR, "numpy.core.multiarray.scalar"),
    np.dtype,
    *(type(np.dtype(kind)) for kind in ("f4", "f8", "i4", "i8")),
]
_reading = threading.Lock()


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    """The state dict, unwrapped, without wrapper prefixes, in single precision."""
    if not path.is_file():
        raise DetoxError(f"There is no checkpoint at {path}. Check the path.")
    weights = _unwrap(_read(path), path)
    weights = {name.replace("_orig_mod.", ""): value for name, value in weights.items()}
    while prefix := next((p for p in _PREFIXES if all(name.startswith(p) for name in weights)), None):
        weights = {name.removeprefix(prefix): value for name, value in weights.items()}
    return {name: value.float() if value.is_floating_point() else value for name, value in weights.items()}


def _read(path: Path) -> Any:
    try:
        if path.suffix.lower() == ".safetensors":
            return load_file(path)
        if _is_torchscript(path):
            raise DetoxError(f"{path.name} is a TorchScript program, not weights. {_RE_EXPORT}")
        # torch keeps one list of safe values for the process, and takes out whatever it was given here.
        with jobs.holding(_reading), jobs.hushing():
            allowed = torch.serialization.get_safe_globals()
            with torch.serialization.safe_globals([value for value in _HARMLESS if value not in allowed]):
                return torch.load(path, map_location="cpu", weights_only=True)
    except DetoxError:
        raise
    except Exception as error:  # A damaged file can fail anywhere in the unpickler.
        found = re.search(r"GLOBAL (\S+)", str(error)) if isinstance(error, pickle.UnpicklingError) else None
        if found:
            raise DetoxError(
                f"{path.name} holds a pickled object ({found[1]}), and loading one could run any code. "
                + _RE_EXPORT
            ) from error
        raise DetoxError(
            f"{path.name} is not a readable checkpoint: it is damaged or of another kind. "
            "Copy it again, or choose a .pt, .pth, .ckpt or .safetensors file of weights."
        ) from error


def _is_torchscript(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith("/constants.pkl") for name in archive.namelist())


def _unwrap(content: Any, path: Path) -> dict[str, torch.Tensor]:
    if isinstance(content, Mapping) and content:
        if all(isinstance(name, str) and isinstance(value, torch.Tensor) for name, value in content.items()):
            return dict(content)
        for wrapper in _WRAPPERS:
            if isinstance(content.get(wrapper), Mapping):
                return _unwrap(content[wrapper], path)
    raise DetoxError(f"{path.name} holds no state dict of weights. {_RE_EXPORT}")
