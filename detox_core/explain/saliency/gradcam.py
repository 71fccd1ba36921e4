"""Class activation maps and Grad-CAM, through a corrected network."""

import math
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch.nn.functional import pad

from detox_core.errors import DetoxError
from detox_core.models.corrected import Corrected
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


def as_grid(cut: Cut, h: torch.Tensor) -> torch.Tensor:
    """Activations as (n, channels, height, width), without any class tokens."""
    if len(cut.shape) == 3:
        return h.movedim(cut.channel_axis, 1)
    return h[:, cut.positions - math.prod(cut.grid) :].unflatten(1, cut.grid).movedim(-1, 1)


def map_layer(network: Network) -> Cut:
    """The last layer whose positions affect the result. A transformer's last patches often do not."""
    if network not in _layers:
        spatial = (cut for cut in reversed(network.cuts) if cut.positions >= 4)
        _layers[network] = next((cut for cut in spatial if _positions_matter(network, cut)), None)
    if (cut := _layers[network]) is None:
        raise DetoxError("This map needs a layer that keeps the picture's layout, and this model has none.")
    return cut


def _slopes(tail: torch.nn.Module, cut: Cut, h: torch.Tensor, about: About) -> torch.Tensor:
    """The evidence's gradient at `cut`, as a grid."""
    with torch.enable_grad():
        h = h.detach().requires_grad_()
        (gradient,) = torch.autograd.grad(evidence(tail(h.clone()), about).sum(), h)
    return as_grid(cut, gradient)


def _positions_matter(network: Network, cut: Cut) -> bool:
    h = torch.rand(1, *cut.shape, generator=torch.Generator().manual_seed(0))
    return bool(_slopes(network.segment(cut.name, None), cut, h, 0).any())


def first_layer_needed(corrected: Corrected) -> str:
    """The layer whose activations `grad_cam` starts from."""
    network, layer = corrected.network, corrected.correction.layer
    return min(filter(None, (map_layer(network).name, layer)), key=network.position)


def grad_cam(corrected: Corrected, activations: torch.Tensor, about: About) -> np.ndarray:
    """Signed maps (n, height, width) from the activations at `first_layer_needed`."""
    cut = map_layer(corrected.network)
    with torch.no_grad():
        h = corrected.segment(first_layer_needed(corrected), cut.name)(activations)
    weights = _slopes(corrected.segment(cut.name, None), cut, h, about).mean(dim=(2, 3), keepdim=True)
    return (weights * as_grid(cut, h)).sum(dim=1).cpu().numpy()


def is_coarse(cut: Cut) -> bool:
    return min(as_grid(cut, torch.empty(0, *cut.shape)).shape[2:]) < _FINE


def average(cut: Cut, h: torch.Tensor) -> torch.Tensor:
    """What maps measure from. In a coarse grid the borders rule, so there each place has its own mean."""
    return as_grid(cut, h).mean(dim=0) if is_coarse(cut) else cut.pool(h).mean(dim=0).view(-1, 1, 1)


def views(corrected: Corrected, pictures: torch.Tensor, cut: Cut) -> torch.Tensor:
    """Activations at `cut`, (n, views, …). The first view is the picture as it is.

    A coarse grid gets three more, moved by half a place, which see what lies between its places.
    """
    moved = [pictures]
    if is_coarse(cut):
        height, width = pictures.shape[2:]
        rows, columns = as_grid(cut, torch.empty(0, *cut.shape)).shape[2:]
        down, across = height // (2 * rows), width // (2 * columns)
        wider = pad(pictures, (0, across, 0, down), mode="replicate")
        moved = [wider[..., y : y + height, x : x + width].clone() for y in (0, down) for x in (0, across)]
    body = corrected.segment(None, cut.name)
    with torch.no_grad():
        return torch.stack([body(corrected.network.prepare(view)) for view in moved], dim=1)


def from_views(
    corrected: Corrected, seen: torch.Tensor, about: About, centre: torch.Tensor, cut: Cut
) -> torch.Tensor:
    """(Activation − `centre`) × gradient, summed over the channels.

    Under a linear head on their mean, a map's mean is exactly the evidence beyond that of `centre`.
    """
    h = corrected.network.prepare(seen.flatten(0, 1))
    slopes = _slopes(corrected.segment(cut.name, None), cut, h, about)
    each = ((as_grid(cut, h) - centre.to(h)) * slopes).sum(dim=1).unflatten(0, seen.shape[:2])
    means = each.mean(dim=(2, 3), keepdim=True)
    # The moved views add detail, and leave the total that of the picture itself.
    woven = torch.pixel_shuffle(each - means + means[:, :1], math.isqrt(seen.shape[1]))[:, 0]
    return woven * math.prod(slopes.shape[2:])


def activation_map(corrected: Corrected, pictures: torch.Tensor, about: About) -> torch.Tensor:
    """Measured from a blank picture. A study measures from its average one: see `Shown`."""
    cut = map_layer(corrected.network)
    blank = views(corrected, torch.zeros_like(pictures[:1]), cut)[:, 0]
    return from_views(corrected, views(corrected, pictures, cut), about, average(cut, blank), cut)
