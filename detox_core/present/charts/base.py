"""A chart as a reusable specification and a table, and the colours that all charts share."""

import functools
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ParamSpec

import altair as alt
import pandas as pd

P = ParamSpec("P")

# From the Okabe–Ito palette, adjusted to show on both white and near-black.
GREY, BLUE, ORANGE, GREEN, PINK = "#8A8F98", "#2B8CCB", "#E66100", "#009E73", "#CC79A7"
# Blue and orange mean right and wrong, so groups and runs get other colours.
SERIES = (GREEN, PINK, "#7B5CD6", "#B8A81F", "#8C5A3C", GREY)


@dataclass(frozen=True, eq=False)
class Chart:
    """Tables have fixed column names and users' text only in their cells, so nothing needs escaping."""

    template: str
    table: pd.DataFrame

    @property
    def spec(self) -> dict[str, Any]:
        """Vega-Lite without data."""
        return json.loads(self.template)


def template(build: Callable[P, alt.TopLevelMixin]) -> Callable[P, str]:
    """Build a chart without data once for each set of arguments: Altair is too slow for every rerun."""

    @functools.wraps(build)
    def built(*args: P.args, **kwargs: P.kwargs) -> str:
        spec = build(*args, **kwargs).to_dict(validate=False)
        return json.dumps(_without_data(spec))

    return functools.lru_cache(maxsize=64)(built)  # type: ignore[return-value]


def _without_data(part: Any) -> Any:
    if isinstance(part, list):
        return [_without_data(item) for item in part]
    if isinstance(part, dict):
        return {key: _without_data(item) for key, item in part.items() if key not in ("data", "datasets")}
    return part


def percent_x(field: str, title: str | None) -> alt.X:
    return alt.X(f"{field}:Q", title=title, scale=alt.Scale(domain=[0, 1]), axis=alt.Axis(format="%"))


def percent_y(field: str, title: str | None) -> alt.Y:
    return alt.Y(f"{field}:Q", title=title, scale=alt.Scale(domain=[0, 1]), axis=alt.Axis(format="%"))


def series(field: str, names: Sequence[str], colours: Sequence[str] = SERIES) -> alt.Color:
    scale = alt.Scale(domain=list(names), range=list(colours[: len(names)]))
    return alt.Color(
        f"{field}:N",
        scale=scale,
        legend=alt.Legend(title=None, orient="top", labelLimit=260, symbolOpacity=1, symbolStrokeWidth=0),
    )


def share_tips(field: str, title: str, low: str = "low", high: str = "high") -> list[alt.Tooltip]:
    """A share and its interval, for a tooltip."""
    named = ((field, title), (low, "95% interval from"), (high, "to"))
    return [alt.Tooltip(f"{name}:Q", title=words, format=".1%") for name, words in named]
