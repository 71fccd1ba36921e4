"""A module that a loader has made ready to be cut and run."""

from dataclasses import dataclass
from typing import Any

from torch import nn

from detox_core.errors import Notice
from detox_core.models.preprocessing import Preprocessing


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
