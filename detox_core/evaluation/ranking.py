"""Audits of the same pictures, by label or by column, in order and with allowance for their number."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from detox_core.base import jobs
from detox_core.base.text import counted
from detox_core.data.shaping import unmerged
from detox_core.errors import DetoxError
from detox_core.evaluation.audit import Audit
from detox_core.evaluation.claims import Claim, ranked, supported
from detox_core.evaluation.columns import unusable
from detox_core.evaluation.evaluator import Evaluator
from detox_core.evaluation.words import summary
from detox_core.evaluation.words.sentences import listing
from detox_core.metrics.counts import CRITERIA, ODDS, SMALL, check_criterion
from detox_core.metrics.figures import Rows
from detox_core.metrics.intervals import json_number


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
        chance, pair = audit.chance(self.criterion), audit.surest(self.criterion)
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


class Labels(Ranking):
    """Several labels a picture, each audited as a yes or no."""

    def summary(self) -> str:
        count, first = len(self.audits), self.worst_first[0]
        if not self.differing:
            return (
                f"In none of the {count} labels do the groups differ by more than chance gives, allowing for "
                "the number of labels."
            )
        names = listing([f"“{label}”" for label in self.worst_first if label in self.differing])
        return (
            f"The groups clearly differ in {len(self.differing)} of {count} labels: {names}. "
            f"For “{first}”: {summary.summary(self.audits[first], self.criterion, count)}"
        )


@dataclass(frozen=True, eq=False)
class RankedColumns(Ranking):
    """One model, sliced by each column in turn. The `notes` say how a column was read, or why not."""

    notes: Sequence[str] = ()

    def summary(self) -> str:
        count, first = len(self.audits), self.worst_first[0]
        if not self.differing:
            return (
                f"With none of the {counted(count, 'column')} do the errors differ by more than chance "
                "gives, allowing for the number tried."
            )
        names = listing([f"“{name}”" for name in self.worst_first if name in self.differing])
        return (
            f"The errors clearly differ with {len(self.differing)} of {counted(count, 'column')}: {names}. "
            f"By “{first}”: {summary.summary(self.audits[first], self.criterion, count)}"
        )

    def to_list(self) -> list[dict[str, Any]]:
        found = []
        for name in self.worst_first:
            gaps = {CRITERIA[key].json_key: self.audits[name].gap(key) for key in (ODDS, self.criterion)}
            found.append(
                {"column": name, "beyond_chance": name in self.differing}
                | {key: json_number(gap.value) for key, gap in gaps.items()}
                | {"intervals": {key: gap.to_dict() for key, gap in gaps.items()}}
            )
        return found


def rank_columns(evaluator: Evaluator, split: str | None, criterion: str) -> RankedColumns:
    check_criterion(criterion, evaluator.samples.every_class)
    rows, attributes = evaluator.rows(split := split or evaluator.default_split), evaluator.samples.attributes
    others = attributes.iloc[rows].drop(columns=list(evaluator.spec.groups), errors="ignore")
    logits = evaluator.logits(rows)
    answers = Rows(evaluator.samples.labels[rows], evaluator.decide(logits), logits)
    skipped = unusable(others, answers, evaluator.samples.positive)
    names = [name for name in map(str, attributes) if name not in skipped]
    if not names:
        raise DetoxError("No column can be ranked.", "Add columns to the table, or with {join}.")
    audits, notes = {}, [f"“{name}” is not ranked: it {why}." for name, why in skipped.items()]
    for done, name in enumerate(names):
        jobs.report("Ranking the columns", done, len(names))
        audit = audits[name] = evaluator.audit_of(rows, logits, name, split=split)
        if name in evaluator.spec.groups:
            continue
        if audit.cells[1][~audit.grouping.counted].sum() >= SMALL:
            every = np.ones_like(audit.grouping.counted)
            audits[name] = replace(audit, grouping=replace(audit.grouping, counted=every))
            notes.append(f"In “{name}”, rows with no value are ranked as a group too.")
        if (
            name in evaluator.samples.table
            and unmerged(evaluator.samples.table, name, evaluator.spec).may_be_codes
        ):
            notes.append(f"“{name}” is ranked in bins. If its numbers are codes, slice by it and say so.")
    return RankedColumns(audits, criterion, notes)
