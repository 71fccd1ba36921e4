"""The report's section on the age of generated portraits."""

from collections.abc import Sequence
from dataclasses import asdict

import pandas as pd
from markupsafe import Markup

from detox_core.errors import DetoxError
from detox_core.explain.saliency.overlay import data_uri, thumbnail
from detox_core.present.command_line import command, flags
from detox_core.present.markup.pictures import Tile
from detox_core.present.markup.templates import render
from detox_core.present.report import blocks
from detox_core.studies import papers
from detox_core.studies.ages import OUTLIER_YEARS, Ages, charts, tables

TITLE = "Age in generated portraits"
_OUTLIERS_SHOWN = 7


def section(
    ages: Ages, *, by: Sequence[str] | None = None, threshold: float = OUTLIER_YEARS, pictures: bool = True
) -> blocks.Section:
    """`by` adds a slicing to decades and the audit's groups. Without `pictures`, no portrait is shown."""
    by = ages.settled(by)
    pairs = [(generator, estimator) for generator in ages.generators for estimator in ages.estimators]
    parts: list[str] = [
        str(papers.PORTRAITS),
        blocks.bullets([*ages.verdicts(), *ages.verdicts(by)]),
        blocks.cautions([*ages.warnings(), *ages.warnings(by)]),
        *map(blocks.table, tables.narrow(tables.figures(ages.overall(threshold), threshold))),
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
    for cut in dict.fromkeys([by, *cuts, ages.spec.groups]):
        slices = ages.slices(cut, threshold)
        parts.append(blocks.subheading(f"By {' × '.join(cut)}"))
        for generator, estimator in pairs if cut == by else ():
            title = f"{generator}, judged by {estimator}"
            parts += [title, blocks.chart(charts.group_errors(slices, generator, estimator), title)]
        parts += map(blocks.table, tables.narrow(tables.figures(slices, threshold)))
    parts += [blocks.subheading("Each estimator's own error"), tables.OWN_KEY]
    parts.append(blocks.table(tables.own_errors(ages.own_errors())))
    for title, key, rows in (
        ("Agreement between estimators", [], tables.agreement(ages.agreement())),
        ("Calibration", [tables.CALIBRATION_KEY], tables.calibration(ages.calibration(by))),
        ("Not scored", [], tables.left_out(ages.left_out())),
    ):
        if len(rows):
            parts += [blocks.subheading(title), *key, blocks.table(rows)]
    parts += [blocks.subheading("How this was measured"), blocks.bullets(ages.notes())]
    return blocks.Section(TITLE, [*parts, blocks.code(command("ages", *_flags(ages, by, threshold)))])


def _flags(ages: Ages, by: tuple[str, ...], threshold: float) -> list[str]:
    options = {"groups": ages.spec.groups, "seed": ages.spec.seed} if ages.drawn else asdict(ages.spec)
    options["model"] = options.pop("models", None)
    options["by"] = None if by == ages.spec.groups else by
    options["threshold"] = None if threshold == OUTLIER_YEARS else threshold
    return flags(options)


def gallery(ages: Ages, points: pd.DataFrame) -> Markup:
    """A row without a picture shows its name instead."""
    tiles = []
    for point in points.to_dict("records"):
        try:
            source = data_uri(thumbnail(ages.pictures.open(point["row"]))) if ages.pictures else ""
        except DetoxError:
            source = ""
        lines = (
            str(point["group"]),
            f"asked for {point['prompted']:g}",
            f"estimated {point['estimate']:.0f}",
        )
        tiles.append(Tile(source, str(point["name"]), lines))
    return render("strip", tiles=tiles, drawn=ages.drawn)
