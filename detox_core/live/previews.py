"""Figures for whoever waits: at once from a sample or an estimate, and exactly as soon as possible."""

import contextlib
import contextvars
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import pandas as pd

from detox_core.base import jobs
from detox_core.correction import MAX_STRENGTH
from detox_core.data.pictures.images import CHECK_STEP
from detox_core.errors import DetoxError, Notice
from detox_core.evaluation.audit import Audit
from detox_core.evaluation.change import Change
from detox_core.evaluation.growing import FIRST_SIZE, growing_audits
from detox_core.evaluation.trial import Trial
from detox_core.methods.registry import Settings
from detox_core.models.activations.store import sparing_the_cache
from detox_core.models.loaders import needs_train
from detox_core.spec import Spec
from detox_core.study import Study


@dataclass(frozen=True, eq=False)
class Preview:
    change: Change
    exact: bool


def ready_trial(study: Study, settings: Settings, split: str) -> Trial:
    """Slow: fits the correction, and runs it once so that any strength can be estimated.

    It publishes the trial as soon as that has a sample.
    """
    trial = study.trial(settings)
    while (size := trial.sampled(split)) < len(study.rows(split)):
        if size:
            jobs.publish(trial)
        trial.grow(split)
    return trial


def refine(trial: Trial, split: str, strengths: tuple[float, ...]) -> bool:
    """Slow at deeper layers: makes these strengths exact."""
    for strength in strengths:
        trial.logits(split, strength)
    return True


def preview(trial: Trial, split: str, strength: float, by: tuple[str, ...]) -> Preview:
    """Quick, once `ready_trial` has run."""
    # Asked first, so that a result arriving in between is never passed off as the exact one.
    exact = trial.is_exact(split, strength)
    change = trial.evaluator.change(split, trial.estimate(split, strength), by)
    return Preview(change, exact)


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


PREVIEW_KNOTS = (1.0, 0.5, MAX_STRENGTH)
GRID_STRENGTHS = (0.0, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5)
_ROUNDS_AHEAD = 5  # of a sample that doubles, so that a large split does not keep the machine busy for long
_QUIET_SECONDS = 1.0
_last_move = [0.0]


class Pair(NamedTuple):
    """As the headline figures would show them. `gap` is NaN where it is undefined."""

    layer: str
    strength: float
    accuracy: float
    gap: float
    exact: bool
    useless: bool  # It gives nearly always one answer, which leaves no gap.


def note_move() -> None:
    """Someone is waiting for a page, so work for later pauses."""
    _last_move[0] = time.monotonic()


@contextlib.contextmanager
def _giving_way() -> Iterator[None]:
    """A low priority would not do: such a thread keeps Python's lock while it waits for a core."""
    outside = contextvars.copy_context()

    def hear(step: str, fraction: float) -> None:
        outside.run(jobs.report, step, fraction, 1)
        while time.monotonic() < _last_move[0] + _QUIET_SECONDS:
            time.sleep(0.05)
            outside.run(jobs.report, step, fraction, 1)

    with jobs.listening(hear), sparing_the_cache():
        yield


def nearest_first(study: Study, settings: Settings) -> list[Settings]:
    """The same correction at each layer. Of two that are as near, the later is cheaper to run."""
    here = study.layers.index(str(settings.layer))
    places = sorted(range(len(study.layers)), key=lambda place: (abs(place - here), -place))
    return [settings.but(layer=study.layers[place]) for place in places]


def run_ahead(study: Study, settings: Settings, split: str) -> bool:
    """Grows every layer's sample in turn, so that each soon has some figures to show."""
    with _giving_way():
        for done in range(_ROUNDS_AHEAD):
            for other in nearest_first(study, settings):
                jobs.report("Working ahead", done, _ROUNDS_AHEAD)
                # Whoever moves the slider there is told why that layer fails.
                with contextlib.suppress(DetoxError):
                    trial = study.trial(other)
                    if trial.sampled(split) < min(FIRST_SIZE << done, len(study.rows(split))):
                        trial.grow(split)
    return True


class EveryPair(NamedTuple):
    pairs: tuple[Pair, ...] = ()
    failures: tuple[str, ...] = ()

    def table(self, layers: Sequence[str]) -> pd.DataFrame:
        known = pd.DataFrame(self.pairs, columns=list(Pair._fields)).set_index(["layer", "strength"])
        every = pd.MultiIndex.from_product([layers, GRID_STRENGTHS], names=known.index.names)
        return known.reindex(every).reset_index()


def every_pair(
    study: Study, settings: Settings, split: str, criterion: str, by: tuple[str, ...]
) -> EveryPair:
    """Each layer at strength 1, which gives estimates of the rest, and then those exactly. It publishes."""
    steps = [(own, 1.0) for own in nearest_first(study, settings)]
    steps += [(own, strength) for strength in (0.5, 1.5, 0.75, 1.25, 0.25) for own, _ in steps]
    trials: dict[Settings, Trial] = {}
    failures: dict[Settings, str] = {}
    pairs: dict[tuple[str, float], Pair] = {}
    found = EveryPair()
    with _giving_way():
        for done, (own, strength) in enumerate(steps):
            if own in failures:
                continue
            with jobs.part(f"Trying {own.layer} at strength {strength:g}", done, len(steps)):
                try:
                    trial = trials[own] = trials.get(own) or study.trial(own)
                    trial.logits(split, strength)
                except DetoxError as error:
                    failures[own] = f"At {own.layer} it failed. {error.notice.text}"
                else:
                    for at in GRID_STRENGTHS:
                        if not ((known := pairs.get((str(own.layer), at))) and known.exact):
                            pairs[str(own.layer), at] = _pair(trial, split, at, criterion, by)
            jobs.publish(found := EveryPair(tuple(pairs.values()), tuple(failures.values())))
    return found


def _pair(trial: Trial, split: str, strength: float, criterion: str, by: tuple[str, ...]) -> Pair:
    now = preview(trial, split, strength, by)
    after = now.change.shown[1]
    figures = after.mean_cell_accuracy.value, after.gap(criterion).value
    return Pair(str(trial.settings.layer), strength, *figures, now.exact, now.change.after.near_constant)
