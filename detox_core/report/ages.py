"""The report's section on the age of generated portraits."""

from dataclasses import asdict

from detox_core.charts import ages as charts
from detox_core.markup.ages import gallery
from detox_core.report import age_tables as tables
from detox_core.report import blocks
from detox_core.report.command import command, flags
from detox_core.studies.ages import OUTLIER_YEARS, Ages

TITLE = "Age in generated portraits"
_OUTLIERS_SHOWN = 7


def section(ages: Ages, *, threshold: float = OUTLIER_YEARS, pictures: bool = True) -> blocks.Section:
    """Without `pictures`, no portrait is shown."""
    pairs = [(generator, estimator) for generator in ages.generators for estimator in ages.estimators]
    parts: list[str] = [
        blocks.cautions(ages.warnings()),
        blocks.bullets(ages.verdicts()),
        blocks.table(tables.figures(ages.overall(threshold), threshold)),
        tables.SCATTER_KEY,
    ]
    for generator, estimator in pairs:
        title = f"{generator}, judged by {estimator}"
        drawn = charts.estimated_against_prompted(ages, generator, estimator)
        parts += [blocks.subheading(title), blocks.chart(drawn, f"Estimated against prompted age: {title}")]
        worst = ages.outliers(generator, estimator, threshold).head(_OUTLIERS_SHOWN)
        if pictures and ages.pictures and len(worst):
            parts += [f"The furthest of those beyond {threshold:g} years:", gallery(ages, worst)]
    parts += [blocks.subheading("Error by group"), tables.GROUPS_KEY]
    cuts = [(column,) for column in dict.fromkeys([ages.columns[0], *ages.spec.groups])]
    for by in dict.fromkeys([*cuts, ages.spec.groups or cuts[0]]):
        rows = tables.figures(ages.slices(by, threshold), threshold)
        parts += [blocks.subheading(f"By {' × '.join(by)}"), blocks.table(rows)]
    parts += [blocks.subheading("Each estimator's own error"), tables.OWN_KEY]
    parts.append(blocks.table(tables.own_errors(ages.own_errors())))
    for title, key, rows in (
        ("Agreement between estimators", [], tables.agreement(ages.agreement())),
        ("Calibration", [tables.CALIBRATION_KEY], tables.calibration(ages.calibration())),
        ("Not scored", [], tables.left_out(ages.left_out())),
    ):
        if len(rows):
            parts += [blocks.subheading(title), *key, blocks.table(rows)]
    parts += [blocks.subheading("How this was measured"), blocks.bullets(ages.notes())]
    return blocks.Section(TITLE, [*parts, blocks.code(command("ages", *_flags(ages, threshold)))])


def _flags(ages: Ages, threshold: float) -> list[str]:
    options = {} if ages.drawn else asdict(ages.spec)
    models = [word for model in options.pop("models", ()) for word in ("--model", model)]
    options["threshold"] = None if threshold == OUTLIER_YEARS else threshold
    return [*flags(options), *models]
