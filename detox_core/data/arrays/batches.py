"""A user's own loader or torch Dataset, read in one pass: its images to a file, and the rest to a table."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any

import numpy as np
import pandas as pd

from detox_core.base import jobs
from detox_core.base.text import find_column, listing, words
from detox_core.data import limits
from detox_core.data.arrays.as_text import is_column, plain
from detox_core.data.arrays.gathering import InMemory, hub_class_names, is_hub_dataset
from detox_core.data.pictures.tensors import Tensors
from detox_core.errors import DetoxError, Notice

_LABELS = ("label", "labels", "target", "targets", "class", "y")
_GROUPS = ("attribute", "attributes", "group", "groups")


def length(collection: object) -> int | None:
    try:
        return len(collection) if isinstance(collection, Sized) else None
    except TypeError:  # A loader over a stream has __len__, but no length.
        return None


def yields_examples(data: Any) -> bool:
    """Whether it gives one picture at a time, and not batches."""
    return is_hub_dataset(data) or any(
        (kind.__module__, kind.__name__) == ("torch.utils.data.dataset", "Dataset")
        for kind in type(data).__mro__
    )


def read_batches(data: Iterable[Any], image_column: str | None, target: str | None) -> InMemory:
    """Each batch or example is (image, label), (image, label, attribute) or a dict. Rows are in turn."""
    tensors, cells, singly = Tensors(), defaultdict[str, list[Any]](list), yields_examples(data)
    total, usual = length(data), dict[str, Any]()
    for done, batch in enumerate(_each(data) if singly else data):
        jobs.report("Reading the loader", done, total or done + 1)
        images, columns, usual = _parts(batch, image_column, target, singly=singly)
        if cells and columns.keys() != cells.keys():
            raise DetoxError("The attributes differ between batches. Give the same ones for every image.")
        tensors.add(images)
        if not np.isfinite(images).all():
            raise DetoxError("Some images hold NaN or infinity. Check the loader's normalisation.")
        for name, values in columns.items():
            cells[name] += values
        if len(tensors.digests) > limits.MAX_PICTURES:
            raise DetoxError(f"The loader yields over {limits.MAX_PICTURES:,} images. Give a sample.")
    if not tensors.digests:
        raise DetoxError("The loader yields no images. Give one that is not empty or used up.")
    rows = pd.DataFrame({name: np.fromiter(values, object) for name, values in cells.items()}, dtype=object)
    known = hub_class_names(getattr(data, "dataset", data))
    read, held = len(rows), length(getattr(data, "dataset", None)) or 0
    text = f"The loader gave {read:,} of its {held:,} images. Check its drop_last and sampler."
    return InMemory(
        layout="In memory",
        notes=[Notice("loader-short", text)] if read < held else [],
        rows=rows,
        class_names={name: names for name, names in known.items() if name in rows},
        tensors=tensors,
        usual=usual,
        may_shuffle=not singly,
    )


def _each(dataset: Any) -> Iterator[Any]:
    """A Dataset with a length need not raise IndexError at its end."""
    size = None if hasattr(dataset, "__iter__") else length(dataset)
    return iter(dataset) if size is None else map(dataset.__getitem__, range(size))


def _parts(
    batch: Any, image_column: str | None, target: str | None, *, singly: bool
) -> tuple[np.ndarray, dict[str, list[Any]], dict[str, Any]]:
    """The images, the other columns, and the target and the groups that the batch's form suggests."""
    if singly:
        batch = _batch_of_one(batch)
    if isinstance(batch, Mapping):
        rest = {str(name): values for name, values in batch.items()}
        images = _images(rest.pop(_image_key(rest, image_column)))
        label = find_column(target, list(rest), "the target") if target else _named(rest, _LABELS)
        if label is None:
            raise DetoxError(f"None of {listing(rest)} is named like a label.", "Choose the {target}.")
        labels, nested = rest.pop(label), _named(rest, _GROUPS)
        grouped = _attributes(rest.pop(nested), nested) if nested else {}
        others = {name: values for name, values in rest.items() if _is_flat(values, len(images))}
        grouped = grouped or (others if len(others) == 1 else {})
        columns, usual = others | grouped, {}
    elif isinstance(batch, tuple | list) and len(batch) in (2, 3):
        images, labels, label = _images(batch[0]), batch[1], "label"
        columns = grouped = _attributes(batch[2], "attribute") if len(batch) == 3 else {}
        label = "class number" if label in columns else label
        usual = {"split_column": "", "identity_column": ""}
    else:
        raise DetoxError(
            "Each batch must be (image, label, attribute), or a dict. Make the data set return those three, "
            "with several attributes in one tuple or dict."
        )
    if not all(is_column(values) and len(values) == len(images) for values in columns.values()):
        raise DetoxError(
            f"A batch of {len(images)} images needs {len(images)} values of each attribute. "
            "Give a tensor or list of them, or a tuple or dict of such columns."
        )
    cells = {name: list(map(_cell, plain(values))) for name, values in columns.items()}
    return (
        images,
        {label: _labels(labels, len(images))} | cells,
        usual | {"target": label, "groups": tuple(grouped)},
    )


def _batch_of_one(example: Any) -> Any:
    """As a DataLoader collates, except that None may stand for a missing value."""
    if isinstance(example, Mapping):
        return {name: _batch_of_one(part) for name, part in example.items()}
    if isinstance(example, tuple | list):
        parts = map(_batch_of_one, example)
        return type(example)(*parts) if hasattr(example, "_fields") else list(parts)
    return plain(example)[None] if hasattr(example, "shape") else [example]


def _named(columns: Iterable[str], usual: tuple[str, ...]) -> str | None:
    return next((name for word, name in itertools.product(usual, columns) if words(name) == word), None)


def _image_key(batch: Mapping[str, Any], named: str | None) -> str:
    if named:
        return find_column(named, list(batch), "the images")
    found = [name for name, values in batch.items() if getattr(values, "ndim", 0) == 4]
    if len(found) > 1:
        raise DetoxError(f"Each of {listing(found)} could be the images.", "Choose the {image_column}.")
    if not found:
        raise DetoxError(
            f"None of {listing(batch)} is a tensor of images. Give the data set the transforms that the "
            "model expects. A Hugging Face Dataset of pictures can instead come with `preprocessing`."
        )
    return found[0]


def _images(images: Any) -> np.ndarray:
    values = plain(images)
    if not isinstance(values, np.ndarray) or values.ndim != 4 or values.dtype.kind not in "fiub":
        found = f"shape {tuple(images.shape)}" if hasattr(images, "shape") else f"a {type(images).__name__}"
        raise DetoxError(
            f"A batch's images must be one tensor (images, channels, height, width), not {found}. "
            "Give a Dataset or a DataLoader, with the transforms that the model expects."
        )
    return values


def _labels(labels: Any, size: int) -> list[int]:
    try:
        values = np.asarray(plain(labels))
    except (TypeError, ValueError, RuntimeError):
        values = np.empty(0)
    numbered = values.dtype.kind in "fiub" and values.shape in ((size,), (size, 1))
    if not numbered or not ((values >= 0) & (values < limits.MAX_CLASSES) & (values % 1 == 0)).all():
        raise DetoxError(
            "Each image needs one label: its class number, counted from 0 as the model's outputs are. "
            "Convert names, one-hot rows and -1 to such numbers in the data set."
        )
    return values.reshape(size).astype(np.int64).tolist()


def _attributes(given: Any, name: str) -> dict[str, Any]:
    """Columns from a tensor, a list of values, a list of columns or a dict of columns."""
    if getattr(given, "ndim", 0) == 2:
        given = list(plain(given).T)
    if isinstance(given, Mapping):
        return {str(key): values for key, values in given.items()}
    if isinstance(given, tuple | list) and given and is_column(given[0]):
        numbered = [f"{name}_{place}" for place in range(len(given))] if len(given) > 1 else [name]
        return dict(zip(getattr(given, "_fields", numbered), given, strict=True))
    return {name: given}


def _is_flat(values: Any, size: int) -> bool:
    """Whether it holds one value for each image, unlike a mask or a box."""
    if hasattr(values, "shape"):
        return tuple(values.shape) in ((size,), (size, 1))
    return is_column(values) and len(values) == size and not any(map(is_column, values))


def _cell(value: Any) -> Any:
    if np.prod(getattr(value, "shape", ())) != 1 or isinstance(value, tuple | list | Mapping):
        raise DetoxError("An attribute holds several values for one image. Give each its own column.")
    value = value.item() if hasattr(value, "item") else value
    return int(value) if isinstance(value, float) and value.is_integer() else value
