"""Several runs of a model on the same pictures: each run's gap, and how far the runs lie apart."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from detox_core.evaluation.audit import Audit
from detox_core.evaluation.claims import Claim
from detox_core.evaluation.differences import headline
from detox_core.evaluation.evaluator import Columns, Evaluator
from detox_core.evaluation.ranking import Ranking
from detox_core.evaluation.words.glossary import GROUP_MEASURES
from detox_core.evaluation.words.sentences import listing
from detox_core.metrics.counts import CRITERIA
from detox_core.metrics.intervals import json_number


def _spread(values: list[float]) -> dict[str, float]:
    gaps = np.array(values)
    return {"mean": gaps.mean(), "sd": gaps.std(ddof=1), "min": gaps.min(), "max": gaps.max()}


@dataclass(frozen=True, eq=False)
class Runs:
    """The runs share their pictures, so their spread shows the luck of training, not of the sample."""

    audits: Mapping[str, Audit]
    criterion: str
    share_pictures: bool

    @classmethod
    def of(cls, runs: Mapping[str, Evaluator], split: str | None, by: Columns, criterion: str) -> "Runs":
        first, *others = ({*own.samples.names} for own in runs.values())
        audits = {run: own.audit(split, by=by, criterion=criterion) for run, own in runs.items()}
        return cls(audits, criterion, all(first & names for names in others))

    @cached_property
    def claims(self) -> dict[str, Claim[str]]:
        """Each run's gap, tested with allowance for the number of runs."""
        found = {claim.subject: claim for claim in Ranking(self.audits, self.criterion).claims}
        return {run: replace(found[run], figure=own.gap(self.criterion)) for run, own in self.audits.items()}

    @cached_property
    def spread(self) -> dict[str, float]:
        """The `mean`, `sd`, `min` and `max` of the gaps. They are undefined if any run's gap is."""
        return _spread([claim.figure.value for claim in self.claims.values()])

    def rates(self) -> pd.DataFrame:
        """A row for each rate, group and run, with `value`, `low`, `high` and the group's `n`."""
        tables = [audit.group_table().assign(run=run) for run, audit in self.audits.items()]
        table = pd.concat(tables).query("n > 0").sort_values("code", kind="stable")
        every_class = next(iter(self.audits.values())).every_class
        names = ["mean_cell_accuracy"] if every_class else ["true_positive_rate", "false_positive_rate"]
        return pd.concat(
            table[["run", "group", "n"]].assign(
                rate=GROUP_MEASURES[name].title,
                value=table[name],
                low=table[f"{name}_low"],
                high=table[f"{name}_high"],
            )
            for name in names
        )

    def summary(self) -> str:
        title, count = CRITERIA[self.criterion].title.lower(), len(self.audits)
        if np.isnan(self.spread["mean"]):
            return f"The {title} is undefined in some of the {count} runs."
        spread = self.spread
        if any(audit.estimated for audit in self.audits.values()):
            title = f"estimated {title}"
            spread = _spread([audit.pooled.gap(self.criterion).value for audit in self.audits.values()])
        mean, sd, least, most = (f"{100 * value:.1f}" for value in spread.values())
        clear = sum(claim.beyond_chance for claim in self.claims.values())
        return (
            f"Over {count} runs the {title} goes from {least} to {most} points, with a mean of {mean} and a "
            f"standard deviation of {sd}. It is more than chance in {clear or 'none'} of them, allowing for "
            f"their number.{self._who_is_behind()}"
        ) + " The runs share their pictures, so they add no more of those." * self.share_pictures

    def _who_is_behind(self) -> str:
        """Equal gaps can run in opposite directions, which their spread would hide."""
        pairs = Counter(
            tuple(audit.grouping.labels[code] for code in claim.subject.codes)
            for audit in self.audits.values()
            if (claim := headline(audit, self.criterion, len(self.audits))) and claim.beyond_chance
        )
        turned = [f"“{pair[0]}” in {runs}" for pair, runs in pairs.items() if pair[::-1] in pairs]
        return f" The runs disagree on who is worse off: {listing(turned)}." if turned else ""

    def warnings(self) -> list[str]:
        """Those of the later runs that the first does not have."""
        first, *later = self.audits.items()
        return [
            f"Run {run}: {warning}"
            for run, audit in later
            for warning in audit.warnings
            if warning not in first[1].warnings
        ]

    def to_dict(self) -> dict[str, Any]:
        each = [
            {"run": run, "beyond_chance": self.claims[run].beyond_chance} | audit.to_dict()
            for run, audit in self.audits.items()
        ]
        spread = {name: json_number(value) for name, value in self.spread.items()}
        return {"runs": each, "spread": {CRITERIA[self.criterion].json_key: spread}}
