"""The files that a saved study names, and which are meant once the study has been moved or copied."""

import filecmp
import glob
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from detox_core.data.columns.names import join_names
from detox_core.data.files import absolute
from detox_core.data.layouts import fairface
from detox_core.data.runs import listed_paths, names_files
from detox_core.data.sources import open_source
from detox_core.errors import DetoxError
from detox_core.models.choice import model_kind
from detox_core.models.loaders import load_predictor, load_samples
from detox_core.spec import DEMO, Spec, own_class

_SINGLE, _LISTED = ("data", "model", "arch", "images_folder"), ("join", "runs", "thresholds")
FIELDS = (*_SINGLE, *_LISTED)
_COVERED_BY = {"data": ("data", "images_folder", *_LISTED), "model": ("model",)}


def field_of(name: str) -> str:
    """Each path has a name: that of its field, with a number if the field is a list, as in `join 2`."""
    return name.partition(" ")[0]


def _paths(spec: Spec) -> dict[str, str]:
    """All that may be a path, by name."""
    lists = {
        "join": spec.join or (),
        "runs": listed_paths(str(spec.runs)) if names_files(spec.runs) else (),
        "thresholds": listed_paths(spec.thresholds) if spec.thresholds else (),
    }
    numbered = {f"{field} {at}": path for field in lists for at, path in enumerate(lists[field], 1)}
    return {field: path for field in _SINGLE if (path := getattr(spec, field))} | numbered


def with_paths(spec: Spec, changed: Mapping[str, str]) -> Spec:
    paths, fields = _paths(spec) | dict(changed), dict[str, Any]()
    for field in set(map(field_of, changed)):
        own = tuple(path for name, path in paths.items() if field_of(name) == field)
        fields[field] = own[0] if field in _SINGLE else own if field == "join" else join_names(own)
    return replace(spec, **fields)


def local_paths(spec: Spec) -> dict[str, str]:
    """The absolute path of each file, folder or pattern that the set-up names, by name."""
    return {name: absolute(path) for name, path in _paths(spec).items() if _is_local(name, path)}


def _is_local(name: str, path: str) -> bool:
    match name:
        case "data":
            return path != DEMO and not fairface.is_named(path)
        case "model":
            return path != DEMO and (model_kind(path) == "checkpoint" or _exists(absolute(path)))
        case "arch":
            return bool(own_class(path))
        case "images_folder":  # A relative one starts at the table, and moves with it.
            return Path(path).is_absolute()
    return True


def _exists(path: str) -> bool:
    file = own[0] if (own := own_class(path)) else path
    return os.path.exists(file)  # noqa: PTH110


def relocated(saved: Spec, folder: Path, relative: Mapping[str, str], digests: Mapping[str, str]) -> Spec:
    """With the files at their `relative` paths from `folder`, where they are there.

    A copy of the study's folder means its own files, even changed ones. Elsewhere the digests decide.
    """
    was, moved = _paths(saved), {}
    for name, path in relative.items():
        # A path that was edited by hand outranks its relative form.
        if name in was and _same_name(was[name], path):
            place = absolute(folder / path)
            if _exists(place) or (field_of(name) in ("runs", "thresholds") and glob.glob(place)):  # noqa: PTH207
                moved[name] = place
    spec = with_paths(saved, moved)
    if "data" in moved and _is_copy(saved.data, moved["data"]):
        return spec
    for part, fields in _COVERED_BY.items():
        old = {name: was[name] for name in moved if field_of(name) in fields and _exists(absolute(was[name]))}
        differs = any(_is_another(Path(path), Path(moved[name])) for name, path in old.items())
        if differs and part in digests and _digest(spec, part) != digests[part]:
            spec = unmoved if _digest(unmoved := with_paths(spec, old), part) == digests[part] else spec
    return spec


def _same_name(full: str, relative: str) -> bool:
    name = relative.rpartition("/")[2]
    return name in (".", "..", full.replace("\\", "/").rpartition("/")[2])


def _is_copy(old: str, new: str) -> bool:
    """Whether the second table has most of the first's rows, or half of its columns, unchanged."""
    try:
        if Path(old).expanduser().samefile(new):
            return False
        first, second = open_source(old).table, open_source(new).table
    except (OSError, DetoxError):
        return False
    columns = first.columns.intersection(second.columns)
    if 2 * len(columns) <= first.shape[1]:
        return False
    rows = [set(table[columns].itertuples(index=False, name=None)) for table in (first, second)]
    unchanged = sum(first[column].equals(second[column]) for column in columns)
    return 2 * unchanged >= len(columns) or 2 * len(rows[0] & rows[1]) > len(rows[0])


def _is_another(old: Path, new: Path) -> bool:
    try:
        return not old.expanduser().samefile(new) and not filecmp.cmp(old.expanduser(), new, shallow=False)
    except OSError:
        return False


def _digest(spec: Spec, part: str) -> str | None:
    """Code that a saved study names is refused as ever, so this runs none."""
    try:
        samples = load_samples(spec)
        return samples.digest if part == "data" else load_predictor(samples).digest
    except DetoxError:
        return None
