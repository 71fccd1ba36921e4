"""From a picture to a model's input."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from PIL import Image

from detox_core.base.errors import DetoxError

Channels = tuple[float, float, float]
IMAGENET_MEAN: Channels = (0.485, 0.456, 0.406)
IMAGENET_STD: Channels = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Preprocessing:
    """Resize the whole picture to `size`, or its shorter side to `resize` and crop the centre."""

    size: int
    resize: int | None = None
    interpolation: str = "bicubic"
    mean: Channels = IMAGENET_MEAN
    std: Channels = IMAGENET_STD

    def __post_init__(self) -> None:
        if not isinstance(self.size, int) or not 0 < self.size <= (self.resize or self.size):
            raise DetoxError("The size must be a whole number of pixels, and no larger than `resize`.")
        if self.interpolation.upper() not in Image.Resampling.__members__:
            raise DetoxError(f"There is no interpolation “{self.interpolation}”. Use bilinear or bicubic.")
        if np.shape(self.mean) != (3,) or np.shape(self.std) != (3,) or min(self.std) <= 0:
            raise DetoxError("Give `mean` and `std` as three numbers each (red, green, blue), `std` above 0.")

    def whole_picture(self, size: int) -> "Preprocessing":
        return replace(self, size=size, resize=None, interpolation="bicubic")

    def frame(self, picture: Image.Image) -> Image.Image:
        """The part of the picture that the model sees, at the model's size."""
        resampling = Image.Resampling[self.interpolation.upper()]
        if self.resize is None:
            return picture.resize((self.size, self.size), resampling)
        shorter = min(picture.size)
        width, height = (int(side * self.resize / shorter) for side in picture.size)
        left, top = (round((side - self.size) / 2) for side in (width, height))
        return picture.resize((width, height), resampling).crop(
            (left, top, left + self.size, top + self.size)
        )

    def tensor(self, frames: Sequence[Image.Image]) -> torch.Tensor:
        """Frames as a normalised batch, (n, 3, size, size)."""
        pixels = torch.from_numpy(np.stack([np.asarray(frame) for frame in frames])).float()
        return pixels.div_(255).sub_(torch.tensor(self.mean)).div_(torch.tensor(self.std)).permute(0, 3, 1, 2)

    def describe(self) -> str:
        square = f"{self.size} × {self.size} pixels"
        geometry = (
            f"The whole picture is resized to {square} ({self.interpolation}), with no crop"
            if self.resize is None
            else f"The shorter side is resized to {self.resize} pixels ({self.interpolation}) "
            f"and the central {square} are kept"
        )
        mean, std = (", ".join(f"{value:g}" for value in values) for values in (self.mean, self.std))
        return f"{geometry}. Colours are scaled to 0–1, then normalised by mean {mean} and deviation {std}."
