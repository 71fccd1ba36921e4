from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from detox_core.base import jobs
from detox_core.correction import Correction, Edit
from detox_core.methods import METHODS, training
from detox_core.methods.directions import find_concept
from detox_core.methods.registry import Settings
from detox_core.methods.training import Tail
from tests.builders import LAYERS, biased_module, plain_forward, planted_dataset, planted_study, study_of

TRAINED = ("finetune", "a-clarc", "rr-clarc")
shared_study = cache(planted_study)


def gap(audit):
    return audit.gap("equalized_odds").value


@pytest.mark.parametrize("layer", ["block2", "head"])
@pytest.mark.parametrize("method", TRAINED)
def test_the_gap_shrinks_where_the_random_control_leaves_it(method, layer):
    result, control = (shared_study().debias(name, layer=layer) for name in (method, "random-direction"))
    assert gap(result.after) < gap(result.before) / 3
    assert gap(control.after) > gap(result.before) * 2 / 3
    assert result.after.mean_cell_accuracy.value > result.before.mean_cell_accuracy.value + 0.05


@pytest.mark.parametrize("method", TRAINED)
def test_six_groups_and_three_classes(method):
    result = shared_study(("tint", "badge"), n_classes=3).debias(method)
    assert gap(result.after) < gap(result.before) / 2
    assert result.after.mean_cell_accuracy.value > result.before.mean_cell_accuracy.value + 0.1


@pytest.mark.parametrize("layer", ["block1", "block2", "head"])
@pytest.mark.parametrize("method", TRAINED)
def test_only_a_copy_of_the_weights_after_the_layer_changes(method, layer):
    study, original = shared_study(), biased_module().state_dict()
    correction = study.debias(method, layer=layer).trial.correction
    changed = {name for name, new in correction.weights.items() if not np.allclose(new, original[name])}
    later = {*LAYERS[LAYERS.index(layer) + 1 : -1], "fc"}
    assert changed == {name for name in original if name.split(".")[0] in later}
    assert correction.edit is None
    for name, shared in study.model.network.parameters.items():
        assert torch.equal(shared, original[name])
        assert not shared.requires_grad


@pytest.mark.parametrize("layer", ["block2", "head"])
@pytest.mark.parametrize("method", ["a-clarc", "rr-clarc"])
def test_the_answer_stops_responding_to_the_group_direction(method, layer):
    study = shared_study()
    problem = study.problem(refit=False)
    concept = find_concept(problem, layer, Settings())
    erasure = Edit.projection(concept.directions, concept.centre)

    def response(correction):
        plain, erased = (
            study.corrected_logits(replace(correction, edit=edit), 1.0, study.rows("tune"))
            for edit in (None, erasure)
        )
        return np.abs(np.diff(plain - erased)).mean()

    trained = study.debias(method, layer=layer).trial.correction
    assert response(trained) < response(Correction(layer=layer)) / 3


def test_the_corrected_model_is_the_tail_that_was_trained():
    study = shared_study()
    problem = study.problem(refit=False)
    tail = Tail(problem, "block2")
    np.testing.assert_allclose(tail.logits(), problem.logits, atol=1e-3)
    training.train(
        tail, lambda batch: torch.nn.functional.cross_entropy(tail(batch.activations), batch.labels)
    )
    module = biased_module()
    module.load_state_dict(
        module.state_dict() | {name: torch.tensor(new) for name, new in tail.correction().weights.items()}
    )
    np.testing.assert_allclose(plain_forward(module, study, problem.rows), tail.logits(), atol=1e-3)
    assert np.abs(tail.logits() - problem.logits).max() > 0.5


def test_every_batch_balances_the_cells_only_when_asked():
    problem = shared_study().problem(refit=False)
    tail, cells = Tail(problem, "head"), problem.cells()[0]
    for balanced in (True, False):
        for batch in tail.batches(balanced=balanced):
            assert batch.labels.bincount().tolist() == [64, 64]
            assert (np.ptp(np.bincount(cells[batch.places])) <= 2) == balanced


def test_training_is_the_same_from_disk_and_with_gradients_switched_off(monkeypatch):
    expected = shared_study().debias("finetune", layer="block2").trial.correction.weights
    monkeypatch.setattr(training, "_HELD_BYTES", 0)
    state = torch.get_rng_state()
    with torch.no_grad():
        again = METHODS["finetune"].fit(shared_study().problem(refit=False), "block2", Settings()).weights
    for name, values in expected.items():
        np.testing.assert_array_equal(again[name], values)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("scale", [2.0**-10, 2.0**10])
def test_the_scale_of_the_features_does_not_matter(scale):
    module = biased_module()
    with torch.no_grad():
        for parameter in module.block3.parameters():
            parameter *= scale
        module.fc.weight /= scale
    scaled, usual = (
        study.debias("rr-clarc").trial.logits("tune", 1.0)
        for study in (study_of(planted_dataset(), module), shared_study())
    )
    np.testing.assert_allclose(scaled, usual, atol=0.01)


def test_batch_norm_keeps_its_statistics():
    module = biased_module()
    module.block3.append(torch.nn.BatchNorm2d(32))
    study = study_of(planted_dataset(), module)
    weights = study.debias("finetune", layer="block2").trial.correction.weights
    assert not np.allclose(weights["block3.2.weight"], 1)
    assert not module.block3[2].running_mean.any()


def test_training_can_be_cancelled():
    def cancel_halfway(step, fraction):
        if step == "Training the model" and fraction > 0.5:
            raise jobs.Cancelled

    with jobs.listening(cancel_halfway), pytest.raises(jobs.Cancelled):
        planted_study().debias("finetune")
