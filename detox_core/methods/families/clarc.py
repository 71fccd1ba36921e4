"""The ClArC family: corrections along the direction in which the groups differ."""

from typing import TYPE_CHECKING

import numpy as np

from detox_core.correction import Correction, Edit
from detox_core.methods.directions import find_concept, sparing
from detox_core.methods.problem import Problem
from detox_core.methods.registry import CAV, WITHIN_CLASS, Method, Settings

if TYPE_CHECKING:
    from torch import Tensor

    from detox_core.methods.training import Batch
    from detox_core.models.network.cuts import Cut

_OPTIONS = (WITHIN_CLASS, CAV)
_PENALTY = 1.0  # per squared logit
_REACH = 3.0  # exaggeration unlearns the direction in fewer steps


def _fit_projection(problem: Problem, layer: str, settings: Settings) -> Correction:
    concept = find_concept(problem, layer, settings)
    edit = Edit.projection(concept.directions, concept.centre)
    if len(problem.values) > 1 and settings.within_class:
        reader = sparing(concept.directions, problem.features(layer), problem.groups, problem.labels)
        edit = Edit(edit.left, reader, edit.centre)
    return Correction(layer=layer, edit=edit, notes=(*concept.notes, f"{concept.extent} erased."))


def _shifted(activations: "Tensor", by: np.ndarray, cut: "Cut") -> "Tensor":
    """Each picture's activations with its row of `by` (n, channels) added at every position."""
    shape = [
        len(by),
        *(cut.channels if axis == cut.channel_axis else 1 for axis in range(1, activations.ndim)),
    ]
    return activations + activations.new_tensor(by).reshape(shape)


def _fit_augmented(problem: Problem, layer: str, settings: Settings) -> Correction:
    from torch.nn.functional import cross_entropy

    from detox_core.methods.training import Tail, floats, train

    concept, tail = find_concept(problem, layer, settings), Tail(problem, layer)
    directions, centre = floats(concept.directions), floats(concept.centre)
    random, axis = problem.random().spawn(1)[0], tail.cut.channel_axis

    def loss(batch: "Batch") -> "Tensor":
        # Position by position: after a mere shift, a deep tail would find the group in what is left.
        h = batch.activations.movedim(axis, -1)
        own = (h - centre) @ directions.T
        reach = floats(random.uniform(0, _REACH, (len(h), *[1] * (h.ndim - 1))))
        borrowed = reach * own[random.permutation(len(h)).tolist()]
        return cross_entropy(tail((h + (borrowed - own) @ directions).movedim(-1, axis)), batch.labels)

    train(tail, loss)
    return tail.correction((*concept.notes, f"{concept.extent} scrambled during training."))


def _fit_penalised(problem: Problem, layer: str, settings: Settings) -> Correction:
    import torch

    from detox_core.methods.training import Tail, train

    concept, tail = find_concept(problem, layer, settings), Tail(problem, layer)
    # A step as long as the distance between groups makes the penalty a number of logits, in any model.
    lengths = np.ptp(concept.offsets, axis=0)
    random, probed = problem.random().spawn(1)[0], tail.batch_size // 4

    def loss(batch: "Batch") -> "Tensor":
        some = random.permutation(len(batch.places))[:probed].tolist()
        moves = (random.choice([-1, 1], (probed, len(lengths))) * lengths) @ concept.directions
        both = torch.cat([batch.activations, _shifted(batch.activations[some], moves, tail.cut)])
        logits, moved = tail(both).split([len(batch.places), probed])
        response = moved - logits[some]
        penalty = (response - response.mean(dim=1, keepdim=True)).square().sum(dim=1).mean()
        return torch.nn.functional.cross_entropy(logits, batch.labels) + _PENALTY * penalty

    train(tail, loss)
    return tail.correction((*concept.notes, f"{concept.extent} penalised."))


P_CLARC = Method(
    name="p-clarc",
    title="Flatten the group direction",
    kind="edit",
    description="Finds the direction in the model's inner picture along which the groups differ, and "
    "moves every picture to the same point on it.",
    source="P-ClArC: Anders et al., 2022, as implemented by Dreyer et al., 2024",
    departures="Groups are compared within each class unless you turn that off. Pictures move to the "
    "overall mean, as no group is the “clean” one. On a map it uses channel means, not maxima, and edits "
    "every position. With several groups it removes each direction that stands out from sampling noise. "
    "For intersections it finds each attribute's directions, and spares the difference between classes.",
    fit=_fit_projection,
    options=_OPTIONS,
)

A_CLARC = Method(
    name="a-clarc",
    title="Train with the groups scrambled",
    kind="trained",
    description="Trains the rest of the model while pictures swap places along the group direction at "
    "random, so that the direction stops being a clue. The finished model has no such edit.",
    source="A-ClArC: Anders et al., 2022",
    departures="Each picture takes another's place along the direction, scaled by 0 to 3, instead of one "
    "fixed place: a linear layer cannot unlearn a direction that never varies. Directions are found as in "
    "p-clarc. Convolutions after the layer train too.",
    fit=_fit_augmented,
    needs_gradients=True,
    options=_OPTIONS,
)

RR_CLARC = Method(
    name="rr-clarc",
    title="Train to ignore the group direction",
    kind="trained",
    description="Trains the rest of the model with a penalty whenever a push along the group direction "
    "changes its answer.",
    source="RR-ClArC: Dreyer et al., 2024",
    departures="The penalty is the squared change in the logits over a step as long as the distance between "
    "groups, not a gradient, so one weight serves every model. Directions are found as in p-clarc. "
    "Convolutions after the layer train too.",
    fit=_fit_penalised,
    needs_gradients=True,
    options=_OPTIONS,
)
