from dataclasses import replace

import numpy as np
import pytest
import torch

from detox_core.errors import DetoxError
from detox_core.methods import METHODS
from detox_core.methods.adversarial import Adversary, Critic, Slots, opposed, train_opponent
from detox_core.methods.families import savani
from detox_core.methods.operating_points import BestSoFar
from detox_core.methods.registry import Settings
from detox_core.methods.training import Tail, floats
from detox_core.metrics.decisions import scores
from tests.builders import planted_study

TRAINED = ["savani-rp", "savani-lwo", "savani-aft", "zhang"]


def gap(audit, criterion="equalized_odds"):
    return audit.gap(criterion).value


def problem_of(groups="badge"):
    return planted_study(groups).problem(refit=False)


def trained(kind, problem, criterion="equalized_odds"):
    opponent = kind(Slots(problem, criterion, 128), problem.random())
    train_opponent(opponent, problem.logits, 100, problem.random())
    return opponent


@pytest.mark.parametrize(
    ("method", "groups"), [("reject-option", "badge"), *((m, g) for m in TRAINED for g in ("badge", "tint"))]
)
def test_the_gap_shrinks_on_held_out_pictures_where_the_control_leaves_it(method, groups):
    study = planted_study(groups)
    result = study.debias(method)
    assert gap(result.after) < gap(result.before) / 2
    # Three groups make the control erase two of this network's few useful directions, which dents any gap.
    if groups == "badge":
        assert gap(study.debias("random-direction").after) > gap(result.before) / 2
    assert result.after.mean_cell_accuracy.value > result.before.mean_cell_accuracy.value
    assert result.trial.correction.needs_groups == METHODS[method].needs_groups


@pytest.mark.parametrize("method", TRAINED)
def test_the_criterion_is_honoured(method):
    # The badge goes with the class, so equal errors leave unequal selection.
    change = planted_study().debias(method, criterion="demographic_parity").change("fit")
    assert gap(change.after, "demographic_parity") < 0.15 < gap(change.after)


@pytest.mark.parametrize("method", ["savani-aft", "zhang"])
def test_training_changes_the_whole_tail_of_a_copy_and_nothing_before_it(method):
    study = planted_study()
    own = study.model.network.parameters
    before = {name: value.clone() for name, value in own.items()}
    result = study.debias(method, layer="block2")
    changed = {
        name for name, new in result.trial.correction.weights.items() if (new != own[name].numpy()).any()
    }
    assert changed == {"block3.0.weight", "block3.0.bias", "fc.weight", "fc.bias"}
    assert all(torch.equal(own[name], value) for name, value in before.items())
    assert gap(result.after) < gap(result.before) / 2


def offered(monkeypatch, method):
    """Every candidate that a search from block2 tries, as its tensors by name."""
    candidates, problem = [], problem_of().take(np.arange(100))
    monkeypatch.setattr(BestSoFar, "offer", lambda self, margins, weights: candidates.append(weights()) or 0)
    METHODS[method].fit(problem, "block2", Settings())
    return candidates[1:], {name: own.numpy() for name, own in problem.network.parameters.items()}


def test_random_perturbations_start_from_the_original_every_time(monkeypatch):
    candidates, own = offered(monkeypatch, "savani-rp")
    factors = candidates[-1]["block3.0.weight"] / own["block3.0.weight"]
    assert (factors.mean(), factors.std()) == pytest.approx((1, 0.1), abs=0.015)
    spreads = [np.std(candidate["fc.weight"] - own["fc.weight"]) for candidate in candidates]
    assert np.mean(spreads[-200:]) == pytest.approx(np.mean(spreads[:200]), rel=0.15)


def test_the_layerwise_search_changes_one_tensor_at_a_time_within_its_bounds(monkeypatch):
    candidates, own = offered(monkeypatch, "savani-lwo")
    searched = set()
    for candidate in candidates:
        (name,) = (name for name, values in candidate.items() if not np.allclose(values, own[name]))
        assert np.abs(candidate[name] - own[name]).max() <= 2.2 * own[name].std() + 1e-5
        searched.add(name)
    # This network's biases in the body are all alike, so their box has no width.
    assert searched == {"fc.weight", "block3.0.weight"}


def test_climbing_beats_as_many_blind_tries():
    start, found = np.linspace(-1, 1, 30), []
    savani.climb(start, lambda x: found.append(x.sum()) or x.sum(), 200, np.random.default_rng(0))
    blind = (start + 2.2 * start.std() * np.random.default_rng(0).uniform(-1, 1, (200, 30))).sum(axis=1)
    assert max(found) > 1.5 * blind.max()


def test_the_best_candidate_wins_and_not_the_last_or_a_constant():
    problem = problem_of()
    best = BestSoFar(problem, "equalized_odds")
    best.offer(0 * problem.logits, lambda: {"constant": np.zeros(1)})
    assert "are kept" in best.correction("head").notes[0]
    best.offer(np.outer(problem.labels + 3.0, [0, 1]), lambda: {"perfect": np.zeros(1)})
    best.offer(problem.logits, lambda: {"last": np.zeros(1)})
    correction = best.correction("head")
    assert list(correction.weights) == ["perfect"]
    assert 3 < correction.thresholds.common < 4


def test_the_critic_learns_the_gap():
    problem = problem_of("tint")
    critic, known = trained(Critic, problem, "equal_opportunity"), scores(problem.logits, 1)
    rates = [known[(problem.groups == group) & (problem.labels == 1)].mean() for group in range(3)]
    estimates = [
        critic.gap(floats(known[places])).item() for places in critic.slots.draw(problem.random(), 50)
    ]
    assert np.ptp(rates) > 0.2
    assert np.mean(estimates) == pytest.approx(np.ptp(rates), abs=0.06)


@pytest.mark.parametrize("layer", ["block2", "head"])
def test_the_critic_passes_a_gradient_to_the_model(layer):
    problem = problem_of()
    critic, tail = trained(Critic, problem), Tail(problem, layer)
    hits = tail(tail.batch(critic.slots.draw(problem.random())).activations).softmax(dim=1)[:, 1]
    # With a constant task loss, any gradient must have come through the critic.
    assert all(gradient.any() for gradient in critic.gradients(torch.tensor(1.0), hits, tail.trainable))


def test_zhangs_update_never_helps_the_adversary():
    of_task, of_adversary = floats(np.random.default_rng(0).normal(size=(2, 3, 5)))
    along = (opposed(of_task, of_adversary, 0.3) * of_adversary).sum()
    assert along.item() == pytest.approx(-0.3 * of_adversary.square().sum().item(), rel=1e-4)
    assert torch.equal(opposed(of_task, 0 * of_adversary, 0.3), of_task)


def test_after_zhang_a_fresh_adversary_is_at_chance():
    study = planted_study()
    problem = study.problem(refit=False)

    def surprise(logits):
        adversary = trained(Adversary, replace(problem, logits=logits))
        return adversary.loss(floats(scores(logits, 1)[adversary.slots.draw(problem.random(), 50)])).item()

    assert surprise(problem.logits) < 0.6
    assert surprise(study.debias("zhang").trial.logits("fit", 1)) == pytest.approx(np.log(2), abs=0.02)


def test_a_group_without_a_class_has_no_rate_for_it_and_one_group_alone_is_refused():
    problem = problem_of("tint")
    problem = problem.take(np.flatnonzero((problem.groups != 0) | (problem.labels == 0)))
    assert Slots(problem, "equalized_odds", 32).defined.sum(dim=1).tolist() == [2, 3]
    problem = problem_of()
    with pytest.raises(DetoxError, match="No two groups"):
        Slots(
            problem.take(np.flatnonzero((problem.groups != 0) | (problem.labels == 0))),
            "equal_opportunity",
            32,
        )
