"""The options of the reconstruction study, and who is tested and trained on in each of its repeats."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from detox_core.base.text import counted
from detox_core.data.columns.categories import MISSING
from detox_core.errors import DetoxError

TONES = ("light", "dark")
SKIN = ("light skin", "dark skin")
PERCEPTUAL = {"resnet18": "ResNet-18", "vgg19": "VGG19, as in the paper", "none": "None (pixels only)"}
NETWORKS = {"small": "Small, quick to train", "published": "As published"}
SIZE_STEP = 16
MOST_REPEATS = 100
GALLERY_PER_TONE = 4
_FEWEST_FOLDS = 3
_FEWEST_PAIRS = 2
_LIMITS = {
    "repeats": (1, MOST_REPEATS),
    "image_size": (SIZE_STEP, 256),
    "training_size": (2, 100_000),
    "test_size": (1, 100_000),
    "epochs": (1, 100_000),
    "batch_size": (2, 1024),
    "learning_rate": (1e-6, 0.1),
    "kl_weight": (0, 1000),
    "perceptual_weight": (1e-6, 1000),
    "seed": (0, 2**63 - 1),
}


@dataclass(frozen=True, kw_only=True)
class VaeSettings:
    """The defaults are the quick preset. The two sizes are upper limits: the data may allow fewer."""

    dark_shares: tuple[float, ...] = (0.0, 0.5, 1.0)
    repeats: int = 3
    perceptual: str = "resnet18"
    match_diagnoses: bool = False  # give every training set the same mix of the finest diagnoses
    image_size: int = 64
    network: str = "small"
    training_size: int = 288
    test_size: int = 768  # for each tone, in each repeat
    epochs: int = 12
    batch_size: int = 8
    learning_rate: float = 2e-3
    kl_weight: float = 0.05
    perceptual_weight: float = 0.1
    seed: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "dark_shares", tuple(sorted({share + 0.0 for share in self.dark_shares})))
        if not self.dark_shares or not all(0 <= share <= 1 for share in self.dark_shares):
            raise DetoxError("Each dark share must lie between 0 and 1. Give one or more, as in 0,0.5,1.")
        choices = ("perceptual network", self.perceptual, PERCEPTUAL), ("network", self.network, NETWORKS)
        for what, value, known in choices:
            if value not in known:
                raise DetoxError(f"There is no {what} called “{value}”. Choose from: {', '.join(known)}.")
        for name, (low, high) in _LIMITS.items():
            if not (math.isfinite(number := getattr(self, name)) and low <= number <= high):
                raise DetoxError(
                    f"{number} does not suit as {name.replace('_', ' ')}. Choose {low:,} to {high:,}."
                )
        if self.image_size % SIZE_STEP:
            raise DetoxError(f"The image size is {self.image_size}. Choose a multiple of {SIZE_STEP}.")

    @property
    def folds(self) -> int:
        """Repeat `r` tests on fold `r`, so three or more repeats test on every fold."""
        return max(self.repeats, _FEWEST_FOLDS)


PRESETS = {
    "quick": VaeSettings(),
    "full": VaeSettings(
        repeats=10,
        perceptual="vgg19",
        image_size=128,
        network="published",
        training_size=1668,
        test_size=512,
        epochs=500,
        batch_size=64,
        learning_rate=1e-4,
        kl_weight=1.0,
        perceptual_weight=1.0,
    ),
}


@dataclass(frozen=True, eq=False)
class Plan:
    """Each list has an entry for each fold.

    A training set takes one picture from each of its fold's pairs of a light and a dark one. So all
    mixes have one size, share as many pictures as they can, and hold no row twice.
    """

    test_rows: list[np.ndarray]
    gallery_rows: list[np.ndarray]
    pairs: list[np.ndarray]  # (training size, 2): the light row, the dark row
    notes: list[str]

    @property
    def training_size(self) -> int:
        return len(self.pairs[0])

    def training_rows(self, dark_share: float, repeat: int) -> np.ndarray:
        dark = round(dark_share * self.training_size)
        return np.concatenate([self.pairs[repeat][:dark, 1], self.pairs[repeat][dark:, 0]])


def make_plan(table: pd.DataFrame, settings: VaeSettings) -> Plan:
    """`table` is that of a `ToneData`."""
    if settings.match_diagnoses and "diagnosis_0" not in table:
        raise DetoxError("Matching the training sets needs diagnoses.", "Name their column in {condition}.")
    generator = np.random.default_rng([settings.seed, 0])
    table = table.assign(diagnosis=table.get("diagnosis_0", ""))
    table = table.assign(fold=_folds(table, settings.folds, generator))
    tests, galleries, pairs = [], [], []
    for fold in range(settings.folds):
        shuffled = table.iloc[generator.permutation(len(table))]
        held_out = [
            shuffled["row"][(shuffled["fold"] == fold) & (shuffled["tone"] == tone)] for tone in TONES
        ]
        held_out = [rows.iloc[: settings.test_size] for rows in held_out]
        pairs.append(
            generator.permutation(_pairs(shuffled[shuffled["fold"] != fold], settings.match_diagnoses))
        )
        if min(map(len, held_out)) == 0 or len(pairs[-1]) < _FEWEST_PAIRS:
            raise DetoxError(_too_few(table, settings))
        tests.append(np.sort(np.concatenate(held_out)))
        galleries.append(np.concatenate([rows.iloc[:GALLERY_PER_TONE] for rows in held_out]))
    size = min(settings.training_size, *map(len, pairs))
    tested = np.concatenate(tests[: settings.repeats])
    return Plan(tests, galleries, [rows[:size] for rows in pairs], _notes(table, settings, size, tested))


def _folds(table: pd.DataFrame, folds: int, generator: np.random.Generator) -> np.ndarray:
    """Deal whole units in turn, in order of tone and diagnosis, so that the folds are alike in both."""
    shuffled = table.iloc[generator.permutation(len(table))]
    sized = shuffled.assign(size=shuffled.groupby("unit")["row"].transform("size"))
    units = sized.sort_values(["tone", "size", "diagnosis"], kind="stable").drop_duplicates("unit")["unit"]
    return table["unit"].map(pd.Series(np.arange(len(units)) % folds, index=units)).to_numpy()


def _pairs(pool: pd.DataFrame, matched: bool) -> np.ndarray:
    """As many pairs as the pool gives. Matched ones share a known diagnosis."""
    pool = pool[pool["diagnosis"] != MISSING] if matched else pool.assign(diagnosis="")
    pool = pool.assign(turn=pool.groupby(["tone", "diagnosis"]).cumcount())
    light, dark = (pool[pool["tone"] == tone] for tone in TONES)
    return light.merge(dark, on=["diagnosis", "turn"])[["row_x", "row_y"]].to_numpy(int)


def _too_few(table: pd.DataFrame, settings: VaeSettings) -> str:
    units = " and ".join(f"{table['unit'][table['tone'] == tone].nunique():,} {tone}" for tone in TONES)
    matching = ", or do not match on diagnosis" if settings.match_diagnoses else ""
    return (
        f"{units} pictures, counting copies and each person once, are too few for {settings.folds} test "
        f"folds with a training set beside each. Add pictures or use fewer repeats{matching}."
    )


def _notes(table: pd.DataFrame, settings: VaeSettings, size: int, tested: np.ndarray) -> list[str]:
    training = f"Every training set has {counted(size, 'picture')}"
    if settings.match_diagnoses:
        training += ", with the same diagnoses in every mix"
    if size < settings.training_size:
        training += (
            f": the data does not allow the {settings.training_size:,} asked for without repeating some"
        )
    have, seen = table["tone"].value_counts(), table["tone"].iloc[tested].value_counts()
    covered = " and ".join(f"{seen[tone]:,} of {have[tone]:,} {tone}" for tone in TONES)
    notes = [f"{training}.", f"The test folds cover {covered} pictures, each once for every mix."]
    for share in settings.dark_shares:
        if abs((dark := round(share * size)) / size - share) > 0.005:
            notes.append(f"The mix of {share:.0%} dark has {dark:,} dark pictures in {size:,}.")
    return notes
