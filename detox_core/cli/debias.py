"""`detox debias`"""

from pathlib import Path
from typing import Annotated

from detox_core.cli import output
from detox_core.cli.correction import Correction
from detox_core.cli.options import AsJson, option, with_study
from detox_core.spec import Spec


@with_study()
def debias(
    spec: Spec,
    correction: Correction,
    out: Annotated[Path | None, option("DIR", "Save the corrected model as a folder, .zip or .onnx.")] = None,
    as_json: AsJson = False,
) -> None:
    """Fit a correction, and compare before and after on the test split."""
    from detox_core.models.saved_model.bundle import destination
    from detox_core.present import readable, tables
    from detox_core.storage.export.writing import serving_notes

    if out is not None:
        destination(out, spec.inputs)
    study = output.open_study(spec)
    result = study.debias(**correction)
    notes, warnings = result.trial.notes("test"), study.warnings("test", result.before)
    if result.trial.method.needs_groups:
        notes.append(readable.NEEDS_GROUPS)
    output.tell_remarks([*result.before.notes(), *notes], warnings)
    if out is not None:
        output.tell(f"Saved the corrected model to {(saved := result.save(out))}.")
        output.tell_remarks(serving_notes(saved))
    if as_json:
        output.show_json(result.to_dict() | {"split": "test", "warnings": warnings})
        return
    change, used = result.change(), result.trial.settings
    place = f" at layer {used.layer}" if used.layer else ""
    output.show(
        f"{used.method}{place}, strength {result.strength:g}.\n"
        + output.subject(study, "test", change.before),
        tables.changed_figures_table(change).text(),
        tables.changed_cells_table(change.cell_table()).text(),
        result.summary(),
        *output.at_the_same_mix(change.before, change.after),
    )
