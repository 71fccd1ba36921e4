"""A loaded study at the thresholds that tabs have moved to. Each is made once, and keeps its results."""

from collections import OrderedDict
from threading import Lock
from weakref import WeakKeyDictionary

from detox_core.evaluation.evaluator import recently_used
from detox_core.study import Study

_REMEMBERED = 16
_moved: WeakKeyDictionary[Study, OrderedDict[float, Study]] = WeakKeyDictionary()
_lock = Lock()


def at_threshold(study: Study, threshold: float) -> Study:
    with _lock:
        known = _moved.setdefault(study, OrderedDict())
        if threshold not in known:
            known[threshold] = study.at(threshold)
        return recently_used(known, threshold, _REMEMBERED)
