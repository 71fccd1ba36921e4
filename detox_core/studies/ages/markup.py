"""Portraits with the age that was asked for and the age that was estimated."""

from typing import TYPE_CHECKING

import pandas as pd
from markupsafe import Markup

from detox_core.base.errors import DetoxError
from detox_core.explain.saliency.overlay import data_uri, thumbnail
from detox_core.present.markup.pictures import Tile
from detox_core.present.markup.templates import render

if TYPE_CHECKING:
    from detox_core.studies.ages import Ages


def gallery(ages: "Ages", points: pd.DataFrame) -> Markup:
    """A row without a picture shows its name instead."""
    tiles = []
    for point in points.to_dict("records"):
        try:
            source = data_uri(thumbnail(ages.pictures.open(point["row"]))) if ages.pictures else ""
        except DetoxError:
            source = ""
        lines = (str(point["group"]), f"asked for {point['prompted']:g}")
        tiles.append(
            Tile(source, str(point["name"]), lines, f"{point['estimate']:.0f} ({point['error']:+.1f})")
        )
    return render("strip", tiles=tiles, drawn=ages.drawn)
