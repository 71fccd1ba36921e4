"""The options of the reconstruction study, as plain values."""

import math
from dataclasses import dataclass

from detox_core.errors import DetoxError

TONES = ("light", "dark")
SKIN = ("light skin", "dark skin")
PERCEPTUAL = {"resnet18": "ResNet-18", "vgg19": "VGG19, as in the paper", "none": "None (pixels only)"}
NETWORKS = {"small": "Small, quick to train", "published": "As published"}
SIZE_STEP = 16
MOST_REPEATS = 100
_FEWEST_FOLDS = 3
_LIMITS = {
    "repeats": (1, MOST_REPEATS),
    "image_size": (SIZE_STEP, 256),
    "training_size": (2, 100_000),
    "test_size": (1, 100_000),
    "epochs": (1, 100_000),
    "batch_size": (2, 1024),
    "learning_rate": (1e-6, 0.1),
    "kl_weight": (0, 1000),
    "perceptual_weight": (1e-6, 1000),
    "seed": (0, 2**63 - 1),
}


@dataclass(frozen=True, kw_only=True)
class VaeSettings:
    """The defaults are the quick preset. The two sizes are upper limits: the data may allow fewer."""

    dark_shares: tuple[float, ...] = (0.0, 0.5, 1.0)
    repeats: int = 3
    perceptual: str = "resnet18"
    match_diagnoses: bool = False  # give every training set the same mix of the finest diagnoses
    image_size: int = 64
    network: str = "small"
    training_size: int = 288
    test_size: int = 768  # for each tone, in each repeat
    epochs: int = 12
    batch_size: int = 8
    learning_rate: float = 2e-3
    kl_weight: float = 0.05
    perceptual_weight: float = 0.1
    seed: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "dark_shares", tuple(sorted({share + 0.0 for share in self.dark_shares})))
        if not self.dark_shares or not all(0 <= share <= 1 for share in self.dark_shares):
            raise DetoxError("Each dark share must lie between 0 and 1. Give one or more, as in 0,0.5,1.")
        choices = ("perceptual network", self.perceptual, PERCEPTUAL), ("network", self.network, NETWORKS)
        for what, value, known in choices:
            if value not in known:
                raise DetoxError(f"There is no {what} called “{value}”. Choose from: {', '.join(known)}.")
        for name, (low, high) in _LIMITS.items():
            if not (math.isfinite(number := getattr(self, name)) and low <= number <= high):
                raise DetoxError(
                    f"{number} does not suit as {name.replace('_', ' ')}. Choose {low:,} to {high:,}."
                )
        if self.image_size % SIZE_STEP:
            raise DetoxError(f"The image size is {self.image_size}. Choose a multiple of {SIZE_STEP}.")

    @property
    def folds(self) -> int:
        """Repeat `r` tests on fold `r`, so three or more repeats test on every fold."""
        return max(self.repeats, _FEWEST_FOLDS)


PRESETS = {
    "quick": VaeSettings(),
    "full": VaeSettings(
        repeats=10,
        perceptual="vgg19",
        image_size=128,
        network="published",
        training_size=1668,
        test_size=512,
        epochs=500,
        batch_size=64,
        learning_rate=1e-4,
        kl_weight=1.0,
        perceptual_weight=1.0,
    ),
}
