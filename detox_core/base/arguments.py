"""Arguments from Python, checked against their annotations, so that a wrong type gets a remedy."""

import contextlib
import functools
import inspect
import os
import types
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from numbers import Integral, Real
from typing import Any, ParamSpec, TypeVar, Union, get_args, get_origin

from detox_core.errors import DetoxError, Notice, in_python

P = ParamSpec("P")
T = TypeVar("T")
_WORDS = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "True or False",
    os.PathLike: "a path",
    type(None): "None",
}
_LISTS = (Sequence, Iterable, tuple)
_UNIONS = (Union, types.UnionType)


def kind_of(value: object) -> str:
    """Such as `a list` or `an int`."""
    name = type(value).__name__
    return "None" if value is None else f"{'an' if name[0] in 'aeioAEIO' else 'a'} {name}"


def _fits(value: Any, hint: Any) -> bool:
    """As leniently as Python callers expect: any iterable is a list, and NumPy's numbers are numbers."""
    origin, inner = get_origin(hint) or hint, get_args(hint)
    if origin in _UNIONS:
        return any(_fits(value, option) for option in inner)
    if origin in _LISTS:
        if isinstance(value, str | bytes):
            return inner[0] is str and isinstance(value, str)
        flat = isinstance(value, Iterable) and getattr(value, "ndim", 1) == 1
        items: Any = value if isinstance(value, Sized) else ()
        return flat and all(_fits(item, inner[0]) for item in items)
    if origin is dict:
        return isinstance(value, Mapping) and all(
            _fits(key, inner[0]) and _fits(item, inner[1]) for key, item in value.items()
        )
    if origin is str and type(value).__module__ == "torch":  # A device stands for its name.
        return type(value).__name__ == "device"
    if origin in (float, int, bool):
        value = value.item() if getattr(value, "ndim", None) == 0 else value
        return isinstance(value, Real if origin is float else Integral)
    return origin is Any or not isinstance(origin, type) or isinstance(value, origin)


def _wanted(hint: Any) -> str:
    origin, inner = get_origin(hint) or hint, get_args(hint)
    if origin in _UNIONS:
        return " or ".join(_wanted(option) for option in inner if option is not type(None))
    if origin in _LISTS:
        return f"a list, each item {_wanted(inner[0])}"
    if origin is dict:
        return f"a dict from each name to {_wanted(inner[1])}"
    return _WORDS.get(origin) or f"a {origin.__name__}"


def check_type(name: str, value: object, hint: Any) -> None:
    if not _fits(value, hint):
        raise DetoxError(f"`{name}` is {kind_of(value)} that Detox cannot use. Give {_wanted(hint)}.")


@contextlib.contextmanager
def naming_arguments() -> Iterator[None]:
    """A refusal's remedy names Python's arguments, and not the terminal's flags."""
    try:
        yield
    except DetoxError as error:
        error.notice = Notice(error.notice.code, in_python(error.notice))
        error.args = (error.notice,)
        raise


def typed(function: Callable[P, T]) -> Callable[P, T]:
    """Check each argument whose annotation is not in quotation marks."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> T:
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            check_type(name, value, function.__annotations__.get(name, Any))
        return function(*args, **kwargs)

    return checked
