"""Adjusting a trained model's weights and threshold (Savani et al., arXiv 2006.08564).

Adversarial debiasing (Zhang, Lemoine and Mitchell, arXiv 1801.07593) is run in the same way.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from detox_core.base import jobs
from detox_core.correction import Correction
from detox_core.methods.operating_points import BestSoFar, Weights
from detox_core.methods.problem import Problem
from detox_core.methods.registry import CRITERION, Method, Settings
from detox_core.models.network.cuts import HEAD

_SOURCE = "Savani, White and Govindarajulu, 2020"
_OBJECTIVE = "It maximises group-balanced accuracy minus any gap over 0.05, with one threshold for everyone."
_HEAD_TRIALS = 1000
_WORK = 7e12  # weights × positions × pictures × passes
_FEWEST_PASSES, _MOST_PASSES = 4, 20
_BODY_NOISE = 0.1
_HEAD_NOISES = (0.1, 0.3, 1.0, 2.0)
_BODY_TENSORS = 4
_MOST_ENTRIES = 5000
_BOUND = 2.2  # in standard deviations of the tensor
_STEPS = (0.03, 0.1, 0.3)  # as shares of the bound


class _Weights:
    """The original weights after a layer, and what others in their place would make of the pictures."""

    def __init__(self, problem: Problem, layer: str) -> None:
        self.problem, self.layer, outline = problem, layer, problem.outline
        after = {} if layer == HEAD else problem.network.body_parameters(layer)
        self.body = {name: own.numpy() for name, own in after.items()}
        self.head, self.bias = outline.class_head()
        work = outline.cut(layer).positions * len(problem.rows) * sum(own.size for own in self.body.values())
        self.passes = int(np.clip(_WORK / work, _FEWEST_PASSES, _MOST_PASSES)) if work else 0

    def features(self, body: Weights) -> np.ndarray:
        """In the network's own precision, since the search reads them a thousand times."""
        return self.problem.head_inputs(self.layer, body).astype(np.float32)

    def offer(self, best: BestSoFar, body: Weights, features: np.ndarray, head: np.ndarray) -> float:
        # vecdot keeps so small a product on one thread, where it is quicker.
        logits = np.vecdot(features[:, None], head.astype(np.float32)).astype(float) + self.bias
        return best.offer(logits, lambda: {**body, **self.problem.outline.head_weights(head, self.bias)})


def _perturbed(values: np.ndarray, noise: float, random: np.random.Generator) -> np.ndarray:
    return values * (1 + noise * random.standard_normal(values.shape, dtype=np.float32))


def _fit_perturbation(problem: Problem, layer: str, settings: Settings) -> Correction:
    original, best = _Weights(problem, layer), BestSoFar(problem, settings.criterion)
    random = problem.random()
    bodies = original.passes + 1
    heads = _HEAD_TRIALS // bodies
    for done in range(bodies):
        # The first round leaves the body alone.
        body = {name: _perturbed(own, _BODY_NOISE, random) for name, own in original.body.items() if done}
        features = original.features(body)
        for trial in range(heads):
            jobs.report("Trying random weights", done * heads + trial, bodies * heads)
            noise = _HEAD_NOISES[trial % len(_HEAD_NOISES)]
            original.offer(best, body, features, _perturbed(original.head, noise, random))
    return best.correction(layer, f"{bodies * heads:,} random sets of weights were tried.")


def climb(
    start: np.ndarray, value_of: Callable[[np.ndarray], float], trials: int, random: np.random.Generator
) -> None:
    """Try random steps within a box around `start`, going on from each one that is no worse."""
    entries = random.choice(start.size, min(start.size, _MOST_ENTRIES), replace=False)
    bound, offset, highest = _BOUND * start.std(), np.zeros(len(entries)), -np.inf
    for trial in range(trials):
        jobs.report("Searching one layer's weights", trial, trials)
        step = _STEPS[trial % len(_STEPS)] * random.standard_normal(len(entries))
        tried, values = (offset + step).clip(-1, 1), start.copy()
        values.flat[entries] += bound * tried
        if (value := value_of(values)) >= highest and value > -np.inf:
            offset, highest = tried, value


def _fit_layerwise(problem: Problem, layer: str, settings: Settings) -> Correction:
    original, best = _Weights(problem, layer), BestSoFar(problem, settings.criterion)
    random = problem.random()

    def with_tensor(name: str, values: np.ndarray) -> float:
        return original.offer(best, {name: values}, original.features({name: values}), original.head)

    climb(original.head, partial(original.offer, best, {}, original.features({})), _HEAD_TRIALS, random)
    of_head, names = best.value, [name for name, own in original.body.items() if own.std()][-_BODY_TENSORS:]
    for name in names:
        climb(original.body[name], partial(with_tensor, name), original.passes // len(names), random)
    unused = ("No change before the last layer did better.",) if names and best.value == of_head else ()
    return best.correction(layer, *unused)


def _fit_adversarial(problem: Problem, layer: str, settings: Settings) -> Correction:
    from detox_core.methods.adversarial import Critic, train_against

    return train_against(Critic, problem, layer, settings.criterion)


RANDOM_PERTURBATION = Method(
    name="savani-rp",
    title="Try random changes to the weights",
    kind="trained",
    description="Shakes the model's weights at random many times, each time from the original, and keeps "
    "the version with the best mix of accuracy and a small gap.",
    source=f"Random perturbation: {_SOURCE}",
    departures=f"{_OBJECTIVE} Only weights after the chosen layer change. The last layer gets about 1,000 "
    "trials, with noise of up to 20 times the paper's; earlier layers get at most 20.",
    fit=_fit_perturbation,
    options=(CRITERION,),
)

LAYERWISE = Method(
    name="savani-lwo",
    title="Search one layer's weights",
    kind="trained",
    description="Takes the last few sets of weights one at a time, searches near each for a better mix of "
    "accuracy and a small gap, and keeps the single best change.",
    source=f"Layer-wise optimisation: {_SOURCE}",
    departures=f"{_OBJECTIVE} The search climbs by random steps, in place of Bayesian optimisation. The last "
    "layer gets 1,000 trials and earlier ones at most 20 between them, so the last usually wins.",
    fit=_fit_layerwise,
    options=(CRITERION,),
)

ADVERSARIAL = Method(
    name="savani-aft",
    title="Retrain against a critic of the gap",
    kind="trained",
    description="A small second network learns to estimate the gap in a batch of pictures. The model is "
    "trained further, and its mistakes cost more while that estimate is high.",
    source=f"Adversarial fine-tuning: {_SOURCE}",
    departures="The critic reads the batch's scores, not its features, so it can steer the last layer too, "
    "and estimates each group's rates. Batches hold every class of every group equally. The best round is "
    "kept, with one threshold for everyone.",
    fit=_fit_adversarial,
    needs_gradients=True,
    options=(CRITERION,),
)


def _fit_zhang(problem: Problem, layer: str, settings: Settings) -> Correction:
    from detox_core.methods.adversarial import Adversary, train_against

    return train_against(Adversary, problem, layer, settings.criterion)


ZHANG = Method(
    name="zhang",
    title="Retrain until scores hide the group",
    kind="trained",
    description="An opponent tries to guess each picture's group from the model's score. The model is "
    "trained further to stay right while making that guess fail.",
    source="Adversarial debiasing: Zhang, Lemoine and Mitchell, 2018",
    departures="It continues from the trained model, after the chosen layer only. There is one linear "
    "opponent for each rate in the criterion. Batches hold every class of every group equally. The best "
    "round is kept, with one threshold for everyone.",
    fit=_fit_zhang,
    needs_gradients=True,
    options=(CRITERION,),
)
