"""What long work calls as it runs, whether or not it is one of the scheduler's jobs.

Long functions call `report` as they go. Inside a job that updates its progress and is where a
cancellation takes effect; elsewhere it reaches the listener set by `listening`, or nobody.
"""

import contextlib
import logging
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextvars import ContextVar
from typing import Any, TypeVar

from detox_core.errors import DetoxError, Notice

T = TypeVar("T")
Listener = Callable[[str, float], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
publisher: ContextVar[Callable[[object], None] | None] = ContextVar("publisher", default=None)
_hushed: ContextVar[tuple[type[Warning], ...]] = ContextVar("hushed", default=())
_POLL_SECONDS = 0.05


class Cancelled(BaseException):
    """Unwinds a cancelled job. Not an Exception, so that no failure handler mistakes it for one."""


def report(step: str, done: float, total: float) -> None:
    """Say how far the current step has come."""
    if listener := _listener.get():
        listener(step, min(done / total, 1.0) if total else 1.0)


def publish(partial: object) -> None:
    """Offer what the current job has so far, for a page to show while it runs."""
    if offer := publisher.get():
        offer(partial)


@contextlib.contextmanager
def setting(variable: ContextVar[Any], value: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def listening(listener: Listener) -> contextlib.AbstractContextManager[None]:
    """Send this thread's progress to `listener(step, fraction)`."""
    return setting(_listener, listener)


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


def awaiting(step: str, work: Callable[[], T], fraction: Callable[[], float] = lambda: 0) -> T:
    """For a library's call that cannot report or stop. After a cancellation it ends by itself, unawaited."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    while not wait([outcome], _POLL_SECONDS).done:
        report(step, fraction(), 1)
    return outcome.result()


class _AsksTheThread(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return category is cls or issubclass(category, _hushed.get())


class Hushed(Warning, metaclass=_AsksTheThread):
    """To the warning filters, this stands for whatever the current thread has hushed."""


warnings.simplefilter("ignore", Hushed)


def hushing(category: type[Warning] = Warning) -> contextlib.AbstractContextManager[None]:
    """Ignore warnings on this thread alone. `warnings.catch_warnings` swaps every thread's filters.

    A filter that a caller adds after importing Detox comes first, and so still applies.
    """
    return setting(_hushed, (*_hushed.get(), category))


def explain(error: Exception) -> Notice:
    """A failure in words for the user. The trace of an unforeseen one goes to the debug log."""
    if isinstance(error, DetoxError):
        return error.notice
    logging.getLogger("detox").debug("Unforeseen failure", exc_info=error)
    if isinstance(error, MemoryError):
        remedy = "Use fewer rows, smaller pictures or a later layer."
        return Notice("out-of-memory", "This machine ran out of memory.", remedy)
    text = f"Detox did not foresee this failure ({type(error).__name__}: {error})."
    return Notice("unforeseen", text, "Please report it.")
