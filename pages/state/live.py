"""The studies that a running dashboard holds: shared between tabs, and reloaded when their files change."""

import contextlib
import json
import os
import time
from dataclasses import replace
from pathlib import Path
from weakref import WeakKeyDictionary

from detox_core.base import scheduler
from detox_core.base.cache import atomic, cache_dir
from detox_core.base.errors import DetoxError
from detox_core.base.jobs import publish
from detox_core.base.scheduler import Job, Tab
from detox_core.data.files import Stamp, stamp
from detox_core.data.spec import Spec
from detox_core.evaluation.comparison import Goal
from detox_core.methods.registry import Settings
from detox_core.storage import saved_study
from detox_core.study import Comparison, Study
from pages.state.kinds import STUDY

# Looking at every file of a large data set on each rerun would slow the sliders.
_SHARE_OF_TIME_CHECKING = 0.02
_model_stamps: WeakKeyDictionary[Study, Stamp | None] = WeakKeyDictionary()
_next_check: WeakKeyDictionary[Study, float] = WeakKeyDictionary()


def launch_spec() -> Spec:
    """The set-up that `detox` was started with."""
    given = os.environ.get("DETOX_STUDY")
    return Spec.from_dict(json.loads(given)) if given else Spec()


def launch_correction() -> tuple[Settings, float] | None:
    """The correction in the saved study that `detox` was started with, if there is one."""
    with contextlib.suppress(DetoxError):
        if (path := os.environ.get("DETOX_SAVED_STUDY")) and (found := saved_study.read(path)).settings:
            return found.settings, found.strength
    return None


def study_job(spec: Spec, tab: Tab | None = None, slot: str = "study") -> Job[Study]:
    if (job := scheduler.find(STUDY, spec.key)) and job.state == "done" and _is_stale(job.result):
        scheduler.retry(STUDY, spec.key)
    return scheduler.submit(STUDY, spec.key, lambda: _load(spec), tab, slot)


def _load(spec: Spec) -> Study:
    before = _model_stamp(spec)
    study = Study(replace(spec, second_hand=True))
    _model_stamps[study] = before
    return study


def _model_stamp(spec: Spec) -> Stamp | None:
    return stamp(Path(spec.model).expanduser()) if spec.model and spec.model != "demo" else None


def _is_stale(study: Study) -> bool:
    started = time.monotonic()
    if started < _next_check.get(study, 0):
        return False
    if study.dataset.changed_on_disk() or _model_stamp(study.spec) != _model_stamps[study]:
        return True
    _next_check[study] = started + min((time.monotonic() - started) / _SHARE_OF_TIME_CHECKING, 5)
    return False


def compare(
    study: Study, methods: tuple[str, ...], goal: Goal, pinned: tuple[tuple[Settings, float], ...]
) -> Comparison:
    comparison = Comparison(study, methods, goal, pinned)
    publish(comparison)
    comparison.run()
    return comparison


def remember(spec: Spec) -> None:
    """Keep the set-up under its key, so that an address with that key works after a restart."""
    # A cache that cannot be written costs only the bookmark; the work that needs it says so itself.
    with contextlib.suppress(DetoxError), atomic(_place(spec.key)) as path:
        path.write_text(json.dumps(spec.to_dict()), encoding="utf-8")


def recall(key: str | None) -> Spec:
    if key is None or key == launch_spec().key:
        return launch_spec()
    with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):
        if key.isalnum():
            return Spec.from_dict(json.loads(_place(key).read_text(encoding="utf-8")))
    raise DetoxError(
        "This address names a set-up that is not stored on this machine, so the starting one is shown "
        "instead. Choose yours again on the Setup page."
    )


def _place(key: str) -> Path:
    return cache_dir() / "addresses" / f"{key}.json"
