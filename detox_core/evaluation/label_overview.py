"""One overview of several labels a picture, each audited as a yes or no."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from detox_core.evaluation.audit import Audit
from detox_core.evaluation.words.sentences import listing
from detox_core.metrics.counts import ODDS
from detox_core.metrics.significance import holm


@dataclass(frozen=True, eq=False)
class Labels:
    audits: Mapping[str, Audit]
    criterion: str = ODDS

    @cached_property
    def differing(self) -> set[str]:
        """Those whose groups differ by more than chance, allowing for the number of labels (Holm)."""
        passed = holm(np.array([audit.chance(self.criterion).p_value for audit in self.audits.values()]))
        return {label for label, differs in zip(self.audits, passed, strict=True) if differs}

    @cached_property
    def worst_first(self) -> list[str]:
        gaps = {
            label: np.nan_to_num(audit.shown.gap(self.criterion).value)
            for label, audit in self.audits.items()
        }
        return sorted(gaps, key=lambda label: (label not in self.differing, -gaps[label]))

    def summary(self) -> str:
        count, first = len(self.audits), self.worst_first[0]
        if not self.differing:
            return f"In none of the {count} labels do the groups clearly differ, allowing for their number."
        names = listing([f"“{label}”" for label in self.worst_first if label in self.differing])
        return (
            f"The groups clearly differ in {len(self.differing)} of {count} labels: {names}. "
            f"For “{first}”: {self.audits[first].summary(self.criterion)}"
        )
