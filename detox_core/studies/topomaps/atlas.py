"""One layer's neuron activation profiles: each group's mean activation, less the mean of all groups."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from sklearn.metrics.pairwise import cosine_similarity

from detox_core.errors import DetoxError
from detox_core.metrics.grouping import Grouping
from detox_core.present.names import at_layer
from detox_core.studies.topomaps.layout import Layout, lay_out
from detox_core.studies.topomaps.variation import explained, group_means

SMALL_GROUP = 10
MOST_GROUPS = 300
_FEWEST_TO_DESCRIBE = 8
_COLOURED_SHARE = 0.995


@dataclass(frozen=True, eq=False)
class Profiles:
    """`real` and `random` are (groups, channels). Random groups have the sizes of the real ones."""

    real: np.ndarray
    random: np.ndarray
    variation: pd.DataFrame

    @property
    def similarity(self) -> np.ndarray:
        """Cosine similarity (groups, groups). A profile of zeros is like nothing."""
        return np.clip(cosine_similarity(self.real), -1, 1).astype(np.float64)


@dataclass(frozen=True, eq=False)
class Atlas:
    """The groups that have pictures, on one layout and one colour scale."""

    layer: str
    grouping: Grouping
    present: np.ndarray
    layout: Layout
    before: Profiles
    after: Profiles | None = None
    seed: int = 0
    rows: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # of the subject, if there is one
    notes: tuple[str, ...] = ()
    layers: tuple[str, ...] = ()  # the model's, which give this one its plain name

    @property
    def where(self) -> str:
        """The layer, for a sentence."""
        return at_layer(self.layers, self.layer) if self.layer else "at this layer"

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
    features: np.ndarray, grouping: Grouping, *, layer: str = "", embedding: str | None = None, seed: int = 0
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
    return Atlas(layer, grouping, present, lay_out(descriptors.T, embedding, seed), before, seed=seed)


def profiles_of(features: np.ndarray, grouping: Grouping, seed: int) -> Profiles:
    if not np.isfinite(features).all():
        raise DetoxError("This layer gives values that are not finite. Check the model, or choose another.")
    features = np.asarray(features, dtype=np.float32)
    codes = np.unique(grouping.codes, return_inverse=True)[1]
    real, random = (group_means(features, c) for c in (codes, np.random.default_rng(seed).permutation(codes)))
    return Profiles(
        real - real.mean(axis=0), random - random.mean(axis=0), explained(features, grouping, seed)
    )
