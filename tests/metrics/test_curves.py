"""Figures beyond one threshold, against scikit-learn and Fairlearn."""

import numpy as np
import pytest
from fairlearn import metrics as fairlearn
from scipy.special import expit, ndtr, softmax
from sklearn import metrics as sklearn
from sklearn.calibration import calibration_curve

from detox_core.evaluation.audit import Audit
from detox_core.evaluation.words.advice import cause
from tests.metrics.builders import CLASSES, grouped


def scored(seed, n=1200, shift=0.0, separation=(1.5, 1.5), each=1, positive=1):
    random = np.random.default_rng(seed)
    units = np.arange(n) // each
    codes, labels, luck = (part[units] for part in (*random.integers(2, size=(2, n)), random.normal(size=n)))
    margins = ((labels - 0.5) * np.take(separation, codes) + shift * (codes - 0.5) + luck).round(1)
    logits = np.column_stack([np.zeros(n), margins])
    audit = Audit(labels, margins > 0, grouped(codes), CLASSES, positive, logits=logits, units=units)
    return audit, labels, expit(margins), codes


def calibration_error(came_true, chances):
    found, claimed = calibration_curve(came_true, chances, n_bins=10)
    sizes = np.bincount(np.searchsorted(np.linspace(0, 1, 11)[1:-1], chances))
    return np.average(abs(found - claimed), weights=sizes[sizes > 0])


@pytest.mark.parametrize("positive", [0, 1])
def test_two_classes_agree_with_scikit_learn(positive):
    audit, labels, chances, codes = scored(0, shift=1, positive=positive)
    found, yes, picked = audit.to_dict(), labels == positive, (chances > 0.5) == positive
    chances = chances if positive else 1 - chances
    assert found["auc"] == pytest.approx(sklearn.roc_auc_score(yes, chances))
    for code, group in enumerate(found["groups"]):
        own = yes[codes == code], chances[codes == code]
        assert group["auc"] == pytest.approx(sklearn.roc_auc_score(*own))
        assert group["precision"] == pytest.approx(sklearn.precision_score(own[0], picked[codes == code]))
        assert group["calibration_error"] == pytest.approx(calibration_error(*own))
        assert audit.curves.reliability(code)["value"].tolist() == pytest.approx(
            calibration_curve(*own, n_bins=10)[0]
        )
        roc = audit.curves.roc(code).iloc[1:]
        assert roc["value"].tolist() == pytest.approx(
            np.interp(roc["false_alarms"], *sklearn.roc_curve(*own)[:2])
        )
        assert (
            audit.curves.histogram(code).groupby("positive")["n"].sum().tolist()
            == np.bincount(own[0]).tolist()
        )
    for key in ("equalized_odds", "equal_opportunity", "demographic_parity"):
        expected = getattr(fairlearn, f"{key}_ratio")(yes, picked, sensitive_features=codes)
        assert found["ratios"][key]["low"] < found["ratios"][key]["value"] == pytest.approx(expected)


def test_every_class_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    labels, codes = random.integers(4, size=900), random.integers(2, size=900)
    logits = 1.5 * np.eye(4)[labels] + random.normal(size=(900, 4))
    predicted, chances = logits.argmax(axis=1), softmax(logits, axis=1)
    found = Audit(
        labels, predicted, grouped(codes), tuple("abcd"), 3, logits=logits, every_class=True
    ).to_dict()
    own = labels[codes == 0], predicted[codes == 0], chances[codes == 0]
    assert found["auc"] == pytest.approx(sklearn.roc_auc_score(labels, chances, multi_class="ovr"))
    assert found["groups"][0]["precision"] == pytest.approx(
        sklearn.precision_score(*own[:2], average="macro")
    )
    assert found["groups"][0]["calibration_error"] == pytest.approx(
        calibration_error(own[0] == own[1], own[2].max(1))
    )
    gaps = {
        name: fairlearn.equalized_odds_difference(labels == k, predicted == k, sensitive_features=codes)
        for k, name in enumerate("abcd")
    }
    assert {row["class"]: row["equalized_odds_gap"] for row in found["by_class"]} == pytest.approx(gaps)
    assert found["equalized_odds_gap"] == pytest.approx(max(gaps.values()))


@pytest.mark.parametrize(("n", "each"), [(60, 1), (1600, 20)])
def test_intervals_hold_the_truth(n, each):
    whole = scored(0, n=200_000)[0].curves
    truths = {"auc": ndtr(1.5 / np.sqrt(2))} | {
        name: getattr(whole, name)().value for name in ("precision", "calibration_error")
    }
    runs = [scored(seed, n=n, each=each)[0].curves for seed in range(300)]
    for name, truth in truths.items():
        figures = [getattr(curves, name)(0) for curves in runs]
        assert np.mean([figure.low <= truth <= figure.high for figure in figures]) >= 0.92, name
    assert np.mean([curves.auc(0).high - curves.auc(0).low for curves in runs]) < 0.35


@pytest.mark.parametrize(
    ("planted", "kind"),
    [
        ({"shift": 1.2}, "threshold"),
        ({"separation": (2.5, 0.8)}, "ranking"),
        ({"shift": 1.2, "separation": (2.5, 0.8)}, "both"),
        ({}, None),
    ],
)
def test_a_shifted_threshold_is_told_from_worse_ranking(planted, kind):
    causes = [cause(scored(seed, **planted)[0]) for seed in range(30)]
    assert np.mean([(found and found.kind) == kind for found in causes]) >= 0.85
    assert all(found.groups[0] == "g1" for found in causes if kind in ("ranking", "both"))
