"""A portrait's traits, and everything else about it, which its seed decides."""

import random
from dataclasses import dataclass
from typing import TypeVar

from PIL import ImageColor

from detox_core.data.demo.pen import Colour, mix
from detox_core.errors import DetoxError

T = TypeVar("T")
SKIN_TONES = ("light", "medium", "dark")
PRESENTATIONS = ("feminine", "masculine")


@dataclass(frozen=True, kw_only=True)
class Traits:
    """One sitter. `seed` settles the rest: hair, clothes, colours, background and framing.

    `smile` is the bend of the mouth: 0 is straight, 1 is broad, below 0 turns slightly down.
    """

    seed: int
    age: float = 35
    skin_tone: str = "medium"
    presentation: str = "feminine"
    smile: float = 0.0
    necktie: bool = False
    glasses: bool = False
    beard: bool = False

    def __post_init__(self) -> None:
        for name, allowed in (("skin_tone", SKIN_TONES), ("presentation", PRESENTATIONS)):
            if (value := getattr(self, name)) not in allowed:
                raise DetoxError(f"Cannot draw {name} {value!r}. Choose from: {', '.join(allowed)}.")
        for name, low, high in (("age", 18, 100), ("smile", -0.5, 1.5)):
            if not low <= (value := getattr(self, name)) <= high:
                raise DetoxError(f"Cannot draw {name} {value!r}. Give a number from {low} to {high}.")

    @property
    def feminine(self) -> bool:
        return self.presentation == "feminine"

    def aged(self, start: float, end: float) -> float:
        """How far a sign of age has come: 0 up to `start` years, rising to 1 at `end`."""
        return min(max((self.age - start) / (end - start), 0.0), 1.0)


def _palette(codes: str) -> tuple[Colour, ...]:
    return tuple(ImageColor.getrgb(f"#{code}") for code in codes.split())


_SKIN_RANGE = {
    "light": _palette("fbdcc6 edbf9f"),
    "medium": _palette("d9a274 b87f52"),
    "dark": _palette("955f3c 6b422b"),
}
_HAIR = {
    "light": _palette("2b2226 4a3024 6f4528 a8502a c9973f dcb464"),
    "medium": _palette("1f1b22 2b2226 3c2820 55331f 703820"),
    "dark": _palette("17141a 1f1b22 261a18 33201a"),
}
_EYES = {
    "light": _palette("3a2a22 35607f 42623f"),
    "medium": _palette("2c1d18 47301e 3f4a2c"),
    "dark": _palette("1d1412 2c1d18"),
}
_HAIR_STYLES = {
    "feminine": ("long", "waves", "bob", "bun", "curls", "ponytail", "parted", "long", "bob"),
    "masculine": (
        "crop",
        "parted",
        "quiff",
        "short curls",
        "crop",
        "parted",
        "quiff",
        "short curls",
        "curls",
    ),
}
_SILVER: Colour = (206, 206, 212)
_BACKGROUNDS = _palette("a9d3dc f3d2a2 bcd9b4 efb9b2 bfc0e6 f1df9e a5c4e8 dcbcd9 9fd1c3 e3cdb8")
_CLOTHES = _palette("2f4468 3d4350 2e6e6a 8a3b4a c9803a 5b4f8c 56764a 3f7cb0 c9604f 7a6654")
_SHIRTS = _palette("fbfbf8 fbfbf8 e2edf9 fbeeea f7f3e0")
_NECKTIES = _palette("c22f3e a32848 d04a2e 27509b 1d7468 6a3596")
_FRAMES = _palette("23202a 23202a 7b2d35 27456e b8893a")


@dataclass(frozen=True)
class Look:
    skin: Colour
    hair: Colour
    eyes: Colour
    background: Colour
    clothes: Colour
    shirt: Colour
    necktie: Colour
    frames: Colour
    hair_style: str
    outfit: str
    side: int  # of the parting and the ponytail
    receding: float
    jaw: float
    eye_gap: float
    mouth_width: float
    round_frames: bool
    earrings: bool
    striped_necktie: bool
    head_width: float
    shift: tuple[float, float]


def choose_look(traits: Traits) -> Look:
    """Every draw is made whatever the traits, so changing one trait leaves the rest of the picture alone."""
    draw = random.Random(traits.seed).random

    def between(low: float, high: float) -> float:
        return low + (high - low) * draw()

    def pick(options: tuple[T, ...]) -> T:
        return options[int(draw() * len(options))]

    collared = pick(("jacket", "jacket", "waistcoat", "shirt"))
    casual = pick((collared, collared, collared, "crew neck", "scoop neck"))
    lightest, deepest = _SKIN_RANGE[traits.skin_tone]
    return Look(
        skin=mix(lightest, deepest, draw()),
        hair=mix(pick(_HAIR[traits.skin_tone]), _SILVER, traits.aged(between(34, 46), between(70, 80))),
        eyes=pick(_EYES[traits.skin_tone]),
        background=pick(_BACKGROUNDS),
        clothes=pick(_CLOTHES),
        shirt=pick(_SHIRTS),
        necktie=pick(_NECKTIES),
        frames=pick(_FRAMES),
        hair_style=pick(_HAIR_STYLES[traits.presentation]),
        outfit=collared if traits.necktie else casual,
        side=1 if draw() < 0.5 else -1,
        receding=draw() * (0 if traits.feminine else traits.aged(35, 75)),
        jaw=between(0, 3) + (11 if traits.feminine else 14.5),
        eye_gap=between(7.8, 8.8),
        mouth_width=between(5.8, 7.0),
        round_frames=draw() < 0.5,
        earrings=draw() < (0.65 if traits.feminine else 0.06),
        striped_necktie=draw() < 0.4,
        head_width=between(0.95, 1.06),
        shift=(between(-3.5, 3.5), between(-1.5, 2.0)),
    )
