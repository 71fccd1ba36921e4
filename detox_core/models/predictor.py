"""Whatever gives class logits for a row: a network, or a column of scores. Free of torch."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from detox_core.base.notices import Notice
from detox_core.data.samples import Samples
from detox_core.metrics.decisions import decide
from detox_core.models.correction import Correction

if TYPE_CHECKING:
    from detox_core.models.inputs import Inputs
    from detox_core.models.network import Network
    from detox_core.models.preprocessing import Preprocessing
    from detox_core.models.store import ActivationStore


class Predictor(ABC):
    fitted_head = False  # Whether Detox fitted its head on the train split.
    notes: tuple[Notice, ...] = ()  # On how it was loaded. A Caution is shown beside every result.
    why_uncut = "this study has only its scores"  # Follows "… needs the model itself, and".
    description: str = ""
    preprocessing: "Preprocessing | None" = None
    portable: dict[str, Any] | None = None  # What a saved rule must hold to run the same program again.

    @abstractmethod
    def logits(self, rows: np.ndarray) -> np.ndarray:
        """Class logits, (rows, classes)."""

    @property
    def inputs(self) -> "Inputs | None":
        """The rows as it takes them, if it runs on pictures."""
        return None

    @property
    def layers(self) -> tuple[str, ...]:
        """Where it can be cut, from the picture to the head."""
        return ()

    @property
    def digest(self) -> str | None:
        """None where the digest of the samples covers it."""
        return None


@dataclass(frozen=True)
class Model(Predictor):
    """A network ready to run on some pictures. `arch` is None for a user's own module."""

    store: "ActivationStore"
    description: str
    arch: str | None = None
    preprocessing: "Preprocessing | None" = None
    fitted_head: bool = False
    notes: tuple[Notice, ...] = ()

    @property
    def inputs(self) -> "Inputs":
        return self.store.inputs

    @property
    def network(self) -> "Network":
        return self.store.network

    @property
    def layers(self) -> tuple[str, ...]:
        return self.network.layers

    @property
    def digest(self) -> str:
        # A fitted head follows from the data, and its last bits from the machine.
        return self.network.body_digest if self.fitted_head else self.network.digest

    def logits(self, rows: np.ndarray) -> np.ndarray:
        weight, bias = self.network.class_head()
        return self.store.pooled(self.layers[-1], rows) @ weight.T + bias

    def corrected_logits(self, correction: Correction, strength: float, rows: np.ndarray) -> np.ndarray:
        """Class logits before any threshold, from running only what follows the corrected layer."""
        from detox_core.models.corrected import Corrected

        return Corrected(self.network, correction, strength).logits(self.store, rows)


@dataclass(frozen=True)
class ScoreColumn(Predictor):
    """The scores, or the predicted classes, that came with the table."""

    samples: Samples

    def logits(self, rows: np.ndarray) -> np.ndarray:
        return self._logits[rows]

    @cached_property
    def _logits(self) -> np.ndarray:
        samples = self.samples
        assert samples.logits is not None
        if samples.hard_predictions and len(samples.classes) == 2:
            return drawn_logits(samples.logits, samples.positive, samples.spec.seed)
        return samples.logits


def drawn_logits(logits: np.ndarray, positive: int, seed: int) -> np.ndarray:
    """Two-class logits with the same predictions, each at a random distance of up to 1 from the bar.

    A threshold t then flips a share t of the positive answers, or −t of the negative ones.
    """
    distances = 1 - np.random.default_rng([seed, 3]).random(len(logits))
    drawn = np.zeros_like(logits)
    drawn[:, positive] = np.where(decide(logits, positive) == positive, distances, -distances)
    return drawn
