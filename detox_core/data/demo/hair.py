"""Hair, in two layers: behind the head and over the forehead."""

import math

from detox_core.data.demo.look import Look
from detox_core.data.demo.pen import INK, Pen, Point, mirrored, mix, on_side

_BEHIND: dict[str, list[Point]] = {
    "long": mirrored([(9, 7), (24, 16), (26, 40), (28, 62), (27, 76), (8, 76)]),
    "waves": mirrored([(9, 7), (24, 14), (24, 29), (31, 39), (25, 50), (34, 61), (26, 74), (8, 72)]),
    "bob": mirrored([(9, 7), (24, 15), (27, 38), (28, 58), (20, 63), (6, 61)]),
    "ponytail": [(12, 12), (27, 10), (34, 28), (29, 46), (33, 63), (33, 63), (20, 54), (20, 30)],
}
# Outlines run over the crown from left to right, then back along the hairline.
_CROWN: list[Point] = [(-20, 39), (-23, 31), (-22, 15), (-9, 8), (9, 8), (22, 15), (23, 31), (20, 39)]
_QUIFF: list[Point] = [
    (-20, 39),
    (-22, 30),
    (-22, 15),
    (-10, 7),
    (6, 5),
    (19, 4),
    (18, 13),
    (23, 18),
    (22, 31),
    (20, 39),
]
_CLOSE: list[Point] = [(-20, 38), (-22, 30), (-20, 16), (-8, 10), (8, 10), (20, 16), (22, 30), (20, 38)]
_LEVEL: list[Point] = [(18, 38), (17.5, 28), (15, 20), (0, 21.5), (-15, 20), (-17.5, 28), (-18, 38)]
_SWEPT: list[Point] = [(18.5, 36), (16, 26), (9, 18), (9, 18), (0, 24), (-16, 26), (-18.5, 36)]
_CENTRED: list[Point] = [(19, 36), (14, 25), (1, 18), (1, 18), (-13, 25), (-19, 36)]
_OVER = {
    "long": (_CROWN, _CENTRED),
    "waves": (_CROWN, _SWEPT),
    "bob": (_CROWN, _SWEPT),
    "bun": (_CLOSE, _CENTRED),
    "ponytail": (_CLOSE, _SWEPT),
    "parted": (_CROWN, _SWEPT),
    "quiff": (_QUIFF, _LEVEL),
    "crop": (_CLOSE, _LEVEL),
    "curls": (_CROWN, _LEVEL),
    "short curls": (_CLOSE, _LEVEL),
}


def draw_hair_behind(pen: Pen, look: Look) -> None:
    shaded = mix(look.hair, INK, 0.15)
    if look.hair_style in _BEHIND:
        pen.blob(on_side(look.side, _BEHIND[look.hair_style]), shaded)
    elif look.hair_style == "bun":
        pen.oval(0, 9, 9, 7, shaded)
    elif look.hair_style == "curls":
        _ring_of_curls(pen, look, radius=22, curl=7, sweep=125)
    elif look.hair_style == "short curls":
        _ring_of_curls(pen, look, radius=19, curl=4.6, sweep=85)


def draw_hair_over(pen: Pen, look: Look) -> None:
    crown, hairline = _OVER[look.hair_style]
    raised = [(x, y - 4.5 * look.receding if y < 27 else y) for x, y in hairline]
    pen.blob(on_side(look.side, crown + raised), look.hair)


def _ring_of_curls(pen: Pen, look: Look, *, radius: float, curl: float, sweep: float) -> None:
    for step in range(-5, 6):
        angle = math.radians(sweep * step / 5)
        pen.oval(radius * math.sin(angle), 31 - radius * math.cos(angle), curl, curl, look.hair)
