"""`detox discover`"""

from pathlib import Path
from typing import Annotated

from detox_core.base.outputs import Output
from detox_core.cli import output
from detox_core.cli.options import AsJson, comma_separated, option, with_study
from detox_core.errors import DetoxError
from detox_core.spec import Spec

_MISTAKES_SHOWN = 5


@with_study()
def discover(
    spec: Spec,
    words: Annotated[
        str | None, option("A,B[,...]", "Phrases to try too, or 'built-in'. Needs an image-text model.")
    ] = None,
    words_model: Annotated[str | None, option("SPEC", "CLIP or SigLIP: a hub name or a folder.")] = None,
    out: Annotated[
        Path | None, option("FILE.csv", "Write each row's file, and yes or no for each slice.")
    ] = None,
    save: Annotated[
        str | None, option("FILE.json", "Save a study whose groups are the strongest confirmed slice.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Find groups that nobody labelled, on which a model fails."""
    from detox_core import saved
    from detox_core.explain.discovery import PHRASES
    from detox_core.present import discovery as told
    from detox_core.present.command_line import command
    from detox_core.present.table import Table
    from detox_core.storage.spreadsheet import csv_bytes

    table = out and Output(out, "a table of slices", spec.inputs)
    if save and saved.destination(save, spec).path == (table and table.path):
        raise DetoxError("A table and a study cannot share a file.", "Give {out} and {save} a name each.")
    study = output.open_study(spec)
    typed = comma_separated(words or "")
    phrases = [phrase for text in typed for phrase in (PHRASES if text == "built-in" else [text])]
    found = study.discover(phrases, words_model=words_model)
    output.tell_remarks(found.notes, found.warnings)
    if table:
        output.tell(f"Wrote {table.write(csv_bytes(found.table()))}.")
    if save and found.confirmed:
        path = saved.write(found.confirmed[0].as_groups(), save)
        correct = command("compare", "--study", str(path), "--aim", "worst-group", "--out", "corrected")
        output.tell(f"Saved {path}. To correct the model for “{found.confirmed[0].name}”, run: {correct}")
    elif save:
        output.tell(f"Nothing was confirmed, so {save} was not written.")
    if as_json:
        output.show_json(found.to_dict() | {"summary": told.verdict(found)})
        return
    parts = [f"{told.method(found)} Brackets hold 95% intervals."]
    parts += [told.slices_table(found.slices).text()] if found.slices else []
    parts += [f"{one.name}: {told.about(one)} {told.goes_with(one)}" for one in found.confirmed]
    if len(mistakes := found.mistakes_table().head(_MISTAKES_SHOWN)):
        parts.append(f"The mistakes of which the model is surest:\n{Table.of(mistakes).text()}")
    output.show(*parts, told.verdict(found))
