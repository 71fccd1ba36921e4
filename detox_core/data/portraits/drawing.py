"""A whole portrait, and a key for its content."""

import functools
import hashlib
from pathlib import Path

import PIL
from PIL import Image, ImageDraw

from detox_core.data.portraits.clothes import draw_body
from detox_core.data.portraits.face import draw_face, draw_glasses
from detox_core.data.portraits.hair import draw_hair_behind, draw_hair_over
from detox_core.data.portraits.look import choose_look
from detox_core.data.portraits.pen import WHITE, Pen, mix
from detox_core.data.portraits.traits import Traits

SIZE = 96
# (left, top, right, bottom) as fractions of the picture, wide enough for every shift of the sitter.
NECKTIE_REGION = (0.34, 0.66, 0.66, 1.0)
MOUTH_REGION = (0.32, 0.40, 0.68, 0.64)
# Pillow's shapes have hard edges, so they are drawn larger and averaged down.
_SUPERSAMPLING = 3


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
    """Changes with the traits, the size, this package's code or Pillow's version. Draws nothing."""
    return hashlib.sha256(f"{_code_digest()} {size} {traits!r}".encode()).hexdigest()


@functools.cache
def _code_digest() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(sources + PIL.__version__.encode()).hexdigest()
