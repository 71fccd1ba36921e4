"""A correction as a slider sees it: at once, and exactly as soon as that is possible."""

from dataclasses import dataclass

from detox_core.base import jobs
from detox_core.evaluation.change import Change
from detox_core.evaluation.trial import Trial
from detox_core.methods.registry import Settings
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
