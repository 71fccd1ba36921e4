"""Plain properties of a picture, and the slices at their ends."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

from detox_core.base import jobs
from detox_core.data.pictures.images import Pictures
from detox_core.errors import DetoxError
from detox_core.explain.discovery.candidates import MEASURED, MOST_CROWDED, Candidate
from detox_core.explain.discovery.clusters import best_cuts, crowding

# What pictures are called at the low end and at the high end.
PROPERTIES = {
    "brightness": ("dark pictures", "bright pictures"),
    "contrast": ("flat pictures", "high-contrast pictures"),
    "sharpness": ("blurred pictures", "sharp or grainy pictures"),
    "colourfulness": ("colourless pictures", "vivid pictures"),
    "red against blue": ("bluish pictures", "reddish pictures"),
    "green against purple": ("purplish pictures", "greenish pictures"),
    "size": ("small pictures", "large pictures"),
    "width against height": ("tall pictures", "wide pictures"),
}
_SIDE, _END = 96, 0.15


def measure(picture: Image.Image) -> list[float]:
    """In the order of `PROPERTIES`. Amounts that cannot be negative are logarithms."""
    pixels = np.asarray(picture.resize((_SIDE, _SIDE), Image.Resampling.BOX), np.float32)
    red, green, blue = np.ascontiguousarray(pixels.transpose(2, 0, 1))
    grey = (red + green + blue) / 3
    edges = 4 * grey[1:-1, 1:-1] - grey[:-2, 1:-1] - grey[2:, 1:-1] - grey[1:-1, :-2] - grey[1:-1, 2:]
    warm, leafy = red - blue, green - (red + blue) / 2
    return [
        grey.mean(),
        grey.std(),
        np.log(np.abs(edges).mean() + 0.1),
        np.log(np.abs(warm).mean() + np.abs(leafy).mean() + 0.1),
        warm.mean(),
        leafy.mean(),
        np.log(picture.width * picture.height),
        np.log(picture.width / picture.height),
    ]


class Measures:
    """Each picture is measured once, when first needed. One that cannot be read is in no slice."""

    def __init__(self, pictures: Pictures) -> None:
        self._pictures = pictures
        self._values = np.full((len(pictures), len(PROPERTIES)), np.nan)
        self._tried = np.zeros(len(pictures), bool)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        for done, row in enumerate(new := rows[~self._tried[rows]]):
            jobs.report("Measuring the pictures", done, len(new))
            try:
                self._values[row] = measure(self._pictures.open(int(row)))
            except DetoxError:
                self._values[row] = np.nan
            self._tried[row] = True
        return self._values[rows]

    @property
    def unreadable(self) -> int:
        return int(np.isnan(self._values[self._tried, 0]).sum())

    def candidates(self, rows: np.ndarray) -> Iterator[Candidate]:
        """Both ends of each property, cut where the pictures part of themselves, or else at a fixed share."""
        for place, (column, ends) in enumerate(zip(self(rows).T, PROPERTIES.values(), strict=True)):
            if len(values := column[~np.isnan(column)]) < 2 or not np.ptp(values):
                continue
            gap = float(best_cuts(values[:, None])[0])
            distinct = crowding(values - gap) < MOST_CROWDED
            for sign, name, share in zip((-1, 1), ends, (_END, 1 - _END), strict=True):
                cut = gap if distinct else float(np.quantile(values, share))

                def score(
                    rows: np.ndarray, at: int = place, sign: int = sign, cut: float = cut
                ) -> np.ndarray:
                    return np.nan_to_num(sign * (self(rows)[:, at] - cut))

                yield Candidate(name, MEASURED, score, score(rows) > 0, distinct, list(PROPERTIES)[place])
