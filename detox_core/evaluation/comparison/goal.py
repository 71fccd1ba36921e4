"""What the user wants of a recommendation."""

from dataclasses import dataclass

from detox_core.base.errors import DetoxError
from detox_core.metrics.counts import rates_of


@dataclass(frozen=True)
class Goal:
    """The gap to close, and the most mean cell accuracy to give up for it against the original.

    `allow_groups` admits corrections that must be told each picture's group whenever they predict.
    """

    criterion: str = "equalized_odds"
    accuracy_loss: float = 0.02
    allow_groups: bool = False

    def __post_init__(self) -> None:
        rates_of(self.criterion)
        if not 0 <= self.accuracy_loss <= 1:
            raise DetoxError(
                f"The accuracy to give up is {self.accuracy_loss}. Choose a share from 0 to 1, such as 0.02."
            )

    @property
    def gap_weight(self) -> float:
        """Points of accuracy that one point of gap is worth: more to someone who will give up more."""
        return min(max(0.5, 10 * self.accuracy_loss), 3.0)
