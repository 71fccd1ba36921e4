"""Figures from a sample of a split that grows, for while the model has not yet seen all of it."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager

import numpy as np

from detox_core.base import jobs
from detox_core.evaluation.audit import Audit
from detox_core.evaluation.evaluator import Columns, Evaluator
from detox_core.models.activations.store import PASS_STEP

FIRST_SIZE = 48


def sampling_order(evaluator: Evaluator, split: str) -> np.ndarray:
    """Places among a split's rows, such that any first few hold each label × group cell in proportion."""
    rows, random = evaluator.rows(split), np.random.default_rng(evaluator.spec.seed)
    cells = evaluator.samples.labels[rows]
    if evaluator.spec.groups:
        cells = cells + len(evaluator.samples.classes) * evaluator.grouping().codes[rows]
    order, sizes = np.lexsort((random.random(len(rows)), cells)), np.bincount(cells)
    cells = cells[order]
    rank = np.arange(len(rows)) - (np.cumsum(sizes) - sizes)[cells]
    return order[np.argsort((rank + random.random(len(sizes))[cells]) / sizes[cells])]


def next_size(size: int, total: int) -> int:
    return min(max(2 * size, FIRST_SIZE), total)


def part_after(step: str, size: int, total: int) -> AbstractContextManager[None]:
    """The share of the progress bar for growing a sample from `size` to the next."""
    return jobs.part(step, min(size, 1), math.ceil(total / (size or FIRST_SIZE)))


def growing_audits(evaluator: Evaluator, split: str, by: Columns = None) -> Iterator[Audit]:
    """Audits of ever more of the split, short of all. None where the answers are at hand."""
    rows, size = evaluator.rows(split), 0
    if evaluator.predictor.inputs is None or evaluator.has_seen(rows):
        return
    rows = rows[sampling_order(evaluator, split)]
    while size < len(rows):
        with part_after(PASS_STEP, size, len(rows)):
            logits = evaluator.logits(sample := rows[: (size := next_size(size, len(rows)))])
        if size < len(rows):
            yield evaluator.audit_of(sample, logits, by)
