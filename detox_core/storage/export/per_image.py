"""Every picture's prediction before and after a correction."""

import numpy as np
import pandas as pd

from detox_core.evaluation.outcome import Result
from detox_core.metrics.decisions import decide, lowered, scores
from detox_core.storage.export.writing import Subject, parts


def per_image(subject: Subject) -> pd.DataFrame:
    """A row for each row of the data. Those that were left out come last, with the reason.

    The predictions are those of the model that is saved, so they flatter it where `learnt_from` is true.
    """
    study, correction, strength = parts(subject)
    dataset, grouping, rows = study.dataset, study.grouping(), study.rows("all")
    classes, positive = np.array(dataset.classes, object), dataset.positive
    before = after = study.logits(rows)
    if correction.changes_network and strength:
        after = study.require_model().corrected_logits(correction, strength, rows)
    if correction.thresholds is not None:
        after = lowered(after, positive, strength * correction.thresholds.of(grouping.keys)[grouping.codes])
    learnt = (
        study.problem(refit=subject.trial.settings.refit).rows if isinstance(subject, Result) else rows[:0]
    )
    leading = {"file": dataset.names, "split": dataset.splits, "label": classes[dataset.labels]}
    trailing: dict[str, object] = {}
    for moment, logits in (("before", before), ("after", after)):
        trailing[f"score_{moment}"] = np.nan if dataset.hard_predictions else scores(logits, positive)
        trailing[f"prediction_{moment}"] = classes[decide(logits, positive)]
    trailing |= {"learnt_from": np.isin(rows, learnt), "left_out": ""}
    values = np.array(grouping.keys, object)[grouping.codes].T
    groups = {
        f"{column} (group)" if column in leading | trailing else column: cells
        for column, cells in zip(grouping.columns, values, strict=True)
    }
    table, excluded = pd.DataFrame(leading | groups | trailing), dataset.intake.excluded
    if excluded.empty:
        return table
    left_out = pd.DataFrame({"file": excluded["name"], "learnt_from": False, "left_out": excluded["reason"]})
    return pd.concat([table, left_out], ignore_index=True)
