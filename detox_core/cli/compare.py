"""`detox compare`"""

from pathlib import Path
from typing import Annotated

import typer

from detox_core.cli import output
from detox_core.cli.options import AsJson, comma_separated, option, with_study
from detox_core.errors import DetoxError
from detox_core.spec import Spec


@with_study()
def compare(
    spec: Spec,
    methods: Annotated[
        str | None, option("M[,M...]", "The methods to try.  [default: all that suit]")
    ] = None,
    criterion: Annotated[str, option("NAME", "The gap to close.")] = "equalized_odds",
    aim: Annotated[str, option("NAME", "gap closes it; worst-group raises the worst-served group.")] = "gap",
    floor: Annotated[
        float, option("SHARE", "In place of an aim: find this share of positives in every group.")
    ] = 0.0,
    accuracy_loss: Annotated[float, option("SHARE", "The most group-balanced accuracy to give up.")] = 0.02,
    allow_groups: Annotated[
        bool, typer.Option("--allow-groups", help="Also recommend methods that need each picture's group.")
    ] = False,
    head_only: Annotated[
        bool, typer.Option("--head-only", help="Try no earlier layer, which would run the model again.")
    ] = False,
    out: Annotated[
        Path | None, option("DIR", "Save the recommended correction: a folder, or a .zip.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Try many corrections, and recommend one without looking at the test split."""
    from detox_core.comparison.goal import Goal
    from detox_core.comparison.search import Comparison
    from detox_core.methods import find_method
    from detox_core.present.tables import comparison_table

    # A misspelt option should not wait for the pictures.
    goal = Goal(criterion, accuracy_loss, allow_groups, aim, floor)
    names = None if methods is None else [find_method(name).name for name in comma_separated(methods)]
    if names == []:
        raise DetoxError("--methods names no method. Write it as in --methods p-clarc,leace.")
    if out is not None:
        from detox_core.models.saved_model.bundle import destination

        destination(out, spec.inputs)
    study = output.open_study(spec)
    comparison = Comparison(study, names, goal)
    if not comparison.methods:
        raise DetoxError(f"No method suits this study. {study.obstacle(find_method(study.usual_method))}")
    comparison.run(deeper=False)
    if comparison.prospect and not head_only:
        first = comparison.recommended.name
        ready = f", and is saved to {comparison.save(out)}" if out else ""
        output.tell(f"At the head, {first} does best{ready}. {comparison.prospect}")
        comparison.go_deeper()
    elif comparison.prospect:
        output.tell(f"{comparison.prospect} To try it, leave out --head-only.")
    chosen, before = comparison.recommended, comparison.entries[0].change("test").before
    warnings = study.warnings("test", before)
    failures = [f"{entry.name} failed. {entry.error}" for entry in comparison.entries if entry.error]
    output.tell_remarks([*before.notes(), *chosen.notes], [*warnings, *failures])
    if as_json:
        output.show_json(comparison.to_dict() | {"warnings": warnings})
    else:
        table = comparison_table(comparison, comparison.entries, "test").text()
        output.show(output.subject(study, "test", before), table, comparison.verdict("test"))
    if out is not None:
        from detox_core.storage.export.writing import serving_notes

        output.tell(f"Saved {chosen.name} to {(saved := comparison.save(out))}.")
        output.tell_remarks(serving_notes(saved))
