"""A ranked column of whole numbers may hold amounts or codes."""

import numpy as np
import pandas as pd

from detox_core import Study


def ranked(seed, bad_ward=None):
    random = np.random.default_rng(seed)
    ill, ward = random.integers(2, size=4_000), random.integers(1, 81, 4_000)
    right = random.random(4_000) < np.where(ward == bad_ward, 0.4, 0.85)
    table = {"ill": ill, "sex": random.choice(["f", "m"], 4_000), "ward": ward}
    table = pd.DataFrame(table | {"score": np.where(right == ill, 0.9, 0.1)})
    return Study(table, target="ill", groups="sex", scores="score").rank()


def test_bins_do_not_hide_one_bad_ward():
    found = ranked(0, bad_ward=17)
    audit = found.audits["ward"]
    assert found.differing == {"ward"} and audit.grouping.keys[audit.worst_cell[0]] == ("17",)
    assert "value by value" in found.notes[0]


def test_idle_numbers_stay_in_bins():
    assert all(ranked(seed).notes == ["“ward” is ranked in bins."] for seed in range(10))


def test_one_persons_many_pictures_do_not_make_idle_numbers_differ():
    random, person = np.random.default_rng(0), np.arange(3_000) // 10
    own = pd.DataFrame({"y": random.integers(2, size=300), "foo": random.integers(1, 40, 300)})
    rows = own.assign(g=random.choice(["f", "m"], 300), luck=random.normal(size=300)).iloc[person]
    score = 2 * rows["y"] - 1 + rows.pop("luck") + random.normal(0, 0.5, len(rows))
    study = Study(rows.assign(patient=person, logit=score), target="y", groups="g", scores="logit")
    assert "“foo” is ranked in bins." in study.rank().notes
