"""The studies that a running dashboard holds: shared between tabs, and reloaded when their files change."""

import contextlib
import gc
import json
import os
import time
from dataclasses import replace
from pathlib import Path
from threading import Lock, Semaphore
from typing import cast
from weakref import WeakKeyDictionary

from detox_core import saved
from detox_core.base import scheduler
from detox_core.base.cache import atomic, cache_dir
from detox_core.base.jobs import publish
from detox_core.base.remembering import Latest
from detox_core.base.scheduler import Job, Kind, Tab
from detox_core.comparison.goal import Goal
from detox_core.comparison.search import Comparison
from detox_core.data.files import Stamp, stamp
from detox_core.errors import DetoxError
from detox_core.live.previews import with_glimpse
from detox_core.methods.registry import Settings
from detox_core.present import serving
from detox_core.spec import DEMO, IN_MEMORY, Spec, own_class
from detox_core.study import Study

STUDY = Kind(Semaphore(2), 3)
# Looking at every file of a large data set on each rerun would slow the sliders.
_SHARE_OF_TIME_CHECKING = 0.02
_stamps_at_load: WeakKeyDictionary[Study, tuple[Spec, list[Stamp | None]]] = WeakKeyDictionary()
_next_check: WeakKeyDictionary[Study, float] = WeakKeyDictionary()


def launch_spec() -> Spec:
    """The set-up that `detox` was started with."""
    given = os.environ.get(serving.STUDY_VARIABLE)
    return Spec.from_dict(json.loads(given)) if given else Spec()


def launch_correction() -> tuple[Settings, float] | None:
    """The correction in the saved study that `detox` was started with, if there is one."""
    with contextlib.suppress(DetoxError):
        if (path := os.environ.get(serving.SAVED_VARIABLE)) and (found := saved.read(path)).settings:
            return found.settings, found.strength
    return None


def study_job(spec: Spec, tab: Tab | None = None, slot: str = "study") -> Job[Study]:
    if (job := scheduler.find(STUDY, spec.key)) and job.state == "done" and _is_stale(job.result):
        scheduler.retry(STUDY, spec.key)
    return scheduler.submit(STUDY, spec.key, lambda: _load(spec), tab, slot)


def _load(spec: Spec) -> Study:
    gc.collect()  # A study and its corrections refer to each other, so a dropped one waits for this.
    before, read = model_stamps(spec), replace(spec, second_hand=True)
    study = _from_python(spec) or with_glimpse(read, lambda: Study(read))
    _stamps_at_load[study] = spec, before
    return study


def _from_python(spec: Spec) -> Study | None:
    """The study that `Study.dashboard` was called on, or another set-up of the module that it holds."""
    _, study = serving.shown.get(spec.key, (None, None))
    in_memory = (spec.model or "").startswith(IN_MEMORY)
    if study and (in_memory or study not in _stamps_at_load) and not study.dataset.changed_on_disk():
        return cast(Study, study)
    if not in_memory:
        return None
    holder = next((held for name, held in serving.shown.values() if name.model == spec.model), None)
    if holder is None or holder.model is None or holder.model.preprocessing is None:
        raise DetoxError(
            "This set-up needs a model that was handed over from Python, and cannot be rebuilt here. "
            "Make the study in Python, and call its dashboard()."
        )
    model, plain = holder.model, replace(spec, model=None)
    return Study(plain, module=model.network.model, preprocessing=model.preprocessing, device=holder.device)


def model_stamps(spec: Spec) -> list[Stamp | None]:
    """Of the model's file or files, and of its code."""
    names = [spec.model if spec.model != DEMO else None, own[0] if (own := own_class(spec.arch)) else None]
    paths = [Path(name).expanduser() for name in names if name]
    return [stamp(file) for path in paths for file in (path, *sorted(path.glob("*")))]


def _is_stale(study: Study) -> bool:
    started = time.monotonic()
    if started < _next_check.get(study, 0):
        return False
    spec, before = _stamps_at_load[study]
    if study.dataset.changed_on_disk() or model_stamps(spec) != before:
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
    if key == Spec().key:
        return Spec()
    with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):
        if key.isalnum():
            return Spec.from_dict(json.loads(_place(key).read_text(encoding="utf-8")))
    raise DetoxError(
        "This address names a set-up that is not stored on this machine, so the starting one is shown "
        "instead. Choose yours again on the Setup page."
    )


def _place(key: str) -> Path:
    return cache_dir() / "addresses" / f"{key}.json"


_REMEMBERED = 16
_moved: WeakKeyDictionary[Study, Latest[Study]] = WeakKeyDictionary()
_lock = Lock()


def at_threshold(study: Study, threshold: float) -> Study:
    with _lock:
        return _moved.setdefault(study, Latest(_REMEMBERED)).get(threshold, lambda: study.at(threshold))
