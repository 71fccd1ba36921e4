"""A correction at one strength: what it did, and the corrected model."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from detox_core.correction import checked_strength
from detox_core.errors import DetoxError
from detox_core.evaluation.audit import Audit
from detox_core.evaluation.change import Change
from detox_core.evaluation.evaluator import Columns, Evaluator
from detox_core.evaluation.trial import Trial
from detox_core.methods.registry import Settings

if TYPE_CHECKING:
    from torch import nn

    from detox_core.models.corrected.module import Corrected


@dataclass(frozen=True, eq=False)
class Outcome:
    """Every figure is exact, and on the test split unless another is named."""

    trial: Trial
    strength: float
    criterion: str | None = None  # the gap to tell of, where the method itself has none

    def __post_init__(self) -> None:
        checked_strength(self.strength)

    @property
    def evaluator(self) -> Evaluator:
        return self.trial.evaluator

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
        from detox_core.models.corrected.module import Corrected

        return Corrected(self.evaluator.require_model().network, self.trial.correction, self.strength)

    @cached_property
    def model(self) -> "nn.Module":
        """A new module that takes and returns what the original does, with the correction inside."""
        if self.trial.correction.needs_groups:
            raise DetoxError(
                f"{self.trial.method.name} needs each picture's group to decide, so it cannot be packed "
                "into a model of pictures alone. Choose a method such as p-clarc."
            )
        return self.corrected().replacement(self.evaluator.samples.positive)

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
