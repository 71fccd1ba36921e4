"""A new study's first figures, from a sample, while its pictures are still being checked and run."""

import contextlib
import contextvars
import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from detox_core.base import jobs
from detox_core.data.pictures.images import CHECK_STEP
from detox_core.errors import DetoxError, Notice
from detox_core.evaluation.audit import Audit
from detox_core.evaluation.growing import growing_audits
from detox_core.models.loaders import needs_train
from detox_core.spec import Spec
from detox_core.study import Study

_GLIMPSED_ROWS = 600
_LONG_CHECK = 0.05  # The check is long if its first step covers less than this.


class PartialAudit(NamedTuple):
    """`total` is None while it is not known how many pictures can be used."""

    audit: Audit
    split: str
    total: int | None
    warnings: list[Notice]


def growing_audit(study: Study, split: str, by: tuple[str, ...]) -> Audit:
    for audit in growing_audits(study, split, by):
        jobs.publish(PartialAudit(audit, split, len(study.rows(split)), study.cautions()))
    return study.audit(split, by=by)


def with_glimpse(spec: Spec, load: Callable[[], Study]) -> Study:
    """Loads. If there prove to be many pictures to check, it first publishes an audit of a few."""
    outside, pending = contextvars.copy_context(), [spec]

    def hear(step: str, fraction: float) -> None:
        outside.run(jobs.report, step, fraction, 1)
        if pending and step == CHECK_STEP and 0 < fraction < _LONG_CHECK:
            outside.run(_glimpse, pending.pop())

    with jobs.listening(hear):
        return load()


def _glimpse(spec: Spec) -> None:
    # A head or a threshold that was fitted to a sample would be another model's, and a skew another data set.
    if spec.sample or spec.skew is not None or spec.sensitivity is not None or needs_train(spec):
        return
    with contextlib.suppress(DetoxError):  # The whole study says what is wrong, if it still is.
        study = Study(replace(spec, sample=_GLIMPSED_ROWS, saved_digests={}))
        split = study.default_split
        for audit in itertools.islice(growing_audits(study, split), 2):
            jobs.publish(PartialAudit(audit, split, None, study.cautions()))
