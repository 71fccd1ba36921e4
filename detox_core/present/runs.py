"""Several runs, as tables."""

from detox_core.evaluation.runs import Runs
from detox_core.metrics.counts import CRITERIA
from detox_core.present.table import Column, Table


def gaps_table(runs: Runs) -> Table:
    claims, audits = runs.claims.values(), runs.audits.values()
    return Table(
        [
            Column("Run", list(runs.audits)),
            Column("Pictures", [audit.n for audit in audits]),
            Column(
                "Threshold", ["" if audit.threshold is None else f"{audit.threshold:.4g}" for audit in audits]
            ),
            Column.of(CRITERIA[runs.criterion].title, [claim.figure for claim in claims], "gap"),
            Column("More than chance", ["yes" if claim.beyond_chance else "no" for claim in claims]),
        ]
    )


def rates_table(runs: Runs) -> Table:
    """A row for each group and run."""
    rates = [(str(title), own) for title, own in runs.rates().groupby("rate", sort=False)]
    return Table(
        [
            Column("Run", rates[0][1]["run"].tolist()),
            Column("Group", rates[0][1]["group"].tolist()),
            *(Column(title, own["value"], "share", (own["low"], own["high"])) for title, own in rates),
        ]
    )
