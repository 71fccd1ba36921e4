"""The files that a user can take away, and what each is for."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from detox_core.evaluation.evaluator import Evaluator
from detox_core.metrics.decisions import score_columns
from detox_core.models.saved_model import bundle
from detox_core.storage.export.writing import Subject, parts, program_obstacle, saved_files, saving_obstacle
from detox_core.storage.spreadsheet import csv_bytes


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


@dataclass(frozen=True)
class Download:
    title: str
    ending: str
    purpose: str
    holds: str
    help: str
    make: Callable[[Subject], bytes]
    obstacle: Callable[[Subject], str | None] = lambda subject: None


def _program(subject: Subject, onnx: bool = False) -> bytes:
    from detox_core.storage.export.program import program_bytes

    return program_bytes(subject, onnx)


DOWNLOADS = (
    Download(
        "the model",
        "zip",
        "To keep and serve",
        "Weights and settings, for Detox or your own code (.zip)",
        "A zip that `detox predict` opens. Where the correction folds into the weights, it also holds them "
        "under your own checkpoint's keys. Its README says how to load them, or why there are none.",
        lambda subject: bundle.zipped(saved_files(subject)),
        saving_obstacle,
    ),
    Download(
        "the PyTorch file",
        "pt2",
        "To run in PyTorch",
        "One file that needs no model code (.pt2)",
        "One file that runs with PyTorch alone (torch.export).",
        _program,
        program_obstacle,
    ),
    Download(
        "the ONNX file",
        "onnx",
        "To run without PyTorch",
        "One file for other engines (.onnx)",
        "One file for ONNX Runtime and other engines.",
        partial(_program, onnx=True),
        partial(program_obstacle, onnx=True),
    ),
    Download(
        "the predictions",
        "csv",
        "To check each picture",
        "Answers before and after, as a spreadsheet (.csv)",
        "Every picture's score and prediction before and after, the test split included (CSV).",
        lambda subject: csv_bytes(per_image(subject)),
    ),
)
