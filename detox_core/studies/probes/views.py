"""Pictures with texture, colour or surroundings taken away."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from PIL import Image, ImageFilter

from detox_core.models.inputs import PictureInputs, Rows

_BLUR_SHARE = 1 / 32
_GREY = (128, 128, 128)
# Raise this when a view changes, or its stored activations would be reused.
_VERSION = 1


def _centre(frame: Image.Image) -> Image.Image:
    left, top = frame.width // 4, frame.height // 4
    masked = Image.new("RGB", frame.size, _GREY)
    masked.paste(frame.crop((left, top, frame.width - left, frame.height - top)), (left, top))
    return masked


_ALTER: dict[str, Callable[[Image.Image], Image.Image]] = {
    "blurred": lambda frame: frame.filter(ImageFilter.GaussianBlur(frame.width * _BLUR_SHARE)),
    "greyscale": lambda frame: frame.convert("L").convert("RGB"),
    "centre": _centre,
}


@dataclass(frozen=True)
class AlteredInputs:
    original: PictureInputs
    view: str

    @property
    def recipe(self) -> str:
        return f"{self.original.recipe} {self.view} {_VERSION}"

    def digest(self, row: int) -> str:
        return self.original.digest(row)

    def frame(self, row: int) -> Image.Image:
        return _ALTER[self.view](self.original.frame(row))

    def tensor(self, rows: Rows) -> torch.Tensor:
        return self.original.preprocessing.tensor([self.frame(row) for row in rows])
