"""Controls whose values belong to the tab's view, and so hold across pages, a reload, a bookmark and Back.

Each takes the Streamlit widget to draw, and passes further arguments on to it. `key` is the name in the
address. A default is a value, never an index.

Anyone can write an address, so it only fills the form. What would open a file or start a download waits
for `after_click`.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import streamlit as st

from detox_core import Spec
from detox_core.spec import DEMO
from pages.state.view import Flag, Number, One, Options, Several, Span, Text
from pages.widgets.address import control

T = TypeVar("T")
N = TypeVar("N", bound=float | None)
Widget = Callable[..., Any]
# On the server, where a reload finds it and no address can reach it.
_allowed: set[Hashable] = {DEMO}


def allow(*wanted: Hashable) -> None:
    """Call it only on a click."""
    _allowed.update(wanted)


def is_allowed(*wanted: Hashable) -> bool:
    return _allowed.issuperset(wanted)


def after_click(label: str, *wanted: Hashable) -> bool:
    """Whether these paths and names may be opened. Until each has had its click, a button asks for it."""
    place = st.empty()
    if not is_allowed(*wanted) and place.button(label, type="primary", icon=":material/play_arrow:"):
        allow(*wanted)
        place.empty()
    return is_allowed(*wanted)


def of_study(name: str, spec: Spec) -> str:
    """The key of a control whose choices are this study's own. A change of study drops it."""
    return f"{name}-{spec.key[:4]}"


def is_of(key: str, spec: Spec) -> bool:
    return spec.key[:4] in key.split("-")[1:]


def one(
    widget: Widget,
    label: str,
    options: Sequence[T] | Mapping[T, str],
    default: T | None = None,
    *,
    key: str,
    format_func: Callable[[T], str] = str,
    **more: Any,
) -> T:
    """A select box, radio, select slider or segmented control. A mapping gives each option its label."""
    values, format_func = list(options), options.__getitem__ if isinstance(options, Mapping) else format_func
    first = default if default in values else values[0]
    start: dict[str, Any] = {"index": values.index(first)}
    if widget.__name__ == "select_slider":
        start = {"value": first}
    elif widget.__name__ in ("segmented_control", "pills"):
        start = {"default": first, "required": True}
    draw = partial(widget, label, values, format_func=format_func, **start, **more)
    chosen: T = control(key, One(first, Options.of(values, format_func)), draw)
    return chosen


def several(
    widget: Widget,
    label: str,
    options: Sequence[T],
    default: Sequence[T] = (),
    *,
    key: str,
    format_func: Callable[[T], str] = str,
    **more: Any,
) -> list[T]:
    """A multiselect, or pills."""
    first = [value for value in default if value in options]
    if widget.__name__ != "multiselect":
        more["selection_mode"] = "multi"
    values = Several(first, Options.of(options, format_func), more.get("max_selections"))
    return control(
        key, values, partial(widget, label, options, default=first, format_func=format_func, **more)
    )


def number(
    widget: Widget, label: str, low: float | None, high: float | None, default: N, *, key: str, **more: Any
) -> N:
    """A slider or a number input."""
    chosen: N = control(key, Number(default, low, high), partial(widget, label, low, high, default, **more))
    return chosen


def span(
    widget: Widget, label: str, low: N, high: N, default: tuple[N, N], *, key: str, **more: Any
) -> tuple[N, N]:
    """A slider with two ends."""
    assert low is not None and high is not None
    return control(key, Span(default, low, high), partial(widget, label, low, high, default, **more))


def flag(widget: Widget, label: str, default: bool = False, *, key: str, **more: Any) -> bool:
    """A toggle or a checkbox."""
    return control(key, Flag(default), partial(widget, label, default, **more))


def text(widget: Widget, label: str, default: str = "", *, key: str, **more: Any) -> str:
    return control(key, Text(default), partial(widget, label, default, **more))
