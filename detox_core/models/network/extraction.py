"""Parts of a network on the chosen device: its body, made fast for the pass, or any segment."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import fx, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from detox_core.base.device import chosen_device, inference, laid_out, on_device, using
from detox_core.errors import DetoxError
from detox_core.models.network.cuts import Cut, twin


@dataclass(frozen=True)
class Body:
    """All that comes before a network's head. It can be pickled, for a worker on another machine."""

    cuts: tuple[Cut, ...]
    stages: nn.ModuleList
    layout: torch.memory_format


class Extractor:
    """Takes batches on the CPU, and gives results there. The body's own modules are left as they are."""

    def __init__(self, body: Body, device: str | None = None) -> None:
        self.device, self._cuts, self._layout = chosen_device(device), body.cuts, body.layout
        with inference(self.device):
            stages = twin(body.stages)
            for graph in [part for part in stages.modules() if isinstance(part, fx.GraphModule)]:
                _fold_normalisation(graph)
            self.stages = on_device(stages, self.device)

    def pooled(self, pictures: torch.Tensor) -> np.ndarray:
        """Every cut's channel means side by side."""
        with inference(self.device):
            means = [cut.pool(h) for cut, h in self._passing(pictures)]
            values = torch.cat(means, dim=1).cpu().numpy()
        if not np.isfinite(values).all():
            raise DetoxError("The model overflows on these pictures. Check its weights and scaling.")
        return values

    def whole(self, pictures: torch.Tensor, cut: Cut) -> np.ndarray:
        with inference(self.device):
            return next(h for reached, h in self._passing(pictures) if reached == cut).cpu().numpy()

    def _passing(self, pictures: torch.Tensor) -> Iterator[tuple[Cut, torch.Tensor]]:
        h = laid_out(pictures.to(self.device), self._layout)
        for cut, stage in zip(self._cuts, self.stages, strict=True):
            h = stage(h)
            yield cut, h


def _fold_normalisation(stage: fx.GraphModule) -> None:
    """Merge each batch normalisation into the convolution that feeds only it: one pass less over a map."""
    for node in list(stage.graph.nodes):
        norm = _plain_module(stage, node)
        if type(norm) is not nn.BatchNorm2d or norm.running_var is None or len(node.args) != 1:
            continue
        source = node.args[0]
        convolution = _plain_module(stage, source)
        if type(convolution) is not nn.Conv2d or len(source.users) != 1:
            continue
        # Under a new name, since the same convolution may be called elsewhere without this normalisation.
        source.target = f"folded_{source.name}"
        stage.add_module(source.target, fuse_conv_bn_eval(convolution, norm))
        node.replace_all_uses_with(source)
        stage.graph.erase_node(node)
    stage.recompile()


def _plain_module(stage: fx.GraphModule, node: fx.Node) -> nn.Module | None:
    """The module that a node calls, unless hooks make it do more than its type says."""
    if node.op != "call_module":
        return None
    module = stage.get_submodule(str(node.target))
    return None if module._forward_hooks or module._forward_pre_hooks else module


class Placed:
    """Takes and gives tensors on the CPU, and gradients pass through. Take those within `using(device)`."""

    def __init__(self, segment: nn.Module, layout: torch.memory_format, device: str | None) -> None:
        self.device, self._layout, self._copies = chosen_device(device), layout, dict[int, Any]()
        self._segment = on_device(segment, self.device, self._copies)

    def __call__(self, h: torch.Tensor) -> torch.Tensor:
        with using(self.device):
            return self._segment(laid_out(h.to(self.device), self._layout)).cpu()

    def own(self, parameter: nn.Parameter) -> nn.Parameter:
        """What stands for one of the given segment's parameters here."""
        return self._copies.get(id(parameter), parameter)
