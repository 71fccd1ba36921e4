"""Shapes on a picture 100 units square. x is measured from the sitter's centre line, y from the top."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import ImageDraw

Colour = tuple[int, ...]
Point = tuple[float, float]
SIDES = (-1, 1)
WHITE: Colour = (255, 255, 255)
INK: Colour = (30, 22, 28)


def mix(start: Colour, end: Colour, share: float) -> Colour:
    return tuple(int(first + (last - first) * share) for first, last in zip(start, end, strict=True))


def mirrored(right_half: Sequence[Point]) -> list[Point]:
    """A symmetric outline from its right half."""
    return [*right_half, *((-x, y) for x, y in reversed(right_half))]


def on_side(side: int, points: Sequence[Point]) -> list[Point]:
    return [(side * x, y) for x, y in points]


@functools.cache
def _rounding(count: int, closed: bool) -> np.ndarray:
    """The matrix (many, count) that rounds a path by cutting its corners (Chaikin's method)."""
    rows = np.eye(count)
    for _ in range(3):
        following = np.roll(rows, -1, axis=0)
        cut = np.stack([3 * rows + following, rows + 3 * following], axis=1).reshape(-1, count) / 4
        rows = cut if closed else np.vstack([rows[:1], cut[:-2], rows[-1:]])
    return rows if closed else rows[np.linspace(0, len(rows) - 1, 2 * count + 1).round().astype(int)]


@dataclass(frozen=True)
class Pen:
    """Draws in picture units: `scale` is pixels per unit and `origin` the pixel of (0, 0)."""

    draw: ImageDraw.ImageDraw
    scale: Point
    origin: Point

    def polygon(self, points: Sequence[Point], colour: Colour) -> None:
        self.draw.polygon(self._pixels(points), fill=colour)

    def blob(self, points: Sequence[Point], colour: Colour) -> None:
        """A polygon with rounded corners. A point given twice stays sharp."""
        self.draw.polygon(self._rounded(points, closed=True), fill=colour)

    def stroke(self, points: Sequence[Point], colour: Colour, width: float) -> None:
        """A smooth line from the first point to the last."""
        self.draw.line(self._rounded(points, closed=False), colour, self._width(width))

    def oval(self, x: float, y: float, across: float, down: float, colour: Colour) -> None:
        """An ellipse by its centre and radii."""
        self.draw.ellipse(self._box(x, y, across, down), fill=colour)

    def frame(self, x: float, y: float, across: float, down: float, corner: float, colour: Colour) -> None:
        """The outline of a rounded rectangle, by its centre and half-sides."""
        box = [round(edge) for edge in self._box(x, y, across, down)]
        self.draw.rounded_rectangle(box, round(corner * self.scale[1]), outline=colour, width=self._width(1))

    def _pixels(self, points: Sequence[Point]) -> list[Point]:
        (wide, high), (left, top) = self.scale, self.origin
        return [(left + x * wide, top + y * high) for x, y in points]

    def _rounded(self, points: Sequence[Point], *, closed: bool) -> list[float]:
        return _rounding(len(points), closed).dot(self._pixels(points)).ravel().tolist()

    def _box(self, x: float, y: float, across: float, down: float) -> list[float]:
        first, last = self._pixels([(x - across, y - down), (x + across, y + down)])
        return [*first, *last]

    def _width(self, units: float) -> int:
        return max(1, round(units * self.scale[1]))
