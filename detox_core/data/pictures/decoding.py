"""From the bytes of a picture file to an upright RGB picture."""

import contextlib
import io
import threading
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from detox_core.base import jobs
from detox_core.data import limits
from detox_core.errors import DetoxError

BACKGROUND = "white"
_FOURTEEN_BITS = 64  # of 255
_STRIP_PIXELS = 2**22
# A picture at the limit takes 600 MB, so large ones are decoded one at a time.
_LARGE_PIXELS, _large = 2**25, threading.Lock()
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


def decode(content: bytes, name: str) -> Image.Image:
    """The picture in RGB."""
    with _opened(content, name) as image:
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        if image.width * image.height <= _STRIP_PIXELS:
            picture = next(_rgb_strips(image, name))[1]
        else:
            picture = Image.new("RGB", image.size)
            for top, strip in _rgb_strips(image, name):
                picture.paste(strip, (0, top))
        picture.info = {}
        return picture


def examine(content: bytes, name: str) -> bool:
    """Refuse what `decode` would, more cheaply: a JPEG is read to its end, but decoded small.

    Returns whether the picture is dim: of 16 bits, of which the upper ones are unused.
    """
    with _opened(content, name) as image:
        image.draft(None, (1, 1))
        deep = image.mode.startswith("I") or ";16" in str(getattr(image, "tile", ""))
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        dim = [deep and np.asarray(strip).max() <= _FOURTEEN_BITS for _, strip in _rgb_strips(image, name)]
        return all(dim)


@contextlib.contextmanager
def _opened(content: bytes, name: str) -> Iterator[Image.Image]:
    too_large = f"the picture has more than the limit of {limits.MAX_PIXELS:,} pixels"
    Image.init()
    try:
        with jobs.hushing(Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(content), formats=[f for f in _FORMATS if f in Image.OPEN])
            if (pixels := image.width * image.height) > limits.MAX_PIXELS:
                raise BadPicture(name, too_large)
            if max(image.size) > limits.MAX_SIDE:
                raise BadPicture(name, f"one side is over the limit of {limits.MAX_SIDE:,} pixels")
            with _large if pixels > _LARGE_PIXELS else contextlib.nullcontext(), contextlib.closing(image):
                yield image
    except BadPicture:
        raise
    except MemoryError as error:  # Not the file's fault, so its row is not left out.
        raise DetoxError(
            f"This machine ran out of memory on the picture '{name}'. Save it smaller, or free some memory."
        ) from error
    except Image.DecompressionBombError as error:
        raise BadPicture(name, too_large) from error
    except UnidentifiedImageError as error:
        raise BadPicture(name, "the file is not a picture in a known format") from error
    except Exception as error:  # Pillow's decoders raise many kinds
        raise BadPicture(name, "the picture is truncated or damaged") from error


def _strips(image: Image.Image) -> Iterator[tuple[int, Image.Image]]:
    """Each with its top row. Converting takes several copies, which stay small in this way."""
    if (height := _STRIP_PIXELS // image.width) >= image.height:
        yield 0, image
        return
    for top in range(0, image.height, height):
        yield top, image.crop((0, top, image.width, min(top + height, image.height)))


def _rgb_strips(image: Image.Image, name: str) -> Iterator[tuple[int, Image.Image]]:
    full = 65535
    if image.mode == "F":
        full = 1 if all(np.asarray(strip).max() <= 1 for _, strip in _strips(image)) else 255
    for top, strip in _strips(image):
        if image.mode.startswith(("I", "F")):
            # Pillow's own conversion would clip these to white.
            pixels = np.asarray(strip, dtype=np.float32)
            if not (pixels.min() >= 0 and pixels.max() <= full):
                reason = "the picture's values are on no known scale (save it with 8 or 16 bits)"
                raise BadPicture(name, reason)
            grey = np.round(pixels * (255 / full)).astype(np.uint8)
            if "transparency" in image.info:
                grey[pixels == image.info["transparency"]] = 255
            strip = Image.fromarray(grey)
        if strip.has_transparency_data:
            strip = Image.alpha_composite(Image.new("RGBA", strip.size, BACKGROUND), strip.convert("RGBA"))
        yield top, strip.convert("RGB")
