"""Whether a user's module can be keyed for the lasting cache with no sight of its source."""

import hashlib

import torch
from torch import fx, nn

from detox_core.models.network.stages import Network

_LIBRARIES = ("torch", "torchvision", "timm", "_operator", "builtins", "math")
_OF_EVERY_MODULE = vars(nn.Module()).keys()


def traced_key(network: Network) -> str | None:
    """A digest of all that the traced body computes with. None if any of the user's code would still run."""
    digest = hashlib.sha256()
    for name, part in network.body.stages.named_modules():
        if part._forward_hooks or part._forward_pre_hooks:
            return None
        values: dict[str, object] = {**part._parameters, **part._buffers}
        if isinstance(part, fx.GraphModule):
            called = [node.target for node in part.graph.nodes if node.op == "call_function"]
            if not all(_is_library(function) for function in called):
                return None
        elif _is_library(type(part)) or type(part).__module__ == Network.__module__:
            values |= {key: value for key, value in vars(part).items() if key not in _OF_EVERY_MODULE}
        else:
            return None
        for key, value in values.items():
            if callable(value) and not _is_library(value):
                return None
            digest.update(f"{name} {key} {getattr(value, '__qualname__', '')}".encode())
            if isinstance(value, torch.Tensor):
                digest.update(value.contiguous().numpy().tobytes())
            elif not callable(value):
                digest.update(repr(value).encode())
    return digest.hexdigest()


def _is_library(value: object) -> bool:
    return str(getattr(value, "__module__", "")).partition(".")[0] in _LIBRARIES
