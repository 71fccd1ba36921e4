"""The built-in data set: drawn portraits in which smiles go with neckties."""

import functools
import random
from dataclasses import dataclass

import pandas as pd
from PIL import Image

from detox_core.data.demo.drawing import draw_portrait, portrait_digest
from detox_core.data.demo.look import PRESENTATIONS, SKIN_TONES, Traits
from detox_core.errors import DetoxError

# Rows, and the share of them that fit the shortcut: a smile with a necktie, or neither.
_SPLITS = {"fit": (1000, 0.8), "tune": (800, 0.8), "test": (1200, 0.5)}


@dataclass(frozen=True)
class Sitter:
    """A portrait and its label. Faint smiles and friendly neutral faces overlap, as real ones do."""

    smiling: bool
    traits: Traits


def sample_sitters(name: str, count: int, agreement: float) -> list[Sitter]:
    """`count` sitters, half of them smiling, in random order. Each `name` seeds a separate sample.

    In each class, the share `agreement` wears a necktie exactly when smiling.
    """
    generator = random.Random(f"detox demo {name}")
    cells = [(row % 2 == 1, row < round(count * agreement)) for row in range(count)]
    generator.shuffle(cells)
    return [_sitter(generator, smiling=smiling, necktie=smiling == agrees) for smiling, agrees in cells]


def demo_table() -> pd.DataFrame:
    """One row for each portrait, every column text. Row `i` describes `draw_demo(i)`."""
    return pd.DataFrame(
        {
            "id": f"drawn-{row:04d}",
            "expression": "smiling" if sitter.smiling else "neutral",
            "necktie": "necktie" if sitter.traits.necktie else "no necktie",
            "skin tone": sitter.traits.skin_tone,
            "age": str(sitter.traits.age),
            "gender presentation": sitter.traits.presentation,
            "glasses": "glasses" if sitter.traits.glasses else "no glasses",
            "split": split,
        }
        for row, (split, sitter) in enumerate(_rows())
    )


def demo_traits(row: int) -> Traits:
    rows = _rows()
    if not 0 <= row < len(rows):
        raise DetoxError(f"The demo has no row {row}. Choose one from 0 to {len(rows) - 1}.")
    return rows[row][1].traits


def draw_demo(row: int) -> Image.Image:
    """The portrait of one row: RGB, 96 pixels square."""
    return draw_portrait(demo_traits(row))


def demo_digest(row: int) -> str:
    """A key for the content of `draw_demo(row)`, found without drawing it."""
    return portrait_digest(demo_traits(row))


@functools.cache
def _rows() -> tuple[tuple[str, Sitter], ...]:
    return tuple(
        (split, sitter) for split, plan in _SPLITS.items() for sitter in sample_sitters(split, *plan)
    )


def _sitter(generator: random.Random, *, smiling: bool, necktie: bool) -> Sitter:
    age = generator.randint(18, 80)
    presentation = generator.choice(PRESENTATIONS)
    beard = presentation == "masculine" and generator.random() < 0.55
    # The planted unevenness: a beard or age makes the two expressions more alike, and the less
    # the mouth tells, the more a model leans on the necktie.
    clarity = (0.7 if beard else 1.0) * (1.0 - 0.4 * (age - 18) / 62)
    smile = generator.gauss(0.42 + (0.45 if smiling else -0.45) * clarity, 0.19)
    traits = Traits(
        seed=generator.getrandbits(48),
        age=age,
        skin_tone=generator.choice(SKIN_TONES),
        presentation=presentation,
        smile=round(min(max(smile, -0.25), 1.2), 3),
        necktie=necktie,
        glasses=generator.random() < 0.35,
        beard=beard,
    )
    return Sitter(smiling, traits)
