"""The convolutional VAE and the terms of its loss, on pictures in [-1, 1]."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import nn

from detox_core.errors import DetoxError
from detox_core.models.formats import published
from detox_core.spec import Spec
from detox_core.studies.reconstruction.settings import PERCEPTUAL

REPOSITORIES = {"resnet18": "timm/resnet18.a1_in1k", "vgg19": "timm/vgg19.tv_in1k"}
_LOG_VARIANCE_RANGE = (-20.0, 10.0)


@dataclass(frozen=True)
class _Design:
    patch: int  # the side of the squares of pixels that enter and leave as one position
    widths: tuple[int, ...]  # the stem's, then one for each halving
    latent_channels: int
    batch_norm: bool
    first_log_variance: float  # below 0, noise does not drown the picture in the first steps


_DESIGNS = {
    "small": _Design(2, (16, 32, 64), 16, batch_norm=False, first_log_variance=-4.0),
    "published": _Design(1, (64, 128, 256, 512, 1024), 128, batch_norm=True, first_log_variance=0.0),
}


class _Block(nn.Module):
    def __init__(self, before: int, after: int, *, stride: int = 1, batch_norm: bool) -> None:
        super().__init__()
        norm = nn.BatchNorm2d if batch_norm else nn.Identity
        middle = min(before, after)
        self.branch = nn.Sequential(
            nn.Conv2d(before, middle, 3, stride, 1),
            norm(middle),
            nn.ELU(),
            nn.Conv2d(middle, after, 3, 1, 1),
            norm(after),
        )
        self.shortcut = nn.Conv2d(before, after, stride, stride)

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        return nn.functional.elu(self.branch(maps) + self.shortcut(maps))


class Vae(nn.Module):
    def __init__(self, name: str, generator: torch.Generator) -> None:
        super().__init__()
        design = _DESIGNS[name]
        widths, patch, norm = design.widths, design.patch, design.batch_norm
        self._first_log_variance = design.first_log_variance
        # Built without values, since the layers would draw theirs from the global generator.
        with torch.device("meta"):
            self.encoder = nn.Sequential(
                nn.Conv2d(3, widths[0], patch + 2, patch, 1),
                *(_Block(a, b, stride=2, batch_norm=norm) for a, b in pairwise(widths)),
                _Block(widths[-1], widths[-1], batch_norm=norm),
                nn.Conv2d(widths[-1], 2 * design.latent_channels, 1),
            )
            self.decoder = nn.Sequential(
                nn.Conv2d(design.latent_channels, widths[-1], 1),
                _Block(widths[-1], widths[-1], batch_norm=norm),
                *(
                    nn.Sequential(nn.Upsample(scale_factor=2), _Block(a, b, batch_norm=norm))
                    for a, b in pairwise(widths[::-1])
                ),
                nn.Conv2d(widths[0], 3 * patch**2, 3, 1, 1),
                nn.PixelShuffle(patch),
                nn.Tanh(),
            )
        self.to_empty(device="cpu")
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.reset_parameters()
            elif isinstance(layer, nn.Conv2d) and layer.bias is not None:
                nn.init.normal_(layer.weight, std=0.7 * layer.weight[0].numel() ** -0.5, generator=generator)
                nn.init.zeros_(layer.bias)

    def encode(self, pictures: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The latent mean and log variance, each (pictures, channels, height, width)."""
        mean, log_variance = self.encoder(pictures).chunk(2, dim=1)
        return mean, (log_variance + self._first_log_variance).clamp(*_LOG_VARIANCE_RANGE)


def kl_divergence(mean: torch.Tensor, log_variance: torch.Tensor) -> torch.Tensor:
    """From the standard normal, as a mean over latent elements. A sum would rescale its weight."""
    return 0.5 * (mean.square() + log_variance.exp() - 1 - log_variance).mean()


class PerceptualLoss(nn.Module):
    """The mean squared difference in the features of a frozen ImageNet network, averaged over layers."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, name: str) -> None:
        super().__init__()
        try:
            loaded = published.read_published(Spec(model=REPOSITORIES[name]), 2)
        except DetoxError as error:
            raise DetoxError(
                f"The perceptual network ({PERCEPTUAL[name]}) is not at hand, so nothing was trained: "
                f"{error.notice.text}",
                "Check the network and the hub's cache, or set {perceptual} to none: it needs no download.",
            ) from error
        net: Any = loaded.module
        self._published = name == "vgg19"
        if self._published:
            self.stages = nn.ModuleList(net.features[:-2])  # up to the last convolution
        else:
            stem = nn.Sequential(net.conv1, net.bn1, net.act1)
            self.stages = nn.ModuleList([stem, nn.Sequential(net.maxpool, net.layer1), net.layer2])
        self.register_buffer("mean", torch.tensor(loaded.preprocessing.mean).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(loaded.preprocessing.std).view(3, 1, 1))
        self.eval().requires_grad_(False)

    def forward(self, made: torch.Tensor, original: torch.Tensor) -> torch.Tensor:
        features = self._vgg_features if self._published else self._resnet_features
        pairs = zip(features(made), features(original), strict=True)
        return torch.stack([nn.functional.mse_loss(*pair) for pair in pairs]).mean()

    def _vgg_features(self, maps: torch.Tensor) -> Iterator[torch.Tensor]:
        """As published: every convolution before its ReLU, and no ImageNet normalisation."""
        for stage in self.stages:
            # The network's own ReLU works in place, and would overwrite what was yielded.
            maps = maps.relu() if isinstance(stage, nn.ReLU) else stage(maps)
            if isinstance(stage, nn.Conv2d):
                yield maps

    def _resnet_features(self, pictures: torch.Tensor) -> Iterator[torch.Tensor]:
        maps = ((pictures + 1) / 2 - self.mean) / self.std
        for stage in self.stages:
            yield (maps := stage(maps))
