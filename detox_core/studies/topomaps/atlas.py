"""One layer's neuron activation profiles: each group's mean activation, less the mean of all groups."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import orth
from scipy.special import ndtr
from sklearn.metrics.pairwise import cosine_similarity

from detox_core.base import jobs
from detox_core.errors import DetoxError
from detox_core.evaluation.claims import Claim, ranked, supported
from detox_core.metrics.grouping import Grouping
from detox_core.metrics.intervals import Estimate, Z
from detox_core.studies.topomaps.layout import Layout, lay_out

SMALL_GROUP = 10
MOST_GROUPS = 300
_FEWEST_TO_DESCRIBE = 8
_COLOURED_SHARE = 0.995
PERMUTATIONS = 199
_AT_ONCE = 25
# Among more groups, only the values of each attribute are compared.
_MOST_FOR_A_PAIR = 12


@dataclass(frozen=True, eq=False)
class Profiles:
    """`real` and `random` are (groups, channels). Random groups have the sizes of the real ones."""

    real: np.ndarray
    random: np.ndarray
    variation: pd.DataFrame
    alike: list[Claim[tuple[str, str]]]

    @property
    def similarity(self) -> np.ndarray:
        """Cosine similarity (groups, groups). A profile of zeros is like nothing."""
        return np.clip(cosine_similarity(self.real), -1, 1).astype(np.float64)

    def likeness(self, where: str) -> str:
        """Shares are not ranked, since an attribute with more values explains more by chance alone."""
        opening, chance = where[0].upper() + where[1:], self.variation.set_index("attribute")["chance"]
        if not (telling := _telling(self.variation)):
            return f"{opening}, no attribute sets the groups apart more than chance does."
        shares = " and by ".join(
            f"“{claim.subject}” ({claim.figure.value:.1%}, where chance gives {chance[claim.subject]:.1%})"
            for claim in sorted(telling, key=lambda claim: chance.index.get_loc(claim.subject))
        )
        pairs = "; ".join("“{}” and “{}”".format(*claim.subject) for claim in supported(self.alike))
        alike = f"Most alike are {pairs}." if pairs else "No two groups are clearly the most alike."
        return f"{opening}, the differences between pictures are partly explained by {shares}. {alike}"


@dataclass(frozen=True, eq=False)
class Atlas:
    """The groups that have pictures, on one layout and one colour scale."""

    grouping: Grouping
    present: np.ndarray
    layout: Layout
    before: Profiles
    after: Profiles | None = None
    seed: int = 0
    rows: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # of the subject, if there is one
    notes: tuple[str, ...] = ()
    layer: str = ""
    where: str = "at this layer"  # the layer, for a sentence

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.grouping.codes)[self.present]

    @property
    def labels(self) -> list[str]:
        return [self.grouping.labels[group] for group in self.present]

    @property
    def versions(self) -> dict[str, Profiles]:
        return {"Before": self.before, "After": self.after} if self.after else {"Original": self.before}

    @property
    def limit(self) -> float:
        """Where the colours saturate. The very largest value, often a small group's, would pale the rest."""
        large = self.sizes >= min(SMALL_GROUP, self.sizes.max())
        limits = [np.quantile(np.abs(p.real[large]), _COLOURED_SHARE) for p in self.versions.values()]
        return float(max(limits)) or 1.0

    @property
    def variation(self) -> pd.DataFrame:
        tables = [profiles.variation.assign(version=name) for name, profiles in self.versions.items()]
        return pd.concat(tables, ignore_index=True)

    def corrected(self, features: np.ndarray) -> "Atlas":
        """With the same pictures' features after a correction."""
        return replace(self, after=profiles_of(features, self.grouping, self.seed))


def atlas_of(
    features: np.ndarray, grouping: Grouping, *, embedding: str | None = None, seed: int = 0
) -> Atlas:
    """`features` (pictures, channels) are spatial means, and `grouping` has a code for each picture."""
    present = np.unique(grouping.codes)
    if not 2 <= len(present) <= MOST_GROUPS:
        raise DetoxError(
            f"Maps need between 2 and {MOST_GROUPS} groups with pictures, and "
            f"{', '.join(grouping.columns)} gives {len(present):,}. Choose other attributes."
        )
    before = profiles_of(features, grouping, seed)
    if len(present) < _FEWEST_TO_DESCRIBE:
        descriptors = features - features.mean(axis=0)
    else:
        # A layout fitted to the real groups alone would make even their noise look smooth and meaningful.
        descriptors = np.concatenate([before.real, before.random])
    return Atlas(grouping, present, lay_out(descriptors.T, embedding, seed), before, seed=seed)


def profiles_of(features: np.ndarray, grouping: Grouping, seed: int) -> Profiles:
    if not np.isfinite(features).all():
        raise DetoxError("This layer gives values that are not finite. Check the model, or choose another.")
    features = np.asarray(features, dtype=np.float32)
    codes = np.unique(grouping.codes, return_inverse=True)[1]
    real, random = (group_means(features, c) for c in (codes, np.random.default_rng(seed).permutation(codes)))
    variation = explained(features, grouping, seed)
    cuts = [grouping.coarser([claim.subject]) for claim in _telling(variation)]
    if cuts and len(grouping.columns) > 1 and len(real) <= _MOST_FOR_A_PAIR:
        cuts.append(grouping)
    alike = _closest_pairs(real - real.mean(axis=0), features - real[codes], codes, cuts, seed)
    return Profiles(real - real.mean(axis=0), random - random.mean(axis=0), variation, alike)


def group_means(values: np.ndarray, codes: np.ndarray, signs: np.ndarray | int = 1) -> np.ndarray:
    """One row for each code from 0 up, all of which must occur."""
    members = sparse.csr_array((signs * np.ones(len(codes), values.dtype), (codes, np.arange(len(codes)))))
    return members @ values / np.bincount(codes)[:, None].astype(values.dtype)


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


def _telling(variation: pd.DataFrame) -> list[Claim[str]]:
    shares = [Estimate(share, np.nan, np.nan, 0) for share in variation["share"]]
    return supported(ranked(list(variation["attribute"]), shares, variation["p"]))


def _closest_pairs(
    profiles: np.ndarray, residuals: np.ndarray, cells: np.ndarray, cuts: list[Grouping], seed: int
) -> list[Claim[tuple[str, str]]]:
    """In each cut, the two most alike of the groups that are not small, tested against every other pair.

    Noise lowers a cosine, and a small group's most, so the test takes it out. Errors come from a wild
    bootstrap. Testing both ways allows for the pair's having been picked as the highest.
    """
    rng, sizes, found = np.random.default_rng(seed), np.bincount(cells), []
    squares = np.square(residuals).sum(axis=1, dtype=float)
    pooled = squares.sum() / max(len(cells) - len(sizes), 1)
    noise = np.where(sizes > 1, np.bincount(cells, squares) / np.maximum(sizes - 1, 1), pooled) / sizes
    scaled = residuals * np.sqrt(sizes / np.maximum(sizes - 1, 1), dtype=np.float32)[cells, None]
    for cut in cuts:
        counts = np.zeros((len(cut.keys), len(sizes)))
        np.add.at(counts, (cut.codes, cells), 1)
        if len(large := np.flatnonzero(counts.sum(axis=1) >= SMALL_GROUP)) < 3:
            continue
        # Cells count equally, so that two values do not look alike through another attribute's mix.
        weights = (counts[large] > 0) / (counts[large] > 0).sum(axis=1, keepdims=True) - 1 / len(sizes)
        own, bias, pairs = weights @ profiles, (weights * noise) @ weights.T, np.triu_indices(len(large), 1)
        top, cosines = cosine_similarity(own)[pairs].argmax(), []
        for draw in range(1 + PERMUTATIONS):
            jobs.report("Comparing the groups", draw, PERMUTATIONS)
            signs = rng.choice(np.array([-1, 1], np.float32), len(cells))
            drawn = own + weights @ group_means(scaled, cells, signs) if draw else own
            products = drawn @ drawn.T - bias * (2 if draw else 1)
            lengths = np.sqrt(np.maximum(products.diagonal(), bias.diagonal() / 10 + 1e-30))
            # The last rival is a cosine of zero: the pair must lie on the same side of the mean.
            cosines.append([*(products / lengths / lengths[:, None])[pairs], 0])
        table = np.array(cosines)
        leads = np.delete(table[:, [top]] - table, top, axis=1)
        p_value = min(2 * ndtr(-(leads[0] / np.maximum(leads[1:].std(axis=0), 1e-9)).min()), 1)
        value, reach = table[0, top], Z * table[1:, top].std()
        figure = Estimate.of(tuple(np.clip([value, value - reach, value + reach], -1, 1)), len(cells))
        found.append(((cut.labels[large[pairs[0][top]]], cut.labels[large[pairs[1][top]]]), figure, p_value))
    return ranked(*zip(*found, strict=True)) if found else []
