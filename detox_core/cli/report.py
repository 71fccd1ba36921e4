"""`detox report`"""

from pathlib import Path
from typing import Annotated

import typer

from detox_core.cli import output
from detox_core.cli.correction import Correction
from detox_core.cli.options import comma_separated, option, with_study
from detox_core.spec import Spec


@with_study()
def report(
    spec: Spec,
    context: typer.Context,
    out: Annotated[Path, option("FILE.html", "Where to write the report.")],
    correction: Correction,
    by: Annotated[str | None, option("COL[,COL...]", "Also slice the results by these columns.")] = None,
    use: Annotated[str, option("TEXT", "What the model is meant for, to stand on the first page.")] = "",
    no_correction: Annotated[bool, typer.Option("--no-correction", help="Report the audit alone.")] = False,
    pictures: Annotated[
        bool | None,
        typer.Option(
            "--pictures/--no-pictures",
            help="Include people's pictures, their file names and full paths.  [default: drawings only]",
        ),
    ] = None,
    probes: Annotated[bool, typer.Option("--probes", help="Add where the groups are encoded.")] = False,
) -> None:
    """Write one self-contained HTML file on the audit and a correction."""
    from detox_core.errors import DetoxError
    from detox_core.present.report import blocks, study_report
    from detox_core.present.report.first_page import no_help

    typed = (name for name in ("method", "layer", "strength") if context.params.get(name) is not None)
    if no_correction and (idle := next(typed, None)):
        raise DetoxError(
            "The report is to have no correction.", f"Leave out {{{idle}}} or {{no_correction}}."
        )
    blocks.destination(out)
    study = output.open_study(spec)
    if probes:
        study.require_model()
    result, extra = None, []
    try:
        if not no_correction:
            result = study.debias(**correction)
    except DetoxError as error:
        # A study that cannot be corrected still gets its audit, unless a correction was asked for.
        if correction.keys() & {"method", "layer", "strength"}:
            raise
        output.tell_remarks(warnings=[str(error)])
        extra.append(blocks.Section("No correction", [str(error)]))
    if result and (failure := no_help(result, result.settings()["criterion"])):
        output.tell_remarks(warnings=[failure])
    criterion = result.chosen[0].criterion if result else correction.get("criterion", "equalized_odds")
    if probes:
        from detox_core.studies.topomaps import sections

        extra = sections(study, result) + extra
    html = study_report.report(
        study,
        result,
        by=comma_separated(by or ""),
        criterion=criterion,
        use=use,
        pictures=pictures,
        probes=probes,
        extra=extra,
        by_run=study.by_run(),
    )
    output.tell(f"Wrote the report to {blocks.write(html, out)}.")
