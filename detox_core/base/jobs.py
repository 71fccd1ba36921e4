"""The one runner for background work: progress, cancellation and a thread budget.

Long functions call `report` as they go. Inside a job that updates its progress and is where a
cancellation takes effect; elsewhere it reaches the listener set by `listening`, or nobody.
"""

import atexit
import contextlib
import logging
import os
import sys
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from typing import Any, Generic, Literal, TypeVar

from detox_core.base.errors import DetoxError

T = TypeVar("T")
Listener = Callable[[str, float], None]
State = Literal["running", "done", "failed", "cancelled"]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_running: ContextVar["Job[Any] | None"] = ContextVar("running", default=None)
_POLL_SECONDS = 0.05
_started: "weakref.WeakSet[Job[Any]]" = weakref.WeakSet()


class Cancelled(BaseException):
    """Unwinds a cancelled job. Not an Exception, so that no failure handler mistakes it for one."""


def report(step: str, done: float, total: float) -> None:
    """Say how far the current step has come."""
    if listener := _listener.get():
        listener(step, min(done / total, 1.0) if total else 1.0)


def publish(partial: object) -> None:
    """Offer what the current job has so far, for a page to show while it runs."""
    if job := _running.get():
        job.partial = partial


@contextlib.contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send this thread's progress to `listener(step, fraction)`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextlib.contextmanager
def part(step: str, done: int, total: int) -> Iterator[None]:
    """One of `total` parts of a long job. Reports from inside it keep to that part's share."""
    outer, furthest = _listener.get(), 0.0

    def hear(_: str, fraction: float) -> None:
        nonlocal furthest
        furthest = max(furthest, fraction)
        if outer:
            outer(step, (done + furthest) / total)

    hear(step, 0)
    with listening(hear):
        yield


@contextlib.contextmanager
def holding(lock: "threading.Lock | threading.RLock | threading.Semaphore") -> Iterator[None]:
    """Take a lock that may be held for long, staying cancellable meanwhile."""
    while not lock.acquire(timeout=_POLL_SECONDS):
        report("Waiting for other work", 0, 1)
    try:
        yield
    finally:
        lock.release()


def explain(error: Exception) -> str:
    """A failure in words for the user. The trace of an unforeseen one goes to the debug log."""
    if isinstance(error, DetoxError):
        return str(error)
    logging.getLogger("detox").debug("Unforeseen failure", exc_info=error)
    if isinstance(error, MemoryError):
        return "This machine ran out of memory. Use fewer rows, smaller pictures or a later layer."
    return f"Detox did not foresee this failure ({type(error).__name__}: {error}). Please report it."


class Job(Generic[T]):
    """One piece of work on its own thread."""

    def __init__(self, work: Callable[[], T], slots: threading.Semaphore) -> None:
        self.state: State = "running"
        self.step = "Starting"
        self.fraction = 0.0
        self.error = ""
        self.partial: Any = None
        self.result: T
        self._cancel = threading.Event()
        self._ended = threading.Event()
        _started.add(self)
        threading.Thread(target=self._run, args=(work, slots), name="detox-job", daemon=True).start()

    def cancel(self) -> None:
        self._cancel.set()

    @property
    def cancelling(self) -> bool:
        return self._cancel.is_set()

    def wait(self, seconds: float | None = None) -> bool:
        """Whether the job has ended, after waiting at most `seconds`."""
        return self._ended.wait(seconds)

    def _hear(self, step: str, fraction: float) -> None:
        if self._cancel.is_set():
            raise Cancelled
        self.step, self.fraction = step, fraction

    def _run(self, work: Callable[[], T], slots: threading.Semaphore) -> None:
        _yield_to_pages()
        _running.set(self)
        try:
            with listening(self._hear), holding(slots):
                self.result = work()
            self.state = "done"
        except Cancelled:
            self.state = "cancelled"
        except Exception as error:
            self.error = explain(error)
            self.state = "failed"
        finally:
            self._ended.set()


def _yield_to_pages() -> None:
    """Lower this thread's priority, and with it that of the maths threads it starts."""
    # Only Linux gives each thread a priority of its own.
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 5)


class Runner:
    """Jobs by key, so that a page finds its job again after a rerun or a page change."""

    def __init__(self, *, at_once: int = 4, remembered: int = 48) -> None:
        self._slots = threading.Semaphore(at_once)
        self._remembered = remembered
        self._jobs: OrderedDict[Hashable, Job[Any]] = OrderedDict()
        self._lock = threading.Lock()

    def submit(self, key: Hashable, work: Callable[[], T]) -> Job[T]:
        """The job under `key`, started now unless there is one already."""
        with self._lock:
            if key not in self._jobs:
                self._jobs[key] = Job(work, self._slots)
            self._jobs.move_to_end(key)
            ended = [other for other, job in self._jobs.items() if job.wait(0) and other != key]
            for other in ended[: -self._remembered]:
                del self._jobs[other]
            return self._jobs[key]

    def find(self, key: Hashable) -> Job[Any] | None:
        with self._lock:
            return self._jobs.get(key)

    def forget(self, key: Hashable) -> None:
        """Stop and drop a job, so that the next `submit` starts afresh."""
        with self._lock:
            if job := self._jobs.pop(key, None):
                job.cancel()


@atexit.register
def _stop_all() -> None:
    """A thread that is still inside torch when Python exits would abort the process."""
    running = list(_started)
    for job in running:
        job.cancel()
    for job in running:
        job.wait(10)
