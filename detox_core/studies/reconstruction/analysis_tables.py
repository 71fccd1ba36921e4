"""The figures and the method in words, for the page, the report and the command line alike."""

import pandas as pd

from detox_core.base.text import counted
from detox_core.studies.reconstruction.analysis import Analysis
from detox_core.studies.reconstruction.runs import Runs
from detox_core.studies.reconstruction.settings import PERCEPTUAL, TONES
from detox_core.studies.reconstruction.verdicts import figure, mix_name

CONTRAST = (
    "A busy picture is harder to redraw than a plain one. So each picture's error is divided by the error "
    "of painting it all in its mean colour."
)
DEVIATION = (
    "Latent deviation is how unsure the model says it is about a picture: the mean standard deviation of "
    "its code. If that warned of the gap, it would be larger for the tone with the larger error."
)


def gap_rows(analysis: Analysis) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Training mix": mix_name(share),
            **{f"Error, {tone}": f"{analysis.mean(share, tone).value:.5f}" for tone in TONES},
            "Gap in error": figure(analysis.gap(share)),
            "Gap relative to contrast": figure(analysis.relative_gap(share), "+.1%"),
            "Gap in latent deviation": figure(analysis.gap(share, "latent_std")),
            "Pictures": analysis.gap(share).n,
        }
        for share in analysis.shares
    )


def mix_summary(analysis: Analysis, level: str) -> str:
    return (
        f"By “{analysis.levels[level]}”, {analysis.mix_difference(level):.0%} of the dark test pictures "
        "would need another diagnosis for the two tones to have the same mix."
    )


def what_was_trained(runs: Runs) -> str:
    settings, tones = runs.settings, runs.data.tones
    devices = " and ".join(sorted({run.device.upper() for run in runs.runs}))
    sides = f"By “{tones.column}”, light is {', '.join(tones.light)} and dark is {', '.join(tones.dark)}."
    if (*tones.light, *tones.dark) == TONES:
        sides = f"The tone is that of “{tones.column}”."
    return (
        f"Perceptual network: {PERCEPTUAL[settings.perceptual]}. {counted(len(runs.runs), 'run')} of "
        f"{counted(settings.epochs, 'epoch')} at {settings.image_size} px, on {devices}. {sides}"
        + (" The portraits are drawn, so they say nothing of real skin." if runs.data.pictures.drawn else "")
    )
