"""From a picture to a model's input."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from PIL import Image

from detox_core.base.arguments import check_type
from detox_core.data import limits
from detox_core.data.pictures.images import Pictures, Rows
from detox_core.errors import DetoxError
from detox_core.spec import Size, Spec

if TYPE_CHECKING:
    import torch

Channels = tuple[float, ...]
IMAGENET_MEAN: Channels = (0.485, 0.456, 0.406)
IMAGENET_STD: Channels = (0.229, 0.224, 0.225)
_CROPS = {
    "centre": "The picture is scaled to cover {resize}",
    "squash": "The whole picture is resized to {resize}",
    "border": "The picture is scaled to fit inside {resize}, on a border of the mean colour",
}
_IN_FORMAT_1 = ("size", "resize", "interpolation", "mean", "std")
_MOST_RESIZED_PIXELS = 2**24


def sides(size: Size) -> tuple[int, int]:
    """Height and width."""
    return size if isinstance(size, tuple) else (size, size)


@dataclass(frozen=True, repr=False)
class Preprocessing:
    """Resize the whole picture to `size`, or to `resize` and crop the centre. A size is N or (height, width).

    `crop` says how a picture meets `resize`: it covers it ("centre"), is stretched to it ("squash"), or fits
    inside it ("border"). `mean` and `std` are one number or three, and apply to colours from 0 to 1, or from
    0 to 255 without `rescale`. With `bgr`, blue comes first, also in `mean` and `std`.
    """

    size: Size
    resize: Size | None = None
    interpolation: str = "bicubic"
    mean: Channels = IMAGENET_MEAN
    std: Channels = IMAGENET_STD
    crop: str = "centre"
    grey: bool = False
    rescale: bool = True
    bgr: bool = False
    round_down: bool = False  # Crop as transformers does: odd margins round down, and a shortfall is black.

    def __post_init__(self) -> None:
        for name in ("interpolation", "crop"):
            check_type(name, getattr(self, name), str)
        for name in ("size", "resize"):
            if isinstance(size := getattr(self, name), tuple | list):
                object.__setattr__(
                    self, name, size[0] if len(size) == 2 and size[0] == size[1] else tuple(size)
                )
        inner, outer = sides(self.size), sides(self.size if self.resize is None else self.resize)
        if (len(inner), len(outer)) != (2, 2) or not all(
            isinstance(side, int) and min(side, most) > 0 and (side <= most or self.round_down)
            for side, most in zip(inner, outer, strict=True)
        ):
            raise DetoxError("The size must be a whole number of pixels, and no larger than `resize`.")
        if max(outer[0] * outer[1], inner[0] * inner[1]) > limits.MAX_PIXELS:
            raise DetoxError(f"The size is over the limit of {limits.MAX_PIXELS:,} pixels. Make it smaller.")
        if self.interpolation.upper() not in Image.Resampling.__members__:
            raise DetoxError(f"There is no interpolation “{self.interpolation}”. Use bilinear or bicubic.")
        if self.crop not in _CROPS:
            raise DetoxError(f"There is no crop “{self.crop}”. Use centre, squash or border.")
        for name in ("mean", "std"):
            check_type(name, getattr(self, name), float | Channels)
            values = np.atleast_1d(getattr(self, name))
            are_numbers = values.dtype.kind in "iuf" and np.isfinite(values).all()
            if not are_numbers or values.shape not in ((1,), (3,)) or (name == "std" and values.min() <= 0):
                raise DetoxError(
                    "Give `mean` and `std` as one number or three (red, green, blue), `std` above 0."
                )
            if self.grey and len(values) == 3:
                values = values.mean(keepdims=True).round(8)
            object.__setattr__(self, name, tuple(np.resize(values, self.shape[0]).tolist()))

    def __repr__(self) -> str:
        # Part of the key of stored activations.
        return f"Preprocessing({', '.join(f'{name}={value!r}' for name, value in self.to_dict().items())})"

    def to_dict(self) -> dict[str, Any]:
        """A field that format 1 of exports lacked is left out while it has its default."""
        usual = {field.name: field.default for field in fields(self) if field.name not in _IN_FORMAT_1}
        return {name: value for name, value in asdict(self).items() if (name, value) not in usual.items()}

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of one input: channels, height and width."""
        return (1 if self.grey else 3, *sides(self.size))

    def whole_picture(self, size: Size) -> "Preprocessing":
        return replace(self, size=size, resize=None, interpolation="bicubic", crop="centre")

    def under(self, spec: Spec) -> "Preprocessing":
        """With whatever the set-up says instead. A mean above 1 is taken to be on the scale of 0 to 255."""
        own = self.whole_picture(spec.image_size) if spec.image_size else self
        if given := [*(spec.mean or ()), *(spec.std or ())]:
            if own.grey and max(len(set(values or ())) for values in (spec.mean, spec.std)) > 1:
                raise DetoxError("The model takes grey pictures.", "Give {mean} and {std} one number each.")
            rescale = max(spec.mean or [0]) <= 1 and max(given) <= 2
            factor = 1.0 if rescale == own.rescale else 1 / 255 if rescale else 255.0
            mean, std = (tuple(factor * value for value in values) for values in (own.mean, own.std))
            own = replace(own, mean=spec.mean or mean, std=spec.std or std, rescale=rescale)
        return own if spec.bgr is None else replace(own, bgr=spec.bgr)

    def frame(self, picture: Image.Image) -> Image.Image:
        """The part of the picture that the model sees, at the model's size. RGB even when it is grey."""
        if self.grey:
            return self._framed(picture.convert("L")).convert("RGB")
        return self._framed(picture)

    def _framed(self, picture: Image.Image) -> Image.Image:
        resampling, size = Image.Resampling[self.interpolation.upper()], sides(self.size)[::-1]
        if self.resize is None:
            return picture.resize(size, resampling)
        scaled = self._scaled(picture.size, sides(self.resize)[::-1])
        left, top = (
            (has - wanted) // 2
            if self.round_down
            else round((has - wanted) / 2)
            if has >= wanted
            else -((wanted - has) // 2)
            for has, wanted in zip(scaled, size, strict=True)
        )
        box = (left, top, left + size[0], top + size[1])
        if self.crop == "centre" and scaled[0] * scaled[1] > _MOST_RESIZED_PIXELS:  # A sliver of a picture.
            part = np.multiply(box, [*np.divide(picture.size, scaled)] * 2)
            return picture.resize(size, resampling, tuple(np.clip(part, 0, picture.size * 2).tolist()))
        colour = [round(value * (255 if self.rescale else 1)) * (not self.round_down) for value in self.mean]
        frame = Image.new(picture.mode, size, tuple(colour[::-1] if self.bgr else colour))
        frame.paste(picture.resize(scaled, resampling), (-left, -top))
        return frame

    def _scaled(self, own: tuple[int, int], wanted: tuple[int, int]) -> tuple[int, int]:
        """Width and height before the crop, rounded as torchvision and timm do."""
        if self.crop == "squash":
            return wanted
        if self.crop == "centre" and wanted[0] == wanted[1]:
            return int(own[0] * wanted[0] / min(own)), int(own[1] * wanted[0] / min(own))
        ratio = (max if self.crop == "border" else min)(own[0] / wanted[0], own[1] / wanted[1])
        return max(round(own[0] / ratio), 1), max(round(own[1] / ratio), 1)

    def tensor(self, frames: Sequence[Image.Image]) -> "torch.Tensor":
        """Frames as a normalised batch, (n, *shape)."""
        import torch

        arrays = [np.atleast_3d(np.asarray(frame.convert("L") if self.grey else frame)) for frame in frames]
        pixels = torch.from_numpy(np.stack(arrays)).float()
        pixels = (pixels.flip(3) if self.bgr else pixels).div_(255 if self.rescale else 1)
        return pixels.sub_(torch.tensor(self.mean)).div_(torch.tensor(self.std)).permute(0, 3, 1, 2)

    def describe(self) -> str:
        size, resize = ("{} × {} pixels".format(*sides(s)) for s in (self.size, self.resize or self.size))
        if self.resize is None:
            geometry = f"The whole picture is resized to {size} ({self.interpolation}), with no crop"
        else:
            first = _CROPS[self.crop].format(resize=resize)
            if self.crop == "centre" and isinstance(self.resize, int):
                first = f"The shorter side is resized to {self.resize} pixels"
            geometry = f"{first} ({self.interpolation}) and the central {size} are kept"
        mean, std = (", ".join(f"{value:g}" for value in values) for values in (self.mean, self.std))
        colours = "Grey values" if self.grey else "Colours, blue first," if self.bgr else "Colours"
        scale = "scaled to 0–1" if self.rescale else "left at 0–255"
        return f"{geometry}. {colours} are {scale}, then normalised by mean {mean} and deviation {std}."


class Inputs(Protocol):
    """A data set's rows as a model's inputs."""

    @property
    def recipe(self) -> str:
        """Everything besides a row's digest that decides its tensor."""

    def digest(self, row: int) -> str: ...

    def frame(self, row: int) -> Image.Image:
        """What the model sees, for people to look at."""

    def tensor(self, rows: Rows) -> "torch.Tensor": ...


@dataclass(frozen=True)
class PictureInputs:
    pictures: Pictures
    preprocessing: Preprocessing

    @property
    def recipe(self) -> str:
        return repr(self.preprocessing)

    def digest(self, row: int) -> str:
        return self.pictures.digest(int(row))

    def frame(self, row: int) -> Image.Image:
        return self.preprocessing.frame(self.pictures.open(int(row)))

    def tensor(self, rows: Rows) -> "torch.Tensor":
        return self.preprocessing.tensor([self.frame(row) for row in rows])
