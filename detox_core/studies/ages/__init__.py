"""Do generated portraits show the age that was asked for? The audit, and what is shown of it."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import pandas as pd

from detox_core.data.sources import open_source
from detox_core.errors import DetoxError, with_code
from detox_core.models.choice import model_kind
from detox_core.present.command_line import command, flags
from detox_core.present.report import blocks
from detox_core.present.report.privacy import row_names
from detox_core.spec import DEMO
from detox_core.studies.ages import demo, figures, words
from detox_core.studies.ages.estimators import NEEDS_REAL, from_column, from_models
from detox_core.studies.ages.faces import (
    DECADE,
    DEFAULT_BACKBONE,
    OUTLIER_YEARS,
    TOLERANCE_YEARS,
    AgeSpec,
    read_portraits,
    read_real,
    statuses,
)
from detox_core.studies.ages.figures import agreement_chart, gallery
from detox_core.studies.ages.findings import Findings, rows_of
from detox_core.studies.sheets import Paper, Report, Sheet

__all__ = ["TOLERANCE_YEARS", "AgeSpec", "Ages", "agreement_chart", "audit_ages", "statuses"]

PAPER = Paper(
    "Do text-to-image models draw the age that they were asked for, for every group?",
    "Novikov and others",
    "Can Text-to-Image Generative Models Accurately Depict Age?",
    "2502.03420",
)
_EXAMPLES, _OUTLIERS_SHOWN = 8, 7


class Ages(Findings):
    verdicts = words.verdicts
    warnings = words.warnings
    notes = words.notes

    def to_dict(self, threshold: float = OUTLIER_YEARS, by: Sequence[str] | None = None) -> dict[str, Any]:
        results = {(row["generator"], row["estimator"]): row for row in _records(self.overall(threshold))}
        for key, columns in (("groups", self.settled(by)), ("decades", (DECADE,))):
            for row in _records(self.slices(columns, threshold)):
                row["group"] = dict(zip(columns, row.pop("values"), strict=True))
                results[row.pop("generator"), row.pop("estimator")].setdefault(key, []).append(row)
        return {
            "results": list(results.values()),
            "outlier_threshold": threshold,
            "drifts": _records(self.drifts()),
            "own_errors": _records(self.own_errors()),
            "calibration": _records(self.calibration(by)),
            "agreement": _records(self.agreement()),
            "left_out": _records(self.left_out()),
            "drawn": self.drawn,
            "verdicts": self.verdicts(by),
            "warnings": self.warnings(by),
        }


def audit_ages(spec: AgeSpec | None = None, *, device: str | None = None) -> Ages:
    """Load the pictures and run every estimator. Long work: run it as a job."""
    spec = spec or AgeSpec()
    models = spec.models or (() if spec.estimates or spec.data == DEMO else (DEFAULT_BACKBONE,))
    has_checkpoint = any(model_kind(name) == "checkpoint" for name in models)
    if spec.image_size and not models:
        raise DetoxError("No model looks at the pictures.", "Give a {model}, or leave {image_size} out.")
    if (spec.arch or spec.brackets) and not has_checkpoint:
        raise DetoxError("", "{arch} and {brackets} describe a checkpoint. Give one, or leave them out.")
    if spec.data == DEMO:
        return Ages(*demo.demo(spec))
    if spec.real is None and any(model_kind(name) != "checkpoint" for name in models):
        raise DetoxError(
            "There are no estimates yet.",
            NEEDS_REAL + " Or give {estimates}, or an age checkpoint as {model}.",
        )
    known = None if spec.real is None else open_source(spec.real)
    audited = read_portraits(open_source(spec.data), replace(spec, models=tuple(dict.fromkeys(models))))
    real = read_real(known, list(audited.attributes), needs_pictures=bool(models)) if known else None
    columns = [from_column(column, audited, real) for column in audited.age_spec.estimates]
    return Ages(audited, real, columns + from_models(audited, real, device))


def _records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")


def show_limits(sheet: Sheet, ages: Ages) -> None:
    """Those of the audit's own groups. Another slicing adds its own beside its figures."""
    sheet.limits(planted := with_code(found := ages.warnings(), "drift-planted"))
    if others := [line for line in found if line not in planted]:
        with sheet.folded(f"Limits of these figures ({len(others)})"):
            sheet.say(*others)


def show_results(sheet: Sheet, ages: Ages, generator: str, threshold: float, *, pictures: bool) -> None:
    sheet.answer(ages.verdicts(generator=generator))
    if (
        pictures
        and ages.pictures
        and len(examples := ages.examples(generator, ages.estimators[0], _EXAMPLES))
    ):
        sheet.html(gallery(ages, examples))
        sheet.note(f"Picked by prompted age and group, not by error. Estimates by {ages.estimators[0]}.")
    overall = ages.overall(threshold)
    for name in sheet.side_by_side(ages.estimators):
        sheet.figures(figures.main_figures(ages, overall, generator, name))
        sheet.chart(
            figures.estimated_against_prompted(ages, generator, name), "Estimated against prompted age"
        )
    sheet.note(figures.SCATTER_KEY)
    with sheet.folded("All figures"):
        for rows in figures.narrow(figures.errors(rows_of(overall, generator), threshold)):
            sheet.table(rows)


def show_groups(sheet: Sheet, ages: Ages, generator: str, threshold: float, by: Sequence[str]) -> None:
    sheet.answer(ages.verdicts(by, generator=generator))
    known, slices = ages.warnings(), rows_of(ages.slices(by, threshold), generator)
    sheet.limits(line for line in ages.warnings(by) if line not in known)
    for name in sheet.side_by_side(ages.estimators):
        sheet.chart(figures.group_errors(slices, generator, name), "The error of each group")
    sheet.note(figures.GROUPS_KEY)
    errors, accuracy = figures.narrow(figures.errors(slices, threshold).drop(columns="Generator"))
    sheet.table(errors)
    with sheet.folded("How closely the estimates follow the prompted age"):
        sheet.table(accuracy)


def show_estimators(sheet: Sheet, ages: Ages, by: Sequence[str] | None = None) -> None:
    own = figures.own_errors(ages.own_errors()).drop(columns="What it is")
    for title, key, rows in (
        ("Each estimator's own error", figures.OWN_KEY, own),
        ("Calibration", figures.CALIBRATION_KEY, figures.calibration(ages.calibration(by))),
        ("Do the estimators agree?", "", figures.agreement(ages.agreement())),
    ):
        if len(rows):
            sheet.heading(title)
            sheet.note(key)
            sheet.table(rows)


def show_method(sheet: Sheet, ages: Ages) -> None:
    if len(left_out := ages.left_out()):
        sheet.heading("Not scored")
        sheet.table(figures.left_out(left_out))
    with sheet.folded("How this was measured"):
        sheet.note(*ages.notes())


def section(
    ages: Ages, *, by: Sequence[str] | None = None, threshold: float = OUTLIER_YEARS, pictures: bool = False
) -> blocks.Section:
    """`by` adds a slicing to decades and the audit's groups. Only drawn portraits need no `pictures`."""
    by, pictures = ages.settled(by), pictures or ages.drawn
    show_limits(sheet := Report(PAPER), ages)
    for generator in ages.generators:
        sheet.heading(generator)
        show_results(sheet, ages, generator, threshold, pictures=pictures)
        for name in ages.estimators if pictures and ages.pictures else ():
            if len(worst := ages.outliers(generator, name, threshold).head(_OUTLIERS_SHOWN)):
                sheet.note(f"The furthest of those beyond {threshold:g} years, by {name}:")
                sheet.html(gallery(ages, worst))
        sheet.heading(f"By {' × '.join(by)}")
        show_groups(sheet, ages, generator, threshold, by)
    for cut in dict.fromkeys([(DECADE,), *ages.cuts(ages.spec.groups)]):
        if cut != by:
            sheet.heading(f"By {' × '.join(cut)}")
            for rows in figures.narrow(figures.errors(ages.cut(cut, ages.spec.groups, threshold), threshold)):
                sheet.table(rows)
    show_estimators(sheet, ages, by)
    show_method(sheet, ages)
    sheet.html(blocks.code(command("ages", *_flags(ages, by, threshold))))
    names = row_names(ages.audited) | (row_names(ages.real) if ages.real else set())
    return sheet.section("Age in generated portraits", names)


def _flags(ages: Ages, by: tuple[str, ...], threshold: float) -> list[str]:
    options = {"groups": ages.spec.groups, "seed": ages.spec.seed} if ages.drawn else asdict(ages.spec)
    options["model"] = options.pop("models", None)
    options["by"] = None if by == ages.spec.groups else by
    options["threshold"] = None if threshold == OUTLIER_YEARS else threshold
    return flags(options)
