"""The numbers behind the maps: how alike groups are, and how much each attribute explains."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.linalg import orth
from scipy.spatial.distance import squareform

from detox_core.base import jobs
from detox_core.metrics.grouping import Grouping

PERMUTATIONS = 199
_AT_ONCE = 25


def group_means(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """One row for each code from 0 up, all of which must occur."""
    members = sparse.csr_array((np.ones(len(codes), values.dtype), (codes, np.arange(len(codes)))))
    return members @ values / np.bincount(codes)[:, None].astype(values.dtype)


def alike_together(similarities: np.ndarray) -> np.ndarray:
    """An order of the groups by average-linkage clustering."""
    distances = squareform(1 - similarities, checks=False)
    return hierarchy.leaves_list(hierarchy.linkage(distances, "average", optimal_ordering=True))


def explained(features: np.ndarray, grouping: Grouping, seed: int = 0) -> pd.DataFrame:
    """Per attribute: `share` of the variance between pictures, the share by `chance`, and `p`.

    An attribute is compared, and shuffled, only among pictures that agree on all the others. So it gets no
    credit for an attribute that it is correlated with.
    """
    rng = np.random.default_rng(seed)
    values = np.column_stack([np.unique(v, return_inverse=True)[1] for v in np.array(grouping.keys).T])
    values = values[grouping.codes]
    centred = features - features.mean(axis=0, dtype=np.float64).astype(features.dtype)
    total = max(float(np.square(centred).sum(dtype=np.float64)), 1e-30)
    rows = []
    for place, attribute in enumerate(grouping.columns):
        others = values.copy()
        others[:, place] = 0
        strata = np.unique(others, axis=0, return_inverse=True)[1]
        with jobs.part(f"Shuffling {attribute}", place, len(grouping.columns)):
            sums = _explained_squares(centred, values[:, place], strata, rng)
        share, shuffled = sums[0] / total, sums[1:] / total
        # Equal sums differ in their last bits, and must count as ties.
        p = (1 + np.sum(shuffled >= share * (1 - 1e-5))) / (1 + PERMUTATIONS)
        rows.append({"attribute": attribute, "share": share, "chance": shuffled.mean(), "p": p})
    return pd.DataFrame(rows)


def _explained_squares(
    centred: np.ndarray, codes: np.ndarray, strata: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The sum of squares that the attribute explains within strata: as it is, then for each shuffle."""
    dummies = (codes[:, None] == np.unique(codes)).astype(np.float64)
    basis = orth(dummies - group_means(dummies, strata)[strata], rcond=1e-8).astype(centred.dtype)
    if not basis.shape[1]:
        return np.zeros(1 + PERMUTATIONS)
    # Shuffling within strata only reorders the basis's rows, so it need not be found again.
    orders = np.tile(np.arange(len(codes)), (1 + PERMUTATIONS, 1))
    for stratum in range(strata.max() + 1):
        orders[1:, strata == stratum] = rng.permuted(orders[1:, strata == stratum], axis=1)
    sums = []
    for first in range(0, len(orders), _AT_ONCE):
        jobs.report("Shuffling", first, len(orders))
        bases = basis[orders[first : first + _AT_ONCE]].transpose(0, 2, 1)
        projected = bases.reshape(-1, len(codes)) @ centred
        sums.append(np.square(projected, dtype=np.float64).reshape(len(bases), -1).sum(axis=1))
    return np.concatenate(sums)
