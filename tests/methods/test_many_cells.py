"""Intersections, many classes and rare classes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime

from detox_core import DetoxError, Spec
from detox_core.data.samples import Samples
from detox_core.methods import METHODS
from detox_core.methods.directions import group_offsets, signal_directions, sparing
from detox_core.methods.families.finetuning import reweighted
from detox_core.methods.offsets import Offsets
from detox_core.metrics.counts import CRITERIA
from tests.builders import assembled, planted_dataset, planted_study, study_of

ODDS = "equalized_odds"


def leaning_scores(n_classes, n=3000, **spec):
    """Side 1 leans to the first class. Band changes nothing, and its last value is rare on side 1."""
    random = np.random.default_rng(0)
    labels, side, band = (random.integers(values, size=n) for values in (n_classes, 2, 4))
    band[np.flatnonzero((side == 1) & (band == 3))[6:]] = 0
    logits = 2 * np.eye(n_classes)[labels] + random.normal(size=(n, n_classes))
    logits[:, 0] += 2.5 * side
    attributes = {"side": pd.Categorical(side.astype(str)), "band": pd.Categorical(band.astype(str))}
    dataset = Samples(
        classes=tuple("abcd"[:n_classes]),
        labels=labels,
        attributes=pd.DataFrame(attributes),
        splits=np.resize(["fit", "fit", "tune", "test"], n),
        spec=Spec(**{"data": "made up", "target": "label", "groups": "side", "scores": "score"} | spec),
        logits=logits,
        every_class=n_classes > 2,
    )
    return assembled(dataset, None)


@pytest.mark.parametrize("method", ["group-thresholds", "reject-option"])
def test_class_offsets_undo_a_lean_that_one_set_for_everyone_cannot(method):
    study = leaning_scores(4)
    result, common = study.debias(method), study.debias("threshold")
    assert result.after.gap(ODDS).value < result.before.gap(ODDS).value / 2 < common.after.gap(ODDS).value
    assert result.change().accuracy_change.low > 0
    assert not common.trial.correction.needs_groups and len(common.trial.correction.thresholds.common) == 4


def test_a_tiny_intersection_follows_its_attributes():
    rule = leaning_scores(2, groups=("side", "band")).debias("group-thresholds").trial.correction.thresholds
    assert rule.by_group["1", "3"] == pytest.approx(-2.5, abs=0.6)
    assert rule.by_group["0", "3"] == pytest.approx(0, abs=0.6)


@pytest.mark.parametrize("criterion", [*CRITERIA, None])
def test_the_offsets_gradient_is_that_of_their_loss(criterion):
    search = Offsets(leaning_scores(3, n=200, groups=("side", "band")).problem(refit=False), by_group=True)
    at = np.random.default_rng(0).normal(0, 0.2, search._doubts.size)
    numeric = approx_fprime(at, lambda point: search.loss(point, criterion, 4)[0])
    np.testing.assert_allclose(search.loss(at, criterion, 4)[1], numeric, atol=1e-5)


def test_a_tiny_cell_neither_steers_the_directions_nor_is_abandoned():
    random, values = np.random.default_rng(0), np.array([[0, 0, 1, 1], [0, 1, 0, 1]])
    groups = np.repeat(np.arange(4), [400, 400, 400, 3])
    labels, features = random.integers(2, size=len(groups)), random.normal(size=(len(groups), 20))
    features[:, :2] += 2 * values.T[groups]
    features[groups == 3, 2] += 3
    offsets, counted = (group_offsets(features, groups, labels, own) for own in (values, None))
    np.testing.assert_allclose((offsets[3] - offsets[0])[:3], [2, 2, 0], atol=0.3)
    assert (counted[3] - counted[0])[2] > 1
    directions = signal_directions(features, groups, labels, random, values)
    assert (np.linalg.norm(directions[:, :2], axis=0) > 0.95).all()


def test_erasing_spares_the_difference_between_classes():
    labels, groups = np.random.default_rng(0).integers(2, size=(2, 400))
    features = np.outer(labels, [1.0, 1, 0]) + np.outer(groups, [1.0, 0, 0])
    reader = sparing(np.eye(3)[:1], features, groups, labels)
    np.testing.assert_allclose(reader @ [[1, 1], [0, 1], [0, 0]], [[1, 0]], atol=0.1)


def test_weights_balance_each_attribute_and_hold_a_lone_picture_back():
    problem = planted_study(("badge", "tint")).problem(refit=False)
    badge, weights = problem.grouping.values[0][problem.grouping.codes], problem.weights()
    shares = [
        np.average(badge[problem.labels == 1], weights=w[problem.labels == 1])
        for w in (weights, 0 * weights + 1)
    ]
    assert abs(shares[0] - 0.5) < 0.1 < abs(shares[1] - 0.5)
    lone = leaning_scores(2, groups=("side", "band")).problem(refit=False).weights()
    assert lone.max() < 10 * np.median(lone)


@pytest.mark.parametrize("method", ["savani-rp", "savani-lwo", "savani-aft", "zhang", "group-dro"])
def test_three_classes_are_corrected(method):
    change = planted_study(n_classes=3).debias(method).change("fit")
    assert change.after.gap(ODDS).value < change.before.gap(ODDS).value


def test_group_dro_raises_the_worst_cell_where_the_control_does_not():
    study = planted_study()
    worst, control = (
        study.debias(name).after.worst_cell_accuracy.value for name in ("group-dro", "random-direction")
    )
    assert worst > control + 0.2
    np.testing.assert_allclose(reweighted(np.full(2, 0.5), np.array([0, np.log(3)]), 1), [0.25, 0.75])


def test_a_retrained_head_meets_a_floor_that_it_otherwise_misses():
    study = planted_study()
    plain, floored = (
        study.debias("erase-retrain", floor=floor).after.cell_accuracies[:, 1].min() for floor in (0, 0.95)
    )
    assert plain < 0.92 <= floored
    with pytest.raises(DetoxError, match="floor is for one class"):
        leaning_scores(3).compare(floor=0.9)


@pytest.mark.parametrize("method", ["p-clarc", "erase-retrain", "dfr", "finetune", "group-thresholds"])
def test_a_rare_class_blocks_nothing_and_is_named_once(method):
    dataset = planted_dataset(n_classes=3)
    splits = dataset.splits.copy()
    splits[np.flatnonzero((dataset.labels == 2) & (splits == "fit"))[2:]] = "train"
    result = study_of(replace(dataset, splits=splits)).debias(method)
    assert sum("“very”" in note for note in result.trial.notes("test")) == 1
    assert result.after.confusion()[2, 2] > 0


def test_no_method_is_for_two_classes_only():
    study = planted_study(n_classes=3)
    assert not [name for name, method in METHODS.items() if study.obstacle(method)]
