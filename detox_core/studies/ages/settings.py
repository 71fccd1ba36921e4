"""The set-up of an age audit, as plain values."""

import math
import os
from dataclasses import dataclass

from detox_core.errors import DetoxError
from detox_core.spec import DEMO

DECADE = "decade"
OUTLIER_YEARS = 11.0
TOLERANCE_YEARS = 5.0
DEFAULT_BACKBONE = "timm/resnet50.a1_in1k"
DEFAULT_IMAGE_SIZE = 128


@dataclass(frozen=True, kw_only=True)
class AgeSpec:
    """What to audit. `AgeSpec()` is the demo. Hashable, so it can be a job's key."""

    data: str = DEMO  # a table, or a folder that holds one
    prompted: str | None = None  # None: the column prompted_age
    groups: tuple[str, ...] = ()  # empty: gender and region, where the table has them
    generator: str | None = None  # None: the column generator, if there is one

    estimates: tuple[str, ...] = ()  # columns of estimates from other tools
    models: tuple[str, ...] = ()  # hub backbones and checkpoints
    arch: str | None = None
    image_size: int | None = None
    brackets: tuple[str, ...] = ()  # what each output of a checkpoint stands for, such as "20-29"

    real: str | None = None  # real photographs, with a column `age`
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("data", "real"):
            if isinstance(value := getattr(self, name), os.PathLike):
                object.__setattr__(self, name, os.fspath(value))
        for name in ("groups", "estimates", "models", "brackets"):
            value = getattr(self, name)
            values = [value] if isinstance(value, str | os.PathLike) else value
            object.__setattr__(self, name, tuple(map(str, values)))
        if not 0 <= self.seed < 2**32:
            raise DetoxError(f"The seed is {self.seed}. Choose a whole number from 0 to {2**32 - 1}.")


def checked_years(years: float, what: str) -> float:
    if not (math.isfinite(years) and years >= 0):
        raise DetoxError(f"The {what} is {years}. Choose a number of years, 0 or more.")
    return years
