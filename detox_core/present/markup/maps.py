"""Maps of many pictures, before and after a correction: their averages, and where the colour moved."""

import numpy as np
from PIL import Image, ImageDraw

from detox_core.evaluation.claims import supported
from detox_core.explain.saliency.overlay import FOR_AGAINST, OPACITY, RIGHT_WRONG, data_uri, overlay, tint
from detox_core.explain.saliency.regions import Region, peak_scaled
from detox_core.explain.saliency.samples import preset_group, preset_region, sample
from detox_core.present.markup.pictures import Tile, is_drawn
from detox_core.present.markup.regions import region_table
from detox_core.present.markup.templates import render
from detox_core.present.readable import spoken_classes
from detox_core.result import Result

_PARTS: dict[str, Region] = {
    "middle": (0.25, 0.25, 0.75, 0.75),
    "top": (0, 0, 1, 0.25),
    "bottom": (0, 0.75, 1, 1),
    "left side": (0, 0.25, 0.25, 0.75),
    "right side": (0.75, 0.25, 1, 0.75),
}
_MEASURED, _LEAST_MOVE = 48, 0.02  # pictures, and a share of the colour
THRESHOLD_NOTE = (
    "A threshold cannot change a map: it moves the line between answers, not what the model sees."
)
FEWEST_IN_MEAN_PICTURE = 10
_AVERAGE_PEAK = 0.7  # gets the full colour, as signs partly cancel


def evidence_moved(result: Result, kind: str, split: str) -> str:
    """Names only the parts whose share of the colour changed beyond chance, and by enough to see."""
    found, preset = sample(result, kind, split, _MEASURED), preset_region(result.evaluator)
    claims = supported(found.moves(_PARTS | {"necktie's place": preset} if preset else _PARTS))
    claims.sort(key=lambda claim: claim.figure.value)
    told = [
        "{} the {} ({:.0%} of it before, {:.0%} after)".format(way, *claim.subject)
        for way, sign, ends in (("away from", -1, claims[:1]), ("to", 1, claims[-1:]))
        for claim in ends
        if sign * claim.figure.value >= _LEAST_MOVE
    ]
    moved = f"moved {', and '.join(told)}" if told else "did not clearly move from one part to another"
    return f"Over {len(found.codes)} pictures, the colour {moved}."


def outlined(picture: Image.Image, region: Region | None) -> Image.Image:
    if region is None:
        return picture
    marked = picture.copy()
    corners = [edge * (side - 1) for edge, side in zip(region, 2 * picture.size, strict=True)]
    for colour, width in (("white", 3), ("black", 1)):
        ImageDraw.Draw(marked).rectangle(corners, outline=colour, width=width)
    return marked


class Averages:
    """`region` and `group` say where a known mark lies and who has it, as the demo does of its neckties."""

    def __init__(self, result: Result, kind: str, split: str) -> None:
        self.evaluator, self.found = result.evaluator, sample(result, kind, split)
        self.region, self.group = preset_region(self.evaluator), preset_group(self.evaluator)

    def measures(self, region: Region, code: int | None) -> str:
        return region_table(self.evaluator, self.found, region, code)

    def html(
        self,
        *,
        absolute: bool = False,
        opacity: float = OPACITY,
        region: Region | None = None,
        pictures: bool = True,
    ) -> str:
        """A block for each label, and a column for each group. Without `pictures`, maps lie on grey."""
        evaluator, found = self.evaluator, self.found
        scaled = {"Before": peak_scaled(found.before), "After": peak_scaled(found.after)}
        blocks: dict[str, dict[str, list[Tile]]] = {}
        colours, scale = (FOR_AGAINST, 1.0) if absolute else (RIGHT_WRONG, _AVERAGE_PEAK)
        for (label, code), picture in sorted(found.mean_pictures.items()):
            inside = (found.labels == label) & (found.codes == code)
            # An average of a few pictures would show who they are.
            few = inside.sum() < FEWEST_IN_MEAN_PICTURE
            backdrop = Image.new("RGB", picture.size, "#ddd") if few or not pictures else picture
            lines = blocks.setdefault(f"Labelled {spoken_classes(evaluator.samples)[label]}", {})
            caption = (
                evaluator.grouping().labels[code],
                f"n = {inside.sum()}" + ", too few to show" * int(few),
            )
            lines.setdefault("Average", []).append(Tile(data_uri(outlined(backdrop, region)), lines=caption))
            for name, maps in scaled.items():
                mean = (np.abs(maps[inside]) if absolute else maps[inside]).mean(axis=0)
                drawn = outlined(overlay(backdrop, tint(mean / scale, colours, opacity)), region)
                lines.setdefault(name, []).append(
                    Tile(data_uri(drawn), lines=() if mean.any() else ("No signal",))
                )
        note = "Each map is scaled to its own peak, then averaged. That needs pictures framed alike."
        if found.groups_left_out:
            note += f" The {found.groups_left_out:,} smallest groups are left out."
        return render("maps", blocks=blocks, note=note, drawn=is_drawn(evaluator), absolute=absolute)
