"""Several models' answers on the same pictures. Each run is a set-up of its own, and none are pooled."""

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from detox_core.base.questions import ask
from detox_core.base.text import find_column, listing, words
from detox_core.data import column_roles, shaping
from detox_core.data.columns.categories import MISSING, YES_LIKE, Cleaned, value_key
from detox_core.data.columns.names import chosen_columns, name_keys, named_in, says_scores, split_names
from detox_core.data.columns.numbers import parse_numbers
from detox_core.data.files import absolute
from detox_core.data.tables.reading import read_table
from detox_core.data.target import target_columns
from detox_core.errors import Choice, DetoxError
from detox_core.spec import Spec

_RUN = re.compile(
    r"(random |model |training |pred )?(model|run|seed|checkpoint|ckpt|epoch|method|arch|architecture"
    r"|backbone|experiment|trial|repeat|replicate|version|classifier|learner|algorithm|config"
    r"|(model|classifier|learner|algorithm|arch|architecture|backbone) type)"
    r"( ?(id|name|no|number|index|idx))?"
)
_FOLD = re.compile(r"((cv|k) ?)?fold( ?(id|no|number|index|idx))?|cv")
_MOST_RUNS, _MOST_CHOICES = 100, 5
_FEWEST_KEYS, _MOST_UNNAMED = 100, 20
_METRIC = re.compile(
    r"(?!.*(thr|cut)).*\b(auc|auroc|ap|f1|acc\w*|prec\w*|recall|sens\w*|spec\w*|n)\b.*|.* at .*"
)
_FILES = re.compile(r"[*\\/]|\.(csv|tsv|txt|xlsx|parquet|jsonl?)\b", re.IGNORECASE)


def run_column(table: pd.DataFrame, spec: Spec) -> Cleaned | None:
    """Each row's run, where runs are stacked. Those that a filter removes are MISSING."""
    if not spec.runs or names_files(spec.runs):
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


def of_other_runs(table: pd.DataFrame, spec: Spec) -> np.ndarray:
    """Whether a filter removes each row as another run's, which may be split in its own way."""
    others = np.zeros(len(table), bool)
    for column in spec.filters:
        if _RUN.fullmatch(words(column)):
            others |= ~shaping.passes_filter(shaping.shaped(table, column, spec), column, spec)
    return others


def within_folds(table: pd.DataFrame, spec: Spec, units: np.ndarray, training: np.ndarray) -> np.ndarray:
    """`units`, told apart by fold where each fold has `training` rows, and so a model, of its own."""
    for column in (name for name in table.columns if _FOLD.fullmatch(words(name))):
        folds, names = pd.factorize(table[column])
        # Only scores can come from several models at once.
        several = spec.scores or len(spec.filters.get(column, ())) == 1
        if several and len(np.unique(folds[training])) == len(names) <= _MOST_RUNS:
            # Their table lists each picture under every fold. A person's pictures may just be spread out.
            key = _picture_key(table, spec)
            is_row_number = key and table[key].is_unique and table[key].str.isdecimal().all()
            pictures = pd.factorize(table[key])[0] if key and not is_row_number else units
            sizes = pd.Series(0, [pictures, folds]).groupby(level=[0, 1]).size().unstack(fill_value=0)
            if (sizes.min(axis=1) == sizes.max(axis=1)).mean() >= 0.9:
                return units.astype(np.int64) * len(names) + folds
    return units


def _picture_key(table: pd.DataFrame, spec: Spec) -> str | None:
    keys = column_roles.picture_keys(table)
    tying = [name for name in keys if name == spec.identity_column]
    return spec.image_column or next(iter([*column_roles.picture_names(table), *tying, *keys]), None)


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
    targets, known = target_columns(table, spec), _picture_key(table, spec)
    key = known if known and _repeats(table[known]) else _unnamed_key(table, spec, targets[0]) or known
    repeats = key is not None and _repeats(table[key])
    taken = {key, *targets, *spec.groups, *(spec.read_as or ())}
    free = [name for name in table.columns if name not in taken]
    columns = [name for name in free if not says_scores(name) or _RUN.fullmatch(words(name))]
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
            identity = (spec.identity_column or key) if repeats else spec.identity_column
            if (
                identity == key
                and column == spec.split_column
                and _counts_afresh(table, key, column, targets[0])
            ):
                if not spec.identity_column and key != spec.image_column:
                    continue  # A saved index, which ties nothing.
                identity = ""
            _ask(spec, column, sizes, identity, surely=named and shared > 1.05)
    told = key in (*targets, *spec.groups, *(spec.read_as or ())) or (key == "index" and spec.identity_column)
    if key and key == known and repeats and not told:
        _ask_of_unnamed_runs(table, spec, key, targets[0])


def _repeats(cells: pd.Series) -> bool:
    return bool(cells.nunique() < 0.95 * (cells != "").sum())


def _unnamed_key(table: pd.DataFrame, spec: Spec, target: str) -> str | None:
    """A column of any name whose many values each have equally many rows, all of one class."""
    if any(table[name].is_unique for name in column_roles.picture_names(table)):
        return None
    told = [*column_roles.people_columns(table), spec.identity_column, *spec.groups]
    for column in table.columns.difference(told, sort=False):
        sizes = pd.Series() if says_scores(column) else table[column].value_counts()
        even = len(sizes) >= _FEWEST_KEYS and 2 <= sizes.min() == sizes.max() <= _MOST_UNNAMED
        if even and table.groupby(column)[target].nunique().max() == 1:
            return str(column)
    return None


def _ask_of_unnamed_runs(table: pd.DataFrame, spec: Spec, key: str, target: str) -> None:
    """Runs that no column names still give each id equally many rows, of one class and with other answers."""
    answers = chosen_columns(table, spec) or column_roles.score_columns(table)
    by_id = table[table[key] != ""].groupby(key)
    times = int((sizes := by_id.size()).mode().iloc[0])
    # A group, or a column that the user has explained, may tell an id's pictures apart.
    telling = table.columns.intersection([target, *spec.groups, *(spec.read_as or ())]).difference(answers)
    alike = (sizes == times) & (by_id[telling].nunique() == 1).all(axis=1)
    differ = answers and (by_id[answers[0]].nunique() > 1).any()
    if 2 <= times <= _MOST_RUNS and len(sizes) > times and alike.mean() >= 0.8 and differ:
        ask(
            "stacked-rows",
            f"Each value of '{key}' has {times} rows, with different answers. If these are {times} models' "
            "or seeds', add a column that names each row's run. Are they all one model's?",
            Choice(
                "Yes, on several pictures of one person or case",
                {"read_as": {key: "codes"}, "identity_column": spec.identity_column or key},
            ),
        )


def _counts_afresh(table: pd.DataFrame, key: str | None, split: str, target: str) -> bool:
    """Whether the ids only number each split's rows, so that equal ones are not of one picture."""
    if not key:
        return False
    steps = pd.to_numeric(table[key], errors="coerce").astype(float).groupby(table[split]).diff()
    counted = (steps == 1).sum() == len(table) - table[split].nunique()
    return bool(counted and (table.groupby(key)[target].nunique() > 1).mean() > 0.01)


def _ask(spec: Spec, column: str, sizes: pd.Series, identity: str | None, *, surely: bool) -> None:
    choices = [Choice("Audit each run apart", {"runs": column}, f"{len(sizes)} runs")] * (not spec.runs)
    choices += [
        Choice(f"Only '{name}'", {"filters": {column: (name,)}}, f"{size:,} rows")
        for name, size in sizes.head(_MOST_CHOICES).items()
        if name and column not in spec.filters
    ]
    if not surely:
        tied = {"identity_column": identity} if identity != spec.identity_column else {}
        choices.append(Choice("No, they are different pictures", {"read_as": {column: "codes"}} | tied))
    if not choices:
        raise DetoxError(
            f"The rows still hold several runs, told apart by '{column}'.", "Keep one with {filter}."
        )
    text = f"Are the rows several models' answers on the same pictures, one for each value of '{column}'?"
    ask("stacked-rows", text, *choices)


def names_files(runs: str | None) -> bool:
    """Otherwise it names a column, or nothing."""
    return bool(runs and _FILES.search(runs))


def listed_paths(text: str) -> list[str]:
    """The paths or patterns between commas. One file of that very name comes first."""
    return [text] if os.path.isfile(text) else split_names(text)  # noqa: PTH113


def listed_files(text: str) -> dict[str, str]:
    """The paths that `a.csv,b.csv` or `run*/preds.csv` names, each by the part that tells it apart."""
    found: list[str] = []
    for part in map(os.path.expanduser, listed_paths(text)):
        if not (files := [part] if os.path.isfile(part) else sorted(glob.glob(part))):  # noqa: PTH113, PTH207
            raise DetoxError(f"There is no file '{part}'. Check the path.")
        found += map(absolute, files)
    paths = list(dict.fromkeys(found))
    return dict(zip(_differences(paths), paths, strict=True))


def _differences(paths: Sequence[str]) -> list[str]:
    if len(paths) == 1:
        return [Path(paths[0]).stem]
    parts = [re.findall(r"\d+|[^\W\d_]+|.", path) for path in paths]
    start = len(os.path.commonprefix(parts))  # noqa: RUF071
    end = len(os.path.commonprefix([own[start:][::-1] for own in parts]))  # noqa: RUF071
    return [
        "".join(own[start : len(own) - end]) or Path(path).stem
        for own, path in zip(parts, paths, strict=True)
    ]


def run_files(spec: Spec) -> dict[str, str]:
    """Each run's file, starting with the data if that is one. Empty if `spec.runs` names a column."""
    files = listed_files(str(spec.runs)) if names_files(spec.runs) else {}
    return dict(sorted(files.items(), key=lambda pair: pair[1] != absolute(spec.data)))


def thresholds_file(spec: Spec, run: str | None) -> str:
    """The only one, or else the one whose path has this run's name."""
    files = listed_files(str(spec.thresholds))
    own = [path for name, path in files.items() if len(files) == 1 or value_key(name) == value_key(run or "")]
    if not own:
        whose = f"none is named for the run '{run}'" if run else "no runs"
        cause = f"There are {len(files)} files of thresholds ({listing(files, 6)}), and {whose}."
        raise DetoxError(cause, "Give {thresholds} one file, or one for each of {runs}, named alike.")
    return own[0]


def read_threshold(path: str, spec: Spec, labels: Sequence[str], run: str | None) -> float:
    """That of the first of `labels` in a file that has a row, or a column, for each label."""
    table, name = read_table(Path(path), Spec())[0], Path(path).name
    for column in list(table.columns):
        if value_key(column) == value_key(spec.runs or ""):
            table = table[table.pop(column).map(value_key) == value_key(run or "")]
    numeric = [column for column in table if not np.isnan(parse_numbers(table[column], column)).all()]
    # A positive class such as `1` says nothing of its label, and may be a row's number.
    for keys in (
        name_keys([label]) for label in labels if label == labels[0] or value_key(label) not in YES_LIKE
    ):
        found = [table[column] for column in numeric if _is_for(column, keys)]
        for by in table.columns:
            if not found and (rows := [_is_for(text, keys) for text in table[by]]).count(True):
                others = [column for column in numeric if column != by and not column.startswith("(column")]
                others = [column for column in others if not _METRIC.fullmatch(words(column))]
                called = [column for column in others if re.search("thr|cut", column, re.IGNORECASE)]
                found = [table[column][rows] for column in called or others]
        values = {number for cells in found for number in parse_numbers(cells, name) if not np.isnan(number)}
        if len(values) == 1:
            return float(values.pop())
        if values:
            cause = f"{name} has {len(values)} numbers for '{labels[0]}'."
            raise DetoxError(
                cause, "Keep one for each label, or name the column that tells them apart with {runs}."
            )
    raise DetoxError(
        f"{name} has no threshold for '{labels[0]}'.",
        "Give {thresholds} a table with a column of labels and a column of numbers, under a header.",
    )


def _is_for(text: str, keys: dict[str, str]) -> bool:
    """`Edema`, `prob_Edema` and `Edema threshold` are all for that label."""
    label, rest = named_in(text, keys)
    return label is not None and all(says_scores(word) or word.startswith("thr") for word in rest)
