"""A whole portrait, and a key for its content."""

import hashlib
import math

from PIL import Image, ImageDraw

from detox_core.data.demo.look import Look, Traits, choose_look
from detox_core.data.demo.pen import INK, SIDES, WHITE, Colour, Pen, Point, mirrored, mix, on_side

# Names these drawings in saved studies and in the cache. Change it when a drawing changes.
EDITION = "2bef65b9b83e8216eb17a1bc42aea2e33d2603d5181b51e52678e49b7b964dc5"
SIZE = 96
# (left, top, right, bottom) as fractions of the picture, wide enough for every shift of the sitter.
NECKTIE_REGION = (0.34, 0.66, 0.66, 1.0)
# Pillow's shapes have hard edges, so they are drawn larger and averaged down.
_SUPERSAMPLING = 3
_COLLARLESS = ("crew neck", "scoop neck")
_EYE_LEVEL = 35.5
_MOUTH_LEVEL = 51.5
_SHADOW: Colour = (48, 18, 12)
_ROSE: Colour = (214, 72, 84)
_GOLD: Colour = (240, 196, 84)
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


def draw_portrait(traits: Traits, size: int = SIZE) -> Image.Image:
    """An RGB picture `size` pixels square. Equal traits give equal pixels."""
    look = choose_look(traits)
    unit = size * _SUPERSAMPLING / 100
    picture = Image.new("RGB", (size * _SUPERSAMPLING,) * 2, look.background)
    draw = ImageDraw.Draw(picture)
    origin = ((50 + look.shift[0]) * unit, look.shift[1] * unit)
    body, head = Pen(draw, (unit, unit), origin), Pen(draw, (unit * look.head_width, unit), origin)

    body.oval(0, 50, 43, 43, mix(look.background, WHITE, 0.3))
    draw_hair_behind(head, look)
    draw_body(body, traits, look)
    draw_face(head, traits, look)
    draw_hair_over(head, look)
    if traits.glasses:
        draw_glasses(head, look)
    return picture.reduce(_SUPERSAMPLING)


def portrait_digest(traits: Traits, size: int = SIZE) -> str:
    """Changes with the traits, the size or the edition. Draws nothing."""
    return hashlib.sha256(f"{EDITION} {size} {traits!r}".encode()).hexdigest()


def draw_body(pen: Pen, traits: Traits, look: Look) -> None:
    shoulder, neck = (34, 6.8) if traits.feminine else (39, 8.0)
    torso = mirrored([(7, 68), (17, 73), (shoulder - 2, 77), (shoulder + 2, 96), (shoulder + 2, 125)])
    pen.blob(torso, look.shirt if look.outfit in ("shirt", "waistcoat") else look.clothes)
    if look.outfit == "jacket":
        _draw_jacket_front(pen, look)
    elif look.outfit == "waistcoat":
        for side in SIDES:
            panel = [(13, 71.4), (24, 75), (23, 88), (26, 104), (4, 104), (11, 87)]
            pen.polygon(on_side(side, panel), look.clothes)
    elif look.outfit == "crew neck":
        pen.oval(0, 72, neck + 4.5, 6.5, mix(look.clothes, WHITE, 0.3))
    elif look.outfit == "scoop neck":
        pen.blob(mirrored([(6, 67), (14, 71.5), (13, 78), (6, 84)]), look.skin)
    pen.blob(mirrored([(neck, 48), (neck, 66), (neck + 1, 72), (3, 76.5)]), look.skin)
    pen.blob(mirrored([(neck, 48), (neck, 63), (neck, 65), (3, 68)]), mix(look.skin, INK, 0.16))
    if look.outfit not in _COLLARLESS:
        _draw_collar(pen, traits, look, neck)


def _draw_jacket_front(pen: Pen, look: Look) -> None:
    lapels = mirrored([(10, 69.5), (16, 72.5), (20, 81), (16, 83), (19, 86), (10, 104)])
    pen.polygon(lapels, mix(look.clothes, INK, 0.25))
    pen.polygon(mirrored([(9, 69), (12, 73), (11, 86), (7, 104)]), look.shirt)


def _draw_collar(pen: Pen, traits: Traits, look: Look, neck: float) -> None:
    fold = mix(look.shirt, (70, 80, 110), 0.25)
    if traits.necktie:
        pen.polygon(mirrored([(0, 73), (neck + 1, 69), (neck + 1, 79)]), look.shirt)
        _draw_necktie(pen, look)
    else:
        pen.polygon([(-5, 72), (5, 72), (0, 79)], look.skin)
        for y in (85, 91, 97):
            pen.oval(0, y, 0.7, 0.7, fold)
    tip = (0.5, 73) if traits.necktie else (3.5, 74)
    for side in SIDES:
        wing = on_side(side, [(neck, 67), (neck + 3, 70.5), (7.5, 79), tip])
        pen.polygon([(x, y + 1) for x, y in wing], fold)
        pen.polygon(wing, look.shirt)


def _draw_necktie(pen: Pen, look: Look) -> None:
    pen.polygon(mirrored([(1.8, 78.5), (4.6, 93), (0, 98)]), look.necktie)
    if look.striped_necktie:
        for y, half in ((84, 2.7), (89, 3.6)):
            stripe = [(-half - 0.3, y + 1.5), (half - 0.2, y - 1.5), (half, y), (-half - 0.5, y + 3)]
            pen.polygon(stripe, mix(look.necktie, WHITE, 0.3))
    pen.polygon(mirrored([(1.5, 73), (3.6, 75), (1.9, 79.3)]), mix(look.necktie, INK, 0.2))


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
