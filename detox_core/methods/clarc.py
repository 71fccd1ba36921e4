"""The ClArC family: corrections along the direction in which the groups differ."""

from detox_core.correction import Correction, Edit, Settings
from detox_core.methods.base import Method, Problem
from detox_core.methods.directions import signal_directions, usable_rows


def _fit_projection(problem: Problem, layer: str, settings: Settings) -> Correction:
    features, strata = problem.features(layer), problem.labels * settings.within_class
    usable, notes = usable_rows(problem.groups, strata)
    directions = signal_directions(features[usable], problem.groups[usable], strata[usable], problem.random())
    erased = f"{len(directions)} of {features.shape[1]:,} directions erased."
    return Correction(
        layer=layer, edit=Edit.projection(directions, features.mean(axis=0)), notes=(*notes, erased)
    )


P_CLARC = Method(
    name="p-clarc",
    title="Flatten the group direction",
    kind="edit",
    description="Finds the direction in the model's inner picture along which the groups differ, and "
    "moves every picture to the same point on it.",
    source="P-ClArC: Anders et al., 2022, as implemented by Dreyer et al., 2024",
    departures="Groups are compared within each class unless you turn that off. Pictures move to the "
    "overall mean, as no group is the “clean” one. On a map it uses channel means, not maxima, and edits "
    "every position. With several groups it removes each direction that stands out from sampling noise.",
    fit=_fit_projection,
    options=("within_class",),
)
