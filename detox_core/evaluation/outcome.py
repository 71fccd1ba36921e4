"""A correction at one strength: what it did, and the corrected model."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from detox_core.base.cache import atomic
from detox_core.base.errors import DetoxError
from detox_core.evaluation.trial import Trial
from detox_core.metrics import Audit, Change

if TYPE_CHECKING:
    import pandas as pd
    from torch import nn

    from detox_core.methods.corrected import Corrected


@dataclass(frozen=True, eq=False)
class Result:
    """Every figure is exact, and on the test split unless another is named."""

    trial: Trial
    strength: float
    criterion: str | None = None  # the gap to tell of, where the method itself has none

    def change(self, split: str = "test", *, by: Sequence[str] | None = None) -> Change:
        return self.trial.change(split, self.trial.logits(split, self.strength), tuple(by) if by else None)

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
        return self._on_test.summary(self.criterion or self.trial.settings.criterion)

    def corrected(self) -> "Corrected":
        from detox_core.methods.corrected import Corrected

        return Corrected(self.trial.study.require_model().network, self.trial.correction, self.strength)

    @cached_property
    def model(self) -> "nn.Module":
        """A new module that takes and returns what the original does, with the correction inside."""
        if self.trial.correction.needs_groups:
            raise DetoxError(
                f"{self.trial.method.name} needs each picture's group to decide, so it cannot be packed "
                "into a model of pictures alone. Choose a method such as p-clarc."
            )
        return self.corrected().replacement(self.trial.study.dataset.positive)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a folder, or a zip if the name ends in .zip, that `detox_core.load` opens."""
        from detox_core.storage.export.writing import save

        return save(self, path)

    def save_program(self, path: str | os.PathLike[str]) -> None:
        """Write a torch.export file (.pt2) from pictures to class logits, which runs with torch alone."""
        from detox_core.storage.export.program import program_bytes

        content = program_bytes(self)
        with atomic(Path(path).expanduser().absolute()) as partial:
            partial.write_bytes(content)

    def per_image(self) -> "pd.DataFrame":
        """Every picture's score and prediction, before and after."""
        from detox_core.storage.export.per_image import per_image

        return per_image(self)

    def settings(self) -> dict[str, Any]:
        return asdict(self.trial.settings) | {
            "criterion": self.criterion or self.trial.settings.criterion,
            "strength": self.strength,
            "needs_groups": self.trial.method.needs_groups,
        }

    def to_dict(self) -> dict[str, Any]:
        return self.settings() | self._on_test.to_dict() | {"notes": self.trial.notes("test")}
