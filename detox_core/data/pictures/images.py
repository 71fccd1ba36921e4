"""The pictures of a data set, by row."""

import copy
import hashlib
import io
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from detox_core.base import jobs
from detox_core.base.questions import ask
from detox_core.data import limits
from detox_core.data.archives import stored_file
from detox_core.data.demo import sitters
from detox_core.data.files import Stamp, stamp, unchanged
from detox_core.data.pictures.check_record import EarlierCheck, Seen
from detox_core.data.pictures.decoding import ORIENTATION, BadPicture, Depth, decode, examine
from detox_core.data.pictures.finder import SEVERAL, Finder
from detox_core.errors import Choice, DetoxError, Notice

Rows = Sequence[int] | np.ndarray

CHECK_STEP = "Checking pictures"
_THREADS = 4
_CHECKED_AT_ONCE = 256
_FEW = 0.05


class Pictures(ABC):
    """Pictures by row number, made from `items`, one for each name. Safe to use from several threads."""

    drawn: bool = False
    white: float | None = None  # The value of white in those with more than 8 bits, if the user gave it.

    def __init__(self, names: np.ndarray, items: np.ndarray) -> None:
        self._names, self._items = names, items

    def __len__(self) -> int:
        return len(self._items)

    @abstractmethod
    def open(self, row: int) -> Image.Image:
        """The picture: RGB, upright, with any transparency on white."""

    @abstractmethod
    def digest(self, row: int) -> str:
        """A hex digest of the content that `open` gives."""

    def name(self, row: int) -> str:
        return str(self._names[row])

    def take(self, rows: Rows) -> Self:
        """The pictures of `rows`, in that order."""
        taken, chosen = copy.copy(self), np.asarray(rows)
        chosen = chosen if chosen.dtype == bool else chosen.astype(np.intp)
        taken._names, taken._items = self._names[chosen], self._items[chosen]
        return taken

    def check(self) -> tuple[dict[int, str], list[Notice]]:
        """Why each unusable row is so, and notes on the rest."""
        return {}, []

    def changed_on_disk(self) -> bool:
        return False

    def with_white(self, white: float | None) -> Self:
        scaled = copy.copy(self)
        scaled.white = white
        return scaled


class DemoPictures(Pictures):
    """The drawn portraits of the demo. The items are rows of its table."""

    drawn = True

    def open(self, row: int) -> Image.Image:
        return sitters.draw_demo(int(self._items[row]))

    def digest(self, row: int) -> str:
        return sitters.demo_digest(int(self._items[row]))


class ArrayPictures(Pictures):
    """Small pictures. The items are (N, height, width, 3) bytes."""

    def open(self, row: int) -> Image.Image:
        return Image.fromarray(self._items[row])

    def digest(self, row: int) -> str:
        return hashlib.sha256(self._items[row].tobytes()).hexdigest()


class EncodedPictures(Pictures):
    """Pictures that are decoded from a file's bytes. Each is hashed when first read, and held to that."""

    @abstractmethod
    def content(self, row: int) -> bytes: ...

    @abstractmethod
    def _content_digest(self, row: int) -> str: ...

    def open(self, row: int) -> Image.Image:
        return decode(self.content(row), self.name(row), self.white)

    def digest(self, row: int) -> str:
        digest = self._content_digest(row)
        return hashlib.sha256(f"{digest} {self.white:g}".encode()).hexdigest() if self.white else digest

    def _examine(self, rows: Sequence[int], threads: int) -> tuple[dict[int, str], dict[str, Depth]]:
        """Why each unusable row is so, and the depth of each picture with more than 8 bits."""

        def outcome(row: int) -> str | Depth | None:
            try:
                return examine(self.content(row), self.name(row))
            except BadPicture as error:
                return error.reason

        found: dict[int, str | Depth | None] = {}
        with ThreadPoolExecutor(threads) as pool:
            for start in range(0, len(rows), _CHECKED_AT_ONCE):
                jobs.report(CHECK_STEP, start, len(rows))
                some = rows[start : start + _CHECKED_AT_ONCE]
                found.update(zip(some, pool.map(outcome, some), strict=True))
        jobs.report(CHECK_STEP, 1, 1)
        faults = {row: reason for row, reason in found.items() if isinstance(reason, str)}
        return faults, {self.name(row): depth for row, depth in found.items() if isinstance(depth, Depth)}

    def _range_notes(self, depths: Mapping[str, Depth]) -> list[Notice]:
        """Say which value is white, or ask where the pictures do not fill the range of their format."""
        if not depths:
            return []
        peaks, implied = np.array(list(depths.values())).T
        dim = (peaks < implied / 4) & (implied > 1)
        unfilled = dim.mean() > _FEW or peaks.max() < implied.max() / 2
        if self.white is None and (unfilled or (peaks > implied).any()):
            tops = [peaks.max(), *([peaks[dim].max()] if dim.any() else [])]
            filled = [float(2 ** max(math.ceil(math.log2(top + 1)), 1) - 1) for top in tops]
            if peaks.max() <= implied.max():
                filled.append(float(implied.max()))
            text = f"{len(peaks):,} of the pictures have more than 8 bits, with values up to {peaks.max():g}."
            choices = (
                Choice(f"{top:.0f}", {"white": top}, _fit(peaks, top)) for top in dict.fromkeys(filled)
            )
            ask("white", f"{text} Which value stood for white when the model was trained?", *choices)
        white = self.white or implied.max()
        text = (
            f"In the {len(peaks):,} pictures of more than 8 bits, {white:g} is white: {_fit(peaks, white)}."
        )
        return [Notice("pictures-deep", text)]


def _fit(peaks: np.ndarray, white: float) -> str:
    dark, over = int((peaks < white / 4).sum()), int((peaks > white).sum())
    faults = [f"{dark:,} are nearly black"] * bool(dark) + [f"{over:,} are clipped"] * bool(over)
    return " and ".join(faults) or "the values fill this range"


class CellPictures(EncodedPictures):
    """`fetch` gives a row's picture: a PIL image, a file's bytes, or the hub's {"bytes", "path"}."""

    def __init__(self, size: int, fetch: Callable[[int], Any]) -> None:
        super().__init__(np.arange(size), np.arange(size))
        self._fetch, self._digests = fetch, dict[int, str]()

    def content(self, row: int) -> bytes:
        cell = self._fetch(item := int(self._items[row]))
        try:
            if isinstance(cell, Mapping):
                cell = cell.get("bytes") or (
                    cell.get("path") and Path(stored_file(cell["path"], Path())).read_bytes()
                )
            elif isinstance(cell, Image.Image):
                # Through a file's bytes, so that it is turned upright and into RGB as any other is.
                kind = "PNG" if cell.mode in ("1", "L", "LA", "P", "RGB", "RGBA") else "TIFF"
                exif = Image.Exif()
                exif[ORIENTATION] = cell.getexif().get(ORIENTATION, 1)
                cell.save(file := io.BytesIO(), kind, exif=exif, compress_level=0)
                cell = file.getvalue()
        except (OSError, ValueError) as error:
            raise BadPicture(self.name(row), "the picture cannot be read") from error
        if not isinstance(cell, bytes):
            raise BadPicture(self.name(row), "the row has no picture")
        digest = hashlib.sha256(cell).hexdigest()
        if self._digests.setdefault(item, digest) != digest:
            raise DetoxError(
                f"The picture of row {item} has changed since it was read. Make the study again."
            )
        return cell

    def _content_digest(self, row: int) -> str:
        if (item := int(self._items[row])) not in self._digests:
            self.content(row)
        return self._digests[item]

    def check(self) -> tuple[dict[int, str], list[Notice]]:
        faults, depths = self._examine(range(len(self)), 1)
        return faults, self._range_notes(depths)


class FilePictures(EncodedPictures):
    """Picture files, each of which is found when first needed."""

    def __init__(self, names: Sequence[str] | np.ndarray, finder: Finder) -> None:
        self._names = self._items = np.asarray(names, dtype=object)
        # What has been read so far is shared by every selection that `take` makes.
        self._finder = finder
        self._seen: dict[str, Seen] = {}
        self._unreadable: dict[Path, Stamp] = {}
        self._missing: set[str] = set()

    def _content_digest(self, row: int) -> str:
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
        read = {seen.path: seen.stamp for seen in self._seen.copy().values()}
        if not (unchanged(read) and unchanged(self._finder.stamps | self._unreadable)):
            return True
        if not self._missing:
            return False
        try:
            fresh = Finder(self._finder.folder, self._finder.images_folder, self._finder.sample)
        except DetoxError:
            return True
        return any(map(fresh.path_of, self._missing.copy()))

    def check(self) -> tuple[dict[int, str], list[Notice]]:
        if len(self) > limits.MAX_PICTURES:
            raise DetoxError(
                f"There are {len(self):,} pictures; the limit is {limits.MAX_PICTURES:,}.",
                "Keep fewer rows with {filter} or {sample}, or audit a column of {scores}.",
            )
        names = list(map(str, self._names))
        earlier = EarlierCheck(names, self._finder)
        known, depths = earlier.unchanged()
        self._seen |= known | self._seen
        unknown = [row for row, name in enumerate(names) if name not in known]
        faults, new_depths = self._examine(unknown, _THREADS)
        depths |= new_depths
        if usable := {names[row]: self._seen[names[row]] for row in unknown if row not in faults}:
            earlier.keep(known | usable, depths)
        if doubtful := [names[row] for row, reason in faults.items() if reason == SEVERAL]:
            self._finder.ask_folder(names, doubtful)
        notes = self._range_notes(depths)
        if moved := [name for name in names if name in self._seen and not self._seen[name].exact]:
            example = next((name for name in moved if name in self._finder.searched), moved[0])
            text = f"Found {len(moved):,} of the pictures under another spelling or folder: for example, "
            notes.append(Notice("pictures-moved", f"{text}'{example}' is {self._seen[example].path}."))
        return faults, notes
