"""From the bytes of a picture file to an upright RGB picture."""

import io

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from detox_core.base.errors import DetoxError
from detox_core.data import limits

BACKGROUND = "white"
_FOURTEEN_BITS = 64  # of 255
PICTURE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".tif", ".tiff"),
    *(".bmp", ".gif", ".ppm", ".pgm", ".avif", ".jp2"),
)
# Named one by one, because Pillow would hand some other formats to outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF", "JPEG2000")


class BadPicture(DetoxError):
    """One picture cannot be used. `reason` is short, for the list of rows left out."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"Cannot use '{name}': {reason}. Put the file right, then load the data again.")
        self.reason = reason


def decode(content: bytes, name: str, *, draft: bool = False) -> Image.Image:
    """The picture in RGB. With `draft`, a JPEG is read to its end but decoded small, as a cheap check.

    A draft's `info` also says whether it is `dim`: of 16 bits, of which the upper ones are unused.
    """
    too_large = f"the picture has more than the limit of {limits.MAX_PIXELS:,} pixels"
    Image.init()
    try:
        image: Image.Image = Image.open(io.BytesIO(content), formats=[f for f in _FORMATS if f in Image.OPEN])
        if image.width * image.height > limits.MAX_PIXELS:
            raise BadPicture(name, too_large)
        if draft:
            image.draft(None, (1, 1))
        deep = draft and (image.mode.startswith("I") or ";16" in str(getattr(image, "tile", "")))
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        picture = _to_rgb(image, name)
        if deep:
            picture.info["dim"] = np.asarray(picture).max() <= _FOURTEEN_BITS
        return picture
    except (BadPicture, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise BadPicture(name, too_large) from error
    except UnidentifiedImageError as error:
        raise BadPicture(name, "the file is not a picture in a known format") from error
    except Exception as error:  # Pillow's decoders raise many kinds
        raise BadPicture(name, "the picture is truncated or damaged") from error


def _to_rgb(image: Image.Image, name: str) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion would clip these to white.
        pixels = np.asarray(image, dtype=np.float32)
        full = 65535 if image.mode != "F" else 1 if pixels.max() <= 1 else 255
        if not (pixels.min() >= 0 and pixels.max() <= full):
            raise BadPicture(name, "the picture's values are on no known scale (save it with 8 or 16 bits)")
        grey = np.round(pixels * (255 / full)).astype(np.uint8)
        if "transparency" in image.info:
            grey[pixels == image.info["transparency"]] = 255
        image = Image.fromarray(grey)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, BACKGROUND), image.convert("RGBA"))
    picture = image.convert("RGB")
    picture.info = {}
    return picture
