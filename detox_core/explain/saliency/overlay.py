"""Maps drawn over pictures."""

import base64
import io

import numpy as np
from PIL import Image

Colours = tuple[tuple[int, int, int], tuple[int, int, int]]  # for values above 0, and below
# Blue is right and orange is wrong, throughout. Both pairs stay distinct under common colour blindness.
RIGHT_WRONG: Colours = (0, 94, 200), (230, 97, 0)
FOR_AGAINST: Colours = (123, 50, 148), (0, 150, 70)
SHOWN_PIXELS = 160
OPACITY = 0.75
_TINT_SIDE, _LEVELS = 32, 63


def enlarged(saliency: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """A map at (width, height) `size`, interpolated bilinearly."""
    return np.asarray(Image.fromarray(saliency.astype(np.float32)).resize(size, Image.Resampling.BILINEAR))


def full_colour(maps: np.ndarray) -> float:
    """The value that gets the full colour. A high percentile, so that one hot spot cannot blank the rest."""
    return float(np.quantile(np.abs(maps[maps != 0]), 0.985)) if maps.any() else 1.0


def taken_away(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The colour of `before` that is gone in `after`."""
    return np.asarray(before - after.clip(np.minimum(before, 0), np.maximum(before, 0)))


def tint(saliency: np.ndarray, colours: Colours = RIGHT_WRONG, opacity: float = OPACITY) -> Image.Image:
    """A small see-through layer, in full colour at ±1, to stretch over a picture."""
    side = max(_TINT_SIDE, *saliency.shape)
    smooth = Image.fromarray(saliency.astype(np.float32)).resize((side, side), Image.Resampling.BICUBIC)
    layer = Image.fromarray((np.asarray(smooth).clip(-1, 1) * _LEVELS + _LEVELS).round().astype(np.uint8))
    levels = np.linspace(-1, 1, 2 * _LEVELS + 1)[:, None]
    palette = np.hstack([np.where(levels > 0, *colours), 255 * opacity * np.abs(levels)])
    layer.putpalette(palette.astype(np.uint8).tobytes(), "RGBA")
    return layer


def paled(picture: Image.Image) -> Image.Image:
    """In light grey, so that every colour on it is the map's."""
    return picture.convert("L").point([round(70 + 0.72 * level) for level in range(256)])


def overlay(picture: Image.Image, layer: Image.Image) -> Image.Image:
    stretched = layer.convert("RGBA").resize(picture.size, Image.Resampling.BILINEAR)
    return Image.alpha_composite(paled(picture).convert("RGBA"), stretched).convert("RGB")


def thumbnail(picture: Image.Image, side: int = SHOWN_PIXELS) -> Image.Image:
    ratio = side / max(picture.size)
    width, height = (max(1, round(side * ratio)) for side in picture.size)
    return picture.resize((width, height), Image.Resampling.BICUBIC)


def data_uri(picture: Image.Image) -> str:
    buffer, kind = io.BytesIO(), "png" if picture.mode == "P" else "jpeg"
    picture.save(buffer, kind, quality=88)
    return f"data:image/{kind};base64," + base64.b64encode(buffer.getvalue()).decode()
