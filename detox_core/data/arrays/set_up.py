"""From the arguments of `Study` to a set-up. Data in memory becomes a source for the one reader."""

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from detox_core.base.arguments import check_type, kind_of
from detox_core.base.text import listing
from detox_core.data import limits
from detox_core.data.arrays.as_text import as_array, as_numbers, as_text, class_key, plain
from detox_core.data.arrays.batches import read_batches, yields_examples
from detox_core.data.arrays.gathering import Gathering, InMemory, is_hub_dataset, of_frame, of_hub_dataset
from detox_core.data.columns.categories import as_target, clean, value_key
from detox_core.data.columns.label_cells import split_cells
from detox_core.data.columns.names import join_columns, split_columns
from detox_core.data.columns.unknowns import without_marks
from detox_core.data.layouts import Layout
from detox_core.data.pictures.tensors import Tensors
from detox_core.data.scores.reading import hard_scores
from detox_core.data.sources import Source, hold
from detox_core.data.tables.reading import TEXT
from detox_core.errors import DetoxError
from detox_core.spec import DEMO, Spec

# The arguments that may hold values, and the field of a set-up that then names their columns.
_ALIASES = {
    "labels": "target",
    "predictions": "scores",
    "identities": "identity_column",
    "splits": "split_column",
}
_FIELDS = [field.name for field in dataclasses.fields(Spec) if field.compare]
_ONLY_IN_MEMORY = ("embeddings", "classes")


def set_up(data: Any, arguments: Mapping[str, Any], *, prepared: bool = False) -> Spec:
    """`data` is a Spec, a path, data in memory or None. If `prepared`, it gives a module's own inputs."""
    known = [*_FIELDS, *_ALIASES, *_ONLY_IN_MEMORY]
    if unknown := [name for name in arguments if name not in known]:
        raise DetoxError(f"There is no setting `{unknown[0]}`. Choose from {listing(known, 50)}.")
    given = {name: value for name, value in arguments.items() if value is not None}
    for alias, name in _ALIASES.items():
        if alias in given and name in given:
            raise DetoxError(f"Both `{alias}` and `{name}` were given. Give just one of them.")
    if isinstance(data, Spec):
        if not given:
            return data
        base, data = data, given.pop("data", None)
    elif data is not None and "data" in given:
        raise DetoxError("The data was given twice. Give it first, or as `data`.")
    else:
        base, data = Spec(), given.pop("data", data)
    has_values = not isinstance(given.get("labels", given.get("target")), str | None)
    if isinstance(data, str | os.PathLike) or (data is None and not has_values):
        if alone := [name for name in _ONLY_IN_MEMORY if name in given]:
            raise DetoxError(
                f"`{alone[0]}` goes with data in memory. Give a DataFrame, or arrays of `labels`."
            )
        if data is None and base.data == DEMO and given.keys() & _ALIASES.keys():
            raise DetoxError("There is no data. Give a table, or `labels` as an array with one entry a row.")
        fields = {_ALIASES.get(name, name): value for name, value in given.items()}
        fields["data"] = base.data if data is None else data
        return dataclasses.replace(base, **fields)
    usual = Spec()
    set_before = {
        name: value for name in _FIELDS[1:] if (value := getattr(base, name)) != getattr(usual, name)
    }
    taken = {_ALIASES.get(name, name) for name in given}
    return _held(
        data, {name: value for name, value in set_before.items() if name not in taken} | given, prepared
    )


def _opened(data: Any, given: Mapping[str, Any], prepared: bool) -> InMemory | None:
    check_type("image_column", image := given.get("image_column"), str | None)
    if data is None:
        return None
    if is_hub_dataset(data) and (isinstance(data, Mapping) or not prepared):
        return of_hub_dataset(data, image)
    if isinstance(data, Mapping):
        gathered = Gathering(None)
        columns = {name: gathered.values_of(part, f"data[{name!r}]") for name, part in data.items()}
        parts = {name: list(part) if getattr(part, "ndim", 1) > 1 else part for name, part in columns.items()}
        indexed = any(isinstance(part, pd.Series) for part in parts.values())
        return dataclasses.replace(of_frame(pd.DataFrame(parts), image), has_index=indexed)
    if not is_hub_dataset(data) and isinstance(rows := plain(data), pd.DataFrame):
        return of_frame(rows, image)
    batches = yields_examples(data) or (isinstance(data, Iterable) and not hasattr(data, "ndim"))
    if not batches or isinstance(data, bytes):
        raise DetoxError(
            f"The data is {kind_of(data)}. Give a Spec, a path, a DataFrame, a Dataset or a DataLoader, or "
            "name each array, as in Study(labels=..., scores=..., groups=...)."
        )
    if not prepared:
        raise DetoxError(
            "A loader or a torch Dataset gives a module's own inputs. Give it with `module`, and without "
            "`preprocessing`. A list of records can be given as a DataFrame."
        )
    target = given.get("labels", given.get("target"))
    return read_batches(data, image, target if isinstance(target, str) else None)


def _held(data: Any, given: dict[str, Any], prepared: bool) -> Spec:
    found = _opened(data, given, prepared and "embeddings" not in given)
    rows, tensors = Gathering(found), found.tensors if found else None
    fields: dict[str, Any] = dict(found.usual if found else {"split_column": "", "identity_column": ""})
    if found is None or found.pictures is not None or tensors:
        given["image_column"] = ""
    labels = given.pop("labels", given.pop("target", fields.get("target")))
    if labels is None:
        remedy = "Name the column that the model predicts with {target}: one of {columns}."
        raise DetoxError("There is no target.", remedy, columns=listing(rows.columns, 50))
    if tensors and not isinstance(labels, str):
        raise DetoxError("The labels come from the Dataset itself. Leave `labels` out.")
    target = fields["target"] = _target(rows, fields["target"] if tensors else labels)
    if tensors and len(seen := rows.columns[target].unique()) < 2:
        raise DetoxError(f"Every image has the label {seen[0]}. Give images of every class.")
    names = dict(found.class_names) if found else {}
    if (classes := given.pop("classes", None)) is not None:
        names[target] = _class_names(classes)
    elif tensors and target not in names:
        names[target] = [str(number) for number in range(max(map(int, rows.columns[target])) + 1)]
    order = _by_content(rows, tensors, target) if tensors else None
    # A Dataset's classes are always numbered, even where their names are numbers too.
    surely = {*(found.class_names if found else ()), *([target] if tensors else ())}
    numbered = {c for c in names if c in rows.columns and _name_classes(rows, c, names[c], c in surely)}
    own, by_number = names.get(target, []), target in numbered
    if by_number and len(own) == 2 and (classes is not None or tensors):
        given.setdefault("positive", 1)
    if (positive := given.pop("positive", None)) is not None:
        fields["positive"] = _positive(positive, rows.columns.get(target), own if by_number else [])
    if "groups" in given:
        fields["groups"] = rows.add(given.pop("groups"), "groups", "group")
    for argument, usual in (("identities", "identity"), ("splits", "split")):
        if argument in given:
            fields[_ALIASES[argument]] = _one(rows, given.pop(argument), argument, usual)
    if "scores" in given:
        fields["scores"] = _scores(rows, given.pop("scores"), target, names)
    elif "predictions" in given:
        fields["scores"] = column = _one(rows, given.pop("predictions"), "predictions", "prediction")
        if target in rows.columns and target not in (*given.get("merges", ()), *given.get("bins", ())):
            counts = by_number or _holds_class_numbers(rows.columns[column], own)
            _as_classes(rows, column, target, own, counts and column not in numbered)
    if "embeddings" in given:
        tensors = _embeddings(rows.values_of(given.pop("embeddings"), "embeddings"))
    table = rows.table()
    layout = Layout(
        name=found.layout if found else "Arrays",
        table=table if order is None else table.iloc[order],
        notes=rows.notes,
        folder=Path.cwd() if found and not found.tensors else None,
        own_pictures=found.pictures if found else None,
        tensors=tensors,
        class_order={target: names[target]} if target in names else {},
    )
    return Spec(data=hold(Source("", layout)), **fields | given)


def _target(rows: Gathering, labels: Any) -> str:
    if rows.is_name(labels) and "," in labels and labels not in rows.columns:
        return str(labels)
    if getattr(hot := plain(labels), "ndim", 0) == 2 and isinstance(hot, np.ndarray) and hot.shape[1] > 1:
        labels = hot.argmax(1) if np.isin(hot, (0, 1)).all() and (hot.sum(1) == 1).all() else labels
    elif isinstance(hot, pd.DataFrame) and hot.columns.dtype.kind in "iub" and hot.shape[1] > 1:
        is_one_hot = hot.isin((0, 1)).all(axis=None) and (hot.sum(axis=1) == 1).all()
        labels = hot.idxmax(axis=1) if is_one_hot else labels
    columns = rows.add(labels, "labels", "label")
    if not columns or (len(columns) > 1 and columns[0].startswith("label_0")):
        raise DetoxError(
            f"`labels` has {len(columns):,} columns. Give one class a row, or one-hot rows. "
            "Where a picture has several labels, give a DataFrame with a named column for each."
        )
    return join_columns(columns)


def _one(rows: Gathering, values: Any, argument: str, usual: str) -> str:
    if len(columns := rows.add(values, argument, usual)) != 1:
        other = ", or give a column for each class as `scores`" * (argument == "predictions")
        raise DetoxError(f"`{argument}` has {len(columns):,} columns. Give one entry a row{other}.")
    return columns[0]


def _class_names(classes: Any) -> list[str]:
    array = as_array(classes, "classes")
    text = as_text(pd.Series(array, dtype=object)) if array.ndim == 1 else None
    names = [] if text is None else text.tolist()
    if not 2 <= len(set(map(class_key, names))) == len(names) <= limits.MAX_CLASSES or "" in names:
        raise DetoxError(f"Give `classes` a different name for each class, from 2 to {limits.MAX_CLASSES:,}.")
    return names


def _by_content(rows: Gathering, tensors: Tensors, target: str) -> np.ndarray:
    """An order that makes a shuffling loader give the same splits every time."""
    others = [cells.to_numpy(str) for name, cells in rows.columns.items() if name != target]
    return np.lexsort((*others, rows.columns[target].to_numpy(int), np.array(tensors.digests)))


def _respelt(cells: pd.Series, name_of: Mapping[str, str]) -> pd.Series:
    return cells.map({text: name_of.get(class_key(text), text) for text in cells.unique()}).astype(TEXT)


def _name_classes(rows: Gathering, column: str, names: Sequence[str], numbered: bool = False) -> bool:
    """Spell the column's classes as `names` does. Returns whether it held their numbers."""
    keys = set(map(class_key, rows.columns[column].unique())) - {""}
    by_name = {class_key(name): name for name in names}
    by_number = {str(number): name for number, name in enumerate(names)}
    by_number |= {"-1": ""} if numbered else {}  # The hub's mark for a row with no label.
    if keys <= by_name.keys() and not numbered:
        rows.columns[column] = _respelt(rows.columns[column], by_name)
        return False
    if not keys <= by_number.keys():
        strange = sorted(keys - by_number.keys() - by_name.keys() or keys)
        raise DetoxError(
            f"'{column}' holds {listing(strange)}, but the classes are {listing(names)}. Give `classes` a "
            "different name for each, in the order of the class numbers."
        )
    rows.columns[column] = _respelt(rows.columns[column], by_number)
    return True


def _positive(positive: Any, labels: pd.Series | None, numbered: Sequence[str]) -> Any:
    """A class's name, from its name or its number."""
    positive = positive.item() if getattr(positive, "ndim", None) == 0 else positive
    if numbered and isinstance(positive, int):
        if not 0 <= positive < len(numbered):
            raise DetoxError(f"There is no class number {positive}. Choose from 0 to {len(numbered) - 1}.")
        return numbered[positive]
    spellings = {class_key(text): text for text in (() if labels is None else labels.unique()[:5_000])}
    return spellings.get(class_key(str(positive)), positive)


def _present(rows: Gathering, target: str) -> list[str]:
    """The classes, as the reader will order them."""
    cleaned = clean(rows.columns[target].rename(target), bin_numbers=False)
    return as_target(without_marks(cleaned, target, keep=(), target=True), target).names


def _holds_class_numbers(cells: pd.Series, names: Sequence[str]) -> bool:
    """Beside labels that are names. True and False are no numbers here: they speak of the positive class."""
    numbers = {str(number) for number in range(len(names))}
    return numbers.isdisjoint(map(class_key, names)) and set(map(value_key, cells.unique())) - {""} <= numbers


def _as_classes(rows: Gathering, column: str, target: str, names: Sequence[str], by_number: bool) -> None:
    """Predictions that are no classes would otherwise be read as scores."""
    classes = tuple(names or _present(rows, target))
    name_of = {str(at) if by_number else class_key(name): name for at, name in enumerate(classes)}
    cells = rows.columns[column] = _respelt(rows.columns[column], name_of)
    if split_cells(rows.columns[target].unique().tolist()):
        return
    if (found := hard_scores(cells.rename(column), classes, 0)) and (
        found.predicted is not None or len(classes) == 2
    ):
        return
    strange = [text for text in cells.unique() if text and text not in classes]
    raise DetoxError(
        f"`predictions` holds {listing(strange, 3) or 'no value'}, but the classes are {listing(classes)}. "
        "Give probabilities or logits as `scores`. If a predicted class is never true, list all as `classes`."
    )


def _scores(rows: Gathering, scores: Any, target: str, names: dict[str, list[str]]) -> str:
    """Columns without names are one for each class, in the classes' order."""
    if rows.is_name(scores) and not rows.holds_vectors(scores):
        return str(scores)
    scores = plain(scores)
    named = isinstance(scores, pd.DataFrame) and not isinstance(scores.columns, pd.RangeIndex)
    if isinstance(scores, pd.DataFrame) and named:
        rows.line_up(scores, "`scores`")
        # Columns that are named as the labels' are would otherwise lose their names.
        labels = split_columns(target, list(rows.columns), "the target")
        scores = scores.rename(columns={name: f"score_{name}" for name in labels if len(labels) > 1})
        scores = dict(scores.items()) if scores.columns.is_unique else scores
    if (
        named
        or isinstance(scores, Mapping)
        or (isinstance(scores, list | tuple) and all(map(rows.is_name, scores)))
    ):
        return join_columns(rows.add(scores, "scores", "score"))
    array = as_array(values := rows.values_of(scores, "scores"), "scores")
    if array.ndim == 1 or array.shape[1:] == (1,):
        flat = isinstance(values, pd.Series) and array.ndim == 1
        return _one(rows, values if flat else array, "scores", "score")
    if array.ndim > 2 or target not in rows.columns:
        raise DetoxError(
            f"`scores` has the shape {array.shape}. Give one score a row, or a column for each class. With "
            "several labels a picture, give a DataFrame whose columns are named for them."
        )
    array, width = as_numbers(array, "scores"), array.shape[1]
    classes, numbers = names.get(target) or _present(rows, target), [str(at) for at in range(width)]
    if target not in names and len(classes) < width and set(map(class_key, classes)) <= set(numbers):
        classes = names[target] = numbers
        _name_classes(rows, target, classes)
    if len(classes) != width:
        raise DetoxError(
            f"`scores` has {width:,} columns, but there are {len(classes):,} classes: {listing(classes)}. "
            "Name the class of each column with `classes`."
        )
    if target not in names and list(map(class_key, classes)) != numbers:
        text = f"The columns of scores have no names, so they were read in the order {listing(classes)}."
        rows.notes.add("scores-in-order", text)
    kind = "logit" if (array < 0).any() else "score"
    return join_columns(
        rows.add(
            {f"{kind}_{name}": part for name, part in zip(classes, array.T, strict=True)}, "scores", kind
        )
    )


def _embeddings(values: Any) -> Tensors:
    array = as_numbers(values, "embeddings")
    if array.ndim != 2 or array.shape[1] < 2:
        raise DetoxError(
            f"`embeddings` has the shape {array.shape}. Give one vector a row: (rows, features)."
        )
    (tensors := Tensors()).add(array)
    return tensors
