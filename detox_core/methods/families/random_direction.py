"""The control: an erasure of the same size as p-clarc's, in a direction that means nothing."""

import numpy as np

from detox_core.correction import Correction, Edit
from detox_core.methods.directions import find_concept
from detox_core.methods.problem import Problem
from detox_core.methods.registry import WITHIN_CLASS, Method, Settings


def _fit(problem: Problem, layer: str, settings: Settings) -> Correction:
    concept = find_concept(problem, layer, settings)
    directions = np.linalg.qr(problem.random().normal(size=concept.directions.T.shape))[0].T
    edit = Edit.projection(directions, concept.centre)
    return Correction(layer=layer, edit=edit, notes=(f"{concept.extent} erased, chosen at random.",))


RANDOM_DIRECTION = Method(
    name="random-direction",
    title="Flatten a random direction (control)",
    kind="edit",
    description="Erases as many directions as p-clarc does, but picks them at random. It should change "
    "little: a method that does no better than this has not found the bias.",
    source="The random control of Elazar et al., 2021",
    departures="It matches p-clarc in the number of directions, not in how far pictures move.",
    fit=_fit,
    options=(WITHIN_CLASS,),
)
