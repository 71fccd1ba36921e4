from dataclasses import replace

import numpy as np
import pytest

from detox_core.methods import METHODS
from detox_core.methods.operating_points import counts_at, merit
from detox_core.methods.registry import Settings
from tests.builders import planted_study


def test_one_threshold_finds_a_misplaced_bar_that_serves_both_groups():
    problem = planted_study().problem(refit=False)
    # Classes lie either side of 5, and only the second group's negatives pass the original bar of 0.
    margins = np.where(problem.labels == 1, 7.0, np.where(problem.groups == 1, 3.0, -1.0))
    problem = replace(problem, logits=np.stack([0 * margins, margins], axis=1))
    correction = METHODS["threshold"].fit(problem, "", Settings())
    assert 3 < correction.thresholds.common < 7
    assert not correction.needs_groups and not correction.changes_network


def test_one_threshold_does_not_close_the_gap_by_giving_everyone_one_answer():
    result = planted_study().debias("threshold")
    assert result.after.mean_cell_accuracy.value > 0.6
    assert "leaves" in result.trial.correction.notes[0]


@pytest.mark.parametrize("groups", ["badge", "tint"])
def test_reject_option_changes_only_close_calls_and_in_favour_of_the_disfavoured(groups):
    study = planted_study(groups)
    trial, rows = study.debias("reject-option").trial, study.rows("test")
    low, high = sorted(set(trial.correction.thresholds.by_group.values()))
    margins, answers = np.diff(study.logits(rows))[:, 0], trial.logits("test", 1).argmax(axis=1)
    close, mark = (low < margins) & (margins <= high), study.dataset.attributes[groups].cat.codes.values[rows]
    np.testing.assert_array_equal(answers[~close], margins[~close] > high)
    assert set(answers[close & (mark == 0)]) == {1}
    assert set(answers[close & (mark == mark.max())]) == {0}


@pytest.mark.parametrize("criterion", ["equal_opportunity", "demographic_parity", "accuracy"])
def test_reject_option_meets_the_chosen_criterion_where_it_was_fitted(criterion):
    change = planted_study().debias("reject-option", criterion=criterion).change("fit")
    assert change.after.gap(criterion).value <= 0.05


def test_an_undefined_rate_is_left_out_of_the_gap_and_not_counted_as_zero():
    problem = planted_study("tint").problem(refit=False)
    problem = problem.take(np.flatnonzero((problem.groups != 0) | (problem.labels == 0)))
    perfect = counts_at(np.zeros(1), problem.labels - 0.5, problem)
    np.testing.assert_array_equal(merit(perfect, "equalized_odds"), [[1], [0]])
