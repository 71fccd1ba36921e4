"""The measures of a rectangle, in plain words."""

import numpy as np

from detox_core.errors import DetoxError
from detox_core.evaluation.evaluator import Evaluator
from detox_core.explain.saliency.regions import (
    SIGNIFICANT,
    Region,
    between,
    mask_of,
    mean_of,
    signed_rank,
    within,
)
from detox_core.explain.saliency.samples import MOST_GROUPS, Sample
from detox_core.present.markup.templates import render

_MEASURES = {
    "RRF": ("Share of the evidence that lies inside", ".1%"),
    "HRF": ("Share of the rectangle that is clearly used", ".1%"),
    "MRR": ("Evidence inside against outside; 1 is even", ".2f"),
    "DET": ("Evidence inside minus outside", ".3f"),
    "ADR": ("Fall in the evidence inside", ".3f"),
    "DIF": ("Share of the rectangle where it fell; noise gives about half", ".1%"),
}


def _figure(values: np.ndarray, style: str) -> tuple[str, str]:
    mean = mean_of(values)
    interval = "" if np.isnan(mean.low) else f"{mean.low:{style}} to {mean.high:{style}}, "
    return f"{mean.value:{style}}" if mean.n else "Undefined", f"{interval}n = {mean.n}"


def _verdict(values: np.ndarray) -> tuple[str, str]:
    if np.isnan(values).all():
        return "No signal", ""
    if not (test := signed_rank(values)).n:
        return "No difference", ""
    p = "p < 0.001" if test.p < 0.001 else f"p = {test.p:.3f}"
    return (
        "Yes" if test.p < SIGNIFICANT else "Not established",
        f"{p}, effect {test.effect:+.2f}, n = {test.n}",
    )


def region_table(evaluator: Evaluator, found: Sample, region: Region, code: int | None) -> str:
    """For one group's pictures in the sample; a `code` of None is all of them."""
    chosen = np.full(len(found.codes), True) if code is None else found.codes == code
    if not chosen.any():
        raise DetoxError(f"Maps are drawn for the {MOST_GROUPS} largest groups. Choose one of them.")
    before, after = found.before[chosen], found.after[chosen]
    sides, change = [within(before, region), within(after, region)], between(before, after, region)
    rows = [
        (words, name, [_figure(side[name], style) for side in ([change] if name in change else sides)])
        for name, (words, style) in _MEASURES.items()
    ]
    rows.insert(
        4, ("Is more used inside than outside?", "the test of DET", [_verdict(s["DET"]) for s in sides])
    )
    rows.append(("Did the evidence inside fall?", "RDDT", [_verdict(change["ADR"])]))
    everyone = f"the {MOST_GROUPS} largest groups" if found.groups_left_out else "all groups"
    return render(
        "region",
        rows=rows,
        group=everyone if code is None else evaluator.grouping().labels[code],
        n=len(before),
        silent=int(np.isnan(change["ADR"]).sum()),
        area=f"{mask_of(region).mean():.0%}",
        level=SIGNIFICANT,
    )
