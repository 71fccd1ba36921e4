"""Every picture's prediction before and after a correction."""

import numpy as np
import pandas as pd

from detox_core.evaluation.evaluator import Evaluator
from detox_core.metrics.decisions import score_columns
from detox_core.storage.export.writing import Subject, parts


def per_image(subject: Subject) -> pd.DataFrame:
    """A row for each row of the data. Those that were left out come last, with the reason.

    The predictions are those of the model that is saved, so they flatter it where `learnt_from` is true.
    """
    evaluator, correction, strength = parts(subject)
    samples, grouping, rows = evaluator.samples, evaluator.grouping(), evaluator.samples.rows("all")
    classes, positive = np.array(samples.classes, object), samples.positive
    before, after = evaluator.logits(rows), evaluator.corrected_logits(correction, strength, rows)
    learnt = rows[:0] if isinstance(subject, Evaluator) else subject.trial.problem.rows
    leading = {"file": samples.names, "split": samples.splits, "label": classes[samples.labels]}
    trailing: dict[str, object] = {}
    for moment, logits in (("before", before), ("after", after)):
        for name, column in score_columns(
            logits, samples.classes, positive, samples.require_task().score_scale
        ).items():
            trailing[f"{name}_{moment}"] = np.nan if samples.hard_predictions else column
        trailing[f"prediction_{moment}"] = classes[evaluator.decide(logits)]
    trailing |= {"learnt_from": np.isin(rows, learnt) | evaluator.learnt, "left_out": ""}
    values = np.array(grouping.keys, object)[grouping.codes].T
    groups = {
        f"{column} (group)" if column in leading | trailing else column: cells
        for column, cells in zip(grouping.columns, values, strict=True)
    }
    table, excluded = pd.DataFrame(leading | groups | trailing), samples.intake.excluded
    if excluded.empty:
        return table
    left_out = pd.DataFrame({"file": excluded["name"], "learnt_from": False, "left_out": excluded["reason"]})
    return pd.concat([table, left_out], ignore_index=True)
