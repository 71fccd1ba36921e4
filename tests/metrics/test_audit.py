import json

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fairlearn
from sklearn import metrics as sklearn

from detox_core.errors import DetoxError
from detox_core.metrics.counts import CRITERIA, gap, mean_cell_accuracy
from detox_core.metrics.grouping import group_rows
from tests.metrics.builders import audit_cells, audit_rows, grouped, random_rows


@pytest.mark.parametrize(("classes", "groups", "positive"), [(2, 2, 1), (2, 5, 0), (4, 3, 2)])
def test_agrees_with_fairlearn_and_scikit_learn(classes, groups, positive):
    labels, predictions, _, codes = random_rows(1, groups=groups, classes=classes)
    grouping = grouped(codes)
    audit = audit_rows(labels, predictions, grouping, tuple("abcd"[:classes]), positive)
    binary = (labels == positive).astype(int), (predictions == positive).astype(int)
    expected = {
        "equalized_odds": fairlearn.equalized_odds_difference(*binary, sensitive_features=codes),
        "equal_opportunity": fairlearn.equal_opportunity_difference(*binary, sensitive_features=codes),
        "demographic_parity": fairlearn.demographic_parity_difference(*binary, sensitive_features=codes),
        "accuracy": fairlearn.accuracy_score_difference(labels, predictions, sensitive_features=codes),
    }
    for criterion, value in expected.items():
        assert audit.gap(criterion).value == pytest.approx(value)
        assert gap(audit.counts, grouping.counted, criterion, positive) == pytest.approx(value)
    by_cell = pd.Series(labels == predictions).groupby([codes, labels]).mean()
    assert audit.mean_cell_accuracy.value == pytest.approx(by_cell.mean())
    assert audit.worst_cell_accuracy.value == pytest.approx(by_cell.min())
    assert audit.cell_table()["accuracy"].tolist() == pytest.approx(by_cell.tolist())
    assert audit.balanced_accuracy.value == pytest.approx(
        sklearn.balanced_accuracy_score(labels, predictions)
    )
    assert (audit.confusion() == sklearn.confusion_matrix(labels, predictions)).all()
    first = audit.to_dict()["groups"][0]
    outcomes = sklearn.confusion_matrix(*(side[codes == 0] for side in binary)).ravel().tolist()
    assert [first[name] for name in ("tn", "fp", "fn", "tp")] == outcomes
    assert ("confusion" in first) == (classes > 2)


def test_batched_point_values_equal_single_audits():
    counts = np.random.default_rng(0).poisson(0.7, (5, 6, 3, 2, 2))
    counted = np.ones(3, dtype=bool)
    audits = [audit_cells(c.diagonal(axis1=1, axis2=2), c.sum(-1)) for c in counts.reshape(-1, 3, 2, 2)]
    np.testing.assert_allclose(
        mean_cell_accuracy(counts, counted).ravel(), [audit.mean_cell_accuracy.value for audit in audits]
    )
    for criterion in CRITERIA:
        singles = [audit.gap(criterion).value for audit in audits]
        np.testing.assert_allclose(gap(counts, counted, criterion, 1).ravel(), singles)


def test_a_group_without_positives_has_an_undefined_rate_and_no_false_gap():
    n = np.array([[50, 50], [50, 0]])
    audit = audit_cells(n, n)
    assert audit.gap("equalized_odds").value == 0
    assert audit.to_dict()["equal_opportunity_gap"] is None
    assert np.isnan(audit.group_table().set_index("group").loc["g1", "true_positive_rate"])
    assert any("covers false alarms only" in note for note in audit.notes())
    assert "cannot be measured" in audit.summary("equal_opportunity")


def test_three_out_of_three_is_not_certainty():
    accuracy = audit_cells([[0, 3]], [[0, 3]]).accuracy
    assert (accuracy.low, accuracy.high) == (pytest.approx(0.4385, abs=1e-4), 1)


def test_fourteen_equal_groups_show_a_gap_that_chance_explains():
    audits = [audit_cells(correct, 35) for correct in np.random.default_rng(0).binomial(35, 0.9, (80, 14, 2))]
    assert np.mean([audit.gap("accuracy").value for audit in audits]) == pytest.approx(0.12, abs=0.01)
    assert np.mean([audit.chance("accuracy").typical for audit in audits]) == pytest.approx(0.12, abs=0.01)
    summaries = [audit.summary("accuracy") for audit in audits]
    assert (
        np.mean(["no more than chance" in text and "too small to rule" in text for text in summaries]) >= 0.9
    )


def test_a_planted_gap_is_told_in_counts():
    audit = audit_cells([[190, 180], [192, 62]], 200)
    assert "31 of every 100 in “g1”, against 90 of every 100 in “g0”" in audit.summary()
    assert "is more than chance" in audit.summary()
    assert audit.group_table()[["group", "stands_out"]].to_numpy().tolist() == [["g1", True], ["g0", False]]
    assert audit.notes() == []


def test_tiny_groups_cannot_mask_a_gap_between_large_ones():
    n = np.array([[500, 500]] * 2 + [[1, 1]] * 30)
    audit = audit_cells([[400, 450], [400, 200]] + [[1, 0], [1, 1]] * 15, n)
    chance = audit.to_dict()["chance"]["equalized_odds_gap"]
    assert chance["exceeded"] and chance["typical"] == audit.gap("equalized_odds").value == 1
    assert "200 of 500 (40%) in “g1”, against 450 of 500 (90%) in “g0”" in audit.summary()
    assert "no more than chance" not in audit.summary()


def test_an_empty_intersection_is_listed_with_no_rows():
    audit = audit_cells([[0, 0], [40, 30], [45, 45]], np.array([[0, 0], [50, 50], [50, 50]]))
    assert audit.group_table().iloc[-1][["group", "n", "stands_out"]].tolist() == ["g0", 0, False]
    assert audit.gap("equalized_odds").value == pytest.approx(0.3)
    assert "no pictures (“g0”)" in audit.notes()[0]


def test_two_columns_equal_the_same_two_joined():
    labels, predictions, _, codes = random_rows(2, groups=5)
    rows = pd.DataFrame({"n": np.array(list("pq"))[codes % 2], "group": np.array(list("zyx"))[codes // 2]})
    rows["joined"] = rows["group"] + rows["n"]
    apart, joined = (
        audit_rows(labels, predictions, group_rows(rows.astype("category"), columns)).to_dict()
        for columns in (["n", "group"], ["joined"])
    )
    assert (len(apart.pop("groups")), len(joined.pop("groups"))) == (6, 5)
    # Estimates and the verdict draw on the attributes, which joining hides.
    for found in (apart, joined):
        del found["pooled"], found["by_class"], found["headline"]["groups"], found["worst_served"]
        del found["headline"]["p_value"]
        found["chance"] = {key: (each["typical"], each["high"]) for key, each in found["chance"].items()}
    assert apart == joined


def test_uncounted_groups_stay_in_accuracy_but_not_in_gaps():
    labels = np.tile([0, 1], 60)
    codes = np.repeat([0, 1, -1], 40)
    audit = audit_rows(labels, np.where(codes < 0, 1 - labels, labels), grouped(codes))
    assert (audit.n, audit.accuracy.value, audit.balanced_accuracy.value) == pytest.approx(
        (120, 2 / 3, 2 / 3)
    )
    assert (audit.mean_cell_accuracy.value, audit.worst_cell_accuracy.value) == (1, 1)
    assert audit.gap("accuracy").value == 0
    assert "missing value, 40 pictures" in audit.notes()[0]


@pytest.mark.parametrize(
    ("correct", "n", "useless"),
    [
        ([[100, 0], [100, 0]], 100, True),
        ([[100, 6], [100, 6]], 100, True),
        ([[50, 50], [48, 53]], 100, True),
        ([[950, 0], [0, 950]], [[950, 50], [50, 950]], True),
        ([[990, 9], [990, 9]], [[990, 10], [990, 10]], False),
        ([[60, 60], [60, 60]], 100, False),
    ],
)
def test_no_useful_solution(correct, n, useless):
    audit = audit_cells(correct, np.array(n))
    assert audit.near_constant is useless
    assert ("no useful solution" in audit.summary()) is useless


@pytest.mark.filterwarnings("error")
def test_sparse_tables_give_valid_json_and_ordered_limits():
    random = np.random.default_rng(0)
    for groups, density in [(1, 0), (2, 0), *[(3, 0.8)] * 25]:
        n = random.poisson(density, (groups, 2))
        audit = audit_cells(random.binomial(n, 0.6), n)
        for figure in json.loads(json.dumps(audit.to_dict(), allow_nan=False))["intervals"].values():
            assert figure["value"] is None or 0 <= figure["low"] <= figure["value"] <= figure["high"] <= 1
        assert len(audit.group_table()) == groups
        assert not any(word in " ".join([audit.summary(), *audit.notes()]) for word in ("nan", "fair"))


@pytest.mark.parametrize("predictions", [[0, 2], [0, -1], [0.2, 0.9], [0, np.nan], ["a", "b"], [0]])
def test_anything_but_class_numbers_is_refused(predictions):
    with pytest.raises(DetoxError, match="predictions"):
        audit_rows([0, 1], predictions, grouped([0, 1]))


def test_an_unknown_criterion_is_refused():
    with pytest.raises(DetoxError, match="Choose from: equalized_odds"):
        audit_cells([[1, 1]], 2).gap("odds")
