"""`detox vae`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from detox_core.cli import output
from detox_core.cli.device import given_device
from detox_core.cli.options import AsJson, comma_separated, option, with_study
from detox_core.errors import DetoxError
from detox_core.spec import Spec


@with_study("data", "seed", "image_column", "images_folder", "identity_column", "bins", "merge", "keep")
def vae(
    spec: Spec,
    tone: Annotated[str, option("COL", "The column that tells the skin tone, or any other grouping.")] = "",
    light: Annotated[str, option("A[,B...]", "Its values that count as light.  [default: types 1,2]")] = "",
    dark: Annotated[str, option("A[,B...]", "Its values that count as dark.  [default: types 5,6]")] = "",
    condition: Annotated[
        str | None, option("COL[,COL...]", "The diagnosis columns, finest first; '' for none.")
    ] = None,
    preset: Annotated[str, option("NAME", "quick suits a CPU; full follows the published sizes.")] = "quick",
    perceptual: Annotated[
        str | None, option("NAME", "resnet18 (quick's), vgg19 (full's) or none, which needs no download.")
    ] = None,
    shares: Annotated[
        str | None, option("S[,S...]", "The dark share of each training set.  [default: 0,0.5,1]")
    ] = None,
    match: Annotated[bool, typer.Option("--match", help="Match the training sets on diagnosis.")] = False,
    repeats: Annotated[int | None, option("N", "Runs for each share, each with its own test fold.")] = None,
    epochs: Annotated[int | None, option("N", "Passes over a training set.")] = None,
    image_size: Annotated[int | None, option("N", "The pictures' side, a multiple of 16.")] = None,
    training_size: Annotated[int | None, option("N", "The most pictures in a training set.")] = None,
    test_size: Annotated[int | None, option("N", "The most test pictures of a tone in a repeat.")] = None,
    batch_size: Annotated[int | None, option("N", "Pictures in a training step.")] = None,
    learning_rate: Annotated[float | None, option("X", "Adam's highest learning rate.")] = None,
    kl_weight: Annotated[float | None, option("X", "The weight of the KL term.")] = None,
    perceptual_weight: Annotated[float | None, option("X", "The weight of the perceptual term.")] = None,
    report: Annotated[Path | None, option("FILE.html", "Also write a report with charts.")] = None,
    pictures: Annotated[
        bool, typer.Option("--pictures", help="Put a gallery and paths in the report.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Train VAEs on mixes of light and dark skin, and compare their errors."""
    given: dict[str, Any] = dict(locals(), dark_shares=_shares(shares), match_diagnoses=match, seed=spec.seed)
    from detox_core.present.report import blocks
    from detox_core.studies.reconstruction import (
        PERCEPTUAL,
        PRESETS,
        Experiment,
        Tones,
        load_tones,
        paragraphs,
        section,
        values,
    )

    if preset not in PRESETS:
        raise DetoxError(f"There is no preset called “{preset}”. Choose from: {', '.join(PRESETS)}.")
    usual = PRESETS[preset]
    # An option with the name of a setting replaces it.
    settings = replace(usual, **{name: given[name] for name in vars(usual) if given.get(name) is not None})
    if perceptual_weight is not None and settings.perceptual == "none":
        raise DetoxError("There is no perceptual term to weigh.", "Leave {perceptual_weight} out.")
    if report:
        blocks.destination(report)
    elif pictures:
        raise DetoxError("The pictures go into a report.", "Add {report} FILE.html.")
    tones = Tones(
        column=tone,
        light=tuple(comma_separated(light)),
        dark=tuple(comma_separated(dark)),
        conditions=None if condition is None else tuple(comma_separated(condition)),
    )
    experiment = Experiment(load_tones(spec, tones), settings, given_device())
    output.tell_remarks(experiment.notes)
    output.tell(f"Perceptual network: {PERCEPTUAL[settings.perceptual]}.")
    if (kept := experiment.finished()).runs:
        output.tell(f"{len(kept.runs)} of {kept.planned} runs are already finished, in {experiment.folder}.")
    runs = experiment.run()
    if report:
        document = blocks.document("Reconstruction", [section(runs, pictures=pictures)], pictures=pictures)
        output.tell(f"Wrote the report to {blocks.write(document, report)}.")
    if as_json:
        output.show_json(values(runs) | {"notes": experiment.notes})
    else:
        output.show(*paragraphs(runs))


def _shares(text: str | None) -> tuple[float, ...] | None:
    try:
        return None if text is None else tuple(map(float, text.split(",")))
    except ValueError:
        raise DetoxError(f"“{text}” is not a list of shares.", "Write it as in {shares} 0,0.5,1.") from None
