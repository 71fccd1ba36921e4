"""The verdict tells of no figure that was not measured, and of one kind of figure at a time."""

import numpy as np
import pandas as pd
from scipy.special import expit

from detox_core import Study


def cells(*parts):
    """Each part is a group, a label, a split, a size, and a shift of its scores."""
    random = np.random.default_rng(0)
    rows = [
        pd.DataFrame(
            {"g": g, "y": y, "split": split, "score": expit(2.4 * y - 1.2 + random.normal(shift, 1, n))}
        )
        for g, y, split, n, shift in parts
    ]
    return Study(pd.concat(rows, ignore_index=True), target="y", groups="g", scores="score")


SOUND = [("a", y, split, 600, 0) for y in (0, 1) for split in ("val", "test")]


def test_a_gap_that_cannot_be_measured_is_not_told_as_zero():
    goal = {"criterion": "equal_opportunity", "allow_groups": True}
    no_positives_in_test = cells(
        *SOUND, ("b", 0, "val", 600, -1), ("b", 1, "val", 600, -1), ("b", 0, "test", 300, -1)
    )
    found = no_positives_in_test.compare(["group-thresholds"], **goal)
    assert "miss gap cannot be measured" in found.verdict("test") and "miss gap goes from" in found.verdict()

    none_to_tune_on = cells(
        *SOUND, ("b", 0, "val", 600, 0), ("b", 0, "test", 300, 0), ("b", 1, "test", 300, -2)
    )
    assert "miss gap cannot be measured" in none_to_tune_on.compare(["group-thresholds"], **goal).verdict()


def test_a_floor_is_not_said_to_hold_for_a_group_whose_count_is_below_it():
    sound = [(g, y, split, 600, 1) for g in "ab" for y in (0, 1) for split in ("val", "test")]
    assert "in every group" in cells(*sound).compare(["threshold"], floor=0.8).verdict()
    said = (
        cells(*sound, ("c", 0, "val", 30, 1), ("c", 1, "val", 2, -8))
        .compare(["threshold"], floor=0.8)
        .verdict()
    )
    assert "in every group" not in said and "“c” (0 of 2)" in said
