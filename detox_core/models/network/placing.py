"""Part of a network on the chosen device, for callers whose own tensors stay on the CPU."""

import copy
from typing import Any

import torch
from torch import nn

from detox_core.base.device import chosen_device, layout_on, using

_CPU = torch.device("cpu")


class Placed:
    """Takes and gives tensors on the CPU, and gradients pass through. Take those within `using(device)`."""

    def __init__(self, segment: nn.Module, layout: torch.memory_format, device: str | None) -> None:
        self.device, self._segment = chosen_device(device), segment
        self._layout, self._copies = layout_on(self.device, layout), dict[int, Any]()
        if self.device != _CPU:
            # Moving a module moves its tensors in place, and the network's are shared.
            with using(self.device):
                self._segment = copy.deepcopy(segment, self._copies).to(self.device)
                set_layout(self._segment, self._layout)

    def __call__(self, h: torch.Tensor) -> torch.Tensor:
        with using(self.device):
            h = h.to(self.device)
            return self._segment(h.contiguous(memory_format=self._layout) if h.ndim == 4 else h).cpu()

    def own(self, parameter: nn.Parameter) -> nn.Parameter:
        """What stands for one of the given segment's parameters here."""
        return self._copies.get(id(parameter), parameter)


def set_layout(model: nn.Module, layout: torch.memory_format) -> None:
    for module in model.modules():
        if isinstance(module, nn.Conv2d):
            module.weight.data = module.weight.data.contiguous(memory_format=layout)
