"""What the user wants of a recommendation."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from detox_core.errors import DetoxError
from detox_core.methods.registry import AIM, FLOOR
from detox_core.metrics.counts import rates_of

Figure = TypeVar("Figure", float, np.ndarray)


@dataclass(frozen=True)
class Goal:
    """The gap to close, and the most mean cell accuracy to give up for it against the original.

    `allow_groups` admits corrections that must be told each picture's group whenever they predict.
    `aim` may be "worst-group", to raise that in place of closing the gap. A `floor` takes the place of
    either: the share of the positive class to find in every group.
    """

    criterion: str = "equalized_odds"
    accuracy_loss: float = 0.02
    allow_groups: bool = False
    aim: str = "gap"
    floor: float = 0.0

    def __post_init__(self) -> None:
        rates_of(self.criterion)
        AIM.checked(self.aim)
        FLOOR.checked(self.floor)
        if not 0 <= self.accuracy_loss <= 1:
            raise DetoxError(
                f"The accuracy to give up is {self.accuracy_loss}. Choose a share from 0 to 1, such as 0.02."
            )

    @property
    def closes_gap(self) -> bool:
        return self.aim == "gap" and not self.floor

    def merit(self, *, accuracy: Figure, gap: Figure, worst: Figure) -> Figure:
        """What candidates are ranked by. Higher is better."""
        if self.closes_gap:
            # A point of gap is worth more points of accuracy to someone who will give up more.
            return accuracy - min(max(0.5, 10 * self.accuracy_loss), 3.0) * gap
        return accuracy if self.floor else worst
