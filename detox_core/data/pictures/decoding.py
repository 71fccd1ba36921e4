"""From the bytes of a picture file to an upright RGB picture."""

import contextlib
import io
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, UnidentifiedImageError

from detox_core.base import jobs
from detox_core.data import limits
from detox_core.errors import DetoxError

BACKGROUND = "white"
SIXTEEN_BITS = 65535
_STRIP_PIXELS = 2**22
# A picture at the limit takes 600 MB, so large ones are decoded one at a time.
_LARGE_PIXELS, _large = 2**25, threading.Lock()
PICTURE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".tif", ".tiff"),
    *(".bmp", ".gif", ".ppm", ".pgm", ".avif", ".jp2", ".dcm", ".dicom"),
)
# Named one by one, because Pillow would hand some other formats to outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF", "JPEG2000")
ORIENTATION = 0x0112
_TURNS = {
    "2": Image.Transpose.FLIP_LEFT_RIGHT,
    "3": Image.Transpose.ROTATE_180,
    "4": Image.Transpose.FLIP_TOP_BOTTOM,
    "5": Image.Transpose.TRANSPOSE,
    "6": Image.Transpose.ROTATE_270,
    "7": Image.Transpose.TRANSVERSE,
    "8": Image.Transpose.ROTATE_90,
}


class BadPicture(DetoxError):
    """One picture cannot be used. `reason` is short, for the list of rows left out."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"Cannot use '{name}': {reason}. Put the file right, then load the data again.")
        self.reason = reason


class Depth(NamedTuple):
    """Of a picture with more than 8 bits: its highest value, and the white that its format implies."""

    peak: float
    white: float


def decode(content: bytes, name: str, white: float | None = None) -> Image.Image:
    """The picture in RGB. With more than 8 bits, `white` and any higher value become white."""
    with _opened(content, name, white) as image:
        deep_colour = _is_deep_colour(image)
        image.load()
        if deep_colour and white:
            values = np.asarray(image)[..., :3] * np.float32(256) + _low_bytes(content, name)[..., :3]
            picture = Image.fromarray(_bytes(values, white))
        elif image.width * image.height <= _STRIP_PIXELS:
            picture = _rgb(image, name, white)
        else:
            picture = Image.new("RGB", image.size)
            for top, strip in _strips(image):
                picture.paste(_rgb(strip, name, white), (0, top))
        picture.info = {}
        return picture if (turn := _turn(image)) is None else picture.transpose(turn)


def examine(content: bytes, name: str) -> Depth | None:
    """Refuse what `decode` would, more cheaply: a JPEG is read to its end, but decoded small."""
    with _opened(content, name) as image:
        image.draft(None, (1, 1))
        deep_colour = _is_deep_colour(image)
        image.load()
        if deep_colour:
            return Depth(256 * int(np.asarray(image)[..., :3].max()) + 255, SIXTEEN_BITS)
        if (white := _implied_white(image)) is None:
            _rgb(image.crop((0, 0, 1, 1)), name, None)
            return depth if isinstance(depth := image.info.get("depth"), Depth) else None
        return Depth(max(float(_values(strip, name).max()) for _, strip in _strips(image)), white)


def _turn(image: Image.Image) -> Image.Transpose | None:
    """Only this tag is read: Pillow's own helper writes all the others back, and fails on a mistyped one."""
    with contextlib.suppress(Exception), jobs.hushing():
        return _TURNS.get(str(image.getexif().get(ORIENTATION)))
    return None


def _is_deep_colour(image: Image.Image) -> bool:
    return image.mode.startswith("RGB") and ";16" in str(getattr(image, "tile", "")).replace("BGR;16", "")


def _low_bytes(content: bytes, name: str) -> np.ndarray:
    """Of 16-bit colours Pillow keeps the high byte. With the byte order reversed, that is the other one."""

    def reversed_order(mode: str) -> str:
        return mode[:-1] + ("L" if mode.endswith("B") else "B")

    with _opened(content, name) as image:
        image.tile = [  # type: ignore[attr-defined]
            tile._replace(args=reversed_order(a) if isinstance(a, str) else (reversed_order(a[0]), *a[1:]))
            for tile in image.tile  # type: ignore[attr-defined]
            if (a := tile.args)
        ]
        return np.asarray(image)


@contextlib.contextmanager
def _opened(content: bytes, name: str, white: float | None = None) -> Iterator[Image.Image]:
    too_large = f"the picture has more than the limit of {limits.MAX_PIXELS:,} pixels"
    Image.init()
    try:
        with jobs.hushing(Image.DecompressionBombWarning):
            if content[128:132] == b"DICM":
                with jobs.hushing(UserWarning):  # pydicom remarks on each tag that breaks the standard.
                    image = _dicom(content, name, white)
            else:
                image = Image.open(io.BytesIO(content), formats=[f for f in _FORMATS if f in Image.OPEN])
            if (pixels := image.width * image.height) > limits.MAX_PIXELS:
                raise BadPicture(name, too_large)
            if max(image.size) > limits.MAX_SIDE:
                raise BadPicture(name, f"one side is over the limit of {limits.MAX_SIDE:,} pixels")
            with _large if pixels > _LARGE_PIXELS else contextlib.nullcontext(), contextlib.closing(image):
                yield image
    except DetoxError:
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


def _implied_white(image: Image.Image) -> float | None:
    return 1 if image.mode == "F" else SIXTEEN_BITS if image.mode.startswith("I") else None


def _values(image: Image.Image, name: str) -> np.ndarray:
    values = np.asarray(image, dtype=np.float32)
    if not (values.min() >= 0 and np.isfinite(values.max())):
        raise BadPicture(name, "the picture has values below 0 or not finite (save it with 8 or 16 bits)")
    return values


def _bytes(values: np.ndarray, white: float) -> np.ndarray:
    return np.round(np.minimum(values * (255 / white), 255)).astype(np.uint8)


def _rgb(image: Image.Image, name: str, white: float | None) -> Image.Image:
    if implied := _implied_white(image):
        # Pillow's own conversion would clip these to white.
        values = _values(image, name)
        if not white and values.max() > implied:
            raise BadPicture(name, "the picture's values are on no known scale (save it with 8 or 16 bits)")
        grey = _bytes(values, white or implied)
        if "transparency" in image.info:
            grey[values == image.info["transparency"]] = 255
        image = Image.fromarray(grey)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, BACKGROUND), image.convert("RGBA"))
    return image.convert("RGB")


def _dicom(content: bytes, name: str, white: float | None) -> Image.Image:
    """As a viewer shows it: rescaled, windowed, and with white for the dense parts."""
    try:
        import pydicom
        from pydicom import pixels
    except ImportError:
        raise DetoxError(
            f"'{name}' is a DICOM file, which needs pydicom.",
            'Install it from the checkout with `pip install ".[dicom]"`.',
        ) from None
    file = pydicom.dcmread(io.BytesIO(content))
    if "Rows" not in file:
        raise BadPicture(name, "the DICOM file holds no picture")
    if int(file.get("NumberOfFrames") or 1) > 1:
        raise BadPicture(name, "the DICOM file holds several frames")
    if file.Rows * file.Columns > limits.MAX_PIXELS:
        raise BadPicture(name, f"the picture has more than the limit of {limits.MAX_PIXELS:,} pixels")
    syntax = file.file_meta.TransferSyntaxUID
    if not pixels.get_decoder(syntax).is_available:
        raise DetoxError(
            f"'{name}' is compressed as {syntax.name}, for which pydicom has no decoder here.",
            "Install one with `pip install pylibjpeg[all]`.",
        )
    stored, kind, depth = file.pixel_array, file.PhotometricInterpretation, None
    if kind == "PALETTE COLOR":
        colours = pixels.apply_color_lut(stored, file)[..., :3]
        shades = colours / (255 if colours.max() < 256 else 65535)
    elif stored.ndim == 3:
        shades = stored / (2**file.BitsStored - 1)
    else:
        shades, depth = _dicom_greys(stored, _with_plain_tags(file), white)
    shades = (1 - shades if kind == "MONOCHROME1" else shades).clip(0, 1)
    image = Image.fromarray(np.round(255 * shades).astype(np.uint8))
    image.info["depth"] = depth
    return image


def _with_plain_tags(file: Any) -> Any:
    """An enhanced file keeps its rescaling and window in groups. An empty tag counts as absent."""
    for groups in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        for part in ("PixelValueTransformationSequence", "FrameVOILUTSequence"):
            for group in file.get(groups) or ():
                file.update(next(iter(group.get(part) or ()), {}))
    for tag in ("RescaleSlope", "RescaleIntercept", "VOILUTFunction"):
        if tag in file and file[tag].is_empty:
            del file[tag]
    if file.get("WindowWidth") and np.ravel(file.WindowWidth)[0] < 1 and "VOILUTFunction" not in file:
        file.VOILUTFunction = "LINEAR_EXACT"  # The usual function has no width under 1.
    return file


def _dicom_greys(stored: np.ndarray, file: Any, white: float | None) -> tuple[np.ndarray, Depth | None]:
    """From 0 to 1, through the file's first window. Without one, the stored range, or the picture's own."""
    from pydicom import pixels

    values, found = pixels.apply_modality_lut(stored, file), None
    if file.get("VOILUTSequence"):
        depth = file.VOILUTSequence[0].LUTDescriptor[2]
        return pixels.apply_voi(values.round().astype(np.int64), file) / (2**depth - 1), None
    if file.get("WindowCenter") is not None and file.get("WindowWidth"):
        with np.errstate(over="ignore"):
            ends = pixels.apply_windowing(np.array([-1e12, 1e12]), file)
            values = pixels.apply_windowing(values, file)
    elif file.get("BitsStored", 16) < 16 and not file.get("PixelRepresentation"):
        # The values need not fill their bits, so these count as any picture of more than 8 does.
        top = 2**file.BitsStored - 1
        found = Depth(float(stored.max()), top) if top > 255 else None
        ends = pixels.apply_modality_lut(np.array([0, round(white) if white and found else top]), file)
    else:
        ends = np.array([values.min(), values.max()])
    low, high = float(ends.min()), float(ends.max())
    return (values.astype(float) - low) / (high - low or 1), found
