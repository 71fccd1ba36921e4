"""Shoulders, neck, collar and necktie."""

from detox_core.data.demo.look import Look
from detox_core.data.demo.pen import INK, SIDES, WHITE, Pen, mirrored, mix, on_side
from detox_core.data.demo.traits import Traits

_COLLARLESS = ("crew neck", "scoop neck")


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
