"""A correction as users get it: with its warnings, and the ways to save it."""

import os
from pathlib import Path

import pandas as pd

from detox_core.base.arguments import typed
from detox_core.base.display import Displayed
from detox_core.base.outputs import replacing
from detox_core.evaluation.audit import Audit
from detox_core.evaluation.change import Change
from detox_core.evaluation.evaluator import Columns, Evaluator
from detox_core.evaluation.outcome import Outcome
from detox_core.storage.export import bundle, writing
from detox_core.storage.export.per_image import per_image

Place = str | os.PathLike[str]


@typed
def export(subject: writing.Subject, path: Place) -> Path:
    if not bundle.is_onnx(path):
        return writing.save(subject, path)
    from detox_core.storage.export.program import program_bytes

    path = bundle.destination(path)
    content = program_bytes(subject, onnx=True)
    with replacing(path) as partial:
        partial.write_bytes(content)
    return path


def with_context(audit: Audit, evaluator: Evaluator, split: str) -> Audit:
    """The audit, which now carries what should be read beside it."""
    if audit.split is None:
        vars(audit).update(
            warnings=evaluator.warnings(split, audit), intake=evaluator.samples.intake, split=split
        )
    return audit


class Result(Outcome, Displayed):
    """A correction at one strength, which can be saved. It stands without the study that fitted it."""

    def __repr__(self) -> str:
        settings = self.trial.settings
        place = f" at {settings.layer}" if settings.layer else ""
        return f"<Result of {settings.method}{place}, strength {self.strength:g}>"

    @typed
    def change(self, split: str = "test", *, by: Columns = None) -> Change:
        change = super().change(split, by=by)
        before = with_context(change.before, self.evaluator, split)
        vars(change.after).update(warnings=before.warnings, intake=before.intake, split=split)
        return change

    def save(self, path: Place) -> Path:
        """Write a folder or a .zip that `detox_core.load` opens, or an ONNX file if the name ends so."""
        return export(self, path)

    @typed
    def save_program(self, path: Place) -> None:
        """Write a torch.export file (.pt2) from pictures to class logits, which runs with torch alone."""
        from detox_core.storage.export.program import program_bytes

        path = bundle.program_destination(path)
        content = program_bytes(self)
        with replacing(path) as partial:
            partial.write_bytes(content)

    def per_image(self) -> pd.DataFrame:
        """Every picture's score and prediction, before and after."""
        return per_image(self)
