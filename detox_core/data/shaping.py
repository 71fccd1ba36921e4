"""Shaping a table into a task: merging values, filtering rows, sampling them and planting a skew."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from detox_core.base.text import counted, listing
from detox_core.data.columns.categories import MISSING, Cleaned, clean, value_key, without_unused
from detox_core.data.columns.label_cells import from_flags
from detox_core.data.columns.numbers import bin_names
from detox_core.data.columns.unknowns import without_marks
from detox_core.data.intake import CHOSEN, Ledger
from detox_core.data.samples import ROLES
from detox_core.data.splits import shuffled_within
from detox_core.errors import DetoxError, Notice
from detox_core.spec import Spec


def portable_keys(values: Sequence[str], edges: Sequence[float] | None) -> list[str]:
    """Values in a form that is equal across tables, which may spell values and name bins otherwise."""
    whole, exact = (bin_names(tuple(edges), whole=flag) if edges else [] for flag in (True, False))
    same_bin = dict(zip(map(value_key, whole), map(value_key, exact), strict=True))
    keys = {value: value_key(value) or MISSING for value in set(values)}
    return [same_bin.get(keys[value], keys[value]) for value in values]


def merge(cleaned: Cleaned, merges: Mapping[str, str], column: str) -> Cleaned:
    """Give values new names, all at once; those with one name become one. An empty name is MISSING."""
    old = list(cleaned.values.categories)
    new_of = dict(zip(portable_keys(list(merges), cleaned.edges), merges.values(), strict=True))
    spelling = {"": MISSING, MISSING: MISSING}
    members = defaultdict(list)
    new = []
    for name, key in zip(old, portable_keys(old, cleaned.edges), strict=True):
        wanted = " ".join(new_of.get(key, name).split())
        new.append(spelling.setdefault(value_key(wanted), wanted))
        members[new[-1]].append(name)
    changes = [f"{listing(names)} as '{name}'" for name, names in members.items() if names != [name]]
    if not changes:
        return cleaned
    names = pd.Index([*(name for name in members if name != MISSING), MISSING])
    values = pd.Categorical.from_codes(names.get_indexer(pd.Index(new))[cleaned.values.codes], names, True)
    note = f"Merged values in '{column}': {'; '.join(changes)}."
    return replace(
        cleaned, values=without_unused(values), notes=[*cleaned.notes, Notice("values-merged", note)]
    )


def binned(table: pd.DataFrame, column: str, spec: Spec) -> Cleaned:
    """A column cleaned and binned. A target, split or prediction is binned only at edges that are given."""
    how, edges = spec.reading(column), spec.bins.get(column)
    if how == "codes" and edges:
        raise DetoxError(f"'{column}' is read as codes, and has bins.", "Remove it from {bins} or {read_as}.")
    return clean(
        from_flags(table[column]) if column == spec.target else table[column],
        edges=edges,
        bin_numbers=how != "codes" and column not in (spec.target, spec.split_column, spec.scores, spec.runs),
        amounts=how == "amounts",
        unknown=(spec.unknown or {}).get(column),
    )


def unmerged(table: pd.DataFrame, column: str, spec: Spec) -> Cleaned:
    """Like `binned`, with words such as `unknown` as MISSING, unless the set-up says which values are."""
    cleaned = binned(table, column, spec)
    if column in (spec.split_column, spec.scores, spec.runs, *(spec.unknown or ())):
        return cleaned
    return without_marks(cleaned, column, keep=named_values(column, spec), target=column == spec.target)


def named_values(column: str, spec: Spec) -> list[str]:
    """The values of a column that the set-up speaks of."""
    positive = [spec.positive] if column == spec.target and spec.positive else []
    return [*spec.merges.get(column, ()), *spec.filters.get(column, ()), *positive]


def shaped(table: pd.DataFrame, column: str, spec: Spec) -> Cleaned:
    """A column cleaned, binned and merged."""
    cleaned = unmerged(table, column, spec)
    if not (merges := spec.merges.get(column)):
        return cleaned
    keys = _known_keys(cleaned, list(merges), column, "merge")
    if len(set(zip(keys, map(value_key, merges.values()), strict=True))) > len(set(keys)):
        raise DetoxError(
            f"A value of '{column}' is merged into two different values.", "Keep one of them in {merge}."
        )
    return merge(cleaned, merges, column)


def filtered(cleaned: Cleaned, column: str, spec: Spec) -> Cleaned:
    """With the values that the column's filter does not keep as MISSING."""
    if column not in spec.filters:
        return cleaned
    values = cleaned.values.set_categories([*cleaned.names, MISSING]).copy()
    values[~passes_filter(cleaned, column, spec)] = MISSING
    return replace(cleaned, values=without_unused(values))


def apply_filters(table: pd.DataFrame, spec: Spec, ledger: Ledger) -> None:
    for column, values in spec.filters.items():
        wanted = passes_filter(shaped(table, column, spec), column, spec)
        ledger.exclude(~wanted, f"the filter on '{column}' does not keep it", CHOSEN)
        ledger.notes.add("filtered", f"Kept only the rows where '{column}' is one of {listing(values)}.")
    if spec.filters:
        ledger.require_rows("Add values to {filter}, or remove a filter.")


def passes_filter(cleaned: Cleaned, column: str, spec: Spec) -> np.ndarray:
    keys = set(_known_keys(cleaned, spec.filters[column], column, "keep"))
    present = portable_keys(list(cleaned.values.categories), cleaned.edges)
    return np.array([key in keys for key in present], bool)[cleaned.values.codes]


def _known_keys(cleaned: Cleaned, values: Sequence[str], column: str, verb: str) -> list[str]:
    known = {MISSING, *portable_keys(cleaned.names, cleaned.edges)}
    keys = portable_keys(values, cleaned.edges)
    if unknown := [value for value, key in zip(values, keys, strict=True) if key not in known]:
        setting = "filter" if verb == "keep" else verb
        raise DetoxError(
            f"Column '{column}' has no value {listing(unknown)} to {verb}.",
            f"In {{{setting}}}, choose from {{known}}.",
            known=listing(cleaned.names, 30),
        )
    return keys


def draw_sample(strata: np.ndarray, spec: Spec, ledger: Ledger) -> None:
    """Keep `spec.sample` of the kept rows, with each of their `strata` within one row of its share."""
    kept, size = ledger.kept, spec.sample
    if size is None or size >= len(kept):
        return
    random = np.random.default_rng([spec.seed, 1])
    order = shuffled_within(strata, random)
    chosen = (np.arange(size) * len(kept) + random.integers(len(kept))) // size
    ledger.exclude(kept[np.delete(order, chosen)], "it is not in the sample", CHOSEN)
    ledger.notes.add(
        "sampled",
        f"This is a quick look at {size:,} of {counted(len(kept), 'row')}, drawn by seed {spec.seed} in "
        "proportion to each class, group and split. Small groups may be absent.",
    )


def plant_skew(
    labels: np.ndarray,
    classes: Sequence[str],
    positive: int,
    group: pd.Series,
    splits: np.ndarray,
    spec: Spec,
) -> tuple[np.ndarray, Notice]:
    """A mask of the rows to keep so that `spec.skew` of each class in each role follows the group; a note.

    The half of the group's values that already leans to the positive class is made to go with it.
    """
    share = float(spec.skew or 0)
    open_rows = (splits != "test") & (group != MISSING).to_numpy()
    leaning = pd.Series(labels == positive)[open_rows].groupby(group[open_rows], observed=True).mean()
    if len(leaning) < 2:
        raise DetoxError(
            f"A skew needs two values of '{group.name}' outside the test split.",
            "Put another column first in {groups}, or leave out {skew}.",
        )
    favoured = leaning.sort_values(kind="stable").index[len(leaning) // 2 :]
    together = group.isin(favoured).to_numpy() == (labels == positive)
    keep, random = np.ones(len(labels), bool), np.random.default_rng([spec.seed, 2])
    for role in ROLES[:-1]:
        in_role = open_rows & (splits == role)
        for label in np.unique(labels[in_role]):
            along, against = (np.flatnonzero(in_role & (labels == label) & m) for m in (together, ~together))
            if not len(along) or (share < 1 and not len(against)):
                raise DetoxError(
                    f"In the {role} split, the class '{classes[label]}' is missing from too many values of "
                    f"'{group.name}' to plant a skew.",
                    "Use more rows, join values with {merge}, or leave out {skew}.",
                )
            if len(along) <= share * (len(along) + len(against)):
                surplus, wanted = against, round(len(along) * (1 - share) / share)
            else:
                surplus, wanted = along, round(len(against) * share / (1 - share))
            keep[random.permutation(surplus)[wanted:]] = False
    return keep, Notice(
        "skew-planted",
        f"A skew was planted for teaching: {counted(int((~keep).sum()), 'row')} outside the test split "
        "were left out, so that "
        f"'{classes[positive]}' goes with '{group.name}' being {listing(favoured)}, and other classes with "
        f"its other values, on {together[open_rows & keep].mean():.0%} of the rest. The test split is "
        "untouched. A model that is already trained learns nothing from the skew.",
    )
