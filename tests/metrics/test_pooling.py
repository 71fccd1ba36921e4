"""Estimates of small cells, against planted truths."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from detox_core.evaluation.audit import Audit
from detox_core.evaluation.words.summary import worst_served
from tests.metrics.builders import CLASSES, audit_cells, crossed, grouped

GROUPS = crossed(7, 5)


def sampled(seed, informative=True):
    """400 rows in 70 cells, whose accuracies follow both attributes and a little of their own."""
    random = np.random.default_rng(seed)
    shift, ease = (sum(random.normal(0, size, 7)[own] for own in GROUPS.values) for size in (0.5, 0.25))
    log_odds = 1.3 + np.outer(shift, [-1, 1]) + ease[:, None] + random.normal(0, 0.2, (35, 2))
    codes, labels = random.integers(35, size=400), random.integers(2, size=400)
    lead = log_odds[codes, labels] + random.logistic(size=400)
    lead = lead if informative else np.sign(lead) * random.random(400)
    logits = np.eye(2)[labels] * lead[:, None]
    return (labels, logits.argmax(axis=1), GROUPS.take(codes), CLASSES, 1), logits, expit(log_odds)


def errors_and_coverage(runs, *, scores, informative=True):
    counted, estimated, held = [], [], []
    for seed in range(runs):
        rows, logits, truth = sampled(seed, informative)
        audit = Audit(*rows, logits=logits if scores else None)
        (value, low, high), kept = audit.pooled.cells, audit.compared_cells
        counted += list(abs(audit.cells[0][kept] / audit.cells[1][kept] - truth[kept]))
        estimated += list(abs(value - truth)[kept])
        held += list(((low <= truth) & (truth <= high))[kept])
    return np.mean(estimated) / np.mean(counted), np.mean(held)


def test_estimates_beat_counting_and_scores_help_without_costing_coverage():
    # About 4,000 cells each, so that a coverage of 89% lies many standard errors below the bound.
    alone, with_scores = (errors_and_coverage(60, scores=scores) for scores in (False, True))
    misled = errors_and_coverage(60, scores=True, informative=False)
    assert with_scores[0] < alone[0] <= 0.6 and misled[0] <= 0.6
    assert all(0.92 <= coverage <= 0.99 for _, coverage in (alone, with_scores, misled))


@pytest.mark.slow
def test_the_headlines_intervals_hold_the_truth():
    held = []
    for seed in range(150):
        rows, logits, truth = sampled(seed)
        audit = Audit(*rows, logits=logits)
        pooled, truth = audit.pooled, np.where(audit.compared_cells, truth, np.nan)
        figures = pooled.mean_cell_accuracy, pooled.worst_cell_accuracy, pooled.gap("equalized_odds")
        truths = np.nanmean(truth), np.nanmin(truth), (np.nanmax(truth, 0) - np.nanmin(truth, 0)).max()
        held.append([figure.low <= true <= figure.high for figure, true in zip(figures, truths, strict=True)])
    assert np.mean(held, axis=0).min() >= 0.9


@pytest.mark.parametrize(("grouping", "typical"), [(GROUPS, 5), (crossed(2, 5), 60), (grouped(range(30)), 3)])
def test_one_failing_cell_among_sound_ones_is_named_worst(grouping, typical):
    named, random = [], np.random.default_rng(0)
    for _ in range(40):
        n, rates = random.poisson(typical, (len(grouping.keys), 2)), np.full((len(grouping.keys), 2), 0.85)
        n[failing := random.integers(len(n)), 1], rates[failing, 1] = 30, 0.2
        audit = audit_cells(random.binomial(n, rates), n, grouping)
        found = audit.worst_cell == (failing, 1) and audit.chance("equalized_odds").exceeded
        named.append(found and audit.shown.worst_cell_accuracy.value < 0.45)
        named[-1] &= f"“{grouping.labels[failing]}”" in worst_served(audit).split(":")[0]
        named[-1] &= bool(audit.stands_out[failing])
    assert np.mean(named) >= 0.9


def test_with_large_cells_the_estimates_meet_the_counts():
    correct = np.array([[4500, 1000], [4800, 4900], [2500, 5000], [4000, 0]])
    audit = audit_cells(correct, 5000, crossed(2, 2))
    assert not audit.estimated and "estimated" not in audit.summary()
    np.testing.assert_allclose(audit.pooled.cells[0], correct / 5000, atol=0.003)
    assert audit.pooled.gap("equalized_odds").value == pytest.approx(1, abs=0.005)


def test_one_picture_moves_the_counted_headline_but_not_the_estimated_one():
    n = np.array([[200, 200], [200, 200], [200, 200], [34, 1]])
    wrong, right = (
        audit_cells([[160, 150], [150, 160], [130, 130], [33, k]], n, crossed(2, 2)) for k in (0, 1)
    )
    assert right.worst_cell_accuracy.value - wrong.worst_cell_accuracy.value > 0.6
    assert wrong.worst_cell[0] == wrong.group_table()["code"][0] == 2
    assert wrong.shown.worst_cell_accuracy.value == pytest.approx(
        right.shown.worst_cell_accuracy.value, abs=0.01
    )


def test_the_attribute_that_drives_it_is_named_and_its_companion_is_not():
    """`b` goes with `a`, so that alone it has a gap too."""
    random, grouping = np.random.default_rng(0), crossed(2, 2)
    n = np.array([[400], [100], [100], [400]]).repeat(2, axis=1)
    audit = audit_cells(random.binomial(n, np.array([[0.9], [0.9], [0.6], [0.6]])), n, grouping)
    assert audit.by("b").chance("equalized_odds").exceeded
    assert [driver.attribute for driver in audit.pooled.drivers if driver.clear] == ["a"]
    assert audit.pooled.drivers[0].share > 0.9 and audit.pooled.unexpected == []
    assert [finding.code for finding in audit.findings()] == ["driver", "clearly-behind"]


def test_an_intersection_that_is_worse_than_its_attributes_is_found():
    random, grouping = np.random.default_rng(0), crossed(3, 4)
    rates = expit(1.5 + 0.6 * grouping.values[0] - 0.3 * grouping.values[1])[:, None].repeat(2, axis=1)
    controls = [audit_cells(random.binomial(80, rates), 80, grouping).pooled.unexpected for _ in range(40)]
    assert np.mean(list(map(bool, controls))) <= 0.1
    rates[9, 0] = 0.55
    audit = audit_cells(random.binomial(80, rates), 80, grouping)
    assert [cell[:2] for cell in audit.pooled.unexpected] == [(9, 0)]
    assert audit.pooled.unexpected[0][2] == pytest.approx(expit(2.4), abs=0.06)
    assert any(f"“{grouping.labels[9]}” does worse than its attributes" in text for text in audit.findings())


@pytest.mark.parametrize("groups", [2, 6])
def test_the_pictures_asked_for_do_settle_it(groups):
    random = np.random.default_rng(0)
    asked = audit_cells(np.full((groups, 2), 16), 20).to_dict()["groups"][0]["more_needed"]

    def limit(n):
        audits = [audit_cells(random.binomial(n, 0.8, (groups, 2)), n) for _ in range(40)]
        return np.median([audit.gap("equalized_odds").high for audit in audits])

    assert 0.07 < limit(20 + asked // 2) <= 0.1 < limit(20 + asked // 6)
    assert not any(group["more_needed"] for group in audit_cells([[800, 800]] * 2, 1000).to_dict()["groups"])


def test_a_table_too_large_for_one_fit_is_pooled_in_parts():
    random, grouping = np.random.default_rng(0), crossed(9, 9, 3)
    truth = expit(0.5 + grouping.values[2])[:, None].repeat(2, axis=1)
    audit = audit_cells(correct := random.binomial(4, truth), 4, grouping)
    assert abs(audit.pooled.cells[0] - truth).mean() < 0.3 * abs(correct / 4 - truth).mean()
    assert audit.pooled.drivers[0].attribute == "c"


@pytest.mark.slow
@pytest.mark.parametrize(("groups", "positives"), [(2, 6), (2, 20), (3, 8), (6, 8), (10, 12)])
def test_a_real_gap_among_few_groups_is_not_talked_down(groups, positives):
    random, n = np.random.default_rng(0), np.tile([500, positives], (groups, 1))
    rates = np.tile([0.95, 0.9], (groups, 1))
    rates[0, 1] = 0.5
    audits = [audit_cells(random.binomial(n, rates), n) for _ in range(120)]
    gaps = [audit.shown.gap("equalized_odds") for audit in audits]
    assert np.mean([gap.high >= 0.4 for gap in gaps]) >= 0.9
    assert not any("probably no more than" in audit.summary() for audit in audits)
    assert groups > 3 or np.mean([gap.value for gap in gaps]) > 0.28


@pytest.mark.parametrize(("right", "n"), [([1, 1], [4, 4]), ([0, 2], [0, 8]), ([2, 0], [5, 3])])
@pytest.mark.parametrize("sound", [0.85, 0.95])
def test_two_of_eight_among_sixty_sound_groups_is_not_estimated_away(right, n, sound):
    sizes = np.vstack([np.full((60, 2), 20), n])
    correct = np.vstack([np.random.default_rng(0).binomial(20, sound, (60, 2)), right])
    audit = audit_cells(correct, sizes)
    most = stats.binomtest(2, 8).proportion_ci(method="wilson").high
    assert (
        audit.estimated and audit.worst_cell[0] == 60 and audit.shown.worst_cell_accuracy.value <= most + 0.02
    )


def test_no_estimate_lies_where_its_own_count_rules_it_out():
    for seed in range(5):
        rows, logits, _ = sampled(seed)
        audit = Audit(*rows, logits=logits)
        for cell in audit.cell_table().query("n > 0").itertuples():
            for method in ("exact", "wilson"):
                low, high = stats.binomtest(cell.correct, cell.n).proportion_ci(method=method)
                assert low - 1e-9 <= cell.estimate <= high + 1e-9


def test_a_few_right_answers_do_not_declare_a_gap_small():
    audit = audit_cells([[980, 980], [3, 3]], np.array([[1000, 1000], [3, 3]]))
    assert "too small to rule out" in audit.summary()
    assert (
        "Misses could not be compared"
        in audit_cells([[950, 950], [950, 0]], np.array([[1000, 1000], [1000, 0]])).summary()
    )


def test_a_failing_cell_that_is_too_small_to_rank_is_still_named():
    audit = audit_cells([[90, 95], [90, 0]], np.array([[100, 100], [100, 2]]))
    assert "0 of 2 (0%) in “g1”" in audit.summary() and audit.stands_out.tolist() == [False, True]


def test_lacking_the_easy_class_does_not_make_a_group_the_worst():
    n = np.array([[40, 40]] * 6 + [[0, 4]])
    audit = audit_cells([[38, 20]] * 5 + [[30, 14], [0, 2]], n)
    assert audit.group_table()["group"][0] == "g5"
