"""`detox check`"""

from pathlib import Path
from typing import Annotated

import typer

from detox_core.cli import output
from detox_core.cli.options import AsJson, Split, comma_separated, option, with_study
from detox_core.spec import Spec


@with_study()
def check(
    spec: Spec,
    max_gap: Annotated[float | None, option("G", "The widest gap allowed, as in 0.1.")] = None,
    min_worst: Annotated[
        float | None, option("A", "The share of each class that every group must get right.")
    ] = None,
    baseline: Annotated[
        list[Path] | None, option("FILE.json", "Answers from which no group may fall.")
    ] = None,
    max_drop: Annotated[
        float | None, option("D", "How far a group may fall from the baseline.  [default: no sure fall]")
    ] = None,
    criterion: Annotated[str, option("NAME", "The gap that --max-gap limits.")] = "equalized_odds",
    set_aside: Annotated[
        str,
        option("KIND[,KIND...]", "Rows that need no judging: unknown-group, no-answer, no-label, no-split."),
    ] = "",
    save_baseline: Annotated[
        Path | None, option("FILE.json", "Store this model's answers, provided that it passes any limits.")
    ] = None,
    markdown: Annotated[Path | None, option("FILE.md", "Write a summary for a pull request.")] = None,
    split: Split = None,
    as_json: AsJson = False,
) -> None:
    """Gate a release. Exit status: 0 passed, 3 failed, 4 undecided."""
    from detox_core.base.outputs import Output
    from detox_core.errors import DetoxError
    from detox_core.gate import baseline_file as baselines
    from detox_core.gate.check import judged
    from detox_core.gate.rules import Gate

    if len(set(baseline or ())) > 1:
        raise DetoxError("There are several baselines.", "Run one check for each {baseline}.")
    gate, limits = None, (max_gap, min_worst, baseline or None, max_drop)
    if not save_baseline or set_aside or criterion != "equalized_odds" or limits != (None,) * 4:
        gate = Gate(
            max_gap=max_gap,
            min_worst=min_worst,
            baseline=baselines.read(baseline[0]) if baseline else None,
            max_drop=max_drop,
            criterion=criterion,
            set_aside=comma_separated(set_aside),
        )
    store = baselines.destination(save_baseline) if save_baseline else None
    summary = markdown and Output(markdown, "a check's summary")
    if store and summary and store.path == summary.path:
        raise DetoxError("The summary would replace the baseline.", "Give {markdown} a file of its own.")
    found = judged(output.open_study(spec), split, gate, store)
    output.tell_remarks(found.candidate.audit.notes(), found.warnings)
    if store and found:
        output.tell(f"Wrote the baseline to {store.path}.")
    elif store:
        output.tell("The baseline was not written, since the model did not pass.")
    if summary:
        summary.write(found.markdown())
    if as_json:
        output.show_json(found.to_dict())
    else:
        told = [*found.lines(), f"{found.verdict}."] if len(found.rulings) > 1 else [found.summary()]
        output.show(found.subject(), *told, *output.at_the_same_mix(found.candidate.audit))
    raise typer.Exit(found.exit_code)
