"""One line of a comparison: the original, a correction at one strength, or a failure."""

from dataclasses import dataclass, field
from typing import Any

from detox_core.comparison.judging import Evidence
from detox_core.errors import DetoxError
from detox_core.evaluation.change import Change
from detox_core.evaluation.evaluator import Evaluator
from detox_core.methods import METHODS
from detox_core.methods.registry import Settings
from detox_core.result import Result

ORIGINAL = "original"


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Entry:
    """`seconds` covers the method's whole search. `evidence` is all that a recommendation looks at."""

    evaluator: Evaluator
    name: str
    settings: Settings
    strength: float = 0.0
    seconds: float = 0.0
    error: str | None = None
    pinned: bool = False
    result: Result | None = None
    evidence: Evidence | None = None
    setbacks: tuple[str, ...] = ()
    _changes: dict[str, Change] = field(default_factory=dict, init=False)

    def __repr__(self) -> str:
        place = f" at {self.layer}" if self.layer else ""
        state = ", failed" if self.error else f", strength {self.strength:g}" if self.result else ""
        return f"<Entry {self.name}{place}{state}>"

    @property
    def method(self) -> str:
        return self.settings.method

    @property
    def layer(self) -> str | None:
        return self.settings.layer

    @property
    def needs_groups(self) -> bool:
        return self.method in METHODS and METHODS[self.method].needs_groups

    @property
    def notes(self) -> list[str]:
        return [*(self.result.trial.notes("test") if self.result else ()), *self.setbacks]

    def change(self, split: str = "test") -> Change:
        """Before and after on a split. No tune picture is judged by a correction that learnt from it."""
        if self.error:
            raise DetoxError(f"{self.name} failed, so it has no figures. {self.error}")
        if split not in self._changes:
            original = self.evaluator
            self._changes[split] = (
                self.result.change(split)
                if self.result
                else original.change(split, original.logits(original.rows(split)))
            )
        return self._changes[split]

    def to_dict(self) -> dict[str, Any]:
        names = ("name", "method", "layer", "strength", "needs_groups", "seconds", "error", "pinned")
        return {
            **{name: getattr(self, name) for name in names},
            "settings": self.settings.to_dict() if self.result else None,
            "notes": self.notes,
            "evidence": self.evidence.to_dict() if self.evidence else None,
            **{
                split: None if self.error else self.change(split).after.to_dict()
                for split in ("tune", "test")
            },
        }
