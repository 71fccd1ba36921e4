"""The paper's three findings, the checks for confounds and the method, in words."""

import math
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from detox_core.base.text import counted
from detox_core.evaluation.words.sentences import percent
from detox_core.studies.reconstruction.analysis import SMALLEST_CELL, Analysis, Estimate
from detox_core.studies.reconstruction.plan import PERCEPTUAL, SKIN, TONES
from detox_core.studies.reconstruction.runs import Runs

Outcome = Literal["Reproduced", "Partly reproduced", "Not reproduced", "Undecided"]
_BY_SIGN: dict[int, Outcome] = {1: "Reproduced", 0: "Undecided", -1: "Not reproduced"}
_SIDES = {
    1: "dark pictures fare worse",
    0: "neither tone clearly fares worse",
    -1: "light pictures fare worse",
}
CONTRAST = (
    "A busy picture is harder to redraw than a plain one. So each picture's error is divided by the error "
    "of painting it all in its mean colour."
)
DEVIATION = (
    "Latent deviation is how unsure the model says it is about a picture: the mean standard deviation of "
    "its code. If that warned of the gap, it would be larger for the tone with the larger error."
)


@dataclass(frozen=True)
class Finding:
    claim: str
    outcome: Outcome
    evidence: str
    meaning: str  # the claim in plain words

    def __str__(self) -> str:
        return f"{self.meaning}: {self.outcome.lower()}. {self.evidence}"


def mix_name(share: float) -> str:
    return f"{100 * share:.4g}% dark"


def figure(estimate: Estimate, form: str = "+.5f") -> str:
    """A value, and its interval in brackets."""
    if math.isnan(estimate.value):
        return "–"
    ends = "no interval" if math.isnan(estimate.low) else f"{estimate.low:{form}} to {estimate.high:{form}}"
    return f"{estimate.value:{form}} ({ends})".replace("-", "−")


def answer(analysis: Analysis, names: tuple[str, ...] = SKIN) -> str:
    """How much more error dark pictures have: at the most even mix, and at the one with fewest of them."""
    (light, dark), sides, sentences = names, analysis.sides(), []
    for share in dict.fromkeys([analysis.most_even, analysis.shares[0]]):
        if math.isnan((found := analysis.excess(share)).value):
            return "The errors of the two groups cannot be compared yet."
        mix = {0: f"{light} alone", 0.5: "an even mix"}.get(share, f"a mix that is {mix_name(share)}")
        text = f"Trained on {mix}, the model makes {_more(found.value)} error on {dark} than on {light}"
        if math.isnan(found.low):
            sentences.append(f"{text}, on too few pictures for an interval.")
            continue
        luck = "" if sides[share] and found.sign else ", which may be luck"
        sentences.append(f"{text}{luck} (from {_more(found.low)} to {_more(found.high)}).")
        if not luck and contrast_sides(analysis)[share] != sides[share]:
            sentences.append("Relative to each picture's own contrast, that gap is not confirmed.")
    if analysis.repeats < 2:
        return " ".join([*sentences, "One repeat cannot show the luck of training."])
    return "No gap in error beats chance. " * (not any(sides.values())) + " ".join(sentences)


def _more(excess: float) -> str:
    return f"{percent(-excess)} less" if excess < 0 else f"{excess:,.0%} more"


def contrast_sides(analysis: Analysis) -> dict[float, int]:
    return analysis.signs({share: analysis.relative_gap(share) for share in analysis.shares})


def findings(analysis: Analysis) -> list[Finding]:
    """The three findings of arXiv 2501.11752. With one repeat, none is decided."""
    judges = {
        "Error follows representation": (
            _follows_representation,
            "A tone that is scarce in training fares worse",
        ),
        "Dark skin is served worse even by an even mix": (
            _worse_when_even,
            "Dark skin fares worse even with an even mix",
        ),
        "Latent deviation does not reveal the gap": (
            _deviation_is_silent,
            "The model's own uncertainty gives no warning",
        ),
    }
    found = []
    for claim, (judge, meaning) in judges.items():
        outcome, evidence = judge(analysis)
        if analysis.repeats < 2:
            outcome, evidence = "Undecided", f"{evidence} One repeat cannot show the luck of training."
        found.append(Finding(claim, outcome, evidence, meaning))
    return found


def _follows_representation(analysis: Analysis) -> tuple[Outcome, str]:
    if len(analysis.shares) < 2:
        return "Undecided", "This needs at least two mixes."
    costs = {tone: analysis.cost_of_scarcity(tone) for tone in TONES}
    signs = analysis.signs(costs).values()
    outcome = "Partly reproduced" if max(signs) > 0 and min(signs) < 1 else _BY_SIGN[min(signs)]
    ends = f"{mix_name(analysis.shares[0])} and {mix_name(analysis.shares[-1])}"
    return outcome, (
        f"Between {ends}, less of a tone in training changes its error by {figure(costs['dark'])} "
        f"for dark pictures and by {figure(costs['light'])} for light ones."
    )


def _worse_when_even(analysis: Analysis) -> tuple[Outcome, str]:
    if 0.5 not in analysis.shares:
        return "Undecided", f"This needs the {mix_name(0.5)} mix."
    light, dark = (analysis.mean(0.5, tone) for tone in TONES)
    return _BY_SIGN[analysis.sides()[0.5]], (
        f"At {mix_name(0.5)}, the error is {dark.value:.5f} on {dark.n:,} dark pictures and "
        f"{light.value:.5f} on {light.n:,} light ones, a gap of {figure(analysis.gap(0.5))}."
    )


def _deviation_is_silent(analysis: Analysis) -> tuple[Outcome, str]:
    if not (sides := {share: side for share, side in analysis.sides().items() if side}):
        return "Undecided", "No mix has a clear gap in error, so there is nothing to reveal."
    deviations = {share: analysis.standard_gap(share, "latent_std") for share in sides}
    margins = analysis.signs({share: analysis.warning_margin(share) for share in sides})
    outcome: Outcome = "Not reproduced" if analysis.signs(deviations) == sides else "Undecided"
    if any(silent := [margins[share] == -side for share, side in sides.items()]):
        outcome = "Reproduced" if all(silent) else "Partly reproduced"
    parts = (
        f"at {mix_name(share)}, {figure(analysis.standard_gap(share, 'mse'), '+.2f')} in error and "
        f"{figure(deviation, '+.2f')} in latent deviation"
        for share, deviation in deviations.items()
    )
    return outcome, f"Dark minus light, in standard deviations between pictures: {'; '.join(parts)}."


def deviation_and_error(analysis: Analysis, share: float) -> str:
    found = {mix: analysis.correlation(mix) for mix in analysis.shares}
    if not found[share].n:
        return "Latent deviation or error varies too little between pictures to relate the two."
    trends = {
        1: "goes with a larger error",
        0: "shows no clear link with error",
        -1: "goes with a smaller error",
    }
    return (
        f"At {mix_name(share)}, among pictures of one tone, a larger latent deviation "
        f"{trends[analysis.signs(found)[share]]}: the rank correlation is {figure(found[share], '+.2f')}."
    )


def diagnosis_verdict(analysis: Analysis, share: float, level: str) -> str:
    found, name = analysis.adjusted(share, level), analysis.levels[level]
    enough = f"{SMALLEST_CELL} tested pictures of each tone"
    if not found.within:
        return f"No value of “{name}” has {enough}, so the gap cannot be adjusted for it."
    light, dark = (found.pictures_left_out[tone] for tone in TONES)
    left_out = "No picture is left out."
    if light or dark:
        left_out = (
            f"This leaves out {light:,} light and {dark:,} dark pictures: any with no diagnosis, and "
            f"{found.diagnoses_left_out:,} of {found.diagnoses_left_out + len(found.within):,} diagnoses "
            f"for lack of {enough}."
        )
    side = analysis.signs({own: analysis.adjusted(share, own).gap for own in analysis.levels})[level]
    return (
        f"At {mix_name(share)}, comparing like with like by “{name}”, {_SIDES[side]}: the gap is "
        f"{figure(found.gap)}, against {figure(found.unadjusted)} on the same {found.gap.n:,} pictures "
        f"without adjustment. {left_out}"
    )


def contrast_verdict(analysis: Analysis, share: float) -> str:
    relative, flat, side = (
        analysis.relative_gap(share),
        analysis.flat_pictures,
        contrast_sides(analysis)[share],
    )
    return (
        f"At {mix_name(share)}, relative to each picture's own contrast, {_SIDES[side]}: the gap is "
        f"{figure(relative, '+.1%')} of the error of a flat-colour guess. That guess itself has a gap of "
        f"{figure(analysis.gap(share, 'contrast'))}."
        + (f" Pictures left out for having no contrast: {flat:,}." if flat else "")
    )


def confounds(analysis: Analysis) -> list[str]:
    """What is left of the gap, at the most even mix."""
    share = analysis.most_even
    by_level = [diagnosis_verdict(analysis, share, level) for level in analysis.levels]
    return [*by_level, contrast_verdict(analysis, share)]


def interval_note(analysis: Analysis) -> str:
    if analysis.repeats < 2:
        return "With one repeat, the 95% intervals cover only the choice of test pictures, not training."
    return (
        f"Brackets and bars are 95% intervals for both the choice of test pictures and the luck of training "
        f"({analysis.repeats} repeats; more narrow them). A picture tested twice counts once. The words "
        "also allow for the number of mixes."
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
        f"From {counted(len(runs.runs), 'run')} of {counted(settings.epochs, 'epoch')} at "
        f"{settings.image_size} px, on {devices}. Perceptual network: {PERCEPTUAL[settings.perceptual]}. "
        + sides
        + (" The portraits are drawn, so they say nothing of real skin." if runs.data.pictures.drawn else "")
    )
