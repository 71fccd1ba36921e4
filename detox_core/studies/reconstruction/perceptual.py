"""The perceptual loss: how far apart two pictures are in the features of a frozen ImageNet network."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from detox_core.errors import DetoxError
from detox_core.models.formats import hub
from detox_core.studies.reconstruction.settings import PERCEPTUAL

REPOSITORIES = {"resnet18": "timm/resnet18.a1_in1k", "vgg19": "timm/vgg19.tv_in1k"}


class PerceptualLoss(nn.Module):
    """The mean over layers of the mean squared difference, between pictures in [-1, 1]."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, name: str) -> None:
        super().__init__()
        try:
            backbone, _, preprocessing = hub.load_backbone(REPOSITORIES[name], 2, None)
        except DetoxError as error:
            raise DetoxError(
                f"The perceptual network ({PERCEPTUAL[name]}) is not at hand, so nothing was trained: "
                f"{error.notice.text}",
                "Check the network and the hub's cache, or set {perceptual} to none: it needs no download.",
            ) from error
        net: Any = backbone
        self._published = name == "vgg19"
        if self._published:
            self.stages = nn.ModuleList(net.features[:-2])  # up to the last convolution
        else:
            stem = nn.Sequential(net.conv1, net.bn1, net.act1)
            self.stages = nn.ModuleList([stem, nn.Sequential(net.maxpool, net.layer1), net.layer2])
        self.register_buffer("mean", torch.tensor(preprocessing.mean).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(preprocessing.std).view(3, 1, 1))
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
