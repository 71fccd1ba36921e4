"""Prepared images, or embeddings, kept in a temporary file so that memory stays flat."""

import hashlib
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from detox_core.errors import DetoxError

if TYPE_CHECKING:
    import torch


class Tensors:
    """Float32 records of one shape, in a `folder` that lasts as long as they are in use."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="detox-"))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        self.shape: tuple[int, ...] = ()
        self.digests: list[str] = []
        self.finite: list[bool] = []

    @property
    def are_embeddings(self) -> bool:
        return len(self.shape) == 1

    def add(self, records: np.ndarray) -> None:
        with np.errstate(over="ignore"):
            records = np.ascontiguousarray(records, np.float32)
        self.shape = self.shape or records.shape[1:]
        if records.shape[1:] != self.shape:
            raise DetoxError(f"Images come as {self.shape} and as {records.shape[1:]}. Resize them alike.")
        self.digests += [hashlib.sha256(record.data).hexdigest() for record in records]
        self.finite += np.isfinite(records).all(axis=tuple(range(1, records.ndim))).tolist()
        try:
            with (self.folder / "records").open("ab") as file:
                file.write(records.data)
        except OSError as error:
            raise DetoxError(
                f"Cannot write to {self.folder}: {error.strerror}. Set TMPDIR to a folder with more room."
            ) from error

    def read(self, places: np.ndarray) -> np.ndarray:
        # Mapped only while read, so that resident memory stays flat.
        records = np.memmap(self.folder / "records", np.float32, "r", shape=(len(self.digests), *self.shape))
        return np.asarray(records[places])


@dataclass(frozen=True, eq=False)
class TensorInputs:
    """The tensors exactly as they were given. Row `i` is record `places[i]`."""

    tensors: Tensors
    places: np.ndarray

    @property
    def recipe(self) -> str:
        return f"tensors of {self.tensors.shape}"

    def digest(self, row: int) -> str:
        return self.tensors.digests[self.places[row]]

    def tensor(self, rows: Sequence[int] | np.ndarray) -> "torch.Tensor":
        import torch

        return torch.from_numpy(self.tensors.read(self.places[np.asarray(rows, dtype=int)]))

    def frame(self, row: int) -> Image.Image:
        """The loader's normalisation is unknown, so the values are stretched from black to white."""
        if self.tensors.are_embeddings:
            raise DetoxError("This needs pictures, and the study has only their embeddings.")
        values = self.tensors.read(self.places[[row]])[0]
        pixels = values.transpose(1, 2, 0) if len(values) == 3 else values.mean(axis=0)
        stretched = 255 * (pixels - pixels.min()) / (np.ptp(pixels) or 1)
        return Image.fromarray(stretched.round().astype(np.uint8)).convert("RGB")
