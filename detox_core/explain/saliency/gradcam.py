"""Grad-CAM and its finer relative HiResCAM, through a corrected network."""

import math
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import nn

from detox_core.errors import DetoxError
from detox_core.models.corrected.module import Corrected
from detox_core.models.network.cuts import Cut
from detox_core.models.network.stages import Network

_FINE = 14 * 14  # positions
_layers: WeakKeyDictionary[Network, Cut | None] = WeakKeyDictionary()


def evidence(logits: torch.Tensor, positive: int) -> torch.Tensor:
    """The quantity that maps explain: the positive class's logit minus the mean of the others, (n,)."""
    return logits[:, positive] - (logits.sum(dim=1) - logits[:, positive]) / (logits.shape[1] - 1)


def _as_grid(cut: Cut, h: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Activations as (n, channels, height, width), and any class tokens that have no place in it."""
    if len(cut.shape) == 3:
        return h.movedim(cut.channel_axis, 1), h[:, :0]
    extra = cut.positions - math.prod(cut.grid)
    return h[:, extra:].unflatten(1, cut.grid).movedim(-1, 1), h[:, :extra]


class _FromGrid(nn.Module):
    """Captum hooks `marker`, which is private, so the shared network is never touched."""

    def __init__(self, cut: Cut, tail: nn.Module, positive: int) -> None:
        super().__init__()
        self.marker = nn.Identity()
        self.cut, self.tail, self.positive = cut, tail, positive

    def forward(self, grid: torch.Tensor, extra: torch.Tensor) -> torch.Tensor:
        h = self.marker(grid).movedim(1, self.cut.channel_axis if len(self.cut.shape) == 3 else -1)
        if len(self.cut.shape) == 2:
            h = torch.cat([extra, h.flatten(1, 2)], dim=1)
        return evidence(self.tail(h.contiguous()), self.positive)


def map_layer(network: Network) -> Cut:
    """The last layer whose positions affect the result. A transformer's last patches often do not."""
    if network not in _layers:
        spatial = (cut for cut in reversed(network.cuts) if cut.positions >= 4)
        _layers[network] = next((cut for cut in spatial if _positions_matter(network, cut)), None)
    if (cut := _layers[network]) is None:
        raise DetoxError("This map needs a layer that keeps the picture's layout, and this model has none.")
    return cut


def fine_layer(network: Network) -> Cut:
    """The last layer up to `map_layer` with a fine grid, or else with the finest there is."""
    earlier = network.cuts[: network.position(map_layer(network).name)]
    return max(reversed(earlier), key=lambda cut: min(cut.positions, _FINE))


def _positions_matter(network: Network, cut: Cut) -> bool:
    h = torch.rand(1, *cut.shape, generator=torch.Generator().manual_seed(0)).requires_grad_()
    with torch.enable_grad():
        (gradient,) = torch.autograd.grad(evidence(network.segment(cut.name, None)(h), 0).sum(), h)
    return bool(_as_grid(cut, gradient)[0].any())


def first_layer_needed(corrected: Corrected) -> str:
    """The layer whose activations `grad_cam` starts from."""
    network, layer = corrected.network, corrected.correction.layer
    return min(filter(None, (map_layer(network).name, layer)), key=network.position)


def grad_cam(corrected: Corrected, activations: torch.Tensor, positive: int) -> np.ndarray:
    """Signed maps (n, height, width) from the activations at `first_layer_needed`."""
    from captum.attr import LayerGradCam

    cut = map_layer(corrected.network)
    with torch.no_grad():
        grid, extra = _as_grid(cut, corrected.segment(first_layer_needed(corrected), cut.name)(activations))
    explained = _FromGrid(cut, corrected.segment(cut.name, None), positive)
    maps = LayerGradCam(explained, explained.marker).attribute(
        grid.detach().requires_grad_(), additional_forward_args=(extra,), relu_attributions=False
    )
    return maps[:, 0].detach().cpu().numpy()


def hires_cam(corrected: Corrected, pictures: torch.Tensor, positive: int) -> torch.Tensor:
    """Activation times gradient, summed over the channels at each place (Draelos and Carin, 2020)."""
    cut = fine_layer(corrected.network)
    with torch.no_grad():
        h = corrected.segment(None, cut.name)(corrected.network.prepare(pictures))
    with torch.enable_grad():
        logits = corrected.segment(cut.name, None)(h.requires_grad_().clone())
        (gradient,) = torch.autograd.grad(evidence(logits, positive).sum(), h)
    grid, slopes = _as_grid(cut, h.detach())[0], _as_grid(cut, gradient)[0]
    if len(cut.shape) == 2:
        # Layer norm ignores a token's length, so its product with its own gradient is nearly 0.
        grid = grid - grid.mean(dim=(2, 3), keepdim=True)
    return (grid * slopes).sum(dim=1)
