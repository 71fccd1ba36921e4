"""`detox compare`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from detox_core.base.errors import DetoxError
from detox_core.cli import figures, output
from detox_core.cli.options import AsJson, comma_separated, option, with_study
from detox_core.data.spec import Spec

if TYPE_CHECKING:
    from detox_core.study import Comparison


@with_study()
def compare(
    spec: Spec,
    methods: Annotated[
        str | None, option("M[,M...]", "The methods to try.  [default: all that suit]")
    ] = None,
    criterion: Annotated[str, option("NAME", "The gap to close.")] = "equalized_odds",
    accuracy_loss: Annotated[float, option("SHARE", "The most mean cell accuracy to give up.")] = 0.02,
    allow_groups: Annotated[
        bool, typer.Option("--allow-groups", help="Also recommend methods that need each picture's group.")
    ] = False,
    out: Annotated[
        Path | None, option("DIR", "Save the recommended correction: a folder, or a .zip.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Try many corrections, and recommend one without looking at the test split."""
    from detox_core.evaluation.comparison import Goal
    from detox_core.methods import find_method
    from detox_core.study import Comparison

    # A misspelt option should not wait for the pictures.
    goal = Goal(criterion, accuracy_loss, allow_groups)
    names = None if methods is None else [find_method(name).name for name in comma_separated(methods)]
    if names == []:
        raise DetoxError("--methods names no method. Write it as in --methods p-clarc,leace.")
    if out is not None:
        from detox_core.storage.export.bundle import destination

        destination(out)
    study = output.open_study(spec)
    comparison = Comparison(study, names, goal)
    if not comparison.methods:
        raise DetoxError(f"No method suits this study. {study.obstacle(find_method(study.usual_method))}")
    comparison.run()
    chosen, before = comparison.recommended, comparison.entries[0].change("test").before
    warnings = study.warnings("test", before)
    failures = [f"{entry.name} failed. {entry.error}" for entry in comparison.entries if entry.error]
    output.tell_remarks([*before.notes(), *chosen.notes], [*warnings, *failures])
    if as_json:
        output.show_json(comparison.to_dict() | {"warnings": warnings})
    else:
        output.show(output.subject(study, "test", before), _table(comparison), comparison.verdict())
    if out is not None:
        output.tell(f"Saved {chosen.name} to {comparison.save(out)}.")


def _table(comparison: "Comparison") -> str:
    criterion, chosen, rows = comparison.goal.criterion, comparison.recommended, []
    for entry in comparison.entries:
        remarks = {"recommended": entry is chosen, "needs groups": entry.needs_groups, "failed": entry.error}
        measured = ["", ""]
        if not entry.error:
            audit = entry.change("test").after
            remarks["near-constant"] = audit.near_constant
            measured = [figures.estimate(audit.mean_cell_accuracy), figures.estimate(audit.gap(criterion))]
        remark = ", ".join(word for word, applies in remarks.items() if applies)
        strength, seconds = (f"{entry.strength:g}", f"{entry.seconds:.1f}") if entry.result else ("", "")
        rows.append([entry.name, remark, entry.layer or "", strength, *measured, seconds])
    gap = figures.gap_titles()[criterion]
    header = ("Method", "", "Layer", "Strength", "Mean cell accuracy", gap, "Seconds")
    return output.table(header, rows, text_columns=3)
