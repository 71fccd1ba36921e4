import numpy as np
import pytest
import torch
from concept_erasure import LeaceFitter

from detox_core.correction import Edit
from detox_core.methods.directions import signal_directions
from detox_core.methods.families.leace import leace


def sample(n=600, d=12, n_groups=3, skew=0.6):
    """Correlated features that carry a label, and a group that goes with it."""
    random = np.random.default_rng(0)
    labels = np.arange(n) % 2
    groups = np.where(random.random(n) < skew, labels, random.integers(n_groups, size=n))
    noise = random.normal(size=(n, d)) @ (np.eye(d) + random.normal(size=(d, d)) / np.sqrt(d)) / 2
    return 5 + noise + 2 * np.eye(d)[groups] + 2 * np.outer(labels, np.eye(d)[-1]), labels, groups


def mean_spread(features, groups):
    return np.ptp([features[groups == group].mean(axis=0) for group in np.unique(groups)], axis=0).max()


def lead(features, mask):
    return features[mask].mean(axis=0) - features[~mask].mean(axis=0)


def p_clarc(features, groups, strata):
    directions = signal_directions(features, groups, strata, np.random.default_rng(0))
    return Edit.projection(directions, features.mean(axis=0))


@pytest.mark.parametrize(("n", "d", "shrinkage"), [(600, 12, True), (600, 12, False), (40, 64, True)])
@pytest.mark.parametrize("n_groups", [2, 4])
def test_published_leace_agrees_with_concept_erasure(n, d, shrinkage, n_groups):
    features, labels, groups = sample(n, d, n_groups)
    fitter = LeaceFitter.fit(
        torch.tensor(features), torch.tensor(np.eye(n_groups)[groups]), shrinkage=shrinkage
    )
    unseen = np.random.default_rng(1).normal(size=(50, d))
    expected = fitter.eraser(torch.tensor(unseen)).numpy()
    np.testing.assert_allclose(
        leace(features, groups, 0 * labels, shrinkage=shrinkage)(unseen), expected, atol=1e-8
    )
    assert np.abs(leace(features, groups, labels, shrinkage=shrinkage)(unseen) - expected).max() > 0.01


@pytest.mark.parametrize("fit", [leace, p_clarc])
def test_erasure_is_a_projection_that_equalises_group_means(fit):
    features, labels, groups = sample()
    edit = fit(features, groups, 0 * labels)
    erased = edit(features)
    assert mean_spread(erased, groups) < 1e-9 < 1 < mean_spread(features, groups)
    assert len(edit.right) == 2
    np.testing.assert_allclose(edit(erased), erased)
    np.testing.assert_allclose(erased.mean(axis=0), features.mean(axis=0))
    assert erased.var(axis=0).sum() < features.var(axis=0).sum()


def test_leace_moves_features_less_than_an_orthogonal_projection():
    features, labels, groups = sample()
    edits = leace(features, groups, 0 * labels, shrinkage=False), p_clarc(features, groups, 0 * labels)
    least, orthogonal = (((edit(features) - features) ** 2).mean() for edit in edits)
    assert least < 0.99 * orthogonal


@pytest.mark.parametrize("fit", [leace, p_clarc])
def test_comparing_within_classes_spares_the_label(fit):
    features, labels, groups = sample(n=2000, n_groups=2)
    within, across = (fit(features, groups, strata)(features) for strata in (labels, 0 * labels))
    assert lead(within, labels == 1)[-1] == pytest.approx(2, abs=0.15)
    assert lead(across, labels == 1)[-1] < 1.6
    assert mean_spread(within[labels == 1], groups[labels == 1]) < 0.15


def test_p_clarc_follows_its_formula():
    features, labels, groups = sample(n_groups=2)
    v = sum(lead(features[labels == label], groups[labels == label] == 1) for label in (0, 1))
    v /= np.linalg.norm(v)
    expected = [h + (v @ features.mean(axis=0) - v @ h) * v for h in features]
    np.testing.assert_allclose(p_clarc(features, groups, labels)(features), expected)


@pytest.mark.parametrize("planted", [1, 3])
def test_p_clarc_leaves_the_noise_between_many_groups_alone(planted):
    random = np.random.default_rng(0)
    groups, labels = random.integers(20, size=2000), random.integers(2, size=2000)
    features = random.normal(size=(2000, 30))
    features[:, :planted] += random.normal(size=(20, planted))[groups]
    directions = p_clarc(features, groups, labels).right
    assert len(directions) == planted
    assert (np.linalg.norm(directions[:, :planted], axis=1) > 0.95).all()


@pytest.mark.parametrize("fit", [leace, p_clarc])
def test_constant_features_are_left_as_they_are(fit):
    _, labels, groups = sample()
    assert len(fit(np.ones((len(labels), 5)), groups, labels).right) == 0


def test_an_edit_folds_into_a_linear_layer():
    features, labels, groups = sample()
    edit, weight, bias = leace(features, groups, labels), features[:2], np.array([1.0, -2.0])
    folded_weight, folded_bias = edit.fold(weight, bias)
    np.testing.assert_allclose(features @ folded_weight.T + folded_bias, edit(features) @ weight.T + bias)
