"""LEACE: the least-squares erasure of a concept (Belrose et al., arXiv 2306.03819)."""

import numpy as np

from detox_core.correction import Correction, Edit
from detox_core.methods.directions import centred_within, one_hot, signal_directions, usable_rows
from detox_core.methods.problem import Problem
from detox_core.methods.registry import WITHIN_CLASS, Method, Settings

_EPSILON = np.finfo(np.float64).eps
_WEAKEST_SIGNAL = 0.01


def leace(
    features: np.ndarray,
    groups: np.ndarray,
    strata: np.ndarray,
    *,
    shrinkage: bool = True,
    span: np.ndarray | None = None,
) -> Edit:
    """The eraser after which, within strata, `features` (n, d) are uncorrelated with `groups` (n,).

    With `span` (r, d), it erases only the groups' differences along those directions.
    """
    n, d = features.shape
    centre = features.mean(axis=0)
    centred = features - centre
    if span is None:
        cross = centred.T @ centred_within(one_hot(groups), strata) / (n - 1)
    else:
        cross = span.T * (centred @ span.T).std(axis=0)
    # Everything happens in the span of the rows, so a thin decomposition serves wide layers too.
    if n < d:
        scatter, mixes = np.linalg.eigh(centred @ centred.T)
        real = scatter > scatter.max() * d * _EPSILON
        scatter, axes = scatter[real], centred.T @ mixes[:, real] / np.sqrt(scatter[real])
    else:
        scatter, axes = np.linalg.eigh(centred.T @ centred)
    variances = _shrunk(scatter / n, n, d) if shrinkage else scatter / (n - 1)
    kept = variances > variances.max() * d * _EPSILON
    axes, scales = axes[:, kept], np.sqrt(variances[kept])
    basis, signal, _ = np.linalg.svd(axes.T @ cross / scales[:, None], full_matrices=False)
    basis = basis[:, signal > _WEAKEST_SIGNAL]
    return Edit((axes * scales) @ basis, basis.T @ (axes / scales).T, centre)


def _shrunk(variances: np.ndarray, n: int, d: int) -> np.ndarray:
    trace = variances.sum()
    share = np.clip((trace**2 / n + _EPSILON) / ((variances**2).sum() - trace**2 / d + _EPSILON), 0, 1)
    return (1 - share) * variances + share * trace / d


def _fit(problem: Problem, layer: str, settings: Settings) -> Correction:
    strata = problem.labels * settings.within_class
    usable, notes = usable_rows(problem.groups, strata, problem.values)
    learnt = problem.features(layer)[usable], problem.groups[usable], strata[usable]
    crossed = len(problem.values) > 1
    edit = leace(
        *learnt, span=signal_directions(*learnt, problem.random(), problem.values) if crossed else None
    )
    rank = len(edit.right)
    erased = f"The layer has {len(edit.centre):,} directions, of which the correction erases {rank}."
    return Correction(
        layer=layer, edit=edit, notes=(*notes, erased if rank else "No group signal was found.")
    )


LEACE = Method(
    name="leace",
    title="Erase with the least change",
    kind="edit",
    description="Changes the model's inner picture as little as possible while making the groups look "
    "alike on average, so that no linear rule can tell them apart there.",
    source="LEACE: Belrose et al., 2023",
    departures="Groups are compared within each class unless you turn that off. On a map, it is fitted on "
    "channel means and applied at every position. The covariance-trace constraint is left out, as it "
    "cannot bind. For intersections it erases the directions that p-clarc finds.",
    fit=_fit,
    options=(WITHIN_CLASS,),
)
