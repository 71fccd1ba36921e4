"""Which groups look alike to a layer, in words."""

import numpy as np
from sklearn.metrics.pairwise import cosine_similarity

from detox_core.metrics.grouping import Grouping
from detox_core.metrics.significance import holm
from detox_core.studies.topomaps.atlas import SMALL_GROUP, Profiles

# Among more groups the closest pair is mostly luck, so the values of each attribute are compared instead.
_MOST_FOR_A_PAIR = 12


def likeness(profiles: Profiles, grouping: Grouping, where: str) -> str:
    """`grouping` has a code for each picture behind `profiles`. `where` names the layer."""
    variation = profiles.variation[holm(profiles.variation["p"].to_numpy())]
    ranked = variation.sort_values("share", ascending=False)
    leading = list(ranked["attribute"])
    opening = where[0].upper() + where[1:]
    if not leading:
        return f"{opening}, no attribute sets the groups apart more than chance does."
    shares = [f"{share:.0%}" if share >= 0.1 else f"{share:.1%}" for share in ranked["share"]]
    shares[0] += " of all differences between pictures"
    order = ", then by ".join(f"“{name}” ({share})" for name, share in zip(leading, shares, strict=True))
    cuts = [grouping]
    if len(np.unique(grouping.codes)) > _MOST_FOR_A_PAIR:
        cuts = [grouping.coarser([name]) for name in leading]
    pairs = "; ".join(filter(None, (_closest(profiles, grouping, cut) for cut in cuts)))
    alike = f"Most alike are {pairs}." if pairs else "No two groups stand out as alike."
    return f"{opening}, the groups differ {'most ' * (len(leading) > 1)}by {order}. {alike}"


def _closest(profiles: Profiles, grouping: Grouping, cut: Grouping) -> str:
    """The closest two of `cut` that are not small, if they lie on the same side of the mean."""
    cells = np.unique(grouping.codes, return_inverse=True)[1]
    counts = np.zeros((len(cut.keys), len(profiles.real)))
    np.add.at(counts, (cut.codes, cells), 1)
    large = np.flatnonzero(counts.sum(axis=1) >= SMALL_GROUP)
    if len(large) < 3:
        return ""
    # Cells count equally, so that two values do not look alike through another attribute's mix.
    weights = (counts[large] > 0) / (counts[large] > 0).sum(axis=1, keepdims=True)
    first, second = np.triu_indices(len(large), 1)
    real = cosine_similarity(weights @ profiles.real)[first, second]
    if real.max() <= 0:
        return ""
    return " and ".join(f"“{cut.labels[large[side[real.argmax()]]]}”" for side in (first, second))
