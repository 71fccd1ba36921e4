"""Directions in feature space along which the groups differ (concept activation vectors)."""

import numpy as np

from detox_core.base.errors import DetoxError
from detox_core.methods.problem import FEWEST_ROWS

_SHUFFLES = 5


def usable_rows(groups: np.ndarray, strata: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
    """Rows of the groups that are large enough to learn from, and a note on the others."""
    sizes = np.bincount(groups)
    usable = sizes[groups] >= FEWEST_ROWS
    if not any(len(np.unique(groups[usable & (strata == stratum)])) > 1 for stratum in np.unique(strata)):
        raise DetoxError(
            f"No two groups have {FEWEST_ROWS} pictures each and a class in common to learn from. "
            "Choose fewer or broader groups, or use more pictures."
        )
    note = (
        f"{len(np.unique(groups[~usable]))} groups with under {FEWEST_ROWS} pictures to learn from "
        f"({(~usable).sum()} pictures) did not shape the correction. It still applies to them."
    )
    return usable, () if usable.all() else (note,)


def centred_within(values: np.ndarray, strata: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Each row minus the (weighted) mean of its stratum."""
    centred = values.astype(np.float64)
    for stratum in np.unique(strata):
        inside = strata == stratum
        centred[inside] -= np.average(
            centred[inside], axis=0, weights=None if weights is None else weights[inside]
        )
    return centred


def one_hot(codes: np.ndarray) -> np.ndarray:
    return (codes[:, None] == np.unique(codes)).astype(np.float64)


def group_offsets(features: np.ndarray, groups: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """How far each group's mean lies from the others' within a stratum, averaged over strata: (groups, d).

    This is the additive fit to the cell means, which also copes with empty cells. Cells count equally,
    except that tiny ones count less.
    """
    cells, index, sizes = np.unique(
        strata * (groups.max() + 1) + groups, return_inverse=True, return_counts=True
    )
    means = one_hot(index).T @ features / sizes[:, None]
    cell_strata, cell_groups = np.divmod(cells, groups.max() + 1)
    weights = np.minimum(sizes / FEWEST_ROWS, 1)
    design, response = (centred_within(part, cell_strata, weights) for part in (one_hot(cell_groups), means))
    root = np.sqrt(weights)[:, None]
    return np.linalg.lstsq(root * design, root * response, rcond=1e-9)[0]


def signal_directions(
    features: np.ndarray, groups: np.ndarray, strata: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """An orthonormal basis (r, d) of the differences between group means.

    With many groups most of that span is sampling noise, and erasing it would erase the label too. So
    past the first, only directions stronger than any found with shuffled groups are kept.
    """
    precision = np.sqrt(np.unique(groups, return_counts=True)[1])[:, None]

    def spectrum(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        offsets = group_offsets(features, codes, strata)
        offsets -= np.average(offsets, axis=0, weights=precision[:, 0] ** 2)
        return np.linalg.svd(precision * offsets, full_matrices=False)[1:]

    strengths, directions = spectrum(groups)
    if strengths[0] <= 1e-12 * max(1.0, np.abs(features).max()):
        return directions[:0]
    if len(precision) == 2:
        return directions[:1]
    noise = max(spectrum(shuffled_within(groups, strata, random))[0][0] for _ in range(_SHUFFLES))
    return directions[: max(1, int((strengths > noise).sum()))]


def shuffled_within(values: np.ndarray, strata: np.ndarray, random: np.random.Generator) -> np.ndarray:
    shuffled = values.copy()
    for stratum in np.unique(strata):
        shuffled[strata == stratum] = random.permutation(values[strata == stratum])
    return shuffled
