"""`detox predict`"""

from pathlib import Path
from typing import Annotated

import typer

from detox_core.base.outputs import Output
from detox_core.cli import output
from detox_core.cli.device import given_device
from detox_core.cli.options import option, with_study
from detox_core.errors import DetoxError
from detox_core.spec import Spec


@with_study("data", "join", "join_on", "encoding", "sheet", "image_column", "images_folder", "white")
def predict(
    spec: Spec,
    context: typer.Context,
    saved: Annotated[Path, typer.Argument(metavar="DIR", help="The folder or zip of a saved model.")],
    out: Annotated[Path, option("FILE.csv", "Where to write file, score and prediction.")],
    model: Annotated[str | None, option("FILE", "The program that a saved rule was fitted for.")] = None,
    arch: Annotated[str | None, option("FILE.py:NAME", "Your own class, if the model is one.")] = None,
) -> None:
    """Predict with a saved model."""
    from detox_core.data.sources import open_pictures
    from detox_core.models.saved_model.reading import load
    from detox_core.storage.spreadsheet import csv_bytes

    if not context.params["data"]:
        raise DetoxError("There is nothing to predict.", "Give {data} a table, or a folder of pictures.")
    source = open_pictures(spec)
    table = Output(out, "a table of predictions", [saved, model or saved, *spec.inputs, *source.found.stamps])
    predictions = load(saved, model or arch, device=given_device()).predict(spec)
    table.write(csv_bytes(predictions.table))
    output.tell(predictions.intake.summary())
    for row in predictions.intake.excluded.to_dict("records"):
        output.tell(f"No prediction for row {row['row']}, '{row['name']}': {row['reason']}.")
    output.tell_remarks(predictions.notes())
    output.show(f"Wrote {len(predictions.table):,} predictions to {out}.")
