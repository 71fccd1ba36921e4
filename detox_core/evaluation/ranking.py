"""Audits of the same pictures, by label or by column, in order and with allowance for their number."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from detox_core.base import jobs
from detox_core.base.text import counted
from detox_core.data.samples import Samples
from detox_core.data.shaping import unmerged
from detox_core.errors import DetoxError
from detox_core.evaluation.audit import Audit
from detox_core.evaluation.claims import Claim, ranked, supported
from detox_core.evaluation.columns import MOST_VALUES, unusable
from detox_core.evaluation.differences import headline
from detox_core.evaluation.evaluator import Evaluator
from detox_core.evaluation.words import summary
from detox_core.evaluation.words.sentences import listing
from detox_core.metrics.counts import CRITERIA, ODDS, SMALL, check_criterion
from detox_core.metrics.figures import Figures
from detox_core.metrics.grouping import group_rows
from detox_core.metrics.intervals import as_json
from detox_core.metrics.repeats import design_effects

_SURELY = 0.001  # So small that trying both readings adds next to no false findings.


@dataclass(frozen=True, eq=False)
class Ranking:
    audits: Mapping[str, Audit]
    criterion: str = ODDS

    @cached_property
    def claims(self) -> list[Claim[str]]:
        """That an audit's groups differ, allowing for the number of audits."""
        gaps = [audit.shown.gap(self.criterion) for audit in self.audits.values()]
        return ranked([*self.audits], gaps, [self._p_value(audit) for audit in self.audits.values()])

    def _p_value(self, audit: Audit) -> float:
        """Shuffles can show no smaller one than their number allows. Beyond that, the surest pair's can."""
        chance, pair = audit.chance(self.criterion), audit.surest(self.criterion, 1)
        return min(chance.p_value, pair.p_value) if pair and chance.beats_every_shuffle else chance.p_value

    @cached_property
    def differing(self) -> set[str]:
        return {claim.subject for claim in supported(self.claims)}

    @cached_property
    def worst_first(self) -> list[str]:
        """Those that differ, by the gap that is sure. Then the others, by the gap that is seen."""

        def place(claim: Claim[str]) -> tuple[bool, float, float]:
            sure = claim.figure.low if claim.beyond_chance else 0
            return not claim.beyond_chance, -sure, -np.nan_to_num(claim.figure.value)

        return [claim.subject for claim in sorted(self.claims, key=place)]

    def _where(self, noun: str, lead: str) -> str:
        """Names those that differ, and tells of the first."""
        count, first = len(self.audits), self.worst_first[0]
        names = listing([f"“{name}”" for name in self.worst_first if name in self.differing])
        told = summary.summary(self.audits[first], self.criterion, count)
        claim = headline(self.audits[first], self.criterion, count)
        if count > 1 and claim and claim.beyond_chance:
            told += f" That range is of those two groups, and allows for the number of {noun}s."
        return f"{len(self.differing)} of {counted(count, noun)}: {names}. {lead} “{first}”: {told}"


class Labels(Ranking):
    """Several labels a picture, each audited as a yes or no."""

    def summary(self) -> str:
        if self.differing:
            return f"The groups clearly differ in {self._where('label', 'For')}"
        return (
            f"In none of the {len(self.audits)} labels do the groups differ by more than chance gives, "
            "allowing for the number of labels."
        )


@dataclass(frozen=True, eq=False)
class RankedColumns(Ranking):
    """One model, sliced by each column in turn. The `notes` say how a column was read, or why not."""

    notes: Sequence[str] = ()

    def summary(self) -> str:
        if self.differing:
            return f"The errors clearly differ with {self._where('column', 'By')}"
        return (
            f"With none of the {counted(len(self.audits), 'column')} do the errors differ by more than "
            "chance gives, allowing for the number tried."
        )

    def to_list(self) -> list[dict[str, Any]]:
        found = []
        for name in self.worst_first:
            gaps = {CRITERIA[key].json_key: self.audits[name].gap(key) for key in (ODDS, self.criterion)}
            found.append({"column": name, "beyond_chance": name in self.differing} | as_json(gaps))
        return found


def rank_columns(evaluator: Evaluator, split: str | None, criterion: str) -> RankedColumns:
    samples, spec = evaluator.samples, evaluator.spec
    check_criterion(criterion, samples.every_class)
    logits = evaluator.logits(rows := evaluator.rows(split := split or evaluator.default_split))
    answers = samples.labels[rows], evaluator.decide(logits), evaluator.guesses.everyone.take(rows)
    others = samples.attributes.iloc[rows].drop(columns=list(spec.groups), errors="ignore")
    skipped = unusable(others, Figures(*answers, samples.classes, samples.positive, logits=logits))
    names = [name for name in map(str, samples.attributes) if name not in skipped]
    if not names:
        raise DetoxError("No column can be ranked.", "Add columns to the table, or with {join}.")
    audits, notes = {}, [f"“{name}” is not ranked: it {why}." for name, why in skipped.items()]
    for done, name in enumerate(names):
        jobs.report("Ranking the columns", done, len(names))
        audit = audits[name] = evaluator.audit_of(rows, logits, name, split=split)
        if name in spec.groups:
            continue
        if name in samples.table and unmerged(samples.table, name, spec).may_be_codes:
            if coded := _as_codes(audit, samples, rows, name):
                audit = audits[name] = coded
            how = "value by value, as its errors differ within its bins" if coded else "in bins"
            notes.append(f"“{name}” is ranked {how}.")
        if audit.cells[1][~audit.grouping.counted].sum() >= SMALL:
            audits[name] = audit.with_ungrouped()
            notes.append(f"In “{name}”, rows with no value are ranked as a group too.")
    return RankedColumns(audits, criterion, notes)


def _as_codes(binned: Audit, samples: Samples, rows: np.ndarray, name: str) -> Audit | None:
    """The audit by each of a column's numbers, if bins would hide how they differ (a χ² test within them)."""
    spec = replace(samples.spec, read_as={name: "codes"})
    values = pd.DataFrame({name: unmerged(samples.table, name, spec).values[rows]})
    if values[name].nunique() > MOST_VALUES:
        return None
    grouping, wrong = group_rows(values, [name]), pd.Series(binned.predictions != binned.labels, dtype=float)
    expected = wrong.groupby([binned.grouping.codes, binned.labels]).transform("mean")
    excess, spread = (
        np.bincount(grouping.codes, own) for own in (wrong - expected, expected * (1 - expected))
    )
    spread *= design_effects((wrong - expected).to_numpy(), grouping.codes, binned.clusters, len(spread))
    statistic = (excess[spread > 0] ** 2 / spread[spread > 0]).sum()
    differs = chdtrc(max((spread > 0).sum() - 1, 1), statistic) < _SURELY
    return replace(binned, grouping=grouping) if differs else None
