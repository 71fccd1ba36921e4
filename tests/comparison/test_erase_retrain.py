from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import ndtr
from torchvision.models import resnet18

from detox_core.methods import training
from detox_core.methods.families import combined
from detox_core.methods.families.combined import erased_head, levelling
from detox_core.methods.problem import Problem
from detox_core.methods.registry import Settings
from detox_core.metrics.grouping import Grouping
from detox_core.models.network.stages import Network
from tests.builders import assembled, plain_forward, planted_dataset, planted_study, seeded, study_of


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


def leaning(n_classes, n_groups, lean, tilt=0.0):
    """Rows whose last logit rises by `tilt`, and by up to `lean` with the group; and noisy readings."""
    random = np.random.default_rng(0)
    labels, groups = random.integers(n_classes, size=12000), random.integers(n_groups, size=12000)
    logits = 2 * np.eye(n_classes)[labels] + random.normal(size=(12000, n_classes))
    logits[:, -1] += tilt + lean * (groups / (n_groups - 1) - 0.5)
    noise = random.normal(0, 0.1, (12000, n_groups))
    grouping = Grouping(("g",), tuple((str(g),) for g in range(n_groups)), groups, np.ones(n_groups, bool))
    rows = {"rows": np.arange(12000), "labels": labels, "logits": logits}
    problem = Problem(**rows, grouping=grouping, positive=1, seed=0, every_class=n_classes > 2)
    return problem, np.eye(n_groups)[groups] + noise - noise.mean(axis=1, keepdims=True)


def levelled_cells(problem, readings, aim):
    """Each cell's accuracy (classes, groups), before and after."""
    cells = problem.labels * readings.shape[1] + problem.grouping.codes
    after = problem.logits - readings @ levelling(problem, readings, Settings(aim=aim))
    return (
        (np.bincount(cells, own.argmax(axis=1) == problem.labels) / np.bincount(cells)).reshape(
            -1, readings.shape[1]
        )
        for own in (problem.logits, after)
    )


@pytest.mark.parametrize(("n_classes", "n_groups"), [(2, 2), (2, 4), (3, 3)])
def test_levelling_brings_the_worst_cell_near_to_what_no_lean_would_give(n_classes, n_groups):
    best = {2: ndtr(2**0.5), 3: 0.866}[n_classes]  # the chance that the true class leads, with no lean
    before, after = levelled_cells(*leaning(n_classes, n_groups, lean=2, tilt=0.7), "worst-group")
    assert before.min() < best - 0.25 and after.min() > best - 0.025


@pytest.mark.parametrize(("n_classes", "n_groups"), [(2, 2), (3, 3)])
def test_closing_a_gap_moves_no_whole_class(n_classes, n_groups):
    before, after = levelled_cells(*leaning(n_classes, n_groups, lean=2, tilt=0.7), "gap")
    assert np.ptp(before, axis=1).max() > 0.25 > 0.06 > np.ptp(after, axis=1).max()
    before, after = levelled_cells(*leaning(n_classes, n_groups, lean=0, tilt=0.7), "gap")
    np.testing.assert_allclose(after, before, atol=0.025)


@pytest.mark.parametrize("fitted_head", [False, True])
def test_training_rows_teach_only_where_the_head_alone_has_seen_them(monkeypatch, fitted_head):
    levelled, whole = [], planted_study()
    monkeypatch.setattr(
        combined, "levelling", lambda *given: levelled.extend(given[0].rows) or levelling(*given)
    )
    study = assembled(whole.dataset, replace(whole.model, fitted_head=fitted_head))
    result = study.debias("erase-retrain", refit=True)
    learnt = result.per_image().groupby("split")["learnt_from"].mean().to_dict()
    assert learnt == {"train": fitted_head, "fit": 1, "tune": 1, "test": 0}
    assert set(study.dataset.splits[levelled]) == {"fit", "tune"}
    assert any("600 training pictures" in note for note in result.trial.notes("test")) == fitted_head
    assert not study.debias("dfr").trial.problem.spare


def test_bypassed_layers_hand_the_head_each_channel_of_the_earlier_one():
    module, random = seeded(lambda: resnet18(num_classes=2)), torch.Generator().manual_seed(0)
    for name, statistics in module.named_buffers():
        if "running" in name:
            statistics.copy_(0.5 + torch.rand(len(statistics), generator=random))
    network = Network(module, (3, 64, 64))
    weights = {name: torch.tensor(own) for name, own in training.bypassed(network, "layer3").items()}
    means = torch.rand(5, 256, generator=random)
    features = network.segment("layer3", "head", weights)(means[..., None, None].repeat(1, 1, 4, 4))
    np.testing.assert_allclose(features[:, :256] / (features[0, 0] / means[0, 0]), means, atol=1e-4)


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
