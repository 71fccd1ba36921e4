"""What a caller chooses about a portrait."""

from dataclasses import dataclass

from detox_core.errors import DetoxError

SKIN_TONES = ("light", "medium", "dark")
PRESENTATIONS = ("feminine", "masculine")


@dataclass(frozen=True, kw_only=True)
class Traits:
    """One sitter. `seed` settles the rest: hair, clothes, colours, background and framing.

    `smile` is the bend of the mouth: 0 is straight, 1 is broad, below 0 turns slightly down.
    """

    seed: int
    age: float = 35
    skin_tone: str = "medium"
    presentation: str = "feminine"
    smile: float = 0.0
    necktie: bool = False
    glasses: bool = False
    beard: bool = False

    def __post_init__(self) -> None:
        for name, allowed in (("skin_tone", SKIN_TONES), ("presentation", PRESENTATIONS)):
            if (value := getattr(self, name)) not in allowed:
                raise DetoxError(f"Cannot draw {name} {value!r}. Choose from: {', '.join(allowed)}.")
        for name, low, high in (("age", 18, 100), ("smile", -0.5, 1.5)):
            if not low <= (value := getattr(self, name)) <= high:
                raise DetoxError(f"Cannot draw {name} {value!r}. Give a number from {low} to {high}.")

    @property
    def feminine(self) -> bool:
        return self.presentation == "feminine"

    def aged(self, start: float, end: float) -> float:
        """How far a sign of age has come: 0 up to `start` years, rising to 1 at `end`."""
        return min(max((self.age - start) / (end - start), 0.0), 1.0)
