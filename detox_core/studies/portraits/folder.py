"""The folder of generated portraits, a stored format.

`portraits.json` has the version and each generator's settings. `journal.jsonl` gains a line for each
attempt, and `portraits.csv` is made from it. A picture is written whole before its line, under a name that
follows from its row, so a kill at any moment loses none.
"""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import filelock
import pandas as pd
from PIL import Image

from detox_core.base.cache import atomic, sweep, write_error
from detox_core.base.outputs import Output
from detox_core.errors import DetoxError
from detox_core.storage.spreadsheet import csv_bytes

VERSION = 1
TABLE, _MANIFEST, _JOURNAL = "portraits.csv", "portraits.json", "journal.jsonl"
OK, FILTERED, FAILED = "ok", "filtered", "failed"
_IDENTITY = ("prompted_age", "gender", "country", "region", "generator", "prompt", "seed")
COLUMNS = ["file", *_IDENTITY, "status", "reason"]
Row = Mapping[str, Any]


@dataclass(frozen=True)
class Drawing:
    """How a generator draws. None leaves the choice to its pipeline. `size` is a side in pixels."""

    steps: int | None = None
    size: int | None = None
    guidance: float | None = None

    def __post_init__(self) -> None:
        if self.steps is not None and self.steps < 1:
            raise DetoxError("The number of steps must be 1 or more.")
        if self.size is not None and (self.size < 8 or self.size % 8):
            raise DetoxError("The picture size must be a multiple of 8, such as 512.")
        if self.guidance is not None and not 0 <= self.guidance < float("inf"):
            raise DetoxError("The guidance must be a number of 0 or more.")


def picture_name(row: Row) -> str:
    """Relative to the folder, with forward slashes."""
    digest = hashlib.sha256(json.dumps([row[name] for name in _IDENTITY]).encode()).hexdigest()[:12]
    words = re.sub(r"[^a-z0-9]+", "-", f"{row['prompted_age']} {row['gender']} {row['country']}".lower())
    return f"pictures/{words[:60].strip('-')}-{digest}.png"


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._generators = _read_manifest(path)
        self._rows = {picture_name(row): row for row in _read_journal(path / _JOURNAL)}

    def check(self, generator: str, drawing: Drawing) -> None:
        """Pictures that share a generator's name must have been drawn alike."""
        earlier = self._generators.get(generator, drawing)
        drew = any(row["generator"] == generator and row["status"] != FAILED for row in self._rows.values())
        if drew and earlier != drawing:
            used = ", ".join(f"{name} {'unset' if v is None else v}" for name, v in asdict(earlier).items())
            raise DetoxError(
                f"{self.path} holds pictures by {generator} with other settings ({used}). "
                "Use those settings, or another folder."
            )

    def register(self, generator: str, drawing: Drawing) -> None:
        self._generators[generator] = drawing
        generators = {name: asdict(settings) for name, settings in self._generators.items()}
        with atomic(self.path / _MANIFEST) as partial:
            text = json.dumps({"version": VERSION, "generators": generators}, indent=2)
            partial.write_text(text + "\n", encoding="utf-8")

    def status(self, row: Row) -> str | None:
        """None if the row has not been tried, or its picture is gone."""
        name = picture_name(row)
        if (self.path / name).is_file():
            return OK
        recorded = self._rows.get(name, {}).get("status")
        return None if recorded == OK else recorded

    def adopt(self, row: Row) -> None:
        """Record a picture whose run was killed just before it could."""
        if self.status(row) == OK and self._rows.get(picture_name(row), {}).get("status") != OK:
            self.record(row, OK)

    def keep(self, row: Row, picture: Image.Image) -> None:
        with atomic(self.path / picture_name(row)) as partial, partial.open("wb") as file:
            picture.save(file, "PNG")
            file.flush()
            os.fsync(file.fileno())
        self.record(row, OK)

    def record(self, row: Row, status: str, reason: str = "") -> None:
        entry = {name: row[name] for name in _IDENTITY} | {"status": status, "reason": reason}
        try:
            with (self.path / _JOURNAL).open("a", encoding="utf-8") as journal:
                # The break comes first, which ends a line that a kill cut short.
                journal.write("\n" + json.dumps(entry))
        except OSError as error:
            raise write_error(self.path / _JOURNAL, error) from error
        self._rows[picture_name(row)] = entry

    def table(self) -> pd.DataFrame:
        rows = []
        for name, row in self._rows.items():
            if row["status"] == OK and not (self.path / name).is_file():
                rows.append({**row, "file": "", "status": FAILED, "reason": "The picture was deleted"})
            else:
                rows.append({**row, "file": name if row["status"] == OK else ""})
        return pd.DataFrame(rows, columns=COLUMNS)

    @cached_property
    def table_file(self) -> Output:
        def follows_journal(path: Path) -> bool:
            journal = [{**row, "file": name} for name, row in self._rows.items()]
            known = csv_bytes(pd.concat([self.table(), pd.DataFrame(journal, columns=COLUMNS)]))
            return {*path.read_bytes().splitlines()} <= {*known.splitlines()}

        return Output(self.path / TABLE, "a table of portraits", intact=follows_journal)

    def write_table(self) -> None:
        if self._rows:
            self.table_file.write(csv_bytes(self.table()))


@contextlib.contextmanager
def writing(path: Path) -> Iterator[Folder]:
    """The folder for one run at a time. Its table is brought up to date however the run ends."""
    if (path / TABLE).exists() and not (path / _MANIFEST).exists():
        raise DetoxError(f"{path} holds a {TABLE} that Detox did not generate. Choose another folder.")
    lock = filelock.FileLock(path / ".lock", timeout=0)
    try:
        path.mkdir(parents=True, exist_ok=True)
        held = lock.acquire()
    except filelock.Timeout as error:
        raise DetoxError(f"Another run is writing to {path}. Wait for it, or use another folder.") from error
    except OSError as error:
        raise write_error(path, error) from error
    with held:
        sweep(path / "pictures")
        (folder := Folder(path)).write_table()  # An edited table is refused before the work starts.
        try:
            yield folder
        finally:
            folder.write_table()


def read_folder(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Every attempt so far, as a table of `COLUMNS`."""
    place = Path(path).expanduser()
    if not (place / _MANIFEST).is_file():
        raise DetoxError(f"{place} has no {_MANIFEST}. Give a folder that `detox portraits` wrote.")
    return Folder(place).table()


def _read_manifest(folder: Path) -> dict[str, Drawing]:
    path = folder / _MANIFEST
    if not path.exists():
        return {}
    try:
        manifest = json.loads(path.read_text(encoding="utf-8"))
        if manifest["version"] != VERSION:
            raise DetoxError(
                f"{folder} has format version {manifest['version']}, and this Detox reads {VERSION}. "
                "Upgrade Detox, or use another folder."
            )
        return {name: Drawing(**settings) for name, settings in manifest["generators"].items()}
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise DetoxError(f"{path} is damaged. Restore it, or use another folder.") from error


def _read_journal(path: Path) -> Iterator[Row]:
    """A torn line is passed over: the next run finds its picture, or tries its row again."""
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        with contextlib.suppress(ValueError, LookupError, TypeError):
            entry = json.loads(line)
            yield {name: entry[name] for name in COLUMNS[1:]}
