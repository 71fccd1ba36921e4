"""Erase the groups within classes, retrain on balanced cells, and level the cells on rows that were left out.

A head treats the groups alike on the rows that it learnt from, but less so on new ones, as it has partly
memorised the small cells. So several copies are fitted, each judged on rows that it left out.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from detox_core.base import jobs
from detox_core.correction import Correction
from detox_core.errors import DetoxError
from detox_core.methods.directions import centred_within, signal_directions, usable_rows
from detox_core.methods.offsets import Offsets
from detox_core.methods.problem import Problem
from detox_core.methods.registry import AIM, CRITERION, FLOOR, Method, Option, Settings
from detox_core.models.network.cuts import HEAD

HEAD_COPIES, DEEP_COPIES = 5, 3
_C, _LEAST_C = 0.01, 0.0015
_MOST_C_TIMES_SIZE = 2500  # times rows × features, which both make it easier to memorise a small cell
_READER_RIDGE = 1.0
_SHARPNESS = 2.5
_MATCHING_RIDGE = 0.3
MIRROR = Option(
    name="mirror",
    default=False,
    title="Learn from mirrored pictures too",
    help="From an earlier layer, half of the training pictures are shown left for right. Leave it off where "
    "that changes the label.",
)
BYPASS = Option(
    name="bypass",
    default=False,
    title="Bypass the later layers",
    help="From an earlier layer, the layers that follow hand its features to the head, in place of being "
    "trained. Use it at strength 1.",
)


@dataclass(frozen=True, eq=False)
class _Copy:
    """`head` (classes, d + 1) and `reader` (groups, d + 1) end in a bias; `inputs` is (rows, d + 1)."""

    body: Mapping[str, np.ndarray]
    head: np.ndarray
    reader: np.ndarray
    inputs: np.ndarray


def erased_head(features: np.ndarray, problem: Problem) -> np.ndarray:
    """A cell-balanced head (known classes, d + 1) that ignores how the groups differ within each class."""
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
    weight, bias = logistic(erased, labels, problem.weights(), min(c, _MOST_C_TIMES_SIZE / erased.size))
    return np.column_stack(scaler.fold(weight - weight @ directions.T @ directions, bias))


def _group_reader(features: np.ndarray, problem: Problem) -> np.ndarray:
    """A linear guess (groups, d + 1) of each row's group, learnt within classes. The guesses sum to 1."""
    from sklearn.linear_model import Ridge

    from detox_core.models.linear import Scaler, solver

    scaler, weights = Scaler(features), problem.weights()
    scaled, membership = scaler(features), np.eye(len(problem.grouping.keys))[problem.grouping.codes]
    centred = (centred_within(part, problem.labels, weights).astype("f") for part in (scaled, membership))
    with solver():
        weight = Ridge(_READER_RIDGE * len(scaled), fit_intercept=False).fit(*centred, weights).coef_
    bias = np.average(membership - scaled @ weight.T, axis=0, weights=weights)
    return np.column_stack(scaler.fold(weight, bias))


def _trained_body(seen: Problem, layer: str, *, mirror: bool) -> dict[str, np.ndarray]:
    """New weights between `layer` and the head."""
    from detox_core.methods.training import finetuned

    tail = finetuned(seen, layer, mirror=mirror)
    weights = tail.correction().weights
    return {name: weights[name] for name in tail.body_weights}


def _head_inputs(problem: Problem, layer: str, body: Mapping[str, np.ndarray]) -> np.ndarray:
    """What the head gets for every row under these weights, and a column of ones: (rows, d + 1)."""
    return np.column_stack([problem.head_inputs(layer, body), np.ones(len(problem.rows))])


def matched_head(head: np.ndarray, inputs: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """`head` (classes, d + 1), moved so that on `inputs` (rows, d + 1) its logits come near to `wanted`."""
    from sklearn.linear_model import Ridge

    from detox_core.models.linear import Scaler, solver

    scaler = Scaler(inputs[:, :-1])
    with solver():
        fitted = Ridge(_MATCHING_RIDGE * len(inputs)).fit(scaler(inputs[:, :-1]), wanted - inputs @ head.T)
    return head + np.column_stack(scaler.fold(fitted.coef_, fitted.intercept_))


def levelling(left_out: Problem, readings: np.ndarray, settings: Settings) -> np.ndarray:
    """The matrix (groups, classes) such that `logits - readings @ it` serves the aim on these rows."""
    if settings.aim != "gap":
        return Offsets(left_out, by_group=True, readings=readings, sharpness=_SHARPNESS).raising_the_worst()
    # Centred readings cannot move a whole class, whose gap would close if nobody were given it.
    mean = np.average(readings, axis=0, weights=left_out.weights())
    offsets = Offsets(left_out, by_group=True, readings=readings - mean).evening(settings.criterion)
    return offsets - mean @ offsets


def _fit(problem: Problem, layer: str, settings: Settings) -> Correction:
    is_deep = layer != HEAD and bool(problem.network.body_parameters(layer))
    is_trained, body = is_deep and not settings.bypass, dict[str, np.ndarray]()
    if is_deep and settings.bypass:
        from detox_core.methods.training import bypassed

        body = bypassed(problem.network, layer)
    judging, copies = ~np.isin(problem.rows, problem.spare), list[_Copy]()
    folds = [own for own in problem.folds(DEEP_COPIES if is_trained else HEAD_COPIES) if judging[own].any()]
    logits = np.zeros_like(problem.logits)
    readings = np.zeros((len(problem.rows), len(problem.grouping.keys)))
    for done, left_out in enumerate(folds):
        with jobs.part("Erasing and retraining", done, len(folds)):
            seen = problem.take(~left_out)
            if is_trained:
                body = _trained_body(seen, layer, mirror=settings.mirror)
            # Untrained copies share their inputs, which can take gigabytes.
            inputs = copies[0].inputs if copies and not is_trained else _head_inputs(problem, layer, body)
            features = inputs[~left_out, :-1]
            head = seen.completed(erased_head(features, seen), features)
            copies.append(copy := _Copy(body, head, _group_reader(features, seen), inputs))
        unseen = inputs[left_out]
        logits[left_out], readings[left_out] = unseen @ copy.head.T, unseen @ copy.reader.T

    def merged(members: list[_Copy], judged: np.ndarray) -> Correction:
        offsets = levelling(replace(problem, logits=logits).take(judged), readings[judged], settings)
        heads = [member.head - offsets.T @ member.reader for member in members]
        head, body = np.mean(heads, axis=0), dict(members[0].body)
        if is_trained and len(members) > 1:
            body = {name: np.mean([member.body[name] for member in members], axis=0) for name in body}
            # The mean of several networks' weights does not give the mean of their answers, and leans again.
            answers = np.mean([own.inputs @ each.T for own, each in zip(members, heads, strict=True)], axis=0)
            head = matched_head(head, _head_inputs(problem, layer, body), answers)
        return Correction(layer=layer, weights=body | problem.outline.head_weights(head[:, :-1], head[:, -1]))

    return replace(
        merged(copies, judging),
        notes=usable_rows(problem.groups, problem.labels, problem.values)[1],
        copies=tuple(
            (problem.rows[left_out], merged([copy], judging & ~left_out))
            for copy, left_out in zip(copies, folds, strict=True)
        ),
    )


ERASE_RETRAIN = Method(
    name="erase-retrain",
    title="Erase the groups, then retrain",
    kind="trained",
    description="Hides from the last layer how the groups differ within each class, teaches it again with "
    "every group weighed equally, and levels the groups on pictures that it has not seen. From an earlier "
    "layer, it first trains the layers in between on balanced groups, or bypasses them.",
    source="Detox's own combination of P-ClArC (Anders et al., 2022) and DFR (Kirichenko et al., 2023)",
    departures="The head is L2-regularised and weighted, not resampled. The result is the average of five "
    "copies that each left some pictures out. With trained layers there are three, and the head of their "
    "average is fitted to their mean answer.",
    fit=_fit,
    needs_gradients=True,
    learns_from_train=True,
    options=(BYPASS, MIRROR, CRITERION, AIM, FLOOR),
)
