"""A DICOM picture as a viewer shows it: rescaled, windowed, and with white for the dense parts."""

import io
from typing import Any

import numpy as np

from detox_core.data import limits
from detox_core.errors import DetoxError


class Unshowable(ValueError):
    """A sound file that is not one picture. The message is the reason."""


def is_dicom(content: bytes) -> bool:
    return content[128:132] == b"DICM"


def dicom_pixels(content: bytes, name: str) -> np.ndarray:
    """Bytes, as (height, width) or (height, width, 3)."""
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
        raise Unshowable("the DICOM file holds no picture")
    if int(file.get("NumberOfFrames") or 1) > 1:
        raise Unshowable("the DICOM file holds several frames")
    if file.Rows * file.Columns > limits.MAX_PIXELS:
        raise Unshowable(f"the picture has more than the limit of {limits.MAX_PIXELS:,} pixels")
    syntax = file.file_meta.TransferSyntaxUID
    if not pixels.get_decoder(syntax).is_available:
        raise DetoxError(
            f"'{name}' is compressed as {syntax.name}, for which pydicom has no decoder here.",
            "Install one with `pip install pylibjpeg[all]`.",
        )
    stored, kind = file.pixel_array, file.PhotometricInterpretation
    if kind == "PALETTE COLOR":
        colours = pixels.apply_color_lut(stored, file)[..., :3]
        shades = colours / (255 if colours.max() < 256 else 65535)
    elif stored.ndim == 3:
        shades = stored / (2**file.BitsStored - 1)
    else:
        shades = _greys(stored, file)
    return np.round(255 * (1 - shades if kind == "MONOCHROME1" else shades).clip(0, 1)).astype(np.uint8)


def _greys(stored: np.ndarray, file: Any) -> np.ndarray:
    """From 0 to 1, through the file's first window. Without one, the stored range, or the picture's own."""
    from pydicom import pixels

    values = pixels.apply_modality_lut(stored, file)
    if file.get("VOILUTSequence"):
        depth = file.VOILUTSequence[0].LUTDescriptor[2]
        return pixels.apply_voi(values.round().astype(np.int64), file) / (2**depth - 1)
    if file.get("WindowCenter") is not None and file.get("WindowWidth"):
        with np.errstate(over="ignore"):
            ends = pixels.apply_windowing(np.array([-1e12, 1e12]), file)
            values = pixels.apply_windowing(values, file)
    elif file.get("BitsStored", 16) < 16 and not file.get("PixelRepresentation"):
        ends = pixels.apply_modality_lut(np.array([0, 2**file.BitsStored - 1]), file)
    else:
        ends = np.array([values.min(), values.max()])
    low, high = float(ends.min()), float(ends.max())
    return (values.astype(float) - low) / (high - low or 1)
