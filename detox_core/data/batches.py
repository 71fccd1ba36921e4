"""A data set read, in one pass, from a user's own loader of (image, label, attribute) batches."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image

from detox_core.base import jobs
from detox_core.base.errors import DetoxError
from detox_core.data import limits
from detox_core.data.layouts import Layout
from detox_core.data.reading import Reader
from detox_core.data.samples import Samples, Task
from detox_core.data.sources import Source
from detox_core.data.spec import Spec
from detox_core.data.splits import SHARES, all_roles, deal


@dataclass(frozen=True, eq=False)
class TensorInputs:
    """The tensors exactly as the loader gave them. Row `i` is record `places[i]` of the file."""

    path: Path
    shape: tuple[int, ...]
    places: np.ndarray
    digests: Sequence[str]

    @property
    def recipe(self) -> str:
        return f"tensors of {self.shape}"

    def digest(self, row: int) -> str:
        return self.digests[self.places[row]]

    def tensor(self, rows: Sequence[int] | np.ndarray) -> torch.Tensor:
        # Mapped only while read, so that resident memory stays flat.
        records = np.memmap(self.path, np.float32, "r", shape=(len(self.places), *self.shape))
        return torch.from_numpy(np.asarray(records[self.places[np.asarray(rows, dtype=int)]]))

    def frame(self, row: int) -> Image.Image:
        """The loader's normalisation is unknown, so the values are stretched from black to white."""
        values = self.tensor([row])[0].numpy()
        pixels = values.transpose(1, 2, 0) if len(values) == 3 else values.mean(axis=0)
        stretched = 255 * (pixels - pixels.min()) / (np.ptp(pixels) or 1)
        return Image.fromarray(stretched.round().astype(np.uint8)).convert("RGB")


def read_batches(
    loader: Iterable[Any], path: Path, *, classes: Sequence[str] | None, positive: int, spec: Spec
) -> tuple[Samples, TensorInputs]:
    """Write the images to `path`, and deal the rows into fit, tune and test. A row's name is its turn."""
    shape, digests, labels, table = _read(loader, path)
    # In order of content, so that a shuffling loader gives the same splits every time.
    order = np.lexsort((*(table[column].to_numpy(str) for column in table), labels, np.array(digests)))
    labels, table = labels[order], table.iloc[order]
    class_names = _class_names(labels, classes, positive)
    spec = replace(spec, groups=tuple(table.columns), positive=class_names[positive])
    reader = Reader(Source(spec.data, Layout(name="In memory", table=table)), spec)
    reader.names = order.astype(str)
    reader.notes += reader.attributes().notes + reader.tie_duplicates([digests[at] for at in order])
    shares = {role: SHARES[role] for role in all_roles(needs_train=False)}
    splits = deal(reader.strata(labels), shares, spec.seed, reader.units)
    task = Task(classes=class_names, positive=positive, labels=labels, splits=splits)
    return reader.samples(task=task), TensorInputs(path, shape, order, digests)


def _read(loader: Iterable[Any], path: Path) -> tuple[tuple[int, ...], list[str], np.ndarray, pd.DataFrame]:
    if not isinstance(loader, Iterable):
        raise DetoxError(f"A {type(loader).__name__} yields no batches. Give a torch DataLoader.")
    shape: tuple[int, ...] = ()
    digests: list[str] = []
    labels = []
    cells: dict[str, list[str]] = defaultdict(list)
    total = length(loader)
    with path.open("wb") as file:
        for done, batch in enumerate(loader):
            jobs.report("Reading the loader", done, total or done + 1)
            if not isinstance(batch, tuple | list) or len(batch) != 3:
                raise DetoxError(
                    "Each batch must be (image, label, attribute). Make the data set return those three, "
                    "with several attributes in one tuple or dict."
                )
            images = _images(batch[0])
            if images.shape[1:] != (shape := shape or images.shape[1:]):
                raise DetoxError(f"Images come as {shape} and as {images.shape[1:]}. Resize them alike.")
            labels.append(_labels(batch[1], len(images)))
            columns = _attributes(batch[2], len(images))
            if cells and columns.keys() != cells.keys():
                raise DetoxError("The attributes differ between batches. Give the same ones for every image.")
            for name, values in columns.items():
                cells[name] += values
            digests += [hashlib.sha256(image.data).hexdigest() for image in images]
            file.write(images.data)
            if len(digests) > limits.MAX_PICTURES:
                raise DetoxError(f"The loader yields over {limits.MAX_PICTURES:,} images. Give a sample.")
    if not digests:
        raise DetoxError("The loader yields no images. Give one that is not empty or used up.")
    return shape, digests, np.concatenate(labels), pd.DataFrame(cells)


def length(collection: object) -> int | None:
    try:
        return len(collection) if isinstance(collection, Sized) else None
    except TypeError:  # A loader over a stream has __len__, but no length.
        return None


def _images(images: Any) -> np.ndarray:
    if not isinstance(images, torch.Tensor | np.ndarray) or images.ndim != 4:
        found = f"shape {tuple(images.shape)}" if hasattr(images, "shape") else f"a {type(images).__name__}"
        raise DetoxError(
            f"A batch's images must be one tensor (images, channels, height, width), not {found}. "
            "Wrap the data set in a DataLoader, with the transforms that the model expects."
        )
    values = torch.as_tensor(images).detach().to("cpu", torch.float32).contiguous().numpy()
    if not np.isfinite(values).all():
        raise DetoxError("Some images hold NaN or infinity. Check the loader's normalisation.")
    return values


def _labels(labels: Any, size: int) -> np.ndarray:
    try:
        values = torch.as_tensor(labels).detach().cpu().double().numpy()
    except (TypeError, ValueError, RuntimeError):
        values = np.full(size, np.nan)
    if values.shape not in ((size,), (size, 1)) or not np.isin(values, np.arange(limits.MAX_CLASSES)).all():
        raise DetoxError(
            "Each image needs one label: its class number, counted from 0 as the model's outputs are. "
            "Convert names, one-hot rows and -1 to such numbers in the data set."
        )
    return values.reshape(size).astype(np.int64)


def _attributes(given: Any, size: int) -> dict[str, list[str]]:
    """Columns of text from a tensor, a list of values, a list of columns or a dict of columns."""
    if isinstance(given, torch.Tensor | np.ndarray) and given.ndim == 2:
        given = list(given.T)
    if isinstance(given, Mapping):
        columns = {str(name): values for name, values in given.items()}
    elif isinstance(given, tuple | list) and given and _is_column(given[0]):
        numbered = [f"attribute_{place}" for place in range(len(given))] if len(given) > 1 else ["attribute"]
        columns = dict(zip(getattr(given, "_fields", numbered), given, strict=True))
    else:
        columns = {"attribute": given}
    cells = {
        name: [_text(value) for value in values] if _is_column(values) else []
        for name, values in columns.items()
    }
    if not cells or any(len(values) != size for values in cells.values()):
        raise DetoxError(
            f"A batch of {size} images needs {size} values of each attribute. "
            "Give a tensor or list of them, or a tuple or dict of such columns."
        )
    return cells


def _is_column(values: Any) -> bool:
    return isinstance(values, tuple | list) or getattr(values, "ndim", 0) > 0


def _text(value: Any) -> str:
    if np.prod(getattr(value, "shape", ())) != 1 or isinstance(value, tuple | list | Mapping):
        raise DetoxError("An attribute holds several values for one image. Give each its own column.")
    value = value.item() if hasattr(value, "item") else value
    if pd.isna(value):
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _class_names(labels: np.ndarray, classes: Sequence[str] | None, positive: int) -> tuple[str, ...]:
    if labels.min() == labels.max():
        raise DetoxError(f"Every image has the label {labels[0]}. Give images of every class.")
    names = tuple(map(str, range(labels.max() + 1) if classes is None else classes))
    if labels.max() >= len(names) or len(set(names)) < len(names):
        raise DetoxError(f"The labels run to {labels.max()}. Give `classes` a different name for each.")
    if not isinstance(positive, int | np.integer) or not 0 <= positive < len(names):
        raise DetoxError(f"There is no class number {positive!r}. Choose from 0 to {len(names) - 1}.")
    return names
