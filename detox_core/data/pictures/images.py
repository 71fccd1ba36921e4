"""The pictures of a data set, by row."""

import copy
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image

from detox_core.base import jobs
from detox_core.data import limits
from detox_core.data.demo import sitters
from detox_core.data.files import Stamp, stamp
from detox_core.data.pictures.check_record import EarlierCheck, Seen
from detox_core.data.pictures.decoding import BadPicture, decode, examine
from detox_core.data.pictures.finder import Finder
from detox_core.errors import Caution, DetoxError, Notice

Rows = Sequence[int] | np.ndarray

CHECK_STEP = "Checking pictures"
_THREADS = 4
_CHECKED_AT_ONCE = 256


class Pictures(ABC):
    """Pictures by row number. Safe to use from several threads."""

    drawn: bool = False

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def open(self, row: int) -> Image.Image:
        """The picture: RGB, upright, with any transparency on white."""

    @abstractmethod
    def digest(self, row: int) -> str:
        """A hex digest of the content that `open` gives."""

    @abstractmethod
    def name(self, row: int) -> str: ...

    @abstractmethod
    def take(self, rows: Rows) -> "Pictures":
        """The pictures of `rows`, in that order."""

    def check(self) -> tuple[dict[int, str], list[Notice]]:
        """Why each unusable row is so, and notes on the rest."""
        return {}, []

    def changed_on_disk(self) -> bool:
        return False


class HeldPictures(Pictures):
    """Pictures made from `items`, which are held in memory, one for each name."""

    def __init__(self, names: np.ndarray, items: np.ndarray) -> None:
        self._names, self._items = names, items

    def __len__(self) -> int:
        return len(self._items)

    def name(self, row: int) -> str:
        return str(self._names[row])

    def take(self, rows: Rows) -> Self:
        taken, chosen = copy.copy(self), np.asarray(rows)
        chosen = chosen if chosen.dtype == bool else chosen.astype(np.intp)
        taken._names, taken._items = self._names[chosen], self._items[chosen]
        return taken


class DemoPictures(HeldPictures):
    """The drawn portraits of the demo. The items are rows of its table."""

    drawn = True

    def open(self, row: int) -> Image.Image:
        return sitters.draw_demo(int(self._items[row]))

    def digest(self, row: int) -> str:
        return sitters.demo_digest(int(self._items[row]))


class ArrayPictures(HeldPictures):
    """Small pictures. The items are (N, height, width, 3) bytes."""

    def open(self, row: int) -> Image.Image:
        return Image.fromarray(self._items[row])

    def digest(self, row: int) -> str:
        return hashlib.sha256(self._items[row].tobytes()).hexdigest()


class FilePictures(HeldPictures):
    """Picture files. Each is found and hashed when first needed, and then held to that digest."""

    def __init__(self, names: Sequence[str] | np.ndarray, finder: Finder) -> None:
        self._names = self._items = np.asarray(names, dtype=object)
        # What has been read so far is shared by every selection that `take` makes.
        self._finder = finder
        self._seen: dict[str, Seen] = {}
        self._unreadable: dict[Path, Stamp] = {}
        self._missing: set[str] = set()
        self._dim: set[str] = set()

    def open(self, row: int) -> Image.Image:
        return decode(self.content(row), self.name(row))

    def digest(self, row: int) -> str:
        if (name := self.name(row)) not in self._seen:
            self.content(row)
        return self._seen[name].digest

    def content(self, row: int) -> bytes:
        name = self.name(row)
        if seen := self._seen.get(name):
            path, exact = Path(seen.path), seen.exact
        else:
            try:
                path, exact = self._finder.find(name)
            except BadPicture:
                self._missing.add(name)
                raise
        # Stamped before reading, so that a write in between shows as a change.
        before = stamp(path)
        if before and before[0] > limits.MAX_PICTURE_BYTES:
            self._unreadable[path] = before
            raise BadPicture(name, f"the file is over the limit of {limits.MAX_PICTURE_BYTES // 10**6} MB")
        try:
            content = path.read_bytes()
        except OSError as error:
            self._unreadable[path] = before
            raise BadPicture(name, f"the file cannot be read ({error.strerror})") from error
        digest = hashlib.sha256(content).hexdigest()
        # setdefault is atomic, so the first digest stands whichever thread took it.
        if self._seen.setdefault(name, Seen(str(path), exact, before, digest)).digest != digest:
            raise DetoxError(f"The picture '{name}' has changed since it was read. Load the data again.")
        return content

    def changed_on_disk(self) -> bool:
        stamps: list[tuple[Path | str, Stamp]] = [
            (seen.path, seen.stamp) for seen in self._seen.copy().values()
        ]
        stamps += self._finder.stamps.items()
        if any(stamp(path) != old for path, old in [*stamps, *self._unreadable.copy().items()]):
            return True
        if not self._missing:
            return False
        try:
            fresh = Finder(self._finder.folder, self._finder.images_folder, self._finder.sample)
        except DetoxError:
            return True
        return any(fresh.exists(name) for name in self._missing.copy())

    def check(self) -> tuple[dict[int, str], list[Notice]]:
        if len(self) > limits.MAX_PICTURES:
            raise DetoxError(
                f"There are {len(self):,} pictures; the limit is {limits.MAX_PICTURES:,}.",
                "Keep fewer rows with {filter} or {sample}, or audit a column of {scores}.",
            )
        names, faults = list(map(str, self._names)), dict[int, str]()
        earlier = EarlierCheck(names, self._finder)
        unchanged, dim = earlier.unchanged()
        self._seen |= unchanged | self._seen
        self._dim |= dim
        unknown = [row for row, name in enumerate(names) if name not in unchanged]
        with ThreadPoolExecutor(_THREADS) as pool:
            for start in range(0, len(unknown), _CHECKED_AT_ONCE):
                jobs.report(CHECK_STEP, start, len(unknown))
                rows = unknown[start : start + _CHECKED_AT_ONCE]
                found = zip(rows, pool.map(self._fault, rows), strict=True)
                faults.update({row: fault for row, fault in found if fault})
        jobs.report(CHECK_STEP, 1, 1)
        if usable := {names[row]: self._seen[names[row]] for row in unknown if row not in faults}:
            earlier.keep(unchanged | usable, self._dim)
        return faults, self._notes([name for name in names if name in self._seen])

    def _notes(self, found: list[str]) -> list[Notice]:
        seen, notes = self._seen, list[Notice]()
        if moved := [name for name in found if not seen[name].exact]:
            searched = [name for name in moved if name in self._finder.searched]
            example = (searched or moved)[0]
            text = (
                f"Found {len(moved):,} of the pictures under another spelling or folder: "
                f"for example, '{example}' is {seen[example].path}."
            )
            # Where the rest lie as the table says, a namesake may be a mask or a thumbnail.
            notes.append((Caution if 0 < len(searched) < len(found) else Notice)("pictures-moved", text))
        if len(dim := [name for name in found if name in self._dim]) > len(found) / 20:
            text = (
                f"{len(dim):,} of the pictures, such as '{dim[0]}', have 16 bits but use the lower ones, "
                "as 12-bit values do. The model sees them nearly black."
            )
            notes.append(Caution("pictures-dim", text, "Save them scaled as they were in training."))
        return notes

    def _fault(self, row: int) -> str:
        try:
            if examine(self.content(row), self.name(row)):
                self._dim.add(self.name(row))
        except BadPicture as error:
            return error.reason
        return ""
