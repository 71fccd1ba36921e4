"""The whole set-up of a study, as plain values."""

import dataclasses
import hashlib
import json
from dataclasses import dataclass, field

DEMO = "demo"


@dataclass(frozen=True, kw_only=True)
class Spec:
    """What to audit. A field left at None is guessed from the data or the model."""

    data: str = DEMO
    target: str | None = None
    positive: str | None = None
    groups: tuple[str, ...] = ()
    seed: int = 0

    model: str | None = None
    arch: str | None = None
    image_size: int | None = None
    outputs: tuple[int, ...] | None = None
    scores: str | None = None

    # For these three columns, "" means that there is none.
    image_column: str | None = None
    split_column: str | None = None
    identity_column: str | None = None
    images_folder: str | None = None
    split_roles: dict[str, str] = field(default_factory=dict)
    bins: dict[str, tuple[float, ...]] = field(default_factory=dict)
    include_missing: bool = False

    @property
    def key(self) -> str:
        """A short name that is the same for equal set-ups."""
        text = json.dumps(dataclasses.asdict(self), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]
