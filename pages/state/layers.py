"""A correction at every layer: run ahead of the Layer slider, or at every strength for a picture of all."""

import contextlib
import contextvars
import time
from collections.abc import Iterator
from typing import NamedTuple

from detox_core.base import jobs
from detox_core.errors import DetoxError
from detox_core.evaluation.growing import FIRST_SIZE
from detox_core.evaluation.trial import Trial
from detox_core.methods.registry import Settings
from detox_core.models.activations.store import sparing_the_cache
from detox_core.study import Study
from pages.state.preview import preview

STRENGTHS = (0.0, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5)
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


def every_pair(
    study: Study, settings: Settings, split: str, criterion: str, by: tuple[str, ...]
) -> EveryPair:
    """Each layer at strength 1, which gives estimates of the rest, and then those exactly. It publishes."""
    steps = [(own, 1.0) for own in nearest_first(study, settings)]
    steps += [(own, strength) for strength in (0.5, 1.5, 0.75, 1.25, 0.25) for own, _ in steps]
    trials, failures, pairs, found = (
        dict[Settings, Trial](),
        dict[Settings, str](),
        dict[tuple[str, float], Pair](),
        EveryPair(),
    )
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
                    for at in STRENGTHS:
                        if not ((known := pairs.get((str(own.layer), at))) and known.exact):
                            pairs[str(own.layer), at] = _pair(trial, split, at, criterion, by)
            jobs.publish(found := EveryPair(tuple(pairs.values()), tuple(failures.values())))
    return found


def _pair(trial: Trial, split: str, strength: float, criterion: str, by: tuple[str, ...]) -> Pair:
    now = preview(trial, split, strength, by)
    after = now.change.shown[1]
    figures = after.mean_cell_accuracy.value, after.gap(criterion).value
    return Pair(str(trial.settings.layer), strength, *figures, now.exact, now.change.after.near_constant)
