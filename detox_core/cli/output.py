"""Results go to stdout; progress, notes and warnings go to stderr."""

import contextlib
import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from detox_core.base import jobs
from detox_core.base.notices import Caution
from detox_core.base.text import printable
from detox_core.cli.device import given_device
from detox_core.data.spec import Spec

if TYPE_CHECKING:
    from detox_core.metrics import Audit
    from detox_core.study import Study

_PROGRESS_WIDTH = 72


def _clear_progress() -> None:
    if sys.stderr.isatty():
        print(f"\r{' ' * _PROGRESS_WIDTH}\r", end="", file=sys.stderr, flush=True)


@contextlib.contextmanager
def progress() -> Iterator[None]:
    """On a terminal, one line that rewrites itself. In a log, each step once and then by quarters."""
    shown: set[tuple[str, int]] = set()

    def hear(step: str, fraction: float) -> None:
        line = f"{step}: {fraction:.0%}" if fraction else step
        if sys.stderr.isatty():
            print(f"\r{line:<{_PROGRESS_WIDTH}.{_PROGRESS_WIDTH}}", end="", file=sys.stderr, flush=True)
        elif (quarter := (step, int(fraction * 4))) not in shown:
            shown.add(quarter)
            tell(line)

    try:
        with jobs.listening(hear):
            yield
    finally:
        _clear_progress()


def tell(text: str) -> None:
    _clear_progress()
    print(printable(text), file=sys.stderr, flush=True)


def tell_remarks(notes: Iterable[str] = (), warnings: Iterable[str] = ()) -> None:
    for kind, remarks in (("Note", notes), ("Warning", warnings)):
        for remark in dict.fromkeys(remarks):
            tell(f"{kind}: {remark}")


def show(*paragraphs: str) -> None:
    _clear_progress()
    print(printable("\n\n".join(paragraphs)), flush=True)


def show_json(values: Mapping[str, Any]) -> None:
    show(json.dumps(values, allow_nan=False, indent=2))


def open_study(spec: Spec) -> "Study":
    """Load a study, and say what was read, repaired and left out."""
    from detox_core.study import Study

    study = Study(spec, device=given_device())
    tell(study.dataset.intake.summary())
    tell_remarks(study.dataset.intake.notes)
    if (model := study.evaluator.predictor).inputs:
        tell(f"Model: {model.description}.")
        if model.preprocessing:
            tell(model.preprocessing.describe())
        tell_remarks(note for note in model.notes if not isinstance(note, Caution))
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
        f"of {rows}. Brackets hold 95% intervals.{view}\n{operating_point(study.evaluator)}"
    ).rstrip()
