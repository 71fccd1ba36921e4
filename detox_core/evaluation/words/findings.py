"""The sentences that follow an audit's summary. They are text: escape them before showing them as markup."""

from collections.abc import Iterator

import numpy as np

from detox_core.base.text import counted
from detox_core.errors import Notice
from detox_core.evaluation import differences
from detox_core.evaluation.adjusting import Adjusted, Search, spread
from detox_core.evaluation.words import advice, summary
from detox_core.evaluation.words.sentences import NAMED, listing, points
from detox_core.evaluation.words.summary import likely, rate_name
from detox_core.metrics.counts import ODDS
from detox_core.metrics.estimates import HIDDEN_GAP, Assessment

_MENDS = "A correction can mend a shifted threshold"
NO_CAUSE = "This does not show a cause, and the gap as counted is still what people get."


def findings(audit: Assessment, criterion: str) -> list[Notice]:
    """Where the groups differ only by chance, nothing here names one as worse off."""
    found: list[Notice] = []
    if audit.chance(criterion).exceeded:
        if len(audit.grouping.columns) > 1:
            found += [*_drivers(audit), *_unexpected(audit)]
        found += [*_cause(audit), *_behind(audit, criterion)]
    return [*found, *_other_class(audit, criterion), *_more_pictures(audit, criterion)]


def _other_class(audit: Assessment, criterion: str) -> Iterator[Notice]:
    every = audit.over_every_class
    if len(audit.classes) == 2 or audit.covers_every_class(criterion) or not every.chance(ODDS).exceeded:
        return
    claim = differences.headline(every, ODDS)
    wider = claim and claim.beyond_chance and not claim.figure.value <= audit.shown.gap(criterion).value
    if claim and wider and claim.subject.about != audit.positive:
        yield Notice(
            "wider-in-another-class", f"Another class has a wider gap. {summary.difference(every, claim)}"
        )


def _drivers(audit: Assessment) -> Iterator[Notice]:
    if not (clear := [driver for driver in audit.pooled.drivers if driver.clear]):
        yield Notice("no-clear-driver", "These pictures do not show which attribute the differences go with.")
        return
    parts = listing([f"{d.attribute or 'particular combinations'} ({d.share:.0%})" for d in clear])
    unclear = [name for name in audit.grouping.columns if all(name != driver.attribute for driver in clear)]
    others = f" No effect of {listing(unclear, 'or')} alone is clear." if unclear else ""
    yield Notice("driver", f"By estimate, the differences between groups go with {parts}.{others}")


def _unexpected(audit: Assessment) -> Iterator[Notice]:
    for code, label, expected in audit.pooled.unexpected[:NAMED]:
        right, n = (part[code, label] for part in audit.cells)
        yield Notice(
            "worse-than-its-attributes",
            f"“{audit.grouping.labels[code]}” does worse than its attributes explain: {right:,} of its {n:,} "
            f"pictures labelled “{audit.spoken[label]}” are right, not the {expected * n:,.0f} they predict.",
        )


def _behind(audit: Assessment, criterion: str) -> Iterator[Notice]:
    """Those that the table marks, unless the headline has told of the only one."""
    claims, headline = differences.behind(audit), differences.headline(audit, criterion)
    told = {headline.subject.codes[0]} if headline and headline.beyond_chance else set()
    if {claim.subject.code for claim in claims} - told:
        who = listing([summary.behind(audit, claim) for claim in claims])
        yield Notice("clearly-behind", f"Clearly behind the other groups: {who}.")


def _cause(audit: Assessment) -> Iterator[Notice]:
    if (cause := advice.cause(audit)) is None:
        return
    (worse, better), (lower, higher) = cause.groups, cause.aucs
    aucs = f"({100 * lower.value:.0f} against {100 * higher.value:.0f} of every 100 pairs rightly ordered)"
    shift = f"The model's scores for “{worse}” and “{better}” are shifted, as if each had its own threshold"
    ranking = f"tells the classes apart less well for “{worse}” than for “{better}” {aucs}"
    alike = f"it tells the classes apart about as well for both {aucs}"
    unsure = f"there are too few pictures to say whether it also tells the classes apart less well {aucs}"
    texts = {
        "threshold": f"{shift}; {alike if cause.ranks_alike else unsure}. {_MENDS}.",
        "ranking": f"The model {ranking}. No threshold can mend that: it needs better data for that group.",
        "both": f"{shift}. It also {ranking}. {_MENDS}, but the rest needs better data.",
    }
    yield Notice(f"cause-{cause.kind}", texts[cause.kind])


def _more_pictures(audit: Assessment, criterion: str) -> Iterator[Notice]:
    if not (needed := advice.more_pictures(audit, criterion)).any():
        return

    def roughly(number: int) -> str:
        return f"{float(f'{number:.2g}'):,.0f}"

    most = [code for code in np.argsort(-needed, kind="stable")[:NAMED] if needed[code]]
    which = listing([f"{roughly(needed[code])} of “{audit.grouping.labels[code]}”" for code in most])
    yield Notice(
        "more-pictures",
        f"Ruling out a gap of {points(HIDDEN_GAP)} would take roughly "
        f"{roughly(needed.sum())} more pictures{' of other people' * (audit.clusters is not None)}"
        + (", most of all " if np.count_nonzero(needed) > NAMED else ": ")
        + f"{which}."
        + " Fewer attributes would need far fewer." * (len(audit.grouping.columns) > 1),
    )


def if_mixed_alike(adjusted: Adjusted, *, briefly: bool = False) -> str:
    """The words claim no cause, since adjusting can explain away a real harm.

    `briefly` passes over a rate whose gap is the narrower one both before and after.
    """
    names = listing([f"“{name}”" for name in adjusted.columns])
    rates = sorted(adjusted.shown, key=lambda pair: -np.ptp(pair[0].rates))
    if not any(strata.shared_rows for _, strata in rates):
        return f"The groups have no value of {names} in common, so they cannot be compared at the same mix."
    parts, groups = [], np.flatnonzero(adjusted.audit.compared_cells.any(axis=1))
    left_out = adjusted.left_out
    if briefly and all(np.ptp(strata.rates) <= np.ptp(rates[0][1].rates) for _, strata in rates):
        rates, left_out = rates[:1], int(rates[0][0].n.sum()) - rates[0][1].shared_rows
    for crude, strata in rates:
        left, crude_gap = spread(strata), points(float(np.ptp(crude.rates)))
        told = f"cannot be adjusted, and stays at {crude_gap}"
        if left.defined:
            turned = left.low > 0 and strata.rates[crude.rates.argmax()] < strata.rates[crude.rates.argmin()]
            way = " the other way round" * bool(turned)
            told = f"would be {points(left.value)}{way} ({likely(left, 0)}), against {crude_gap} as counted"
        # Without a small group, the counted gap may be far narrower than the audit's.
        among = ""
        if absent := [
            f"“{adjusted.audit.grouping.labels[code]}”" for code in np.setdiff1d(groups, crude.codes)
        ]:
            among = (
                f", among only {len(crude.codes)} of the {len(groups)} groups (not {listing(absent, 'or')}),"
            )
        parts.append(f"the gap in {rate_name(adjusted.audit, crude)}{among} {told}")
    if (widest := adjusted.gap().value) > max(spread(strata).value for _, strata in rates) + 0.005 > 0:
        parts += [f"in another class a gap of {points(widest)} would remain"] * adjusted.audit.every_class
    thin = (
        " The groups hardly overlap in it, so this may not hold for most of them." * adjusted.hardly_overlap
    )
    if adjusted.coarse:
        rough = listing([f"“{name}”" for name in adjusted.coarse])
        thin += f" Only bins or known values of {rough} are held equal, so more may go with it."
    if left_out:
        thin += f" It leaves out {counted(left_out, 'picture')} of small groups or unmatched values."
    return f"If the groups had the same mix of {names}, {'; '.join(parts)}.{thin} {NO_CAUSE}"


def goes_with(confounders: list[Adjusted]) -> str:
    others = [f"“{other.columns[0]}”" for other in confounders[1:]]
    more = f" Part of it also goes with {listing(others)}." if others else ""
    told = if_mixed_alike(confounders[0], briefly=True)
    return f"Part of the gap goes with “{confounders[0].columns[0]}”. {told}{more}"


def unexplained(searched: Search | None) -> str:
    if searched is None:
        return "Other columns were not examined: that takes a clear gap in misses or false alarms."
    said = "No other column of the table is shown to go with the gap."
    if names := [f"“{name}”" for name in searched.apart]:
        return f"The groups overlap too little in {listing(names)} to tell if the gap goes with that. {said}"
    return said
