"""A correction at one strength: what it did, the corrected model, and the ways to save it."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from detox_core.base.arguments import typed
from detox_core.base.display import Displayed
from detox_core.base.outputs import Output
from detox_core.correction import checked_strength
from detox_core.errors import DetoxError
from detox_core.evaluation.audit import Audit
from detox_core.evaluation.change import Change
from detox_core.evaluation.evaluator import Columns, Evaluator
from detox_core.evaluation.trial import Trial
from detox_core.methods.registry import Settings
from detox_core.models import learnt
from detox_core.models.saved_model import bundle
from detox_core.storage.export import writing
from detox_core.storage.export.downloads import per_image

if TYPE_CHECKING:
    from torch import nn

    from detox_core.models.corrected import Corrected


Place = str | os.PathLike[str]


def export(subject: writing.Subject, path: Place) -> Path:
    output = bundle.destination(path, writing.parts(subject)[0].spec.inputs)
    if not bundle.is_onnx(path):
        return bundle.write(writing.saved_files(subject), output)
    from detox_core.storage.export.program import program_bytes

    return output.write(program_bytes(subject, onnx=True))


@dataclass(frozen=True, eq=False, repr=False)
class Result(Displayed):
    """Every figure is exact, and on the test split unless another is named."""

    trial: Trial
    strength: float
    criterion: str | None = None  # the gap to tell of, where the method itself has none

    def __post_init__(self) -> None:
        checked_strength(self.strength)

    def __repr__(self) -> str:
        settings = self.trial.settings
        place = f" at {settings.layer}" if settings.layer else ""
        return f"<Result of {settings.method}{place}, strength {self.strength:g}>"

    @property
    def evaluator(self) -> Evaluator:
        return self.trial.evaluator

    @typed
    def change(self, split: str = "test", *, by: Columns = None) -> Change:
        return self.evaluator.change(split, self.trial.logits(split, self.strength), by)

    @cached_property
    def _on_test(self) -> Change:
        return self.change()

    @property
    def before(self) -> Audit:
        return self._on_test.before

    @property
    def after(self) -> Audit:
        return self._on_test.after

    def summary(self) -> str:
        return self._on_test.summary(self.chosen[0].criterion)

    def corrected(self) -> "Corrected":
        from detox_core.models.corrected import Corrected

        return Corrected(self.evaluator.require_model().network, self.trial.correction, self.strength)

    @cached_property
    def model(self) -> "nn.Module":
        """A new module that takes and returns what the original does, with the correction inside."""
        if self.trial.correction.needs_groups:
            raise DetoxError(
                f"{self.trial.method.name} needs each picture's group to decide, so it cannot be packed "
                "into a model of pictures alone. Choose a method such as p-clarc."
            )
        module = self.corrected().replacement(self.evaluator.samples.positive)
        vars(module)[learnt.KEY] = writing.learnt_record(self)
        return module

    @property
    def chosen(self) -> tuple[Settings, float]:
        """The settings and the strength that give this again."""
        settings = self.trial.settings
        return settings.but(criterion=self.criterion or settings.criterion), self.strength

    def settings(self) -> dict[str, Any]:
        told = {"strength": self.strength, "needs_groups": self.trial.method.needs_groups}
        return self.chosen[0].to_dict() | told

    def to_dict(self) -> dict[str, Any]:
        return self.settings() | self._on_test.to_dict() | {"notes": self.trial.notes("test")}

    @typed
    def save(self, path: Place) -> Path:
        """Write a folder or a .zip that `detox_core.load` opens, or an ONNX file if the name ends so."""
        return export(self, path)

    @typed
    def save_program(self, path: Place) -> None:
        """Write a torch.export file (.pt2) from pictures to class logits, which runs with torch alone."""
        from detox_core.storage.export.program import program_bytes

        Output(path, "a torch.export file", self.evaluator.spec.inputs).write(program_bytes(self))

    def per_image(self) -> pd.DataFrame:
        """Every picture's score and prediction, before and after."""
        return per_image(self)
