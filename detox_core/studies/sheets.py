"""What a study shows is written once, to a sheet: a part of its page, or a section of a report."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

import pandas as pd
from markupsafe import Markup

from detox_core.present.charts.base import Chart
from detox_core.present.readable import Headline
from detox_core.present.report import blocks
from detox_core.present.table import Table


class Paper(NamedTuple):
    """The question that a study asks, and the paper that it follows."""

    question: str
    authors: str
    title: str
    arxiv: str

    def __str__(self) -> str:
        return f"{self.question} After {self.authors}, “{self.title}” (arXiv {self.arxiv})."


class Sheet(Protocol):
    def answer(self, sentences: Iterable[str]) -> None: ...
    def heading(self, title: str) -> None: ...
    def say(self, *sentences: str) -> None: ...
    def note(self, *lines: str) -> None: ...
    def limits(self, lines: Iterable[str]) -> None: ...
    def table(self, rows: pd.DataFrame) -> None: ...
    def figures(self, headlines: Sequence[Headline]) -> None: ...
    def chart(self, drawn: Chart, description: str) -> None: ...
    def html(self, markup: Markup) -> None: ...
    def folded(self, title: str) -> contextlib.AbstractContextManager[object]: ...
    def side_by_side(self, titles: Sequence[str]) -> Iterator[str]: ...


class Report:
    """A sheet on which nothing is folded away, and what a page sets side by side comes in turn."""

    def __init__(self, *opening: object) -> None:
        self._blocks = list(map(str, opening))

    def section(self, title: str, names: Iterable[str] = ()) -> blocks.Section:
        return blocks.Section(title, self._blocks, names=names)

    def heading(self, title: str) -> None:
        self.html(blocks.subheading(title))

    def answer(self, sentences: Iterable[str]) -> None:
        self.note(*sentences)

    def say(self, *sentences: str) -> None:
        self.html(blocks.bullets(sentences))

    def note(self, *lines: str) -> None:
        self._blocks += filter(None, lines)

    def limits(self, lines: Iterable[str]) -> None:
        self.html(blocks.cautions(lines))

    def table(self, rows: pd.DataFrame) -> None:
        self.html(blocks.table(rows))

    def figures(self, headlines: Sequence[Headline]) -> None:
        self.html(blocks.figures(headlines))

    def chart(self, drawn: Chart, description: str) -> None:
        self.html(blocks.chart(drawn, description))

    def html(self, markup: Markup) -> None:
        self._blocks.append(markup)

    def folded(self, title: str) -> contextlib.AbstractContextManager[object]:
        self.heading(title)
        return contextlib.nullcontext()

    def side_by_side(self, titles: Sequence[str]) -> Iterator[str]:
        for title in titles:
            self.heading(title)
            yield title


def as_text(tables: Mapping[str, pd.DataFrame]) -> list[str]:
    """For the terminal: each table that has rows, under its title."""
    return [f"{title}\n{Table.of(rows).text()}" for title, rows in tables.items() if len(rows)]
