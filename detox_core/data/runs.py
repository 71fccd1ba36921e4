"""Several models' answers on the same pictures. Each run is a set-up of its own, and none are pooled."""

import re
from dataclasses import replace

import pandas as pd

from detox_core.base.questions import ask
from detox_core.base.text import find_column, words
from detox_core.data import column_roles, shaping
from detox_core.data.columns.categories import MISSING, Cleaned
from detox_core.data.run_files import absolute, run_files, thresholds_file
from detox_core.data.scores.column_names import says_scores
from detox_core.data.target import target_columns
from detox_core.errors import Choice, DetoxError
from detox_core.spec import Spec

_RUN = re.compile(
    r"(random |model |training )?(model|run|seed|checkpoint|ckpt|epoch|method|arch|architecture|backbone"
    r"|experiment|trial|repeat|replicate|version)( ?(id|name|no|number|index|idx))?"
)
_MOST_RUNS, _MOST_CHOICES = 100, 5


def run_column(table: pd.DataFrame, spec: Spec) -> Cleaned | None:
    """Each row's run, where runs are stacked. Those that a filter removes are MISSING."""
    if not spec.runs or run_files(spec):
        return None
    column = find_column(spec.runs, list(table.columns), "the runs")
    if column in (spec.target, *spec.groups):
        raise DetoxError(
            f"'{column}' cannot tell the runs apart, and be the target or a group.", "Change {runs}."
        )
    runs = shaping.shaped(table, column, spec)
    if column not in spec.filters and (unnamed := int((runs.values == MISSING).sum())):
        raise DetoxError(
            f"'{column}' names no run on {unnamed:,} of the rows.", "Fill it in, or use {filter}."
        )
    return shaping.filtered(runs, column, spec)


def run_specs(table: pd.DataFrame, spec: Spec) -> dict[str, Spec]:
    """A set-up for each run, by its name. `spec` itself is loaded as the first of them."""
    if stacked := run_column(table, spec):
        column = find_column(str(spec.runs), list(table.columns), "the runs")
        others = {name: kept for name, kept in spec.filters.items() if words(name) != words(column)}
        return {run: replace(spec, filters=others | {column: (run,)}) for run in stacked.names}
    files = run_files(spec)
    joined = tuple(path for path in spec.join or () if absolute(path) not in files.values())
    whole = absolute(spec.data) in files.values()
    return {
        run: replace(
            spec,
            data=path if whole else spec.data,
            join=joined,
            runs=path,
            thresholds=spec.thresholds and thresholds_file(spec, run),
        )
        for run, path in files.items()
    }


def ask_of_stacking(table: pd.DataFrame, spec: Spec) -> None:
    """Ask if these rows may be several runs. Pooled, opposite gaps would cancel and intervals shrink."""
    keys = [name for name in dict.fromkeys([spec.image_column, *column_roles.picture_keys(table)]) if name]
    key = keys[0] if keys else None
    repeats = key is not None and table[key].nunique() < 0.95 * (table[key] != "").sum()
    targets = target_columns(table, spec)
    taken = {key, *targets, *spec.groups, *(spec.read_as or ())}
    columns = [name for name in table.columns if name not in taken and not says_scores(name)]
    for column in sorted(columns, key=lambda name: not _RUN.fullmatch(words(name))):
        named = bool(_RUN.fullmatch(words(column)))
        if (
            not (named or repeats)
            or not 2 <= len(sizes := table[column].value_counts(sort=False)) <= _MOST_RUNS
        ):
            continue
        shared = len(table[[key, column]].drop_duplicates()) / table[key].nunique() if key and repeats else 1
        stacked = shared > 1.05 if named else shared >= max(0.9 * len(sizes), 1.5)
        if named and not stacked:  # With no key to go by, runs are told by their equal rows.
            classes = pd.crosstab(table[column], table[targets[0]])
            stacked = bool(classes.nunique().max() == 1 or (not key and sizes.min() >= 0.8 * sizes.max()))
        if stacked:
            _ask(spec, column, sizes, key if repeats else None, surely=named and shared > 1.05)


def _ask(spec: Spec, column: str, sizes: pd.Series, key: str | None, *, surely: bool) -> None:
    choices = [Choice("Audit each run apart", {"runs": column}, f"{len(sizes)} runs")] * (not spec.runs)
    choices += [
        Choice(f"Only '{name}'", {"filters": {column: (name,)}}, f"{size:,} rows")
        for name, size in sizes.head(_MOST_CHOICES).items()
        if name and column not in spec.filters
    ]
    if not surely:
        tied = {"identity_column": key} if key and not spec.identity_column else {}
        choices.append(Choice("No, they are different pictures", {"read_as": {column: "codes"}} | tied))
    if not choices:
        raise DetoxError(
            f"The rows still hold several runs, told apart by '{column}'.", "Keep one with {filter}."
        )
    text = f"Are the rows several models' answers on the same pictures, one for each value of '{column}'?"
    ask("stacked-rows", text, *choices)
