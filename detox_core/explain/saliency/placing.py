"""Maps drawn on the study's device."""

import logging
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from detox_core.base.device import chosen_device, on_device, using
from detox_core.errors import DetoxError
from detox_core.models.closed import ClosedModel
from detox_core.models.corrected import Corrected

Explainable = Corrected | ClosedModel


class Placed(Corrected):
    """Its segments are copies on `device`, so the shared network stays where it is."""

    def __init__(self, corrected: Corrected, device: torch.device) -> None:
        super().__init__(corrected.network, corrected.correction, corrected.strength)
        self.device = device
        self._segments: dict[tuple[str | None, str | None], nn.Sequential] = {}

    def segment(self, start: str | None, stop: str | None) -> nn.Sequential:
        if (start, stop) not in self._segments:
            self._segments[start, stop] = on_device(super().segment(start, stop), self.device)
        return self._segments[start, stop]


def placed(model: Explainable, device: str | None) -> Explainable:
    """A closed program runs on the CPU, whatever the device."""
    if isinstance(model, Corrected) and (chosen := chosen_device(device)).type != "cpu":
        return Placed(model, chosen)
    return model


def where_placed(
    model: Explainable, pictures: torch.Tensor, maps: Callable[[Any, torch.Tensor], torch.Tensor]
) -> torch.Tensor:
    """A GPU may run a model and yet lack the memory or a kernel for its gradients. Then the CPU draws."""
    if isinstance(model, Placed):
        try:
            with using(model.device):
                return maps(model, pictures.to(model.device, copy=True)).cpu()
        except (DetoxError, TypeError) as error:  # MPS refuses float64 with a TypeError.
            logging.getLogger("detox").debug("Maps fall back to the CPU", exc_info=error)
            model = Corrected(model.network, model.correction, model.strength)
    return maps(model, pictures.clone())
