"""A private module that a loader has made ready to be cut and run."""

import copy
from dataclasses import dataclass
from typing import Any

from torch import Tensor, jit, nn

from detox_core.base.failures import blaming
from detox_core.errors import DetoxError, Notice
from detox_core.models.preprocessing import Preprocessing

# The attribute in which a copy remembers the original's keys and their dtypes, for a drop-in export.
GIVEN_KEYS = "_detox_given_keys"


@dataclass(frozen=True)
class LoadedModule:
    """A private module with its weights in place, and its own preprocessing, which a set-up may override.

    An export rebuilds it from `arch` and `config`; with no `arch`, the user must bring the module.
    `key` covers whatever decides its results besides its weights, such as its code.
    """

    module: nn.Module
    preprocessing: Preprocessing
    description: str
    arch: str | None = None
    config: dict[str, Any] | None = None
    key: str = ""
    notes: tuple[Notice, ...] = ()
    blank_head: bool = False  # If so, `load_model` fits it on the train split.
    outputs: tuple[int, ...] | None = None  # The output for each class, unless the set-up says.
    output: str | None = None  # Which part of what it returns holds the logits, unless the set-up says.
    own_code: bool = False  # If so, the library's name and the weights do not say all that it computes.
    guessed: tuple[str, ...] = ()  # See `Predictor.guessed`.


def private_copy(model: nn.Module) -> nn.Module:
    if not isinstance(model, nn.Module):
        raise DetoxError(f"The model is a {type(model).__name__}. Give a torch.nn.Module, then the loader.")
    if any(isinstance(part, jit.ScriptModule) for part in model.modules()):
        raise DetoxError("A TorchScript model cannot be cut into layers. Give the module it was made from.")
    if any(parameter.is_meta for parameter in model.parameters()):
        raise DetoxError("The model is on the meta device, so it has no weights. Load them first.")
    remedy = "Detox never changes the original. Build a fresh instance and load the state dict into it."
    with blaming("The model cannot be copied", remedy):
        copied = copy.deepcopy(_unwrapped(model))
    _unwrap_children(copied)
    copied.zero_grad()
    given = model.state_dict().items()
    setattr(copied, GIVEN_KEYS, {key: value.dtype for key, value in given if isinstance(value, Tensor)})
    return copied


def _unwrapped(module: nn.Module) -> nn.Module:
    """The module inside any DataParallel or torch.compile wrappers."""
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return _unwrapped(module.module)
    compiled = dict(module.named_children()).get("_orig_mod")
    return module if compiled is None else _unwrapped(compiled)


def _unwrap_children(module: nn.Module) -> None:
    for name, child in list(module.named_children()):
        if (inner := _unwrapped(child)) is not child:
            setattr(module, name, inner)
        _unwrap_children(inner)
