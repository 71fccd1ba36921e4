"""Networks as users write them. Tests name this file with --arch."""

import torch
from torch import nn
from torch.nn import functional

from tests.builders import TinyNet


class Mlp(TinyNet):
    def __init__(self, num_classes):
        super().__init__()
        self.fc = nn.Sequential(nn.Linear(32, 32), nn.GELU(), nn.Dropout(), nn.Linear(32, num_classes))


class Cosine(TinyNet):
    def forward(self, pictures):
        features = functional.normalize(self.features(pictures) - self.fc.bias.mean())
        return 30 * functional.linear(features, functional.normalize(self.fc.weight))


class CosineChances(Cosine):
    def forward(self, pictures):
        return super().forward(pictures).softmax(dim=1)


class Grey(TinyNet):
    def __init__(self):
        super().__init__()
        self.block1[0] = nn.Conv2d(1, 16, 2, stride=2)


class Tasks(TinyNet):
    def forward(self, pictures):
        features = self.features(pictures)
        return {"features": features, "heads": (features[:, :2], self.fc(features))}


class Findings(TinyNet):
    """Five labels a picture."""

    def __init__(self):
        super().__init__(5)

    def forward(self, pictures):
        return torch.sigmoid(super().forward(pictures))


class Untraceable(TinyNet):
    def forward(self, pictures):
        return super().forward(pictures if pictures.sum() != 1e9 else -pictures)
