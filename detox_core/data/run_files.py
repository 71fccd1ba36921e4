"""Runs that come as one file each, and the file of thresholds that goes with a run."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from detox_core.base.text import listing
from detox_core.data.columns.categories import YES_LIKE, value_key
from detox_core.data.columns.numbers import parse_numbers
from detox_core.data.scores.column_names import name_keys, named_in, says_scores, split_names
from detox_core.data.tables.reading import read_table
from detox_core.errors import DetoxError
from detox_core.spec import Spec

_FILES = re.compile(r"[*\\/]|\.(csv|tsv|txt|xlsx|parquet|jsonl?)\b", re.IGNORECASE)


def listed_files(text: str) -> dict[str, str]:
    """The paths that `a.csv,b.csv` or `run*/preds.csv` names, each by the part that tells it apart."""
    found: list[str] = []
    for part in map(os.path.expanduser, [text] if os.path.isfile(text) else split_names(text)):  # noqa: PTH113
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
    files = listed_files(spec.runs) if spec.runs and _FILES.search(spec.runs) else {}
    return dict(sorted(files.items(), key=lambda pair: pair[1] != absolute(spec.data)))


def absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))  # noqa: PTH100, PTH111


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
