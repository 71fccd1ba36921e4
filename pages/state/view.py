"""What a tab shows, as one value, and how it reads and writes as an address.

A view holds only what differs from the defaults, as text. Anyone can edit an address, so every reader
here gives its default for text that it cannot use.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from urllib.parse import parse_qs, urlencode

T = TypeVar("T")
Texts = tuple[str, ...]
View = dict[str, Texts]
_REWORDED = {"Picked": "selection_rate"}
_LARGEST = 2**53 - 1  # Browsers hold no larger whole number.


def from_address(query: str) -> View:
    return {name: tuple(texts) for name, texts in parse_qs(query, keep_blank_values=True).items()}


def to_address(view: View) -> str:
    return urlencode(view, doseq=True, errors="replace")


def as_texts(value: object) -> Texts:
    """As the browser writes a control's value, so that a slider move needs no correction."""
    if isinstance(value, list | tuple):
        return tuple(text for each in value for text in as_texts(each)) or ("",)
    if isinstance(value, bool):
        return (str(value).lower(),)
    return ("" if value is None else str(value).removesuffix(".0" if isinstance(value, float) else ""),)


@dataclass(frozen=True)
class Field(Generic[T]):
    """The values that one name in a view can have."""

    default: T

    def read(self, texts: Texts | None) -> T:
        try:
            return self.parse(texts) if texts else self.default
        except (ValueError, KeyError):
            return self.default

    def write(self, value: T) -> Texts | None:
        return None if value == self.default else self.spell(value)

    def parse(self, texts: Texts) -> T:
        raise NotImplementedError

    def spell(self, value: T) -> Texts:
        return as_texts(value)


class Text(Field[str]):
    def parse(self, texts: Texts) -> str:
        return texts[-1].replace("\0", "")


class Flag(Field[bool]):
    def parse(self, texts: Texts) -> bool:
        return {"true": True, "false": False}[texts[-1].lower()]


@dataclass(frozen=True)
class Number(Field[Any]):
    """Whole if its default, or else its lower bound, is."""

    low: float | None
    high: float | None

    def parse(self, texts: Texts) -> Any:
        like = self.low if self.default is None else self.default
        number = int(texts[-1]) if isinstance(like, int) else float(texts[-1])
        low = -_LARGEST if self.low is None else self.low
        if not low <= number <= (_LARGEST if self.high is None else self.high) or math.isnan(number):
            raise ValueError(texts)
        return number


@dataclass(frozen=True)
class Span(Field[tuple[Any, Any]]):
    low: float
    high: float

    def parse(self, texts: Texts) -> tuple[Any, Any]:
        end = Number(self.default[0], self.low, self.high)
        first, last = sorted(end.parse((text,)) for text in texts)
        return first, last


@dataclass(frozen=True)
class Options:
    """An option that is text is written as it is, so its label may be reworded. Others go by their labels."""

    values: tuple[Any, ...]
    labels: Texts

    @classmethod
    def of(cls, values: Sequence[Any], label: Callable[[Any], str]) -> "Options":
        return cls(tuple(values), tuple(map(label, values)))

    def name(self, value: Any) -> str:
        return value if isinstance(value, str) else self.labels[self.values.index(value)]

    def by_text(self) -> dict[str, Any]:
        pairs = list(zip(self.labels, self.values, strict=True))
        return (
            {as_texts(value)[0]: value for value in self.values}
            | dict(pairs)
            | {value: value for value in self.values if isinstance(value, str)}
        )


@dataclass(frozen=True)
class One(Field[Any]):
    options: Options

    def parse(self, texts: Texts) -> Any:
        known, text = self.options.by_text(), texts[-1]
        # A bookmark may hold a label with another remark in brackets, or one that has been reworded.
        known = {name.partition(" (")[0]: value for name, value in known.items()} | known
        return known[text if text in known else _REWORDED.get(text, text.partition(" (")[0])]

    def spell(self, value: Any) -> Texts:
        return (self.options.name(value),) if value in self.options.values else ("",)


@dataclass(frozen=True)
class Several(Field[list[Any]]):
    options: Options
    most: int | None = None

    def parse(self, texts: Texts) -> list[Any]:
        known = self.options.by_text()
        chosen = list(dict.fromkeys(known[text] for text in texts if text in known))
        if any(texts) and not chosen:
            raise ValueError(texts)
        return chosen[: self.most]

    def spell(self, value: list[Any]) -> Texts:
        return as_texts([self.options.name(each) for each in value if each in self.options.values])
