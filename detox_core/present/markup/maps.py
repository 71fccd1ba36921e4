"""Averaged saliency maps, before and after a correction."""

import numpy as np
from PIL import Image, ImageDraw

from detox_core.evaluation.evaluator import Evaluator
from detox_core.explain.saliency.overlay import FOR_AGAINST, OPACITY, RIGHT_WRONG, data_uri, overlay, tint
from detox_core.explain.saliency.regions import Region, peak_scaled
from detox_core.explain.saliency.samples import Sample
from detox_core.present.markup.pictures import Tile, is_drawn
from detox_core.present.markup.templates import render
from detox_core.present.names import spoken_classes

THRESHOLD_NOTE = (
    "A threshold cannot change a map: it moves the line between answers, not what the model sees."
)
FEWEST_IN_MEAN_PICTURE = 10
_AVERAGE_PEAK = 0.7  # gets the full colour, as signs partly cancel


def outlined(picture: Image.Image, region: Region | None) -> Image.Image:
    if region is None:
        return picture
    marked = picture.copy()
    corners = [edge * (side - 1) for edge, side in zip(region, 2 * picture.size, strict=True)]
    for colour, width in (("white", 3), ("black", 1)):
        ImageDraw.Draw(marked).rectangle(corners, outline=colour, width=width)
    return marked


def average_maps(
    evaluator: Evaluator,
    found: Sample,
    *,
    absolute: bool = False,
    opacity: float = OPACITY,
    region: Region | None = None,
    pictures: bool = True,
) -> str:
    """A block for each label, with a column for each group. Without `pictures`, maps lie on plain grey."""
    scaled = {"Before": peak_scaled(found.before), "After": peak_scaled(found.after)}
    blocks: dict[str, dict[str, list[Tile]]] = {}
    colours, scale = (FOR_AGAINST, 1.0) if absolute else (RIGHT_WRONG, _AVERAGE_PEAK)
    for (label, code), picture in sorted(found.mean_pictures.items()):
        inside = (found.labels == label) & (found.codes == code)
        # An average of a few pictures would show who they are.
        few = inside.sum() < FEWEST_IN_MEAN_PICTURE
        backdrop = Image.new("RGB", picture.size, "#ddd") if few or not pictures else picture
        lines = blocks.setdefault(f"Labelled {spoken_classes(evaluator.samples)[label]}", {})
        caption = (evaluator.grouping().labels[code], f"n = {inside.sum()}" + ", too few to show" * int(few))
        lines.setdefault("Average", []).append(Tile(data_uri(outlined(backdrop, region)), lines=caption))
        for name, maps in scaled.items():
            mean = (np.abs(maps[inside]) if absolute else maps[inside]).mean(axis=0)
            drawn = outlined(overlay(backdrop, tint(mean / scale, colours, opacity)), region)
            lines.setdefault(name, []).append(
                Tile(data_uri(drawn), lines=() if mean.any() else ("No signal",))
            )
    note = "Each map is scaled to its own peak, then averaged. Averages need pictures that are framed alike."
    if found.groups_left_out:
        note += f" The {found.groups_left_out:,} smallest groups are left out."
    return render("maps", blocks=blocks, note=note, drawn=is_drawn(evaluator), absolute=absolute)
