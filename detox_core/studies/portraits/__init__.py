"""Draw every prompt that a folder still lacks. `studies.ages` judges what was drawn."""

import os
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from detox_core.base import jobs
from detox_core.errors import DetoxError
from detox_core.studies.portraits.folder import (
    FAILED,
    FILTERED,
    OK,
    TABLE,
    Drawing,
    Folder,
    Row,
    read_folder,
    writing,
)
from detox_core.studies.portraits.grid import PRESETS, Grid, parse_ages
from detox_core.studies.portraits.pipeline import Pipeline, briefly, check_installed

__all__ = ["PRESETS", "Drawing", "Grid", "Outcome", "generate", "parse_ages", "read_folder"]

MOST_FAILURES_IN_A_ROW = 5
_TABLE_EVERY_SECONDS = 30


@dataclass(frozen=True)
class Outcome:
    """Counts of the grid's prompts. `earlier` of the `pictures` were in the folder already."""

    table: Path
    pictures: int
    earlier: int
    filtered: int
    failed: int

    def summary(self) -> str:
        text = f"{self.pictures:,} pictures are ready ({self.earlier:,} from earlier runs)."
        if self.filtered or self.failed:
            text += f" Recorded but not scored: {self.filtered:,} filtered and {self.failed:,} failed."
        return text


def generate(
    generator: str,
    grid: Grid,
    out: str | os.PathLike[str],
    drawing: Drawing | None = None,
    *,
    device: str | None = None,
) -> Outcome:
    """`generator` is a hub name or a pipeline's folder. A second call resumes, and retries what failed."""
    if not generator.strip():
        raise DetoxError("No generator was given. Give a name on the Hugging Face hub, or a folder.")
    if (place := Path(generator).expanduser()).exists():
        generator = str(place.resolve())
    drawing = drawing or Drawing()
    rows = [row | {"generator": generator} for row in grid.prompts().to_dict("records")]
    check_installed()
    with writing(Path(out).expanduser().absolute()) as folder:
        folder.check(generator, drawing)
        for row in rows:
            folder.adopt(row)
        before = [folder.status(row) for row in rows]
        if wanted := [row for row, status in zip(rows, before, strict=True) if status in (None, FAILED)]:
            pipeline = Pipeline(generator, drawing, device)
            folder.register(generator, drawing)
            _draw_all(pipeline, wanted, len(rows), folder)
        after = Counter(map(folder.status, rows))
    return Outcome(folder.path / TABLE, after[OK], before.count(OK), after[FILTERED], after[FAILED])


def _draw_all(pipeline: Pipeline, wanted: list[Row], total: int, folder: Folder) -> None:
    started = written = time.monotonic()
    failures = 0
    for tried, row in enumerate(wanted):
        step = f"Drawing {total:,} portraits"
        if tried:
            step += f", {time_left((time.monotonic() - started) / tried * (len(wanted) - tried))} left"
        try:
            with jobs.part(step, total - len(wanted) + tried, total):
                picture = pipeline.draw(row["prompt"], row["seed"])
        except Exception as error:  # One bad prompt must not end a run of days.
            folder.record(row, FAILED, briefly(error))
            failures += 1
            if failures == MOST_FAILURES_IN_A_ROW:
                raise DetoxError(
                    f"{failures} pictures in a row failed ({briefly(error)}). Check the size and the free "
                    "memory, then start again: finished pictures are kept."
                ) from error
            continue
        failures = 0
        if picture is None:
            folder.record(row, FILTERED, "Withheld by the generator's safety filter")
        else:
            folder.keep(row, picture)
        if not tried or time.monotonic() - written > _TABLE_EVERY_SECONDS:
            folder.write_table()
            written = time.monotonic()


def time_left(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 1.5 * length:
            return f"about {round(seconds / length)} {unit}"
    return "about a minute" if seconds >= 45 else "under a minute"
