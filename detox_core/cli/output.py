"""Results go to stdout; progress, notes and warnings go to stderr."""

import contextlib
import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TextIO

from detox_core.base import jobs
from detox_core.base.text import printable
from detox_core.cli.device import given_device
from detox_core.cli.terminal import Progress, styled
from detox_core.errors import Question, is_limit, with_code
from detox_core.spec import Spec

if TYPE_CHECKING:
    from detox_core.evaluation.audit import Audit
    from detox_core.study import Study


@dataclass
class _Command:
    """What the running command has said, and the warnings that it has yet to."""

    bar: Progress = field(default_factory=Progress)
    notes: set[str] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)


_running: ContextVar[_Command | None] = ContextVar("command", default=None)


@contextlib.contextmanager
def progress() -> Iterator[None]:
    """Shows a command's progress. Its warnings come last, where no note or table can bury them."""
    token = _running.set(command := _Command())
    try:
        with jobs.listening(command.bar):
            yield
    finally:
        command.bar.clear()
        _running.reset(token)
        _say("Warning", command.warnings)


def _clear_bar() -> None:
    if command := _running.get():
        command.bar.clear()


def _print(text: str, stream: TextIO) -> None:
    _clear_bar()
    print(text, file=stream, flush=True)


def _say(kind: str, remarks: Iterable[str]) -> None:
    for remark in dict.fromkeys(remarks):
        _print(styled(kind, remark), sys.stderr)


def tell(text: str) -> None:
    _print(printable(text), sys.stderr)


def tell_remarks(notes: Iterable[str] = (), warnings: Iterable[str] = ()) -> None:
    """Each is told once. A note that could change a result counts as a warning."""
    notes, command = list(notes), _running.get() or _Command()
    command.warnings += [*_weighty(notes), *warnings]
    _say("Note", (note for note in notes if note not in command.notes and note not in command.warnings))
    command.notes.update(notes)
    if _running.get() is None:
        _say("Warning", command.warnings)


def _weighty(notes: Iterable[str]) -> list[str]:
    return [note for note in notes if is_limit(note)]


def show(*paragraphs: str) -> None:
    _print(printable("\n\n".join(paragraphs)), sys.stdout)


def show_json(values: Mapping[str, Any]) -> None:
    _clear_bar()
    # Piece by piece: with many classes, the whole text would take many times the memory of its numbers.
    json.dump(values, sys.stdout, allow_nan=False, indent=2)
    print(flush=True)


def show_questions(questions: Sequence[Question], *, as_json: bool) -> None:
    from detox_core.present.command_line import quoted, setting_flags

    asked = []
    for question in questions:
        tell(f"Question: {question.text}")
        choices = [
            {"label": str(choice), "options": setting_flags(choice.settings)} for choice in question.choices
        ]
        for choice in choices:
            tell(f"  {choice['label']}\n      {quoted(choice['options'])}")
        asked.append({"code": question.code, "text": question.text, "choices": choices})
    tell("Run the command again with the options of your choice.")
    if as_json:
        show_json({"questions": asked})


def open_study(spec: Spec, *, every_label: bool = False) -> "Study":
    """Load a study, and say what was read, repaired and left out."""
    from detox_core.study import Study

    study = Study(spec, device=given_device())
    tell(study.dataset.intake.summary())
    notes = [
        note for note in study.dataset.intake.notes if not (every_label and with_code([note], "first-label"))
    ]
    tell_remarks(notes)
    if (model := study.predictor).inputs:
        tell(f"Model: {model.description}.")
        if model.preprocessing:
            tell(model.preprocessing.describe())
        tell_remarks(model.notes)
        if sys.stderr.isatty():  # In time to stop a long run.
            _say("Warning", _weighty([*notes, *model.notes]))
    return study


def subject(study: "Study", split: str, audit: "Audit") -> str:
    """What the figures below are about."""
    from detox_core.present.overview import operating_point

    rows, positive = "all splits" if split == "all" else f"the {split} split", audit.classes[audit.positive]
    view, focus = "", f"all {len(audit.classes):,} classes" if audit.every_class else f"positive: {positive}"
    if audit.every_class:
        view = "\nThe error gap is the widest of any class against the rest; --positive keeps to one class."
    elif len(audit.classes) > 2:
        view = (
            f"\nAccuracies use all {len(audit.classes):,} classes. Other rates and their gaps set "
            f"'{positive}' against the rest; --positive chooses another class."
        )
    return (
        f"Target {study.spec.target} ({focus}) by {' × '.join(audit.grouping.columns)}, on {audit.n:,} rows "
        f"of {rows}. Brackets hold 95% intervals.{view}\n{operating_point(study)}"
    ).rstrip()


def at_the_same_mix(*audits: "Audit") -> list[str]:
    """What --adjust-for asks for: of one audit, or of one before and one after."""
    leads = ("Before: ", "After: ") if len(audits) > 1 else ("",)
    return [lead + own.at_the_same_mix() for lead, own in zip(leads, audits, strict=True) if own.adjust_for]
