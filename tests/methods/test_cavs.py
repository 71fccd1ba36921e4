from dataclasses import replace

import numpy as np
import pytest
import torch

from detox_core.errors import DetoxError
from detox_core.methods import Settings
from detox_core.methods.directions import classifier_directions, signal_directions
from detox_core.methods.registry import CAV
from tests.builders import biased_module, planted_dataset, planted_study, study_of

FITTED = [kind for kind in CAV.choices if kind != "signal"]


@pytest.mark.parametrize("kind", FITTED)
def test_a_classifier_tilts_to_cancel_noise_and_ignores_the_label(kind):
    random = np.random.default_rng(0)
    labels = np.arange(2000) % 2
    groups = np.where(random.random(2000) < 0.5, labels, random.integers(2, size=2000))
    shared_noise = random.normal(size=2000)
    features = np.stack([groups + shared_noise, shared_noise, labels], axis=1)
    features += random.normal(0, 0.3, features.shape)
    (fitted,) = classifier_directions(kind, features, groups, labels, 0)
    (signal,) = signal_directions(features, groups, labels, random)
    covariance = np.cov(features[(groups == 0) & (labels == 0)].T)
    fisher = np.linalg.solve(covariance, [1, 0, 0])
    assert abs(fitted @ fisher) / np.linalg.norm(fisher) > 0.98
    assert abs(signal[0]) > 0.98 > 0.85 > abs(fitted[0])


@pytest.mark.parametrize("kind", FITTED)
def test_classifiers_span_the_differences_between_several_groups(kind):
    random = np.random.default_rng(0)
    groups, labels = random.integers(3, size=900), random.integers(3, size=900)
    features = random.normal(size=(900, 8)) + 2 * np.eye(8)[groups] + 2 * np.eye(8)[labels + 4]
    directions = classifier_directions(kind, features, groups, labels, 0)[:2]
    np.testing.assert_allclose(directions @ directions.T, np.eye(2), atol=1e-9)
    assert (np.linalg.norm(directions[:, :3], axis=1) > 0.95).all()


@pytest.mark.parametrize("method", ["p-clarc", "a-clarc", "rr-clarc"])
def test_each_kind_gives_its_own_correction_that_shrinks_the_gap(method):
    study = planted_study()
    results = [study.debias(method, cav=kind) for kind in CAV.choices]
    assert len({result.trial.logits("test", 1.0).tobytes() for result in results}) == len(CAV.choices)
    for result in results:
        assert result.after.gap("equalized_odds").value < result.before.gap("equalized_odds").value / 2


def test_an_unknown_kind_is_refused():
    with pytest.raises(DetoxError, match="Choose from: signal, svm"):
        planted_study().debias("p-clarc", cav="lasso")


# Each attribute has one direction fewer than its values, and their intersections add none.
@pytest.mark.parametrize(("groups", "rank"), [("badge", 1), (("tint", "badge"), 3)])
def test_the_control_has_the_rank_of_p_clarc_and_follows_the_seed(groups, rank):
    def directions(method, seed):
        dataset = planted_dataset(groups)
        study = study_of(replace(dataset, spec=replace(dataset.spec, seed=seed)))
        return study.debias(method).trial.correction.edit.right

    control, real = directions("random-direction", 0), directions("p-clarc", 0)
    assert len(control) == len(real) == rank
    np.testing.assert_allclose(control @ control.T, np.eye(rank), atol=1e-9)
    np.testing.assert_array_equal(control, directions("random-direction", 0))
    for other in (real, directions("random-direction", 1)):
        assert np.abs(control @ other.T).max() < 0.7


@pytest.mark.parametrize("method", ["a-clarc", "rr-clarc", "random-direction"])
def test_constant_features_have_no_direction(method):
    module = biased_module()
    torch.nn.init.zeros_(module.block3[0].weight)
    trial = study_of(planted_dataset(), module).trial(Settings(method=method, cav="svm"))
    assert "32 directions, 0 are" in trial.correction.notes[-1]
    assert np.isfinite(trial.logits("tune", 1.0)).all()
