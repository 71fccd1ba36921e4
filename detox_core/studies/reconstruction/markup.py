"""The same test pictures as each mix's model redraws them, with maps of the error."""

import numpy as np
from markupsafe import Markup
from PIL import Image

from detox_core.explain.saliency.overlay import data_uri, thumbnail
from detox_core.present.markup.pictures import Tile
from detox_core.present.markup.templates import render
from detox_core.studies.reconstruction import Runs
from detox_core.studies.reconstruction.verdicts import mix_name

# One fixed scale, so that maps can be compared between mixes, repeats and studies.
_FULL_ERROR = 0.25
_RAMP = np.array([(255, 255, 255), (230, 97, 0), (60, 10, 0)])


def gallery(runs: Runs, repeat: int) -> Markup:
    """Holds the pictures themselves: call it only once the user has asked to see them."""
    chosen = [run for run in runs.runs if run.repeat == repeat]
    rows, originals = chosen[0].gallery_rows, chosen[0].originals
    about = runs.data.table.iloc[rows]
    lines = {
        "Original": [
            Tile(_source(pixels), str(name), (tone,))
            for pixels, name, tone in zip(originals, about["name"], about["tone"], strict=True)
        ]
    }
    for run in chosen:
        errors = run.pictures.set_index("row")["mse"].loc[rows]
        lines[mix_name(run.dark_share)] = [Tile(_source(pixels)) for pixels in run.reconstructions]
        lines[f"Error, {mix_name(run.dark_share)}"] = [
            Tile(_source(error_map(original, redrawn)), lines=(f"MSE {error:.4f}",))
            for original, redrawn, error in zip(originals, run.reconstructions, errors, strict=True)
        ]
    return render("reconstruction/gallery", lines=lines, full=_FULL_ERROR, drawn=runs.data.pictures.drawn)


def error_map(original: np.ndarray, redrawn: np.ndarray) -> np.ndarray:
    """Each pixel's root mean square error over the colours, painted from white to dark brown."""
    error = np.sqrt((((original.astype(float) - redrawn) / 255) ** 2).mean(axis=-1))
    steps = np.linspace(0, _FULL_ERROR, len(_RAMP))
    return np.stack([np.interp(error, steps, colour) for colour in _RAMP.T], axis=-1).astype(np.uint8)


def _source(pixels: np.ndarray) -> str:
    return data_uri(thumbnail(Image.fromarray(pixels)))
