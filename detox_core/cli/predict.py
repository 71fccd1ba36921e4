"""`detox predict`"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from detox_core.base.outputs import Output
from detox_core.cli import output
from detox_core.cli.device import given_device
from detox_core.cli.options import option
from detox_core.spec import DEMO


def predict(
    saved: Annotated[Path, typer.Argument(metavar="DIR", help="The folder or zip of a saved model.")],
    data: Annotated[str, option("PATH", "A table that names pictures, or a folder of them.")],
    out: Annotated[Path, option("FILE.csv", "Where to write file, score and prediction.")],
    model: Annotated[str | None, option("FILE", "The program that a saved rule was fitted for.")] = None,
    arch: Annotated[str | None, option("FILE.py:NAME", "Your own class, if the model is one.")] = None,
) -> None:
    """Predict with a saved model."""
    from detox_core.data.sources import find_source, locate
    from detox_core.storage.export.reading import load
    from detox_core.storage.spreadsheet import csv_bytes

    def inputs() -> Iterator[str | Path]:
        yield from (saved, model or saved, data)
        if data != DEMO and (source := find_source(locate(data))):
            yield from source.found.stamps

    table = Output(out, "a table of predictions", inputs())
    predictions = load(saved, model or arch, device=given_device()).predict(data)
    table.write(csv_bytes(predictions.table))
    output.tell(predictions.intake.summary())
    for row in predictions.intake.excluded.to_dict("records"):
        output.tell(f"No prediction for row {row['row']}, '{row['name']}': {row['reason']}.")
    output.tell_remarks(predictions.notes())
    output.show(f"Wrote {len(predictions.table):,} predictions to {out}.")
