"""`detox ages`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from detox_core.cli import output
from detox_core.cli.device import given_device
from detox_core.cli.options import AsJson, comma_separated, option
from detox_core.errors import DetoxError
from detox_core.spec import DEMO

if TYPE_CHECKING:
    from detox_core.studies.ages import Ages


def ages(
    data: Annotated[str, option("PATH", "A table of generated pictures, or its folder.")] = DEMO,
    prompted: Annotated[str | None, option("COL", "The age asked for.  [default: prompted_age]")] = None,
    groups: Annotated[str, option("COL[,COL...]", "Groups to compare.  [default: gender,region]")] = "",
    generator: Annotated[str | None, option("COL", "Who made each picture.  [default: generator]")] = None,
    made: Annotated[str, option("A[,B...]", "The values of `status` that mark a picture as made.")] = "",
    estimates: Annotated[str, option("COL[,COL...]", "Columns of ages estimated by other tools.")] = "",
    model: Annotated[list[str] | None, option("SPEC", "A backbone or age checkpoint. Repeatable.")] = None,
    arch: Annotated[str | None, option("NAME", "The checkpoints' architecture.")] = None,
    image_size: Annotated[int | None, option("N", "Resize each whole picture to N pixels square.")] = None,
    brackets: Annotated[str, option("A-B[,...]", "The ages of a checkpoint's outputs, or 0..100.")] = "",
    real: Annotated[str | None, option("PATH", "Real photographs, with a column `age`.")] = None,
    by: Annotated[str, option("COL[,COL...]", "Slice by these instead of the groups; `decade` is one.")] = "",
    threshold: Annotated[float, option("YEARS", "An error beyond this is an outlier.")] = 11.0,
    export: Annotated[Path | None, option("DIR|FILE.zip", "Copy the pictures within the tolerance.")] = None,
    tolerance: Annotated[
        float | None, option("YEARS", "The largest error, by any estimator, to export.  [default: 5]")
    ] = None,
    seed: Annotated[int, option("N", "Deals the real photographs into folds.")] = 0,
    report: Annotated[Path | None, option("FILE.html", "Also write a report with charts.")] = None,
    pictures: Annotated[
        bool, typer.Option("--pictures", help="Put portraits and paths in the report.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Measure whether generated portraits show the age they were asked for."""
    from detox_core.present.report import blocks
    from detox_core.studies.ages import AgeSpec, audit_ages, section
    from detox_core.studies.ages.export import destination
    from detox_core.studies.ages.faces import TOLERANCE_YEARS, checked_years

    checked_years(threshold, "outlier threshold")
    if tolerance is not None and not export:
        raise DetoxError("The tolerance chooses what is exported.", "Add {export} DIR, or leave it out.")
    if pictures and not report:
        raise DetoxError("The pictures go into a report.", "Add {report} FILE.html.")
    tolerance = checked_years(TOLERANCE_YEARS if tolerance is None else tolerance, "tolerance")
    if export:
        destination(export)
    if report:
        blocks.destination(report)
    spec = AgeSpec(
        data=data,
        prompted=prompted,
        groups=tuple(comma_separated(groups)),
        generator=generator,
        made=tuple(comma_separated(made)),
        estimates=tuple(comma_separated(estimates)),
        models=tuple(name for text in model or () for name in _models(text)),
        arch=arch,
        image_size=image_size,
        brackets=tuple(comma_separated(brackets)),
        real=real,
        seed=seed,
    )
    found = audit_ages(spec, device=given_device())
    columns = found.settled(comma_separated(by))
    output.tell_remarks(found.notes(), found.warnings(columns))
    if export:
        count = len(found.within(tolerance))
        output.tell(f"Wrote {count:,} rows within {tolerance:g} years to {found.export(export, tolerance)}.")
    if report:
        part = section(found, by=columns, threshold=threshold, pictures=pictures)
        html = blocks.document("Generated portraits", [part], pictures=pictures)
        output.tell(f"Wrote the report to {blocks.write(html, report)}.")
    if as_json:
        output.show_json(found.to_dict(threshold, columns))
    else:
        _show(found, columns, threshold)


def _models(text: str) -> list[str]:
    return [text] if Path(text).expanduser().is_file() else comma_separated(text)


def _show(found: "Ages", by: tuple[str, ...], threshold: float) -> None:
    from detox_core.studies.ages import figures
    from detox_core.studies.sheets import as_text

    overall, slices = (
        figures.errors(rows, threshold) for rows in (found.overall(threshold), found.slices(by, threshold))
    )
    errors, accuracy = figures.narrow(overall)
    shown = {
        "The estimators' own error on pictures of known age": figures.own_errors(
            found.own_errors().query("n > 0")
        ),
        "Against the prompted age": errors,
        "How closely the estimates follow it": accuracy,
        f"By {' × '.join(by)} (*: few pictures)": figures.narrow(slices)[0].join(slices[figures.YEARS_OFF]),
        "Agreement": figures.agreement(found.agreement()),
    }
    output.show(
        "Errors are estimated minus prompted age, in years. Brackets hold 95% intervals.",
        *as_text(shown),
        "\n".join(found.verdicts(by)),
    )
