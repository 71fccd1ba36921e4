"""What Detox tells and asks a user, as values, and the one error that users are meant to see."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self


class _Flags(dict[str, str]):
    def __missing__(self, setting: str) -> str:
        return f"--{setting.replace('_', '-')}"


class _Arguments(dict[str, str]):
    def __missing__(self, setting: str) -> str:
        plural = {"merge": "merges", "filter": "filters", "hide": "hidden", "split_role": "split_roles"}
        return f"`{plural.get(setting, setting)}`"


class Notice(str):
    """A sentence with a `code`, which is what programs go by. As text, it is worded for the terminal.

    `remedy` names settings in braces, as in "Choose one with {arch}.", which become flags in the terminal
    and fields on a page. Users' text belongs in `text` or in `values`, and never in `remedy` itself.
    """

    code: str
    text: str
    remedy: str
    values: Mapping[str, Any]

    def __new__(cls, code: str, text: str, remedy: str = "", **values: Any) -> Self:
        notice = super().__new__(cls, f"{text} {remedy.format_map(_Flags(values))}".strip())
        notice.code, notice.text, notice.remedy, notice.values = code, text, remedy, values
        return notice

    def __getnewargs_ex__(self) -> tuple[tuple[str, str, str], dict[str, Any]]:
        return (self.code, self.text, self.remedy), dict(self.values)

    def naming(self, fields: Mapping[str, str]) -> str:
        """The text with each setting called what `fields` calls it."""
        return f"{self.text} {self.remedy.format_map(_Flags({**fields, **self.values}))}".strip()


# The notes that tell of a limit of a true result, and so are shown as warnings beside every one.
LIMITING = (
    *("skew-planted", "first-label", "first-run", "labels-unscored", "head-fitted", "class-not-learnt"),
    *("splits-overlap", "group-lost", "loader-short", "common-threshold", "learnt-without-groups"),
    *("attribute-picked", "model-labelled", "groups-partial", "groups-guessed", "groups-not-guessed"),
    *("no-given-groups", "labels-not-random"),
)


def in_python(note: str) -> str:
    """The text with each setting as an argument's name."""
    if not isinstance(note, Notice):
        return note
    return f"{note.text} {note.remedy.format_map(_Arguments(note.values))}".strip()


def with_code(notes: Iterable[str], *codes: str) -> list[Notice]:
    return [note for note in notes if isinstance(note, Notice) and note.code in codes]


def is_limit(note: str) -> bool:
    return isinstance(note, Notice) and note.code in LIMITING


@dataclass(frozen=True)
class Choice:
    """One answer to a question. `settings` are the fields of `Spec` that it stands for."""

    label: str
    settings: Mapping[str, Any]
    evidence: str = ""  # What it gives, such as "90% right".

    def __str__(self) -> str:
        return f"{self.label}: {self.evidence}" if self.evidence else self.label


@dataclass(frozen=True)
class Question:
    """What Detox must know before it gives a result. Programs go by the `code`."""

    code: str
    text: str
    choices: Sequence[Choice]


class DetoxError(Exception):
    """Bad input, a refused request, or `questions`. The message names the cause and the remedy.

    A remedy that names a setting is given apart, in the form that `Notice` describes.
    """

    questions: tuple[Question, ...] = ()

    def __init__(self, message: str = "", remedy: str = "", *, code: str = "refused", **values: Any) -> None:
        self.notice = message if isinstance(message, Notice) else Notice(code, message, remedy, **values)
        super().__init__(self.notice)
