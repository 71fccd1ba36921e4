"""Erase the groups within classes, retrain on balanced cells, and cancel what held-out rows still show.

A head treats the groups alike on the rows that it learnt from, but less so on new ones, as it has partly
memorised the small cells. So several copies are fitted, each judged on rows that it left out.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from detox_core.base import jobs
from detox_core.correction import Correction
from detox_core.errors import DetoxError
from detox_core.methods.directions import (
    centred_within,
    group_offsets,
    shuffled_within,
    signal_directions,
    usable_rows,
)
from detox_core.methods.options import FLOOR, Option
from detox_core.methods.problem import Problem
from detox_core.methods.registry import Method, Settings
from detox_core.models.network.cuts import HEAD

HEAD_COPIES, DEEP_COPIES = 5, 3
_C, _LEAST_C = 0.01, 0.0015
_READER_RIDGE = 1.0
_SCATTER_COST = 0.05  # keeps a poor reading of the group from being amplified into noise
_SHUFFLES = 20
_MATCHING_RIDGE = 0.3
MIRROR = Option(
    name="mirror",
    default=False,
    title="Learn from mirrored pictures too",
    help="From an earlier layer, half of the training pictures are shown left for right. Leave it off where "
    "that changes the label.",
)


@dataclass(frozen=True, eq=False)
class _Copy:
    """`head` (classes, d + 1) and `reader` (groups, d + 1) end in a bias; `inputs` is (rows, d + 1)."""

    body: Mapping[str, np.ndarray]
    head: np.ndarray
    reader: np.ndarray
    inputs: np.ndarray


def erased_head(features: np.ndarray, problem: Problem) -> np.ndarray:
    """A cell-balanced head (classes, d + 1) that ignores how the groups differ within each class."""
    from detox_core.models.linear import Scaler, logistic

    labels, groups, scaler = problem.labels, problem.groups, Scaler(features)
    if problem.known_classes.sum() < 2:
        raise DetoxError("A class has too few distinct pictures to leave some out. Add pictures of it.")
    usable, scaled = usable_rows(groups, labels, problem.values)[0], scaler(features)
    directions = signal_directions(
        scaled[usable], groups[usable], labels[usable], problem.random(), problem.values
    )
    erased = scaled - scaled @ directions.T @ directions
    # More classes, or more attributes, leave fewer rows to each cell, so the head is held back more.
    c = max(_C / ((problem.known_classes.sum() - 1) * len(problem.values)) ** 2, _LEAST_C)
    weight, bias = logistic(erased, labels, problem.weights(), c)
    head = np.column_stack(scaler.fold(weight - weight @ directions.T @ directions, bias))
    return problem.completed(head, features)


def _group_reader(features: np.ndarray, membership: np.ndarray, problem: Problem) -> np.ndarray:
    """A linear guess (groups, d + 1) of `membership` (n, groups) within classes, 0 on average."""
    from sklearn.linear_model import Ridge

    from detox_core.models.linear import Scaler, solver

    scaler, weights = Scaler(features), problem.weights()
    scaled = scaler(features)
    centred = (centred_within(part, problem.labels, weights) for part in (scaled, membership))
    with solver():
        weight = Ridge(_READER_RIDGE * len(scaled), fit_intercept=False).fit(*centred, weights).coef_
    return np.column_stack(scaler.fold(weight, -weight @ np.average(scaled, axis=0, weights=weights)))


def _trained_body(seen: Problem, layer: str, *, mirror: bool) -> dict[str, np.ndarray]:
    """New weights between `layer` and the head."""
    from torch.nn.functional import cross_entropy

    from detox_core.methods.training import Tail, train

    tail = Tail(seen, layer, mirror=mirror)
    train(tail, lambda batch: cross_entropy(tail(batch.activations), batch.labels), balanced=True)
    weights = tail.correction().weights
    return {name: weights[name] for name in tail.body_weights}


def _head_inputs(problem: Problem, layer: str, body: Mapping[str, np.ndarray]) -> np.ndarray:
    """What the head gets for every row under these weights, and a column of ones: (rows, d + 1)."""
    return np.column_stack([problem.head_inputs(layer, body), np.ones(len(problem.rows))])


def _copy(
    problem: Problem, inputs: np.ndarray, left_out: np.ndarray, body: Mapping[str, np.ndarray]
) -> _Copy:
    seen = problem.take(~left_out)
    features, membership = inputs[~left_out, :-1], np.eye(problem.groups.max() + 1)[problem.groups[~left_out]]
    return _Copy(body, erased_head(features, seen), _group_reader(features, membership, seen), inputs)


def matched_head(head: np.ndarray, inputs: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """`head` (classes, d + 1), moved so that on `inputs` (rows, d + 1) its logits come near to `wanted`."""
    from sklearn.linear_model import Ridge

    from detox_core.models.linear import Scaler, solver

    scaler = Scaler(inputs[:, :-1])
    with solver():
        fitted = Ridge(_MATCHING_RIDGE * len(inputs)).fit(scaler(inputs[:, :-1]), wanted - inputs @ head.T)
    return head + np.column_stack(scaler.fold(fitted.coef_, fitted.intercept_))


def remaining_pull(
    logits: np.ndarray,
    readings: np.ndarray,
    groups: np.ndarray,
    labels: np.ndarray,
    seed: int,
    values: np.ndarray | None = None,
) -> np.ndarray:
    """The matrix (groups, classes) such that `logits - readings @ it` shifts no group within a class."""
    present, sizes = np.unique(groups, return_counts=True)
    shares, random = sizes / len(groups), np.random.default_rng(seed)

    def offsets(columns: np.ndarray, codes: np.ndarray) -> np.ndarray:
        found = group_offsets(columns - columns.mean(axis=1, keepdims=True), codes, labels, values)
        return found - shares @ found

    def overlap(first: np.ndarray, second: np.ndarray) -> float:
        return float(shares @ (first * second).sum(axis=1))

    shifts, pull = offsets(logits, groups), np.zeros((readings.shape[1], logits.shape[1]))
    by_chance = [offsets(logits, shuffled_within(groups, labels, random)) for _ in range(_SHUFFLES)]
    signal, noise = overlap(shifts, shifts), np.mean([overlap(each, each) for each in by_chance])
    if signal <= noise:
        return pull
    pull[present] = shifts
    guessed = readings @ pull
    moved = offsets(guessed, groups)
    cost = overlap(moved, moved) + _SCATTER_COST * centred_within(guessed, labels).var(axis=0).sum()
    return pull * (1 - noise / signal) * max(overlap(moved, shifts), 0) / max(cost, 1e-30)


def _fit(problem: Problem, layer: str, settings: Settings) -> Correction:
    groups, is_deep = problem.groups, layer != HEAD and bool(problem.network.body_parameters(layer))
    folds = problem.folds(DEEP_COPIES if is_deep else HEAD_COPIES)
    logits, readings = np.zeros_like(problem.logits), np.zeros((len(groups), groups.max() + 1))
    # At the head every copy has the same inputs, which can take gigabytes.
    copies, shared = [], None if is_deep else _head_inputs(problem, layer, {})
    for done, left_out in enumerate(folds):
        with jobs.part("Erasing and retraining", done, len(folds)):
            body = _trained_body(problem.take(~left_out), layer, mirror=settings.mirror) if is_deep else {}
            inputs = _head_inputs(problem, layer, body) if shared is None else shared
            copies.append(copy := _copy(problem, inputs, left_out, body))
        unseen = copy.inputs[left_out]
        logits[left_out], readings[left_out] = unseen @ copy.head.T, unseen @ copy.reader.T

    def merged(members: list[_Copy], judged: np.ndarray) -> Correction:
        rows = logits[judged], readings[judged], groups[judged], problem.labels[judged]
        pull = remaining_pull(*rows, problem.seed, problem.values)
        heads = [member.head - pull.T @ member.reader for member in members]
        head = np.mean(heads, axis=0)
        body = {name: np.mean([member.body[name] for member in members], axis=0) for name in members[0].body}
        if is_deep and len(members) > 1:
            # The mean of several networks' weights does not give the mean of their answers, and leans again.
            answers = np.mean([own.inputs @ each.T for own, each in zip(members, heads, strict=True)], axis=0)
            head = matched_head(head, _head_inputs(problem, layer, body), answers)
        return Correction(layer=layer, weights=body | problem.outline.head_weights(head[:, :-1], head[:, -1]))

    return replace(
        merged(copies, np.ones(len(groups), dtype=bool)),
        notes=usable_rows(groups, problem.labels, problem.values)[1],
        copies=tuple(
            (problem.rows[left_out], merged([copy], ~left_out))
            for copy, left_out in zip(copies, folds, strict=True)
            if settings.refit
        ),
    )


ERASE_RETRAIN = Method(
    name="erase-retrain",
    title="Erase the groups, then retrain",
    kind="trained",
    description="Hides from the last layer how the groups differ within each class, teaches it again with "
    "every group weighed equally, and cancels whatever lean remains on pictures that it has not seen. From "
    "an earlier layer, it first trains the layers in between on balanced groups.",
    source="Detox's own combination of P-ClArC (Anders et al., 2022) and DFR (Kirichenko et al., 2023)",
    departures="The head is L2-regularised and weighted, not resampled. The result is the average of five "
    "copies that each left some pictures out. From an earlier layer there are three, and the head of their "
    "average is fitted to their mean answer.",
    fit=_fit,
    needs_gradients=True,
    options=(MIRROR, FLOOR),
)
