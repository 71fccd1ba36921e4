"""`detox ages`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from detox_core.cli import output
from detox_core.cli.device import given_device
from detox_core.cli.options import AsJson, comma_separated, option
from detox_core.data.spec import DEMO

if TYPE_CHECKING:
    import pandas as pd

    from detox_core.studies.ages import Ages

_HEADINGS = {"mae": "MAE", "rmse": "RMSE", "pearson": "Pearson's r", "baseline_mae": "MAE of the median"}
_FLAG_OF = {"mean_error": "off", "calibrated_error": "calibrated_off"}


def ages(
    data: Annotated[str, option("PATH", "A table of generated pictures, or its folder.")] = DEMO,
    prompted: Annotated[str | None, option("COL", "The age asked for.  [default: prompted_age]")] = None,
    groups: Annotated[str, option("COL[,COL...]", "Groups to compare.  [default: gender,region]")] = "",
    generator: Annotated[str | None, option("COL", "Who made each picture.  [default: generator]")] = None,
    estimates: Annotated[str, option("COL[,COL...]", "Columns of ages estimated by other tools.")] = "",
    model: Annotated[list[str] | None, option("SPEC", "A backbone or age checkpoint. Repeatable.")] = None,
    arch: Annotated[str | None, option("NAME", "The checkpoints' architecture.")] = None,
    image_size: Annotated[int | None, option("N", "Resize each whole picture to N pixels square.")] = None,
    brackets: Annotated[str, option("A-B[,...]", "The ages of a checkpoint's outputs, or 0..100.")] = "",
    real: Annotated[str | None, option("PATH", "Real photographs, with a column `age`.")] = None,
    by: Annotated[str, option("COL[,COL...]", "Slice by these instead of the groups; `decade` is one.")] = "",
    threshold: Annotated[float, option("YEARS", "An error beyond this is an outlier.")] = 11.0,
    export: Annotated[Path | None, option("DIR|FILE.zip", "Copy the pictures within the tolerance.")] = None,
    tolerance: Annotated[float, option("YEARS", "The largest error, by any estimator, to export.")] = 5.0,
    seed: Annotated[int, option("N", "Deals the real photographs into folds.")] = 0,
    report: Annotated[Path | None, option("FILE.html", "Also write a report with charts.")] = None,
    as_json: AsJson = False,
) -> None:
    """Measure whether generated portraits show the age they were asked for."""
    from detox_core.studies.ages import AgeSpec, audit_ages
    from detox_core.studies.ages.export import destination
    from detox_core.studies.ages.settings import checked_years

    checked_years(threshold, "outlier threshold")
    checked_years(tolerance, "tolerance")
    if export:
        destination(export)
    if report:
        from detox_core.present.report import blocks
        from detox_core.studies.ages import report as reported

        blocks.destination(report)
    spec = AgeSpec(
        data=data,
        prompted=prompted,
        groups=tuple(comma_separated(groups)),
        generator=generator,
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
        html = blocks.document(
            "Generated portraits", [reported.section(found, by=columns, threshold=threshold)]
        )
        output.tell(f"Wrote the report to {blocks.write(html, report)}.")
    if as_json:
        output.show_json(found.to_dict(threshold, columns))
    else:
        _show(found, columns, threshold)


def _models(text: str) -> list[str]:
    return [text] if Path(text).expanduser().is_file() else comma_separated(text)


def _show(found: "Ages", by: tuple[str, ...], threshold: float) -> None:
    pair, errors = ["generator", "estimator"], list(_FLAG_OF)
    own, agreement = found.own_errors(), found.agreement()
    overall = ["n", "mae", "rmse", "pearson", "slope", "intercept", "outliers"]
    tables = {
        "The estimators' own error on pictures of known age": (
            own[own["n"] > 0],
            ["estimator"],
            ["n", "mae", "baseline_mae", "slope"],
        ),
        f"Against the prompted age (outliers: beyond {threshold:g} years)": (
            found.overall(threshold),
            pair,
            overall,
        ),
        f"By {' × '.join(by)} (*: not zero, after Holm's correction)": (
            found.slices(by, threshold),
            [*pair, "group"],
            ["n", "mae", *errors],
        ),
        "Agreement": (
            agreement,
            ["generator", "first", "second"],
            ["n", "mean_difference", "mae", "pearson"],
        ),
    }
    output.show(
        "Errors are estimated minus prompted age, in years. Brackets hold 95% intervals.",
        *(f"{title}\n{_table(*parts)}" for title, parts in tables.items() if len(parts[0])),
        "\n".join(found.verdicts(by)),
    )


def _table(table: "pd.DataFrame", names: list[str], figures: list[str]) -> str:
    header = [_HEADINGS.get(name, name.replace("_", " ").capitalize()) for name in (*names, *figures)]
    rows = [
        [*(row[name] for name in names), *(_figure(row, name) for name in figures)]
        for row in table.astype(object).where(table.notna(), None).to_dict("records")
    ]
    return output.table(header, rows, text_columns=len(names))


def _figure(row: dict[Any, Any], name: str) -> str:
    if row[name] is None:
        return "n/a"
    if name in ("n", "outliers"):
        return f"{row[name]:,}" + (" (small)" if name == "n" and row.get("small") else "")
    form = ".2f" if name in ("pearson", "slope") else "+.1f" if name in _FLAG_OF else ".1f"
    text = f"{row[name]:{form}}"
    if row.get(f"{name}_low") is not None:
        text += f" [{row[f'{name}_low']:{form}}, {row[f'{name}_high']:{form}}]"
    return text + ("" if name not in _FLAG_OF else "*" if row[_FLAG_OF[name]] else " ")
