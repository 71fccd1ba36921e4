"""Who is tested and who is trained on, in each repeat."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from detox_core.base.text import counted
from detox_core.data.columns.categories import MISSING
from detox_core.errors import DetoxError
from detox_core.studies.reconstruction.settings import TONES, VaeSettings

GALLERY_PER_TONE = 4
_FEWEST_PAIRS = 2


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
