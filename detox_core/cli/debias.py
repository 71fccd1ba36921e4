"""`detox debias`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from detox_core.cli import figures, output
from detox_core.cli.correction import Cav, Criterion, Layer, MethodName, Refit, Strength, WithinClass
from detox_core.cli.options import AsJson, option, with_study
from detox_core.data.spec import Spec

if TYPE_CHECKING:
    from detox_core.metrics import Change


@with_study()
def debias(
    spec: Spec,
    method: MethodName = None,
    layer: Layer = None,
    strength: Strength = 1.0,
    within_class: WithinClass = True,
    cav: Cav = "signal",
    criterion: Criterion = "equalized_odds",
    refit: Refit = False,
    out: Annotated[Path | None, option("DIR", "Save the corrected model as a folder, or a .zip.")] = None,
    as_json: AsJson = False,
) -> None:
    """Fit a correction, and compare before and after on the test split."""
    from detox_core.methods import find_method
    from detox_core.storage.export.bundle import destination

    if method is not None:
        find_method(method)  # A misspelt name should not wait for the pictures.
    if out is not None:
        destination(out)
    study = output.open_study(spec)
    result = study.debias(
        method or study.usual_method,
        layer=layer,
        strength=strength,
        within_class=within_class,
        cav=cav,
        criterion=criterion,
        refit=refit,
    )
    notes, warnings = result.trial.notes("test"), study.warnings("test", result.before)
    if result.trial.method.needs_groups:
        notes.append("This correction must be told each picture's group whenever it predicts.")
    output.tell_remarks([*result.before.notes(), *notes], warnings)
    if out is not None:
        output.tell(f"Saved the corrected model to {result.save(out)}.")
    if as_json:
        output.show_json(result.to_dict() | {"split": "test", "warnings": warnings})
        return
    change, used = result.change(), result.trial.settings
    place = f" at layer {used.layer}" if used.layer else ""
    output.show(
        f"{used.method}{place}, strength {strength:g}.\n{output.subject(study, 'test', change.before)}",
        _headlines(change),
        _cells(change),
        change.summary(criterion),
    )


def _headlines(change: "Change") -> str:
    before, after = figures.accuracies(change.before), figures.accuracies(change.after)
    rows = [
        [title, figures.estimate(before[title]), figures.estimate(after[title]), "", ""] for title in before
    ]
    rows[0][3] = figures.estimate(change.accuracy_change, signed=True)
    rows += [
        [
            title,
            figures.estimate(change.before.gap(key)),
            figures.estimate(change.after.gap(key)),
            figures.estimate(change.gap_change(key), signed=True),
            figures.number(change.after.chance(key).typical),
        ]
        for key, title in figures.gap_titles().items()
    ]
    return output.table(("", "Before", "After", "Paired change", "By chance"), rows)


def _cells(change: "Change") -> str:
    cells = change.cell_table().query("n > 0").sort_values("change", kind="stable")
    rows = [
        (
            cell["group"],
            cell["label"],
            f"{'* ' if cell['small'] else ''}{cell['n']:,}",
            figures.number(cell["before"]),
            figures.number(cell["after"]),
            figures.interval(cell["change"], cell["change_low"], cell["change_high"], signed=True),
        )
        for cell in cells.to_dict("records")
    ]
    header = ("Group, largest fall first", "True class", "n", "Accuracy before", "After", "Paired change")
    text = output.table(header, rows, text_columns=2)
    return f"{text}\n{figures.SMALL_MARK}" if cells["small"].any() else text
