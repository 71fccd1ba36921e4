"""What goes with a gap. The words claim no cause, since adjusting can explain away a real harm."""

import numpy as np

from detox_core.base.text import counted
from detox_core.evaluation.adjusting import Adjusted, spread
from detox_core.evaluation.words.sentences import listing, points
from detox_core.evaluation.words.summary import likely, rate_name

NO_CAUSE = "This does not show a cause, and the gap as counted is still what people get."


def if_mixed_alike(adjusted: Adjusted) -> str:
    names = listing([f"“{name}”" for name in adjusted.columns])
    rates = sorted(adjusted.shown, key=lambda pair: -np.ptp(pair[0].rates))
    if not any(strata.shared_rows for _, strata in rates):
        return f"The groups have no value of {names} in common, so they cannot be compared at the same mix."
    parts = []
    for crude, strata in rates:
        left, crude_gap = spread(strata), points(float(np.ptp(crude.rates)))
        told = f"cannot be adjusted, and stays at {crude_gap}"
        if left.defined:
            told = f"would be {points(left.value)} ({likely(left, 0)}), against {crude_gap} as counted"
        parts.append(f"the gap in {rate_name(adjusted.audit, crude)} {told}")
    thin = " The groups hardly overlap in it, so this rests on few pictures." * adjusted.hardly_overlap
    if adjusted.left_out:
        thin += f" It leaves out {counted(adjusted.left_out, 'picture')} of small groups or unmatched values."
    return f"If the groups had the same mix of {names}, {'; '.join(parts)}.{thin} {NO_CAUSE}"


def goes_with(confounders: list[Adjusted]) -> str:
    others = [f"“{other.columns[0]}”" for other in confounders[1:]]
    more = f" Part of it also goes with {listing(others)}." if others else ""
    return f"Part of the gap goes with “{confounders[0].columns[0]}”. {if_mixed_alike(confounders[0])}{more}"
