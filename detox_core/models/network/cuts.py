"""A network's outline: the places where one tensor carries everything, and its head. Free of torch."""

from __future__ import annotations

import copy
import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, groupby
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from detox_core.correction import Correction
from detox_core.errors import DetoxError

if TYPE_CHECKING:
    import torch
    from torch import nn

HEAD = "head"
_ENOUGH_CUTS = 4
_MOST_EXTRA_TOKENS = 8
AnyModule = TypeVar("AnyModule", bound="nn.Module")


@dataclass(frozen=True)
class Cut:
    """A layer's output. `shape` is per picture: (C, H, W), (H, W, C), (tokens, C) or (C,).

    `axis` and `token_grid` are set where they were measured to be other than the shape suggests.
    """

    name: str
    shape: tuple[int, ...]
    aliases: tuple[str, ...] = ()
    axis: int | None = field(default=None, repr=False)
    token_grid: tuple[int, int] | None = field(default=None, repr=False)

    @property
    def grid(self) -> tuple[int, int]:
        """The rows and columns of a transformer's patches, which follow its class and register tokens."""
        return self.token_grid or (math.isqrt(self.positions),) * 2

    @property
    def channel_axis(self) -> int:
        if self.axis is not None:
            return self.axis
        channels_last = len(self.shape) != 3 or self.shape[0] == self.shape[1] != self.shape[2]
        return len(self.shape) if channels_last else 1

    @property
    def channels(self) -> int:
        return self.shape[self.channel_axis - 1]

    @property
    def positions(self) -> int:
        return math.prod(self.shape) // self.channels

    def pool(self, activations: torch.Tensor) -> torch.Tensor:
        """Channel means, (n, channels)."""
        axes = [axis for axis in range(1, activations.ndim) if axis != self.channel_axis]
        return activations.mean(axes) if axes else activations


@dataclass(frozen=True)
class Candidate:
    """A possible cut. `names` are the modules that end there; `depth` counts weight matrices before it."""

    names: tuple[str, ...]
    shape: tuple[int, ...]
    depth: int


def choose(candidates: Sequence[Candidate]) -> dict[int, Cut]:
    """The cuts to offer, by candidate index. The last candidate is the head's input.

    Between two weight matrices only the last place is kept, so a cut follows its normalisation and
    activation; a map is preferred to its pooled or flattened copy. The coarsest level of the module tree that
    gives enough cuts wins.
    """
    last = len(candidates) - 1
    cuts: dict[int, Cut] = {}
    head_aliases = ["pooled"]
    for _, group in groupby(range(last + 1), key=lambda index: candidates[index].depth):
        run = list(group)
        maps = [index for index in run if Cut("", candidates[index].shape).positions > 1]
        kept = maps or run
        if last in run:
            head_aliases += [name for index in run if index not in maps for name in candidates[index].names]
        names = [name for index in kept for name in candidates[index].names]
        if names and last not in kept and candidates[kept[-1]].depth > 0:
            name = min(reversed(names), key=lambda name: name.count("."))
            cuts[kept[-1]] = Cut(name, candidates[kept[-1]].shape, tuple(names))
    for level in range(8):
        coarse = {index: cut for index, cut in cuts.items() if cut.name.count(".") <= level}
        if len(coarse) >= min(_ENOUGH_CUTS, len(cuts)):
            break
    return _unique_names(coarse) | {last: Cut(HEAD, candidates[last].shape, tuple(head_aliases))}


def _unique_names(cuts: dict[int, Cut]) -> dict[int, Cut]:
    """Number the repeats of a module that is called several times."""
    seen = [HEAD]
    unique = {}
    for index, cut in cuts.items():
        repeats = seen.count(cut.name)
        seen.append(cut.name)
        unique[index] = Cut(f"{cut.name}#{repeats + 1}", cut.shape) if repeats else cut
    return unique


def measured(cut: Cut, flat: torch.Tensor, picture: tuple[int, ...]) -> Cut:
    """The cut with its true layout, from its activations `flat` on pictures of one colour each.

    On those, neighbouring places are alike and neighbouring channels are not.
    """
    if len(picture) != 3 or cut.positions == 1:
        return cut
    height, width = picture[1:]
    if len(cut.shape) == 2 and height != width:
        grids = ((height // patch, width // patch) for patch in range(1, min(height, width) + 1))
        fitting = (grid for grid in grids if 0 <= cut.positions - math.prod(grid) <= _MOST_EXTRA_TOKENS)
        return replace(cut, token_grid=next(fitting, None))
    if len(cut.shape) != 3:
        return cut
    first, middle, last = cut.shape
    along = [float(flat.diff(dim=axis).abs().mean().nan_to_num()) for axis in (1, 3)]
    if middle > 4 and min(first, last) > 4 and max(along) > 2 * min(along):
        axis = 1 if along[0] > along[1] else 3
    else:  # Borders rule so small a map. Its two sides keep to the picture's proportions.
        off = [abs(math.log(ratio * width / height)) for ratio in (middle / last, first / middle)]
        axis = 1 if off[0] <= off[1] else 3
    return cut if axis == cut.channel_axis else replace(cut, axis=axis)


def has_matrix(module: nn.Module) -> bool:
    return any(parameter.ndim > 1 for parameter in module.parameters(recurse=False))


def twin(module: AnyModule, replaced: Mapping[int, torch.Tensor] | None = None) -> AnyModule:
    """A copy of the structure that shares every tensor, except those `replaced` (by `id`)."""
    shared = {id(tensor): tensor for tensor in chain(module.parameters(), module.buffers())}
    return copy.deepcopy(module, shared | dict(replaced or {}))


class HeadValues(NamedTuple):
    """The head's weight and then its bias, by name, and what turns its outputs into class logits."""

    parameters: dict[str, np.ndarray]
    pick: np.ndarray  # (outputs, classes)


class Outline(ABC):
    """All that an audit, or a correction at the head, needs of a network."""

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
