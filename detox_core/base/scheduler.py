"""The one scheduler of background work. Jobs are found by key, and know which tabs wait for them."""

import atexit
import contextlib
import os
import sys
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Literal, Protocol, TypeVar
from weakref import WeakKeyDictionary, WeakSet

from detox_core.base import jobs
from detox_core.errors import DetoxError, Question

T = TypeVar("T")
_lock = threading.RLock()
_here = threading.local()
_started: "WeakSet[Job[Any]]" = WeakSet()


@dataclass(frozen=True)
class Kind:
    """Kinds share neither turns nor memory, so none holds up another or pushes out its results."""

    turns: threading.Semaphore
    remembered: int
    owner: Hashable = None

    def of(self, owner: Hashable) -> "Kind":
        """For work on another job's result. It is dropped when that result is."""
        return replace(self, owner=owner)

    def submit(self, key: Hashable, work: Callable[[], T]) -> "Job[T]":
        return submit(self, key, work)


class Tab(Protocol):
    def is_open(self) -> bool: ...


class Job(Generic[T]):
    """One piece of work on its own thread. It runs to its end unless a tab leaves and no other waits."""

    def __init__(self, kind: Kind, key: Hashable) -> None:
        self.kind, self.key = kind, key
        self.state: Literal["running", "done", "failed", "cancelled"] = "running"
        self.step, self.fraction, self.error = "Starting", 0.0, ""
        self.partial: Any = None
        self.questions: Sequence[Question] = ()  # Why it failed, if it must ask.
        self.result: T
        self.cancelled_by: WeakSet[Tab] = WeakSet()
        self._waiting: WeakKeyDictionary[Tab, set[str | None]] = WeakKeyDictionary()
        self._left = self._stopping = False
        self._ended = threading.Event()

    def wait(self, seconds: float | None = None) -> bool:
        """Whether the job has ended, after waiting at most `seconds`."""
        with contextlib.ExitStack() as stack:
            # A job that waits gives up its turn meanwhile, since the other may need that very turn.
            if turns := getattr(_here, "turns", None):
                turns.release()
                stack.callback(turns.acquire)
            return self._ended.wait(seconds)

    def cancel(self) -> None:
        """Stop, whoever waits."""
        self._stopping = True

    @property
    def cancelling(self) -> bool:
        """Whether the work is cancelled, or will be when it next reports."""
        with _lock:
            if self._left and not self._slots():
                self._stopping = True
            return self._stopping and self.state in ("running", "cancelled")

    def _slots(self) -> set[str | None]:
        return {slot for tab, slots in self._waiting.items() if tab.is_open() for slot in slots}

    def _hear(self, step: str, fraction: float) -> None:
        if self.cancelling:
            raise jobs.Cancelled
        self.step, self.fraction = step, fraction

    def _run(self, work: Callable[[], T]) -> None:
        # Pages come first. Only Linux gives each thread, and the maths threads it starts, its own priority.
        if sys.platform == "linux":
            with contextlib.suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 5)
        _here.turns = self.kind.turns
        jobs.publisher.set(lambda partial: setattr(self, "partial", partial))
        try:
            with jobs.listening(self._hear), jobs.holding(self.kind.turns):
                self.result = work()
            self.state = "done"
        except jobs.Cancelled:
            self.state = "cancelled"
        except Exception as error:
            self.error = jobs.explain(error)
            self.questions = error.questions if isinstance(error, DetoxError) else ()
            self.state = "failed"
        finally:
            self._ended.set()


# From the least to the most recently asked for.
_jobs: dict[tuple[Kind, Hashable], Job[Any]] = {}


def submit(
    kind: Kind, key: Hashable, work: Callable[[], T], tab: Tab | None = None, slot: str | None = None
) -> Job[T]:
    """The job under `key`, started now unless there is one. `tab` waits for it, unless it has cancelled it.

    A tab's `slot` holds one job: it keeps the result in memory, and leaves the job that it held before.
    """
    with _lock:
        found, earlier = find(kind, key, tab), _jobs.pop((kind, key), None)
        job = _jobs[kind, key] = found or Job(kind, key)
        if not found:
            job.cancelled_by |= earlier.cancelled_by if earlier else set()
            _started.add(job)
            threading.Thread(target=job._run, args=(work,), name="detox-job", daemon=True).start()
        if tab:
            join(job, tab, slot)
            if slot:
                vacate(tab, slot, but=job)
        _trim(but=job)
        return job


def find(kind: Kind, key: Hashable, tab: Tab | None = None) -> Job[Any] | None:
    """The job under `key`. One that was stopped is there only for the tabs that cancelled it."""
    with _lock:
        job = _jobs.get((kind, key))
        return job if job and (not job.cancelling or (tab and tab in job.cancelled_by)) else None


def join(job: Job[Any], tab: Tab, slot: str | None = None) -> None:
    """With no `slot` the tab waits until it cancels, unless one of its slots holds the job already."""
    with _lock:
        if tab not in job.cancelled_by or job.state == "done":
            job._left &= tab in job._waiting
            slots = job._waiting.setdefault(tab, set())
            if slot or not slots:
                slots.add(slot)


def vacate(tab: Tab, slot: str, but: Job[Any] | None = None) -> None:
    """The tab no longer wants what this slot holds."""
    with _lock:
        for job in _jobs.values():
            if job is not but and slot in job._waiting.get(tab, ()):
                job._waiting[tab].remove(slot)
                job._left = True
        _trim(but)


def cancel(job: Job[Any], tab: Tab) -> None:
    """Withdraw the tab until it asks to `retry`. The work goes on while another open tab waits for it."""
    with _lock:
        job.cancelled_by.add(tab)
        job._waiting.pop(tab, None)
        job._left = True


def retry(kind: Kind, key: Hashable, tab: Tab | None = None) -> None:
    """Let the next `submit` work afresh, or join work that is still under way for others."""
    with _lock:
        if job := _jobs.get((kind, key)):
            # What finished for other tabs while this one was away is theirs to keep.
            finished_meanwhile = job.state == "done" and tab in job.cancelled_by
            job.cancelled_by -= {tab} if tab else set()
            if job.state in ("done", "failed") and not finished_meanwhile:
                _drop(job)


def _trim(but: Job[Any] | None) -> None:
    newer = Counter[threading.Semaphore]()
    for job in reversed(list(_jobs.values())):
        if job.state != "running":
            newer[job.kind.turns] += 1
            if newer[job.kind.turns] > job.kind.remembered and job is not but and not any(job._slots()):
                _drop(job)


def _drop(job: Job[Any]) -> None:
    _jobs.pop((job.kind, job.key), None)
    job.cancel()
    result = getattr(job, "result", None)
    if result is not None and not any(getattr(other, "result", None) is result for other in _jobs.values()):
        for dependent in [other for other in _jobs.values() if other.kind.owner is result]:
            _drop(dependent)


@atexit.register
def _stop_all() -> None:
    """A thread that is still inside torch when Python exits would abort the process."""
    running = list(_started)
    for job in running:
        job.cancel()
    for job in running:
        job.wait(10)
