import json

import numpy as np
import pytest

from detox_core.metrics.counts import CRITERIA
from tests.metrics.builders import change_cells, change_rows, grouped, random_rows
from tests.present.test_display import change_of


def test_counts_and_differences_match_the_rows():
    labels, before, after, codes = random_rows(0, classes=3)
    change = change_rows(labels, before, after, grouped(codes), tuple("abc"))
    assert change.fixed == ((before != labels) & (after == labels)).sum()
    assert change.broken == ((before == labels) & (after != labels)).sum()
    moved = change.after.mean_cell_accuracy.value - change.before.mean_cell_accuracy.value
    assert change.accuracy_change.value == pytest.approx(moved)
    table = change.cell_table()
    np.testing.assert_allclose(table["change"], table["after"] - table["before"], atol=1e-12)
    assert change.worse()["change"].tolist() == pytest.approx(sorted(table["change"][table["change"] < 0]))
    assert len(json.loads(json.dumps(change.to_dict(), allow_nan=False))["worse"]) == len(change.worse())


def test_no_change_is_exactly_zero():
    labels, before, _, codes = random_rows(0)
    change = change_rows(labels, before, before, grouped(codes))
    for figure in [change.accuracy_change, *map(change.gap_change, CRITERIA)]:
        assert (figure.value, figure.low, figure.high) == (0, 0, 0)
    assert change.worse().empty
    assert change.summary() == "No prediction changed."


def test_pairing_finds_a_change_that_separate_intervals_miss():
    change = change_cells([[180, 180], [180, 100]], [[180, 180], [180, 120]])
    assert change.after.gap("equalized_odds").high > change.before.gap("equalized_odds").low
    assert change.gap_change("equalized_odds").high < -0.02
    assert change.after.mean_cell_accuracy.low < change.before.mean_cell_accuracy.value
    assert change.accuracy_change.low > 0


@pytest.mark.parametrize(
    ("before", "after", "levelled"),
    [
        ([[180, 180], [180, 100]], [[180, 105], [180, 100]], True),
        ([[180, 180], [180, 100]], [[180, 105], [180, 102]], True),
        ([[180, 180], [100, 180]], [[105, 180], [100, 180]], True),
        ([[180, 180], [100, 180]], [[180, 180], [170, 180]], False),
        ([[180, 180], [180, 100]], [[180, 150], [180, 145]], False),
        ([[180, 180], [180, 100]], [[180, 170], [180, 40]], False),
    ],
)
def test_levelling_down(before, after, levelled):
    change = change_cells(before, after)
    assert change.levelled_down("equalized_odds") is levelled
    assert ("levelling down" in change.summary()) is levelled


def test_the_summary_names_gain_cost_and_loser():
    change = change_cells([[180, 180], [180, 100]], [[178, 150], [180, 146]])
    for part in ("narrowed from 40 to 2 points", "fixed and 4.0 broken", "clearly worse for “g0”"):
        assert part in change.summary()
    worse = change.worse()[["label", "clearly_worse"]]
    assert worse.to_numpy().tolist() == [["smiling", True], ["neutral", False]]


def test_a_constant_result_is_called_useless_first():
    change = change_cells([[180, 180], [180, 100]], [[200, 0], [200, 0]])
    assert change.summary().startswith("The result is no useful solution")


def test_results_ignore_group_order_and_empty_groups():
    labels, before, after, codes = random_rows(3, groups=12)
    results = []
    for grouping in (grouped(codes), grouped(np.random.default_rng(0).permutation(20)[codes], 20)):
        result = change_rows(labels, before, after, grouping).to_dict()
        for side in (result["before"], result["after"]):
            del side["groups"], side["headline"]["groups"], side["worst_served"]
            side["pooled"] = pytest.approx(sorted(cell["accuracy"] for cell in side["pooled"]["cells"]))
        del result["worse"]
        results.append(result)
    assert [results[0][side].pop("pooled").expected for side in ("before", "after")] == [
        results[1][side].pop("pooled") for side in ("before", "after")
    ]
    assert results[0] == results[1]


def test_a_group_of_one_picture_does_not_turn_a_real_gain_into_levelling_down():
    groups, place = np.repeat(["a", "b", "c", "d"], [400, 400, 2, 2]), np.arange(804)
    labels, missed = place % 2, place == 801
    before = np.where((place < 280) | missed, 0, labels)
    after = np.where((place % 400 < 40) & (place < 800) | missed | (place == 803), 0, labels)
    change = change_of(groups, labels, before, after)
    assert change.estimated and not change.levelled_down("equalized_odds")
