"""A whole portrait, and a key for its content."""

import hashlib

from PIL import Image, ImageDraw

from detox_core.data.demo.clothes import draw_body
from detox_core.data.demo.face import draw_face, draw_glasses
from detox_core.data.demo.hair import draw_hair_behind, draw_hair_over
from detox_core.data.demo.look import choose_look
from detox_core.data.demo.pen import WHITE, Pen, mix
from detox_core.data.demo.traits import Traits

# Names these drawings in saved studies and in the cache. Change it when a drawing changes.
EDITION = "2bef65b9b83e8216eb17a1bc42aea2e33d2603d5181b51e52678e49b7b964dc5"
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
    """Changes with the traits, the size or the edition. Draws nothing."""
    return hashlib.sha256(f"{EDITION} {size} {traits!r}".encode()).hexdigest()
