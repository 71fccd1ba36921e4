"""Two models on the same pictures. The first is "before", and the second "after"."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from detox_core.base.text import counted, listing
from detox_core.data.columns.names import chosen_columns
from detox_core.data.intake import NO_ANSWER
from detox_core.errors import DetoxError, Notice, is_limit
from detox_core.evaluation.audit import Audit
from detox_core.evaluation.change import Change
from detox_core.evaluation.evaluator import Columns, Evaluator
from detox_core.evaluation.rival import Rival, of_the_second
from detox_core.metrics.counts import ODDS

_NAMED_IN_JSON = 1000


def model_name(evaluator: Evaluator) -> str:
    spec = evaluator.spec
    if spec.scores and len(columns := chosen_columns(evaluator.samples.table, spec)) > 3:
        return f"{columns[0]} … {columns[-1]}"
    local = spec.model and Path(spec.model).expanduser().exists()
    return (
        spec.scores
        or (Path(str(spec.model)).name if local else spec.model)
        or evaluator.predictor.description
    )


def fair_split(*evaluators: Evaluator) -> str:
    return "test" if any(each.default_split == "test" for each in evaluators) else "all"


@dataclass(frozen=True, eq=False)
class TwoModels:
    """Every figure is of the rows of `split` that both answer and neither learnt from."""

    first: Evaluator
    rival: Rival
    split: str
    by: Columns = None

    @property
    def second(self) -> Evaluator:
        return self.rival.evaluator

    @cached_property
    def rows(self) -> np.ndarray:
        """As the first study numbers them."""
        rows = self.first.rows(self.split)
        if not len(shared := rows[self.rival.places[rows] >= 0]):
            cause = f"The second model answers no row of the {self.split} split, because"
            raise DetoxError(f"{cause} {self.rival.reasons[rows[0]]}.", "Choose another {split}.")
        taught = self.first.taught[shared] | self.second.taught[self.rival.places[shared]]
        if taught.all():
            cause = "One of the models learnt from every one of these pictures, so they cannot judge it."
            raise DetoxError(cause, "Choose another {split}, or other {data}.", code="learnt")
        return shared[~taught]

    @cached_property
    def before(self) -> Audit:
        if len(self.rows) == len(self.first.rows(self.split)):
            return self.first.audit(self.split, by=self.by)
        return self._shared

    @cached_property
    def _shared(self) -> Audit:
        audit = self.first.audit_of(self.rows, self.first.logits(self.rows), self.by)
        return replace(audit, left_out=audit.left_out + len(self.rival.reasons))

    @cached_property
    def after(self) -> Audit:
        own, logits = self.second.samples, self.second.logits(self.rival.places[self.rows])
        order = np.array([own.classes.index(name) for name in self.first.samples.classes])
        return replace(
            self._shared,
            predictions=np.argsort(order)[self.second.decide(logits)],
            logits=None if own.hard_predictions else logits[:, order],
            scale=own.score_scale,
            threshold=self.second.operating_point.threshold,
        )

    @cached_property
    def change(self) -> Change:
        return Change(self.before, self.after)

    @property
    def names(self) -> tuple[str, str]:
        return model_name(self.first), model_name(self.second)

    def summary(self, criterion: str = ODDS) -> str:
        return self.change.summary(criterion)

    def worse(self) -> pd.DataFrame:
        """The groups and classes that the second model gets right less often, largest fall first."""
        return self.change.worse()

    def disagreements(self) -> pd.DataFrame:
        """The pictures with two different answers, indexed by row: those broken first, then those fixed."""
        old, new, samples = self.before, self.after, self.first.samples
        classes, grouping = np.array(samples.classes), self.before.grouping
        columns = {"file": samples.names[self.rows], "group": np.array(grouping.labels)[grouping.codes]}
        columns |= {
            "label": classes[old.labels],
            "before": classes[old.predictions],
            "after": classes[new.predictions],
        }
        kinds = np.select([old.right, new.right], [0, 1], 2)
        columns["change"] = np.array(["broken", "fixed", "both wrong"])[kinds]
        differing = np.flatnonzero(old.predictions != new.predictions)
        return pd.DataFrame(columns, self.rows).iloc[differing[np.argsort(kinds[differing], kind="stable")]]

    def unpaired(self) -> pd.DataFrame:
        """The rows of the split that only the first model answers, and why."""
        rows, grouping = self.first.rows(self.split), self.first.grouping(self.by)
        rows = rows[self.rival.places[rows] < 0]
        columns = {
            "file": self.first.samples.names[rows],
            "group": np.array(grouping.labels)[grouping.codes[rows]],
        }
        return pd.DataFrame(columns | {"reason": [self.rival.reasons[row] for row in rows]}, rows)

    def notes(self) -> list[str]:
        own = [note for note in (*self.rival.notes, *self.second.predictor.notes) if not is_limit(note)]
        return [*self.before.notes(), *map(of_the_second, own)]

    def warnings(self) -> list[Notice]:
        """Reasons to distrust either side, or the pairing."""
        first, second, split = self.first, self.second, self.split
        found = list(first.audit(split, by=self.by).warnings)
        own: list[Notice] = [note for note in self.rival.notes if is_limit(note)]
        if second.spec.groups and not second.learnt[second.samples.rows(split)].all():
            # What concerns the data is said once, and what is said of the first's scores is not the second's.
            said = {*found, *first.samples.intake.notes} - {*first.predictor.notes}
            own += [note for note in second.audit(split).warnings if note not in said]
        else:
            own += [note for note in second.predictor.notes if is_limit(note)]
        found = [note for note in (*found, *map(of_the_second, own)) if note.code != "learnt-left-out"]
        if learnt := len(first.samples.rows(split)) - len(self.rows) - len(self.unpaired()):
            text = f"One of the models learnt from {counted(learnt, 'picture')} here, which no figure counts."
            found = [note for note in found if note.code != "trained-on"]
            found.append(Notice("learnt-left-out", text))
        return found + self._unpaired_cautions()

    def _unpaired_cautions(self) -> list[Notice]:
        found: list[Notice] = []
        for reason, rows in self.unpaired().groupby("reason", sort=False):
            groups = ", ".join(
                f"{n:,} of “{name}”" for name, n in rows["group"].value_counts().head(3).items()
            )
            text = f"The second model has no answer for {counted(len(rows), 'row')} ({groups}), because "
            text += f"{reason}. They are left out for both: {listing(rows['file'], 3)}."
            found.append(Notice("rows-unpaired", text))
        intake = self.first.samples.intake
        unanswered = intake.excluded["reason"].map(intake.kinds) == NO_ANSWER
        for reason, rows in intake.excluded[unanswered].groupby("reason"):
            text = f"The first model has no answer for {counted(len(rows), 'row')} of the table, because "
            text += f"{reason}. They are left out for both: {listing(rows['name'], 3)}."
            found.append(Notice("rows-unpaired", text))
        return found

    def to_dict(self) -> dict[str, Any]:
        def some(rows: pd.DataFrame) -> Mapping[str, Any]:
            return {"n": len(rows), "rows": rows.head(_NAMED_IN_JSON).astype(str).to_dict("records")}

        return self.change.to_dict() | {
            "models": dict(zip(("before", "after"), self.names, strict=True)),
            "disagreements": some(self.disagreements()),
            "unpaired": some(self.unpaired()),
            "summary": self.summary(),
            "split": self.split,
            "notes": self.notes(),
            "warnings": self.warnings(),
        }
