"""`detox portraits`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from detox_core.base.outputs import Output
from detox_core.cli import output
from detox_core.cli.device import given_device
from detox_core.cli.options import option
from detox_core.errors import DetoxError


def portraits(
    out: Annotated[Path, option("DIR", "The folder to fill. Give it again to resume.")],
    generator: Annotated[
        str | None,
        option("ID", "A diffusers pipeline: a hub name or a folder. Without it, only prompts.csv."),
    ] = None,
    preset: Annotated[str, option("NAME", "quick, or full for the paper's scale.")] = "quick",
    template: Annotated[
        str | None, option("TEXT", "The prompt, with {age}, {gender}, and {nationality} or {country}.")
    ] = None,
    ages: Annotated[str | None, option("N[,N...]", "Ages and ranges, as in 10,18,20-70:5.")] = None,
    countries: Annotated[
        str | None, option("A[,B...]", "Names of countries, or Name=Nationality=Region.")
    ] = None,
    genders: Annotated[str | None, option("A[,B...]", "The words for {gender}.")] = None,
    sample: Annotated[int | None, option("N", "Keep a balanced sample of N prompts at most; 0: all.")] = None,
    seed: Annotated[int, option("N", "Decides the sample and each picture's seed.")] = 0,
    steps: Annotated[int | None, option("N", "Denoising steps. By default the pipeline's own.")] = None,
    size: Annotated[int | None, option("N", "The side of a picture in pixels.")] = None,
    guidance: Annotated[float | None, option("G", "The guidance scale.")] = None,
) -> None:
    """Generate portraits of given ages."""
    from detox_core.present.command_line import command
    from detox_core.storage.spreadsheet import csv_bytes
    from detox_core.studies.portraits import PRESETS, Drawing, generate, parse_ages

    if preset not in PRESETS:
        raise DetoxError(f"There is no preset “{preset}”. Choose from: {', '.join(PRESETS)}.")
    given: dict[str, Any] = {"seed": seed, "template": template, "sample": sample}
    for name, words in (("countries", countries), ("genders", genders)):
        given[name] = None if words is None else tuple(filter(None, map(str.strip, words.split(","))))
    given["ages"] = None if ages is None else parse_ages(ages)
    grid = replace(PRESETS[preset], **{name: value for name, value in given.items() if value is not None})
    grid = replace(grid, sample=grid.sample or None)
    if generator is None:
        if (steps, size, guidance) != (None, None, None):
            raise DetoxError("", "{steps}, {size} and {guidance} are about drawing. Add a {generator}.")
        Output(out / "prompts.csv", "a list of prompts").write(csv_bytes(prompts := grid.prompts()))
        output.show(f"Wrote {len(prompts):,} prompts to {out / 'prompts.csv'}. Add --generator to draw them.")
        return
    outcome = generate(generator, grid, out, Drawing(steps, size, guidance), device=given_device())
    if outcome.failed and not outcome.pictures:
        raise DetoxError(f"No picture could be drawn. The column `reason` of {outcome.table} says why.")
    judge = command(
        "ages", "--data", str(outcome.table), "--prompted", "prompted_age", "--groups", "gender,region"
    )
    output.show(outcome.summary(), f"To judge them, add an estimator to:\n{judge}")
