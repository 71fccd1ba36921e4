"""Class activation maps and Grad-CAM, through a corrected network."""

import math
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import nn
from torch.nn.functional import pad

from detox_core.errors import DetoxError
from detox_core.models.corrected.module import Corrected
from detox_core.models.network.cuts import Cut
from detox_core.models.network.stages import Network

About = int | tuple[int, int]  # A class against the mean of the others, or against one other.
_FINE = 7  # places along a side
_layers: WeakKeyDictionary[Network, Cut | None] = WeakKeyDictionary()


def evidence(logits: torch.Tensor, about: About) -> torch.Tensor:
    """The quantity that maps explain: how far a class's logit is ahead, (n,)."""
    if isinstance(about, tuple):
        return logits[:, about[0]] - logits[:, about[1]]
    return logits[:, about] - (logits.sum(dim=1) - logits[:, about]) / (logits.shape[1] - 1)


def _as_grid(cut: Cut, h: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Activations as (n, channels, height, width), and any class tokens that have no place in it."""
    if len(cut.shape) == 3:
        return h.movedim(cut.channel_axis, 1), h[:, :0]
    extra = cut.positions - math.prod(cut.grid)
    return h[:, extra:].unflatten(1, cut.grid).movedim(-1, 1), h[:, :extra]


class _FromGrid(nn.Module):
    """Captum hooks `marker`, which is private, so the shared network is never touched."""

    def __init__(self, cut: Cut, tail: nn.Module, about: About) -> None:
        super().__init__()
        self.marker = nn.Identity()
        self.cut, self.tail, self.about = cut, tail, about

    def forward(self, grid: torch.Tensor, extra: torch.Tensor) -> torch.Tensor:
        h = self.marker(grid).movedim(1, self.cut.channel_axis if len(self.cut.shape) == 3 else -1)
        if len(self.cut.shape) == 2:
            h = torch.cat([extra, h.flatten(1, 2)], dim=1)
        return evidence(self.tail(h.contiguous()), self.about)


def map_layer(network: Network) -> Cut:
    """The last layer whose positions affect the result. A transformer's last patches often do not."""
    if network not in _layers:
        spatial = (cut for cut in reversed(network.cuts) if cut.positions >= 4)
        _layers[network] = next((cut for cut in spatial if _positions_matter(network, cut)), None)
    if (cut := _layers[network]) is None:
        raise DetoxError("This map needs a layer that keeps the picture's layout, and this model has none.")
    return cut


def _positions_matter(network: Network, cut: Cut) -> bool:
    h = torch.rand(1, *cut.shape, generator=torch.Generator().manual_seed(0)).requires_grad_()
    with torch.enable_grad():
        (gradient,) = torch.autograd.grad(evidence(network.segment(cut.name, None)(h), 0).sum(), h)
    return bool(_as_grid(cut, gradient)[0].any())


def first_layer_needed(corrected: Corrected) -> str:
    """The layer whose activations `grad_cam` starts from."""
    network, layer = corrected.network, corrected.correction.layer
    return min(filter(None, (map_layer(network).name, layer)), key=network.position)


def grad_cam(corrected: Corrected, activations: torch.Tensor, about: About) -> np.ndarray:
    """Signed maps (n, height, width) from the activations at `first_layer_needed`."""
    from captum.attr import LayerGradCam

    cut = map_layer(corrected.network)
    with torch.no_grad():
        grid, extra = _as_grid(cut, corrected.segment(first_layer_needed(corrected), cut.name)(activations))
    explained = _FromGrid(cut, corrected.segment(cut.name, None), about)
    maps = LayerGradCam(explained, explained.marker).attribute(
        grid.detach().requires_grad_(), additional_forward_args=(extra,), relu_attributions=False
    )
    return maps[:, 0].detach().cpu().numpy()


def views(corrected: Corrected, pictures: torch.Tensor) -> torch.Tensor:
    """Activations at `map_layer`, (n, views, …). The first view is the picture as it is.

    A coarse grid gets three more, moved by half a place, which see what lies between its places.
    """
    cut, moved = map_layer(corrected.network), [pictures]
    height, width = pictures.shape[2:]
    rows, columns = _as_grid(cut, torch.empty(0, *cut.shape))[0].shape[2:]
    if min(rows, columns) < _FINE:
        down, across = height // (2 * rows), width // (2 * columns)
        wider = pad(pictures, (0, across, 0, down), mode="replicate")
        moved = [wider[..., y : y + height, x : x + width].clone() for y in (0, down) for x in (0, across)]
    body = corrected.segment(None, cut.name)
    with torch.no_grad():
        return torch.stack([body(corrected.network.prepare(view)) for view in moved], dim=1)


def from_views(corrected: Corrected, seen: torch.Tensor, about: About, centre: torch.Tensor) -> torch.Tensor:
    """(Activation − `centre`) × gradient, summed over the channels.

    Under a linear head on their mean, a map's mean is exactly the evidence beyond that of `centre`.
    """
    cut = map_layer(corrected.network)
    h = corrected.network.prepare(seen.flatten(0, 1)).detach().requires_grad_()
    with torch.enable_grad():
        logits = corrected.segment(cut.name, None)(h.clone())
        (gradient,) = torch.autograd.grad(evidence(logits, about).sum(), h)
    grid, slopes = _as_grid(cut, h.detach())[0], _as_grid(cut, gradient)[0]
    each = ((grid - centre.to(grid).view(-1, 1, 1)) * slopes).sum(dim=1).unflatten(0, seen.shape[:2])
    means = each.mean(dim=(2, 3), keepdim=True)
    # The moved views add detail, and leave the total that of the picture itself.
    woven = torch.pixel_shuffle(each - means + means[:, :1], math.isqrt(seen.shape[1]))[:, 0]
    return woven * math.prod(grid.shape[2:])


def activation_map(corrected: Corrected, pictures: torch.Tensor, about: About) -> torch.Tensor:
    """Measured from a blank picture. A study measures from its average one: see `Shown`."""
    blank = views(corrected, torch.zeros_like(pictures[:1]))[:, 0]
    return from_views(corrected, views(corrected, pictures), about, map_layer(corrected.network).pool(blank))
