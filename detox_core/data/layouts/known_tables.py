"""Published label tables, known by their columns or by the files beside them."""

import dataclasses
from pathlib import Path

import pandas as pd

from detox_core.base.text import fold, words
from detox_core.data.columns.categories import value_key
from detox_core.data.files import stamp
from detox_core.data.layouts.celeba import celeba_task
from detox_core.data.layouts.layout import Layout, order_note
from detox_core.data.tables.reading import TEXT
from detox_core.errors import DetoxError, Notice
from detox_core.spec import Spec

_DETOXAI_MAPPING = "labels_mapping.yaml"
_MOSTLY = 0.75
_WATERBIRDS = {
    "bird": ("y", {"0": "landbird", "1": "waterbird"}),
    "background": ("place", {"0": "land", "1": "water"}),
}


def recognise(found: Layout, path: Path) -> Layout:
    """`found` with the name and task of its data set, if that is a known one."""
    columns = {words(column): column for column in found.table.columns}
    if path.name == "labels.csv" and (path.parent / _DETOXAI_MAPPING).is_file():
        return _detoxai(found, path.parent / _DETOXAI_MAPPING)
    if {"md5hash", "three partition label"} <= columns.keys():
        return _fitzpatrick17k(found, columns)
    if {"img filename", "y", "place"} <= columns.keys() and not _WATERBIRDS.keys() & columns.keys():
        return _waterbirds(found, columns)
    return found


def _fitzpatrick17k(found: Layout, columns: dict[str, str]) -> Layout:
    skin = columns.get("fitzpatrick scale") or columns.get("fitzpatrick")
    if not skin or "malignant" in columns:
        return found
    kinds = found.table[columns["three partition label"]]
    answers = {kind: "yes" if fold(kind) == "malignant" else "no" if kind else "" for kind in kinds.unique()}
    return dataclasses.replace(
        found,
        name="Fitzpatrick17k",
        table=found.table.assign(malignant=kinds.map(answers).astype(TEXT)),
        notes=[*found.notes, Notice("column-added", f"Added the column 'malignant', from '{kinds.name}'.")],
        task=Spec(target="malignant", positive="yes", groups=(skin,)),
    )


def _waterbirds(found: Layout, columns: dict[str, str]) -> Layout:
    added = {}
    for column, (coded, names) in _WATERBIRDS.items():
        added[column] = _named(found.table[columns[coded]], names)
        # A stray cell, as in a line of totals, stays as written and does not hide the data set.
        if added[column].isin(list(names.values())).mean() <= _MOSTLY:
            return found
    return dataclasses.replace(
        found,
        name="Waterbirds",
        table=found.table.assign(**added),
        notes=[
            *found.notes,
            Notice("column-added", "Added the columns 'bird' and 'background', which name 'y' and 'place'."),
        ],
        task=Spec(target="bird", groups=("background",), image_column=columns["img filename"]),
    )


def _detoxai(found: Layout, mapping: Path) -> Layout:
    table, notes = found.table.copy(), list(found.notes)
    if {"file", "race", "service_test"} <= set(table.columns) and not table["file"].is_unique:
        raise DetoxError(
            "This is DetoxAI's copy of FairFace, in which the pictures were renumbered and no longer match "
            "the file names in labels.csv. Use FairFace's own folder, or the data 'fairface'."
        )
    stamps = {**found.stamps, mapping: stamp(mapping)}
    for column, names in _read_mapping(mapping).items():
        # 1 and 0 already say present and not present, and are what users name as the positive class.
        if column in table and names != {"0": "not present", "1": "present"}:
            table[column] = _named(table[column], names)
            notes += order_note(column, [names[code] for code in sorted(names, key=lambda c: (len(c), c))])
    return dataclasses.replace(
        found,
        name="DetoxAI",
        table=table,
        notes=notes,
        stamps=stamps,
        picture_folder=mapping.parent / "data" if (mapping.parent / "data").is_dir() else None,
        task=celeba_task(table),
    )


def _read_mapping(path: Path) -> dict[str, dict[str, str]]:
    import yaml

    try:
        # BaseLoader builds only text, lists and dicts, and leaves a class named `no` as written.
        mapping = yaml.load(path.read_bytes(), yaml.BaseLoader) or {}
        return {
            column: {code: name.strip() for code, name in names.items()} for column, names in mapping.items()
        }
    except (yaml.YAMLError, AttributeError, RecursionError) as error:
        raise DetoxError(
            f"{path.name} does not give a name for each number of each column. Mend it or remove it."
        ) from error


def _named(codes: pd.Series, names: dict[str, str]) -> pd.Series:
    return codes.map({code: names.get(value_key(code), code) for code in codes.unique()}).astype(TEXT)
