import copy

import numpy as np
import pytest
from scipy import stats

from detox_core.correction import Correction
from detox_core.errors import DetoxError
from detox_core.explain.gallery import matching_rows
from detox_core.explain.saliency.regions import between, mask_of, mean_of, signed_rank, within
from detox_core.explain.saliency.shown import Shown
from detox_core.present.markup import MapGrid
from detox_core.present.report import report
from detox_core.result import Result
from tests.builders import planted_study

CORNER = (0.0, 0.0, 0.5, 0.2)


def hand_made(strong):
    """In the corner's 1,000 pixels, half are `strong` and half 0.2. The other 9,000 are 1."""
    maps = np.ones((1, 100, 100))
    maps[:, :10, :50], maps[:, 10:20, :50] = strong, 0.2
    return maps


def test_measures_equal_hand_worked_values():
    # A peak of 4 gives p = 0.5 and 0.025 inside, and 0.125 outside.
    found = {name: values.item() for name, values in within(hand_made(-4), CORNER).items()}
    assert found == pytest.approx({"RRF": 262.5 / 1387.5, "HRF": 0.5, "MRR": 2.1, "DET": 0.1375})
    # A peak of 1 gives p = 0 and 0.1 inside.
    found = {name: values.item() for name, values in between(hand_made(-4), hand_made(0), CORNER).items()}
    assert found == pytest.approx({"ADR": 0.2625 - 0.05, "DIF": 0.5})


def test_a_map_without_signal_is_left_out_and_not_counted_as_a_fall():
    maps = np.concatenate([np.zeros((1, 100, 100)), hand_made(1)])
    for values in (within(maps, CORNER) | between(maps[[1, 1]], maps, CORNER)).values():
        assert mean_of(values).n == 1


@pytest.mark.parametrize("region", [(0, 0, 1, 1), (0.5, 0.2, 0.5, 0.9)])
def test_a_rectangle_needs_an_inside_and_an_outside(region):
    with pytest.raises(DetoxError, match="rectangle"):
        mask_of(region)


def test_tests_and_intervals_agree_with_hand_and_scipy():
    # Ranks 1, 3 and 4 of 10 are positive, and 3 of the 16 choices of sign do as well.
    test = signed_rank(np.array([1.0, -2, 3, 4, 0, np.nan]))
    assert (test.p, test.effect, test.n) == pytest.approx((3 / 16, 0.6, 4))
    values = np.random.default_rng(0).normal(0.5, 1, 80)
    assert signed_rank(values).p == stats.wilcoxon(values, alternative="greater").pvalue < 0.01
    assert signed_rank(-values).p > 0.99
    mean = mean_of(values)
    assert (mean.low, mean.high) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval(), abs=0.03
    )


def test_fixed_and_broken_pictures_are_those_whose_answer_changed():
    study = planted_study()
    result = study.debias()
    for which, right_after in (("fixed", True), ("broken", False)):
        rows = matching_rows(study, "tune", which, None, [result])[:6]
        before, after = map(Shown.of_rows(study, rows).answers, (None, result))
        assert len(rows) and (before != after).all()
        assert ((after == study.dataset.labels[rows]) == right_after).all()


def test_disputed_pictures_are_exactly_those_that_two_methods_answer_differently(demo):
    results, rows = [demo.debias("dfr"), demo.debias("threshold")], demo.rows("tune")
    first, second = (demo.decide(result.trial.logits_of(rows, 1.0)) for result in results)
    assert set(matching_rows(demo, "tune", "disputed", None, results)) == set(rows[first != second]) != set()
    assert not len(matching_rows(demo, "tune", "disputed", None, [results[0]] * 2))
    assert sorted(matching_rows(demo, "tune", "all", None, results)) == sorted(rows)


def test_a_threshold_changes_no_map_and_a_blank_map_says_so(demo):
    result, rows = demo.debias("group-thresholds"), demo.rows("tune")[:2]
    section = report(demo, result).partition("What the model looks at")[2]
    assert "cannot change a map" in section and "No difference" in section
    grid = MapGrid.of(demo, rows)
    assert [cell.text for cell in grid.cells(result)[1]] == ["No change"] * 2
    assert [cell.text for cell in grid.cells(demo.debias())[1]] == [""] * 2
    weights = {name: 0 * own for name, own in demo.model.outline.head_values().parameters.items()}
    blind = copy.copy(demo.debias().trial)
    blind.correction = Correction(layer="head", weights=weights)
    assert all("No signal" in cell.text for cell in grid.cells(Result(blind, 1.0))[0])
