"""The default map on real faces with an ink spot, which a fitted head takes for a sign of age."""

import copy

import numpy as np
import pytest
from scipy.stats import spearmanr

from detox_core import Result
from detox_core.correction import Correction
from tests.benchmarks.maps import Misled

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def misled(shared_data, tmp_path_factory):
    return Misled.by("ink", tmp_path_factory.mktemp("ink"))


def test_the_strongest_area_is_on_the_mark_and_fades_after_a_correction(misled):
    before = misled.shown.maps()
    assert len(before) >= 10 and misled.hits(np.abs(before)) >= 0.8
    assert misled.hits(np.abs(np.roll(before, 1, axis=0))) < 0.4
    for method in ("leace", "dfr"):
        assert misled.orange(misled.shown.maps(misled.study.debias(method))) < misled.orange(before) / 2


def test_a_threshold_that_changes_answers_changes_no_map(misled):
    shown, rule = misled.shown, misled.study.debias("group-thresholds")
    assert (shown.answers(rule) != shown.answers()).any()
    np.testing.assert_array_equal(shown.maps(rule), shown.maps())


def test_bypassed_layers_do_not_wash_a_map_out(misled):
    result, shown = misled.study.debias("erase-retrain", layer="layer3", bypass=True), misled.shown
    before, after = shown.maps(), shown.maps(result)
    assert after.shape == before.shape and np.median(after.std(axis=(1, 2))) > 1.5
    leads = -np.diff(result.trial.logits_of(shown.rows, 1.0))[:, 0]
    assert np.corrcoef(after.mean(axis=(1, 2)), leads)[0, 1] > 0.99
    smeared = copy.copy(result.trial)
    smeared.settings = smeared.settings.but(bypass=False)
    assert np.median(shown.maps(Result(smeared, 1.0)).std(axis=(1, 2))) < 1.5


def test_shuffled_weights_change_the_map(misled):
    """By the same likeness as on the demo. One shuffle is noisy, as all these pictures share one feature."""
    random, head = np.random.default_rng(0), misled.study.model.outline.head_values().parameters

    def likeness(weights):
        trial = copy.copy(misled.study.debias("leace").trial)
        trial.correction = Correction(layer="head", weights=weights)
        pairs = zip(misled.shown.maps(), misled.shown.maps(Result(trial, 1.0)), strict=True)
        return np.mean([abs(spearmanr(old.ravel(), new.ravel()).statistic) for old, new in pairs])

    shuffles = [{name: random.permuted(own, axis=-1) for name, own in head.items()} for _ in range(20)]
    assert np.mean(list(map(likeness, shuffles))) < 0.4 and likeness(head) > 0.99
