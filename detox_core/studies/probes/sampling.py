"""The options of a probe, and the pictures that they give it to learn from and to be judged on."""

from dataclasses import dataclass

import numpy as np

from detox_core.base.text import counted
from detox_core.data.splits import deal, shuffled_within
from detox_core.errors import DetoxError
from detox_core.studies.probes.subject import Subject

KINDS = {"pooled": "Linear, on channel means", "maps": "Linear, on 8 × 8 maps", "mlp": "Non-linear"}
VIEWS = {"original": "Original", "blurred": "Blurred", "greyscale": "Greyscale", "centre": "Centre only"}
SMALLEST_CAP = 4
_SHARES = {"train": 7.0, "held": 3.0}
_FOLDS = 3
_FEWEST_ROWS = 12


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


@dataclass(frozen=True, eq=False)
class Sample:
    """`folds` splits `train` again, for choices that must not see `held`."""

    train: np.ndarray
    held: np.ndarray
    folds: list[np.ndarray]
    held_units: np.ndarray
    notes: list[str]


def draw(subject: Subject, settings: ProbeSettings) -> Sample:
    grouping, rows, notes = subject.grouping, subject.rows, []
    codes, random = grouping.codes, np.random.default_rng([settings.seed, 1])
    units = np.arange(len(subject)) if subject.units is None else subject.units

    def left_out(number: int, reason: str) -> None:
        if number:
            notes.append(f"Left out {counted(int(number), 'picture')} {reason}.")

    known = grouping.counted[codes].sum()
    left_out(len(subject) - known, "whose group is unknown")
    left_out(known - len(rows), "that the correction learnt from, where erasure holds by construction")
    if not settings.official:
        kept = _capped(rows, codes, settings.cap, random)
        is_held = deal(codes[kept], _SHARES, settings.seed, units[kept]) == "held"
        train, held, candidates = kept[~is_held], kept[is_held], len(rows)
    elif subject.official is None:
        raise DetoxError("The table has no validation or test split of its own. Use a random held-out set.")
    else:
        held, others = rows[subject.official[rows]], rows[~subject.official[rows]]
        train = others[~np.isin(units[others], units[held])]
        left_out(len(others) - len(train), "whose duplicate or person is in the held-out split")
        candidates = len(train) + len(held)
        train, held = (_capped(part, codes, settings.cap, random) for part in (train, held))
    left_out(candidates - len(train) - len(held), f"beyond the cap of {settings.cap:,} per group")
    fold = deal(codes[train], {str(name): 1.0 for name in range(_FOLDS)}, settings.seed, units[train])
    if len(train) < _FEWEST_ROWS or not len(held) or len(set(fold)) < 2:
        raise DetoxError(
            f"Only {len(train)} pictures are left to learn from and {len(held)} to hold out. A probe needs "
            f"{_FEWEST_ROWS} or more, of different people. Add pictures, raise the cap or change the split."
        )
    return Sample(train, held, [fold == name for name in np.unique(fold)], units[held], notes)


def _capped(rows: np.ndarray, codes: np.ndarray, cap: int, random: np.random.Generator) -> np.ndarray:
    ordered = rows[shuffled_within(codes[rows], random)]
    place = np.arange(len(rows)) - np.searchsorted(codes[ordered], codes[ordered])
    return np.sort(ordered[place < cap])
