"""A network's cuts and head: all that an audit, or a correction at the head, needs of it. Free of torch."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detox_core.correction import Correction
from detox_core.errors import DetoxError
from detox_core.models.network.cuts import HEAD, Cut


class HeadValues(NamedTuple):
    """The head's weight and then its bias, by name, and what turns its outputs into class logits."""

    parameters: dict[str, np.ndarray]
    pick: np.ndarray  # (outputs, classes)


class Outline(ABC):
    input_shape: tuple[int, ...]
    cuts: Sequence[Cut]
    has_linear_head: bool

    @abstractmethod
    def head_values(self) -> HeadValues: ...

    @abstractmethod
    def class_head(self) -> tuple[np.ndarray, np.ndarray]:
        """Weight (classes, d) and bias (classes,) that give class logits from the head's input."""

    @property
    @abstractmethod
    def body_digest(self) -> str:
        """Identifies everything before the head, so that a new head reuses stored activations."""

    @property
    def digest(self) -> str:
        weight, bias = self.class_head()
        return hashlib.sha256(self.body_digest.encode() + weight.tobytes() + bias.tobytes()).hexdigest()

    @property
    def layers(self) -> tuple[str, ...]:
        return tuple(cut.name for cut in self.cuts)

    @property
    def default_layer(self) -> str:
        """The head's input; with no linear head, the last layer that is more than a map of the logits."""
        wider = [cut.name for cut in self.cuts if cut.channels > len(self.head_values().pick)]
        return HEAD if self.has_linear_head or not wider else wider[-1]

    def cut(self, layer: str) -> Cut:
        for cut in [*(cut for cut in self.cuts if cut.name == layer), *self.cuts]:
            if layer == cut.name or layer in cut.aliases:
                return cut
        remedy = "Correct {layer}. Choose from: {layers}."
        raise DetoxError(
            f"The model has no layer “{layer}” to cut at.", remedy, layers=", ".join(self.layers)
        )

    def position(self, layer: str | None) -> int:
        """How many stages lie before a layer's output; None is the picture."""
        return 0 if layer is None else self.cuts.index(self.cut(layer)) + 1

    def head_weights(self, weight: np.ndarray, bias: np.ndarray) -> dict[str, np.ndarray]:
        """The head's parameters that give these class logits. Outputs of other tasks stay as they are."""
        parameters, pick = self.head_values()
        used, changed = pick.any(axis=1), {}
        for (name, own), new in zip(parameters.items(), (weight, bias), strict=True):
            if used.sum() == 1:
                new = new - new[~pick.any(axis=0)]
            changed[name] = own.copy()
            changed[name][used] = (pick @ new)[used]
        return changed

    def corrected_head(self, correction: Correction, strength: float) -> tuple[np.ndarray, np.ndarray]:
        """As `class_head`, under a correction at the head."""
        parameters, pick = self.head_values()
        weight, bias = (
            pick.T @ (own + strength * (correction.weights.get(name, own).astype(np.float64) - own))
            for name, own in parameters.items()
        )
        if correction.edit is None:
            return weight, bias
        edited, shifted = correction.edit.fold(weight, bias)
        return weight + strength * (edited - weight), bias + strength * (shifted - bias)
