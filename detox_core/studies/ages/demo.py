"""The demo: drawn portraits from two pretend generators, one with a planted drift."""

import itertools
import random
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from detox_core.data.demo.drawing import draw_portrait, portrait_digest
from detox_core.data.demo.look import PRESENTATIONS, SKIN_TONES, Traits
from detox_core.data.layouts.layout import Layout, text_table
from detox_core.data.pictures.images import Pictures
from detox_core.data.sources import Source
from detox_core.errors import DetoxError
from detox_core.spec import DEMO
from detox_core.studies.ages.estimators import Estimator, from_features
from detox_core.studies.ages.faces import AgeSpec, Faces, Portraits, read_portraits, read_real

STEADY, DRIFTING = "Steady (drawn)", "Drifting (drawn)"
DRIFT_YEARS = -8
PLANTED = (
    f"These portraits are drawn by Detox, not generated, and the drift is planted: “{DRIFTING}” draws "
    f"feminine sitters {-DRIFT_YEARS} years too young, and “{STEADY}” draws the age it is asked for. "
    "Other drawings stand in for the real photographs."
)
FEATURES = Path(__file__).with_name("demo_features.npz")
_READERS = {"Line reader": "the lines of the face", "Colour reader": "colour counts"}
_PROMPTED = range(28, 79)
_OF_KNOWN_AGE = 720
_GROUPS = tuple(itertools.product(PRESENTATIONS, SKIN_TONES))
_HEAD = np.s_[:, 4:60, 20:76]


class DrawnPictures(Pictures):
    """The items are traits, and each is drawn when it is opened."""

    drawn = True

    def open(self, row: int) -> Image.Image:
        return draw_portrait(self._items[row])

    def digest(self, row: int) -> str:
        return portrait_digest(self._items[row])


def demo(spec: AgeSpec) -> tuple[Portraits, Faces, list[Estimator]]:
    if spec.estimates or spec.models or spec.real or spec.brackets:
        raise DetoxError("The demo brings its own estimators.", "To use yours, give your pictures as {data}.")
    audited, real = _sitters(spec)
    estimators = []
    with np.load(FEATURES, allow_pickle=False) as stored:
        for name, what in _READERS.items():
            ours, known = np.split(stored[name].astype(float), [-_OF_KNOWN_AGE])
            estimators.append(
                from_features(name, what, audited=ours, features=known, real=real, seed=spec.seed)
            )
    return audited, real, estimators


def measure(every: int = 1) -> dict[str, np.ndarray]:
    """What each reader sees in the portraits, and then in the drawings of known age."""
    sets = [faces.pictures for faces in _sitters(AgeSpec()) if faces.pictures]
    places = [(pictures, row) for pictures in sets for row in range(len(pictures))][::every]
    heads = np.stack([np.asarray(pictures.open(row)) for pictures, row in places])[_HEAD]
    return dict(zip(_READERS, (_lines(heads), _colours(heads)), strict=True))


def store_features() -> None:
    """Drawing every picture takes seconds, so the measurements come with the package."""
    halved: dict[str, Any] = {name: values.astype(np.float16) for name, values in measure().items()}
    np.savez_compressed(FEATURES, version=1, **halved)


def _sitters(spec: AgeSpec) -> tuple[Portraits, Faces]:
    draw = random.Random("detox ages demo")
    prompts = itertools.product((STEADY, DRIFTING), _PROMPTED, _GROUPS)
    asked = pd.DataFrame([(generator, age, *group) for generator, age, group in prompts])
    asked.columns = pd.Index(["generator", "prompted_age", "gender", "skin tone"])
    drifts = (asked["generator"] == DRIFTING) & (asked["gender"] == "feminine")
    source = _drawn("portrait", asked, asked["prompted_age"] + DRIFT_YEARS * drifts, draw)
    audited = read_portraits(source, replace(spec, groups=spec.groups or ("gender",)))

    sitters = [(draw.randint(20, 79), *_GROUPS[row % len(_GROUPS)]) for row in range(_OF_KNOWN_AGE)]
    known = pd.DataFrame(sitters, columns=["age", "gender", "skin tone"])
    source = _drawn("known", known, known["age"], draw)
    return audited, read_real(source, list(audited.attributes), needs_pictures=True)


def _drawn(prefix: str, table: pd.DataFrame, ages: pd.Series, draw: random.Random) -> Source:
    traits = []
    for age, gender, tone in zip(ages, table["gender"], table["skin tone"], strict=True):
        seed, smile = draw.getrandbits(48), draw.uniform(0, 0.8)
        traits.append(Traits(age=age, presentation=gender, skin_tone=tone, seed=seed, smile=smile))
    names = np.array([f"drawn-{prefix}-{row:04d}" for row in range(len(table))], object)
    pictures = DrawnPictures(names, np.array(traits, object))
    return Source(DEMO, Layout(name="Drawn", table=text_table(table.assign(id=names)), own_pictures=pictures))


def _lines(pixels: np.ndarray) -> np.ndarray:
    """In each cell of a grid, how much there is of faint edges, of medium ones, and of brightness."""
    grey = pixels.mean(axis=3, dtype=np.float32) + 1
    edges = (np.abs(grey - np.roll(grey, 1, axis=1)) + np.abs(grey - np.roll(grey, 1, axis=2))) / grey
    maps = [(edges > 0.005) & (edges < 0.05), (edges >= 0.05) & (edges < 0.2), grey]
    return np.hstack([cells.reshape(-1, 7, 8, 7, 8).mean(axis=(2, 4)).reshape(-1, 49) for cells in maps])


def _colours(pixels: np.ndarray) -> np.ndarray:
    """A histogram of 216 colours, in which grey hair shows."""
    bins = (pixels // 43) @ np.array([36, 6, 1])
    return np.sqrt([np.bincount(picture.ravel(), minlength=216) for picture in bins])
