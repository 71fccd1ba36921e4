"""`detox predict`"""

import os
import re
from pathlib import Path
from typing import Annotated

import typer

from detox_core.base.errors import DetoxError
from detox_core.cli import output
from detox_core.cli.device import given_device
from detox_core.cli.options import option
from detox_core.data.spec import DEMO

# To the byte, line ending included: a column that the user has added makes the file theirs.
_OWN_HEADING = re.compile(
    rb'(\xef\xbb\xbf)?file,score,prediction(,probability_[^,\r]*|,"probability_([^"]|"")*")*\r\n'
)


def _holds_predictions(path: Path) -> bool:
    """Or nothing at all."""
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        start = file.read(2**20)
    return not start or bool(_OWN_HEADING.match(start))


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
    from detox_core.storage.spreadsheet import write_csv

    out = out.expanduser()
    if out.is_dir():
        raise DetoxError(f"{out} is a folder.", "Name a file in {out}, such as predictions.csv.")
    if out.exists():
        source = None if data == DEMO else find_source(locate(data))
        inputs = [
            saved.expanduser(),
            Path(model or saved).expanduser(),
            *(source.found.stamps if source else ()),
        ]
        if any(path.exists() and out.samefile(path) for path in inputs):
            raise DetoxError(
                f"{out} is an input of this command, and would be lost.", "Name another file in {out}."
            )
        if not _holds_predictions(out):
            raise DetoxError(
                f"{out} exists and is not a table that `detox predict` wrote, so it was left alone.",
                "Name a new file in {out}.",
            )
    if not (folder := next(filter(Path.exists, out.absolute().parents))).is_dir() or not os.access(
        folder, os.W_OK
    ):
        raise DetoxError(
            f"Cannot write {out}: {folder} is not a writable folder.", "Name another place in {out}."
        )
    predictions = load(saved, model or arch, device=given_device()).predict(data)
    write_csv(predictions.table, out)
    output.tell(predictions.intake.summary())
    for row in predictions.intake.excluded.to_dict("records"):
        output.tell(f"No prediction for row {row['row']}, '{row['name']}': {row['reason']}.")
    output.tell_remarks(predictions.notes())
    output.show(f"Wrote {len(predictions.table):,} predictions to {out}.")
