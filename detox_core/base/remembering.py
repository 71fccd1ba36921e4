"""Results that an object keeps in memory. Unlike `functools.cache`, neither way keeps the object alive."""

import functools
import threading
from collections.abc import Callable, Hashable
from typing import Generic, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def remembered(method: Callable[P, T]) -> Callable[P, T]:
    """As `cached_property`, for a method with arguments."""

    @functools.wraps(method)
    def recalled(*args: P.args, **kwargs: P.kwargs) -> T:
        known, key = vars(args[0]).setdefault("_remembered", {}), (method, *args[1:], *kwargs.items())
        return known[key] if key in known else known.setdefault(key, method(*args, **kwargs))

    return recalled


class Latest(Generic[T]):
    """The `most` values that were used last. Threads that make one at once all get the same."""

    def __init__(self, most: int) -> None:
        self._most, self._values, self._lock = most, dict[Hashable, T](), threading.Lock()
        self.clear = self._values.clear

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._lock:
            value = self._values.get(key)
        if value is None:
            value = make()
        with self._lock:
            value = self._values[key] = self._values.pop(key, value)
            if len(self._values) > self._most:
                del self._values[next(iter(self._values))]
        return value
