"""`detox vae`"""

import math
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from detox_core.base.errors import DetoxError
from detox_core.cli import output
from detox_core.cli.device import given_device
from detox_core.cli.options import AsJson, comma_separated, option, with_study
from detox_core.data.spec import Spec

if TYPE_CHECKING:
    from detox_core.studies.reconstruction import Runs, VaeSettings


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
    pictures: Annotated[bool, typer.Option("--pictures", help="Put a gallery in the report.")] = False,
    as_json: AsJson = False,
) -> None:
    """Train VAEs on mixes of light and dark skin, and compare their errors."""
    from detox_core.present.report import blocks
    from detox_core.studies.reconstruction import PERCEPTUAL, Experiment, Tones, load_tones
    from detox_core.studies.reconstruction.report import section

    settings = _settings(
        preset,
        dark_shares=None if shares is None else _shares(shares),
        perceptual=perceptual,
        match_diagnoses=match,
        repeats=repeats,
        epochs=epochs,
        image_size=image_size,
        training_size=training_size,
        test_size=test_size,
        batch_size=batch_size,
        learning_rate=learning_rate,
        kl_weight=kl_weight,
        perceptual_weight=perceptual_weight,
        seed=spec.seed,
    )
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
        document = blocks.document("Reconstruction", [section(runs, pictures=pictures)])
        output.tell(f"Wrote the report to {blocks.write(document, report)}.")
    if as_json:
        output.show_json(_values(runs) | {"notes": experiment.notes})
    else:
        _show(runs)


def _settings(preset: str, **given: Any) -> "VaeSettings":
    from detox_core.studies.reconstruction import PRESETS

    if preset not in PRESETS:
        raise DetoxError(f"There is no preset called “{preset}”. Choose from: {', '.join(PRESETS)}.")
    return replace(PRESETS[preset], **{name: value for name, value in given.items() if value is not None})


def _shares(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.split(",")))
    except ValueError:
        raise DetoxError(f"“{text}” is not a list of shares.", "Write it as in {shares} 0,0.5,1.") from None


def _values(runs: "Runs") -> dict[str, Any]:
    from detox_core.studies.reconstruction import verdicts
    from detox_core.studies.reconstruction.analysis import analyse
    from detox_core.studies.reconstruction.runs import MEASURES

    def defined(estimate: Any) -> dict[str, Any]:
        return {key: value if math.isfinite(value) else None for key, value in asdict(estimate).items()}

    analysis = analyse(runs)
    gaps = [
        {"dark_share": share}
        | {measure: defined(analysis.gap(share, measure)) for measure in MEASURES}
        | {"relative_to_contrast": defined(analysis.relative_gap(share))}
        | {
            "adjusted": {
                name: defined(analysis.adjusted(share, at).gap) for at, name in analysis.levels.items()
            }
        }
        for share in analysis.shares
    ]
    return {
        "results": runs.means.to_dict("records"),
        "gaps": gaps,
        "findings": [asdict(finding) for finding in verdicts.findings(analysis)],
        "confounds": verdicts.confounds(analysis),
        "settings": asdict(runs.settings),
        "tones": asdict(runs.data.tones),
    }


def _show(runs: "Runs") -> None:
    from detox_core.present.table import Table
    from detox_core.studies.reconstruction import analysis_tables, verdicts
    from detox_core.studies.reconstruction.analysis import analyse

    analysis = analyse(runs)
    gaps = analysis_tables.gap_rows(analysis)
    output.show(
        analysis_tables.what_was_trained(runs),
        f"Gaps are dark minus light. {verdicts.interval_note(analysis)}",
        Table.of(gaps).text(),
        "\n".join(map(str, verdicts.findings(analysis))),
        verdicts.deviation_and_error(analysis, analysis.most_even),
        "\n".join(verdicts.confounds(analysis)),
    )
