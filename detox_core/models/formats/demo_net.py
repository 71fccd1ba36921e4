"""The demo's smile detector: a small network whose last map shows where its evidence lies."""

import torch
from safetensors.torch import load_file
from torch import nn

from detox_core.base.paths import ASSETS
from detox_core.errors import DetoxError
from detox_core.models.preprocessing import Preprocessing

PREPROCESSING = Preprocessing(64, mean=(0.7, 0.65, 0.62), std=(0.25, 0.25, 0.25))
WEIGHTS = ASSETS / "demo_model.safetensors"


def _block(inputs: int, outputs: int, kernel: int, *, stride: int = 1, pool: bool = False) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(),
        *([nn.MaxPool2d(2)] if pool else []),
    )


class DemoNet(nn.Module):
    """Pictures (n, 3, 64, 64) to logits (n, 2): neutral, smiling.

    The last map is 16 × 16 and each of its cells sees 19 pixels square, too few to hold
    both the mouth and the blade of a necktie.
    """

    def __init__(self) -> None:
        super().__init__()
        self.block1 = _block(3, 16, 5, stride=2)
        self.block2 = _block(16, 24, 3, pool=True)
        self.block3 = _block(24, 32, 3)
        self.block4 = _block(32, 32, 1)
        self.pool = nn.AdaptiveAvgPool2d(1)
        self.head = nn.Linear(32, 2)

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        maps = self.block4(self.block3(self.block2(self.block1(pictures))))
        return self.head(torch.flatten(self.pool(maps), 1))


def load_demo_net() -> DemoNet:
    """The shipped network, in evaluation mode."""
    if not WEIGHTS.is_file():
        raise DetoxError(
            f"The demo's weights are missing from {WEIGHTS}. "
            "Reinstall Detox, or run `python -m detox_core.models.train_demo`."
        )
    net = DemoNet()
    net.load_state_dict(load_file(WEIGHTS))
    return net.eval()
