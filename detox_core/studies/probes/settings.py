"""The options of a probe, as plain values."""

from dataclasses import dataclass

from detox_core.errors import DetoxError

KINDS = {"pooled": "Linear, on channel means", "maps": "Linear, on 8 × 8 maps", "mlp": "Non-linear"}
VIEWS = {"original": "Original", "blurred": "Blurred", "greyscale": "Greyscale", "centre": "Centre only"}
SMALLEST_CAP = 4


@dataclass(frozen=True, kw_only=True)
class ProbeSettings:
    """`cap` is the most pictures per group. With `official`, the table's own split is the held-out set."""

    kind: str = "pooled"
    view: str = "original"
    cap: int = 128
    official: bool = False
    layers: tuple[str, ...] = ()  # none means all
    seed: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "layers", tuple(self.layers))
        for what, value, known in (("kind of probe", self.kind, KINDS), ("view", self.view, VIEWS)):
            if value not in known:
                raise DetoxError(f"There is no {what} called “{value}”. Choose from: {', '.join(known)}.")
        if self.cap < SMALLEST_CAP:
            raise DetoxError(f"The cap is {self.cap} pictures per group. Choose {SMALLEST_CAP} or more.")
        if self.seed < 0:
            raise DetoxError(f"The seed is {self.seed}. Choose 0 or more.")
