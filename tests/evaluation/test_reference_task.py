"""The published figures, on real faces. Only the fit and test pictures pass through the network."""

import numpy as np
import pandas as pd
import pytest

from detox_core.metrics.decisions import scores
from detox_core.spec import Spec
from detox_core.study import Study
from tests.builders import plain_forward


@pytest.fixture(scope="module")
def study(shared_data, reference_model):
    task = {"target": "older", "positive": "yes", "groups": "gender", "arch": "resnet18", "image_size": 128}
    return Study(Spec(data=shared_data / "faces" / "labels.csv", model=reference_model, **task))


@pytest.mark.slow
def test_the_audit_reproduces_the_reference_figures(study):
    audit, rows = study.audit().to_dict(), study.rows("test")
    assert audit["n"] == 1000
    assert audit["balanced_accuracy"] == pytest.approx(0.672, abs=0.0015)
    assert audit["equalized_odds_gap"] == pytest.approx(0.596, abs=0.005)
    recorded = pd.read_csv(study.spec.data)["score"].to_numpy()[rows]
    np.testing.assert_allclose(scores(study.logits(rows), study.dataset.positive), recorded, atol=0.005)


@pytest.mark.slow
def test_p_clarc_at_its_defaults_removes_most_of_the_gap(study):
    result = study.debias("p-clarc")
    assert result.after.balanced_accuracy.value >= 0.73
    assert result.after.gap("equalized_odds").value <= 0.12
    plain = plain_forward(result.model, study, study.rows("test")[:16], batch_size=5)
    np.testing.assert_allclose(plain, result.trial.logits("test", 1)[:16], atol=1e-3)


@pytest.mark.parametrize("method", ["leace", "dfr", "group-thresholds"])
def test_the_other_methods_halve_the_gap_and_gain_accuracy(study, method):
    result = study.debias(method)
    assert result.after.gap("equalized_odds").value < result.before.gap("equalized_odds").value / 2
    assert result.after.balanced_accuracy.value > result.before.balanced_accuracy.value + 0.03
