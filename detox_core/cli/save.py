"""`detox save`"""

from pathlib import Path
from typing import Annotated

import typer

from detox_core.cli import output
from detox_core.cli.correction import Correction
from detox_core.cli.options import option, with_study
from detox_core.errors import DetoxError
from detox_core.spec import Spec


@with_study()
def save(
    spec: Spec,
    out: Annotated[Path, option("FILE.json", "Where to write the study.")],
    correction: Correction,
    context: typer.Context,
) -> None:
    """Save the whole set-up to a file that --study opens."""
    from detox_core import saved
    from detox_core.methods import Settings

    saved.destination(out, spec, context.params["study"])
    if correction and "method" not in correction:
        raise DetoxError("A correction's options were given without its method.", "Name it with {method}.")
    strength = correction.pop("strength", 1.0)
    chosen = (Settings(**correction), strength) if correction else None
    study = output.open_study(spec)
    output.tell_remarks(warnings=study.changes_since_saved)
    if chosen:
        study.settled(chosen[0])
    output.show(f"Saved the study to {saved.write(study, out, chosen)}.")
