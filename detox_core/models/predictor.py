"""Whatever gives class logits for a row: a network, or a column of scores. Free of torch."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from detox_core.correction import Correction, finite
from detox_core.data.samples import Samples
from detox_core.errors import Notice
from detox_core.metrics.decisions import decide
from detox_core.models.network.cuts import HEAD, Outline

if TYPE_CHECKING:
    from detox_core.models.activations.store import ActivationStore
    from detox_core.models.network.stages import Network
    from detox_core.models.preprocessing import Inputs, Preprocessing


class Predictor(ABC):
    fitted_head = False  # Whether Detox fitted its head on the train split.
    notes: tuple[Notice, ...] = ()  # On how it was loaded.
    why_uncut = "this study has only its scores"  # Follows "… needs the model itself, and".
    description: str = ""
    preprocessing: "Preprocessing | None" = None
    portable: dict[str, Any] | None = None  # What a saved rule must hold to run the same program again.
    # For the set-up check: its output for each class, unless that is known, and what else its file left open.
    outputs: tuple[int, ...] = ()
    guessed: tuple[str, ...] = ()  # "size", and "colours" or, where a convention gives them, "usual-colours"

    @abstractmethod
    def logits(self, rows: np.ndarray) -> np.ndarray:
        """Class logits, (rows, classes)."""

    def logits_under(self, preprocessing: "Preprocessing", rows: np.ndarray) -> np.ndarray:
        """With the pictures prepared in another way. Needed only where something is `guessed`."""
        raise NotImplementedError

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
    # What an export needs to rebuild it: see `LoadedModule.config` and `Spec.output`.
    config: dict[str, Any] | None = None
    output: str | None = None
    outputs: tuple[int, ...] = ()
    guessed: tuple[str, ...] = ()

    @property
    def inputs(self) -> "Inputs":
        return self.store.inputs

    @property
    def outline(self) -> Outline:
        return self.store.outline

    @property
    def network(self) -> "Network":
        """Loads a remembered model. Use `outline` wherever that will do."""
        return self.store.network

    @property
    def layers(self) -> tuple[str, ...]:
        return self.outline.layers

    @property
    def digest(self) -> str:
        # A fitted head follows from the data, and its last bits from the machine.
        return self.outline.body_digest if self.fitted_head else self.outline.digest

    def logits(self, rows: np.ndarray) -> np.ndarray:
        return self.store.logits(rows)

    def logits_under(self, preprocessing: "Preprocessing", rows: np.ndarray) -> np.ndarray:
        inputs: Any = self.inputs
        return self.store.logits_of(replace(inputs, preprocessing=preprocessing), rows)

    def corrected_logits(self, correction: Correction, strength: float, rows: np.ndarray) -> np.ndarray:
        """Class logits before any threshold, from running only what follows the corrected layer."""
        if self.outline.cut(correction.layer or HEAD).name == HEAD:
            logits = self.store.through(*self.outline.corrected_head(correction, strength), rows)
        else:
            from detox_core.models.corrected import Corrected

            logits = Corrected(self.network, correction, strength).outputs(self.store, rows)
        return finite(logits)


@dataclass(frozen=True)
class ScoreColumn(Predictor):
    """The scores, or the predicted classes, that came with the table."""

    samples: Samples

    def logits(self, rows: np.ndarray) -> np.ndarray:
        return self._logits[rows]

    @cached_property
    def _logits(self) -> np.ndarray:
        """Two predicted classes each get a random distance of up to 1 from the bar.

        A threshold t then flips a share t of the positive answers, or −t of the negative ones.
        """
        logits, positive = self.samples.logits, self.samples.positive
        assert logits is not None
        if not self.samples.hard_predictions or len(self.samples.classes) != 2:
            return logits
        distances = 1 - np.random.default_rng([self.samples.spec.seed, 3]).random(len(logits))
        drawn = np.zeros_like(logits)
        drawn[:, positive] = np.where(decide(logits, positive) == positive, distances, -distances)
        return drawn
