"""Which file a saved study means, when one lies where it was and another where it would have moved to."""

import filecmp
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from detox_core.data.sources import open_source
from detox_core.errors import DetoxError
from detox_core.models.loaders import load_predictor, load_samples
from detox_core.spec import Spec

_COVERED_BY = {"data": ("data", "images_folder", "join"), "model": ("model",)}


def settled(saved: Spec, moved: Mapping[str, Any], digests: Mapping[str, str]) -> Spec:
    """A copy of the study's folder means its own files, even changed ones. Elsewhere the digests decide."""
    spec = replace(saved, **moved)
    if "data" in moved and _is_copy(saved.data, moved["data"]):
        return spec
    for part, fields in _COVERED_BY.items():
        old = {name: getattr(saved, name) for name in fields if name in moved}
        old = {name: path for name, path in old.items() if _differs(path, moved[name])}
        if old and part in digests and _digest(spec, part) != digests[part]:
            spec = unmoved if _digest(unmoved := replace(spec, **old), part) == digests[part] else spec
    return spec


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


def _differs(old: str | tuple[str, ...], new: str | tuple[str, ...]) -> bool:
    pairs = [(old, str(new))] if isinstance(old, str) else zip(old, new, strict=True)
    return any(_is_another(Path(first), Path(second)) for first, second in pairs)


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
