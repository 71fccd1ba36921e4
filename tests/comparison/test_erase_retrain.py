from dataclasses import replace

import numpy as np
import pytest

from detox_core.methods import training
from detox_core.methods.families import combined
from detox_core.methods.families.combined import erased_head, remaining_pull
from detox_core.methods.registry import Settings
from tests.builders import plain_forward, planted_dataset, planted_study, study_of


def shift(values, groups, labels):
    """How far group 1 lies from group 0, averaged over the classes."""
    means = [[values[(groups == g) & (labels == k)].mean() for g in (0, 1)] for k in (0, 1)]
    return np.diff(means).mean()


def test_the_head_sees_no_difference_between_groups_within_classes():
    problem = planted_study().problem(refit=False)
    features = problem.features("head")
    head = erased_head(features, problem)
    margins = features @ (head[1] - head[0])[:-1]
    assert abs(shift(margins, problem.groups, problem.labels)) < 1e-6
    assert abs(shift(problem.margins, problem.groups, problem.labels)) > 1
    assert shift(margins, problem.labels, problem.groups) > 1


@pytest.mark.parametrize("lean", [0.0, 1.0])
def test_a_remaining_lean_is_cancelled_and_chance_is_left_alone(lean):
    random = np.random.default_rng(0)
    labels, groups = random.integers(2, size=(2, 4000))
    margins = 2 * labels + lean * groups + random.normal(size=4000)
    logits, readings = np.outer(margins, [-0.5, 0.5]), np.eye(2)[groups] + random.normal(0, 0.3, (4000, 2))
    after = np.diff(logits - readings @ remaining_pull(logits, readings, groups, labels, 0))[:, 0]
    assert abs(shift(after, groups, labels)) < 0.08  # about a twentieth is left on purpose
    assert np.std(after - margins) == pytest.approx(lean * np.sqrt(0.25 + 0.045), abs=0.05)


@pytest.mark.parametrize("layer", ["head", "block2"])
def test_a_planted_bias_shrinks_where_the_control_leaves_it(monkeypatch, layer):
    monkeypatch.setattr(training, "_MOST_STEPS", 48)
    study = planted_study()
    result, control = (study.debias(name, layer=layer) for name in ("erase-retrain", "random-direction"))
    assert result.after.gap("equalized_odds").value < 0.15 < 0.4 < control.after.gap("equalized_odds").value
    assert result.change().accuracy_change.low > 0.05
    assert any("block3" in name for name in result.trial.correction.weights) == (layer == "block2")
    plain = plain_forward(result.model, study, study.rows("test")[:16])
    np.testing.assert_allclose(plain, result.trial.logits("test", 1)[:16], atol=1e-3)


def test_tune_figures_come_from_copies_that_left_those_pictures_out():
    dataset = planted_dataset()
    study = study_of(replace(dataset, units=np.arange(len(dataset)) // 3))
    trial = study.trial(Settings(method="erase-retrain", refit=True))
    left_out = [rows for rows, _ in trial.correction.copies]
    np.testing.assert_array_equal(np.sort(np.concatenate(left_out)), study.problem(refit=True).rows)
    assert not set(left_out[0] // 3) & set(np.concatenate(left_out[1:]) // 3)
    rows, copy = trial.correction.copies[0]
    np.testing.assert_allclose(trial.logits_of(rows, 1), study.corrected_logits(copy, 1, rows))
    assert not np.allclose(trial.logits_of(rows, 1), study.corrected_logits(trial.correction, 1, rows))


def test_the_deep_path_repeats_with_its_seed_and_learns_from_mirrored_pictures(monkeypatch):
    monkeypatch.setattr(training, "_MOST_STEPS", 48)

    def fitted(**options):
        return planted_study().debias("erase-retrain", layer="block2", refit=True, **options)

    first, again, unmirrored = fitted(mirror=True), fitted(mirror=True), fitted()
    for name, values in first.trial.correction.weights.items():
        np.testing.assert_array_equal(again.trial.correction.weights[name], values)
    assert not np.allclose(first.trial.logits("test", 1), unmirrored.trial.logits("test", 1), atol=1e-3)
    # With 46 pictures in a cell, the tune split's gap is uncertain by more than a third of itself.
    for split, times in (("tune", 2), ("test", 3)):
        change = first.change(split)
        assert change.after.gap("equalized_odds").value < change.before.gap("equalized_odds").value / times
        assert change.accuracy_change.low > 0


def test_the_merged_network_gives_its_copies_mean_answer(monkeypatch):
    monkeypatch.setattr(training, "_MOST_STEPS", 48)
    calls, match = [], combined.matched_head
    monkeypatch.setattr(combined, "matched_head", lambda *given: calls.append(given) or match(*given))
    study = planted_study()
    correction = study.debias("erase-retrain", layer="block2").trial.correction
    ((averaged, inputs, wanted),) = calls
    merged = study.corrected_logits(correction, 1, study.rows("fit"))
    error, unmatched = (np.square(np.diff(own - wanted)).mean() for own in (merged, inputs @ averaged.T))
    assert error < unmatched / 2


def test_half_of_a_batch_comes_from_mirrored_pictures():
    problem = planted_study().problem(refit=False)
    batch = training.Tail(problem, "block2", mirror=True).batch(np.arange(8))
    pictures = problem.store.inputs.tensor(problem.rows[batch.places])
    pictures[4:] = pictures[4:].flip(-1)
    np.testing.assert_allclose(
        batch.activations, problem.network.segment(None, "block2")(pictures), atol=1e-5
    )
    assert sorted(batch.places) == list(range(8))
