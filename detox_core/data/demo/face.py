"""The head and its features."""

from detox_core.data.demo.look import Look
from detox_core.data.demo.pen import INK, SIDES, WHITE, Colour, Pen, Point, mirrored, mix, on_side
from detox_core.data.demo.traits import Traits

_EYE_LEVEL = 35.5
_MOUTH_LEVEL = 51.5
_SHADOW: Colour = (48, 18, 12)
_ROSE: Colour = (214, 72, 84)
_GOLD: Colour = (240, 196, 84)


def draw_face(pen: Pen, traits: Traits, look: Look) -> None:
    for side in SIDES:
        pen.oval(side * 20, 39, 3.2, 4.6, mix(look.skin, _SHADOW, 0.08))
        if look.earrings:
            pen.oval(side * 21, 44.5, 1.6, 1.6, _GOLD)
    jaw = look.jaw + 1.5 * traits.aged(30, 80)
    pen.blob(mirrored([(8, 12), (20, 19), (20, 36), (19.5, 47), (jaw, 58), (5, 63.5)]), look.skin)
    for side in SIDES:
        pen.oval(side * 12.5, 44, 3.8, 2.6, mix(look.skin, _ROSE, 0.2 - 0.14 * traits.aged(18, 60)))
    _draw_lines_of_age(pen, traits, look)
    if traits.beard:
        cheek = [
            (0, 46),
            (7, 46),
            (12, 49),
            (17, 45),
            (19.5, 37),
            (20.5, 39),
            (20.5, 49),
            (jaw + 1, 60),
            (6, 66),
        ]
        pen.blob(mirrored(cheek), mix(look.hair, look.skin, 0.22))
        pen.oval(0, _MOUTH_LEVEL + 0.8, 9.4, 4.4, mix(look.hair, look.skin, 0.85))
    pen.stroke([(-2.6, 43), (-1.2, 45), (1.2, 45), (2.6, 43)], mix(look.skin, _SHADOW, 0.32), 1)
    _draw_eyes(pen, traits, look)
    _draw_mouth(pen, traits, look)


def draw_glasses(pen: Pen, look: Look) -> None:
    down, corner = (5.4, 5) if look.round_frames else (4.4, 2)
    for side in SIDES:
        pen.frame(side * look.eye_gap, _EYE_LEVEL, 6.1, down, corner, look.frames)
        pen.stroke(on_side(side, [(look.eye_gap + 6, 34.5), (20, 33.5)]), look.frames, 1)
    pen.stroke([(6 - look.eye_gap, 35), (0, 33.8), (look.eye_gap - 6, 35)], look.frames, 1)


def _draw_lines_of_age(pen: Pen, traits: Traits, look: Look) -> None:
    """Each line fades in over its own span of years, so that age shows gradually."""
    eye = look.eye_gap
    lines = (
        (24, 64, [(eye - 2.6, 39), (eye, 40.4), (eye + 3, 39)]),
        (30, 70, [(5.5, 43.5), (10.5, 46), (12, 52)]),
        (36, 68, [(0, 25.6), (4, 25.6), (9, 26.4)]),
        (42, 72, [(eye + 4.4, 36), (eye + 7.2, 37.6)]),
        (48, 76, [(eye + 4.4, 35), (eye + 7.4, 34.2)]),
        (52, 80, [(0, 23), (4, 23), (8, 23.7)]),
        (60, 85, [(15, 46), (15, 50), (13, 54)]),
    )
    for start, end, points in lines:
        if depth := traits.aged(start, end):
            for side in SIDES:
                pen.stroke(on_side(side, points), mix(look.skin, _SHADOW, 0.36 * depth), 0.7)


def _draw_eyes(pen: Pen, traits: Traits, look: Look) -> None:
    opening = 2.3 - 0.5 * traits.aged(18, 80)
    brow = mix(look.hair, INK, 0.3)
    for side in SIDES:
        x, y = look.eye_gap, _EYE_LEVEL
        pen.oval(side * x, y, 3.1, opening, (250, 247, 243))
        pen.oval(side * x, y, 1.9, opening, look.eyes)
        pen.oval(side * x + 0.7, y - 0.7, 0.4, 0.4, WHITE)
        lid = [(x - 3.2, y), (x - 1.6, y - opening), (x + 1.6, y - opening), (x + 3.2, y - 0.3)]
        lashes = [(x + 4.6, y - 1.6)] if traits.feminine else []
        pen.stroke(on_side(side, lid + lashes), INK, 1 if traits.feminine else 0.7)
        arch = [(x - 3.6, 30.2), (x + 0.5, 28.4), (x + 4.2, 30.6)]
        pen.stroke(on_side(side, arch), brow, 1 if traits.feminine else 1.7)


def _draw_mouth(pen: Pen, traits: Traits, look: Look) -> None:
    """The only part of the picture that depends on `traits.smile`."""
    half = look.mouth_width + 2 * traits.smile
    corner, middle = _MOUTH_LEVEL - 2.2 * traits.smile, _MOUTH_LEVEL + 2.6 * traits.smile
    left, right = (-half, corner), (half, corner)

    def crescent(top: float, bottom: float) -> list[Point]:
        return [left, left, (-3.5, top), (3.5, top), right, right, (4.2, bottom), (-4.2, bottom)]

    # A tint of the sitter's own skin, so that lips are equally understated on every tone.
    tinted = tuple(round(level * tint) for level, tint in zip(look.skin, (0.9, 0.52, 0.66), strict=True))
    parting = 4.2 * max(traits.smile - 0.5, 0)
    lips = mix(look.skin, tinted, 1.0 if traits.feminine else 0.5)
    pen.blob(crescent(middle - parting - 1.8, middle + 2.6), lips)
    pen.stroke([left, (-half / 2, middle), (half / 2, middle), right], (48, 14, 22), 1.4)
    if parting:
        pen.blob(crescent(middle - 0.4 - parting, middle - 0.4), mix(lips, WHITE, min(parting, 1)))
