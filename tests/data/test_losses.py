import numpy as np
import pytest

from detox_core.errors import is_limit, with_code

GROUPS = np.repeat(["a", "b", "c"], 100)
ROW = np.arange(300)


def losses(dataset):
    found = with_code(dataset.intake.notes, "group-lost")
    assert all(is_limit(note) for note in found)
    return " ".join(found)


@pytest.mark.parametrize("nothing", ["", "NaN"])
@pytest.mark.parametrize("sample", [None, 50])
def test_a_group_that_vanishes_is_named(scored, nothing, sample):
    said = losses(scored({"sample": sample}, g=GROUPS, score=np.where(GROUPS == "b", nothing, "0.3")))
    assert "g 'b' has vanished, with its 100 rows" in said
    assert "'a'" not in said


def test_a_group_that_loses_far_more_is_named(scored):
    labels = np.where((ROW < 40) | (ROW % 50 == 49), "", np.take(["no", "yes"], ROW % 2))
    assert "g 'a' lost 42 of its 100 rows, against 2%" in losses(scored(g=GROUPS, y=labels))


def test_an_intersection_or_a_test_split_that_vanishes_is_named(scored):
    gone = np.where((GROUPS == "a") & (ROW % 20 == 0), "", "0.3")
    other = np.where(ROW % 20 == 0, "test", "val")
    assert "g 'a' has vanished in the test split" in losses(scored(g=GROUPS, score=gone, split=other))
    assert "'test'" in losses(scored({"groups": ("g", "h")}, g=GROUPS, score=gone, h=other))


def test_unreadable_pictures_count(pictured, draw):
    files = [*draw("1.png", "2.png"), "3.png", "4.png"]
    assert "'b' has vanished" in losses(pictured(file=files, g=["a", "a", "b", "b"]))


def test_even_losses_and_chosen_ones_raise_nothing(scored):
    for seed in range(10):
        scores = np.where(np.random.default_rng(seed).random(300) < 0.3, "", "0.3")
        assert not losses(scored(g=GROUPS, score=scores))
    assert not losses(scored({"filters": {"g": ("a", "b")}, "sample": 20}, g=GROUPS))
