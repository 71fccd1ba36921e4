"""What a model got right in each group and class, and whether a later one has fallen from that."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from detox_core.base.text import counted
from detox_core.base.text import listing as quoted
from detox_core.errors import DetoxError
from detox_core.evaluation.audit import Audit
from detox_core.evaluation.words.sentences import cell_name, listing
from detox_core.gate.bounds import PASSING_TAIL, Ruling, Status, with_interval
from detox_core.metrics import decisions, intervals
from detox_core.metrics.grouping import MISSING
from detox_core.metrics.intervals import UNDEFINED, Estimate

USUAL_DROP = 0.05
_ROUND_OFF = 0.01  # in logits: far more than another device or release of torch moves them
_LARGEST_LEAD = 1e6
SIGNATURE = ("auc", "calibration_error")  # figures that tell two models with equal counts apart
_FLIPS_IN = 1000  # pictures, of which round-off may tip one over the threshold

Key = tuple[tuple[str, ...], str]  # a group's values, and a class


@dataclass(frozen=True, eq=False)
class Cell:
    """One group's pictures of one class. `effect` is the design effect; None where it is unknown.

    `ids` stand for the pictures' names, and `leads` are the true class's logit minus the best other.
    """

    right: np.ndarray
    effect: float | None = None
    ids: np.ndarray | None = None
    leads: np.ndarray | None = None
    signature: tuple[float, ...] | None = None  # the group's `SIGNATURE`, where only counts were stored
    best_of: int = 1  # accepted results, which a moving baseline has picked this one from

    @property
    def rate(self) -> float:
        return float(self.right.mean())


def _ids(names: Iterable[object]) -> np.ndarray:
    """They do not show the names, and tell apart rows that share one."""
    seen, ids = Counter[str](), []
    for name in map(str, names):
        ids.append(
            hashlib.blake2b(f"{seen[name]} {name}".encode(errors="replace"), digest_size=6).hexdigest()
        )
        seen[name] += 1
    return np.array(ids)


def _unnamed(n: int) -> np.ndarray:
    return _ids([f"of {n}"] * n)


@dataclass(frozen=True, eq=False)
class Baseline:
    """It holds answers only, so it outlives the model, the machine and the release of torch."""

    columns: tuple[str, ...]
    cells: Mapping[Key, Cell]
    target: str | None = None
    threshold: float | None = None

    @classmethod
    def of(cls, audit: Audit, names: np.ndarray | None = None) -> Self:
        """Without `names`, pictures are told apart by their order in a cell of the same size."""
        cells, places, leads = {}, _rows_by_cell(audit), None
        if audit.logits is not None:
            leads = decisions.leads(audit.logits.clip(-_LARGEST_LEAD, _LARGEST_LEAD), audit.labels)
        for code, label in np.argwhere(audit.compared_cells):
            rows, effect = places[code, label], float(audit.cell_effects[code, label])
            ids = _unnamed(len(rows)) if names is None else _ids(names[rows])
            key = audit.grouping.keys[code], audit.classes[label]
            cells[key] = Cell(audit.right[rows], effect, ids, None if leads is None else leads[rows])
        return cls(audit.grouping.columns, cells, audit.target, audit.threshold)

    def in_order_of(self, now: "Baseline") -> dict[Key, Cell]:
        """Its cells under the keys that `now` uses. It must be of the same task."""
        remedy = "Check with the options that wrote it, or write a new one with {save_baseline}."
        if sorted(self.columns) != sorted(now.columns):
            cause = f"The baseline's groups are by {quoted(self.columns)}, not by {quoted(now.columns)}."
            raise DetoxError(cause, remedy)
        if self.target and now.target and self.target != now.target:
            raise DetoxError(f"The baseline's target is '{self.target}', not '{now.target}'.", remedy)
        classes = dict.fromkeys(label for _, label in self.cells)
        if now.cells and not any(label in classes for _, label in now.cells):
            own = quoted(dict.fromkeys(label for _, label in now.cells))
            raise DetoxError(f"None of the baseline's classes, {quoted(classes)}, is among {own}.", remedy)
        order = [self.columns.index(column) for column in now.columns]
        return {(tuple(group[at] for at in order), label): c for (group, label), c in self.cells.items()}

    def at_least(self, earlier: "Baseline") -> Self:
        """With the earlier cell wherever that was better, so that small falls add up."""
        old = earlier.in_order_of(self)
        best = dict(self.cells)
        for key in best.keys() & old.keys():
            tried = old[key].best_of + (not np.array_equal(best[key].right, old[key].right))
            best[key] = replace(max(best[key], old[key], key=lambda one: one.rate), best_of=tried)
        return replace(self, cells=best)

    def without(self, names: Iterable[object]) -> Self:
        """Less these pictures, on which the model cannot be judged since it learnt from them."""
        ids, cells = _ids(names), {}
        for key, cell in self.cells.items():
            cells[key] = cell  # With no picture left it stays whole, and counts as gone.
            if cell.ids is not None and (kept := ~np.isin(cell.ids, ids)).any():
                leads = None if cell.leads is None else cell.leads[kept]
                cells[key] = replace(cell, right=cell.right[kept], ids=cell.ids[kept], leads=leads)
        return replace(self, cells=cells)


def _rows_by_cell(audit: Audit) -> dict[tuple[int, int], np.ndarray]:
    return pd.Series(audit.labels).groupby([audit.grouping.codes, audit.labels]).indices


class _Match(NamedTuple):
    """`places` has each old picture's place in `new`, or −1. It is None if most of them are gone."""

    at: tuple[int, int]
    old: Cell
    new: Cell
    places: np.ndarray | None
    stands_in: bool = False  # `old` is another group's, since the baseline lacks this one

    @classmethod
    def of(cls, at: tuple[int, int], old: Cell, new: Cell) -> "_Match":
        if old.ids is None or new.ids is None:
            return cls(at, old, new, None)
        if len(old.ids) == len(new.ids) and (_unnamed(len(old.ids)) == [old.ids, new.ids]).all(axis=1).any():
            return cls(at, old, new, np.arange(len(old.ids)))
        place_of = {name: place for place, name in enumerate(new.ids.tolist())}
        places = np.array([place_of.get(name, -1) for name in old.ids.tolist()])
        return cls(at, old, new, places if (places >= 0).mean() > 0.5 else None)

    def flips(self, audit: Audit) -> int | None:
        """How many answers differ, if the scores are the same but for round-off."""
        old, new = self.old, self.new
        whole = self.places is not None and (self.places >= 0).all()
        if not whole and len(old.right) != len(new.right):
            return None
        places = self.places if whole else slice(None)
        if old.leads is None or new.leads is None:
            same = (old.right == new.right[places]).all() if whole else old.right.sum() == new.right.sum()
            if not same or old.signature is None:
                return 0 if same and old.leads is new.leads else None
            now = [getattr(audit.curves, name)(self.at[0]).value for name in SIGNATURE]
            return None if (np.abs(np.subtract(old.signature, now)) > 1e-3).any() else 0
        if not np.allclose(np.sort(old.leads), np.sort(new.leads[places]), rtol=1e-4, atol=_ROUND_OFF):
            return None
        return abs(int(old.right.sum()) - int(new.right[places].sum()))

    def moves(self) -> list[tuple[int, int]]:
        """Answers fixed and broken, if the pictures that have gone are as they were, wrong, or right."""
        if self.places is None:
            return [(0, 0)] * 3
        was, kept, later = self.old.right, self.places >= 0, self.new.right[self.places]
        nows = (np.where(kept, later, if_gone) for if_gone in (was, False, True))
        return [(int((now & ~was).sum()), int((was & ~now).sum())) for now in nows]

    def dilution(self) -> float:
        """How far the pictures that were added since pull the cell's share of right answers down."""
        if self.places is None:
            return 0.0
        return max(0.0, float(self.new.right[self.places[self.places >= 0]].mean()) - self.new.rate)

    def told(self, audit: Audit) -> str:
        old, new = (f"{cell.right.sum():,} of {len(cell.right):,}" for cell in (self.old, self.new))
        if self.stands_in:
            return f"{cell_name(audit, *self.at)} are new, with {new} right against its worst group's {old}"
        return f"{cell_name(audit, *self.at)} went from {old} right to {new}"


def _gain_effects(audit: Audit, matches: Sequence[_Match]) -> np.ndarray:
    gains, rows = np.zeros(audit.n, int), _rows_by_cell(audit)
    for at, old, new, places, _ in matches:
        if places is not None:
            found = places[places >= 0]
            gains[rows[at][found]] = new.right[found].astype(int) - old.right[places >= 0]
    return audit.design_effects(gains, "cell")


def _changes(audit: Audit, matches: Sequence[_Match], failing_tail: float) -> np.ndarray:
    """Each cell's change in right answers, with its limits: (3, cells)."""
    at = tuple(np.transpose([match.at for match in matches]))
    effects, gain_effects = audit.cell_effects[at], _gain_effects(audit, matches)[at]
    hits, n = np.transpose([(match.old.right.sum(), len(match.old.right)) for match in matches])
    old_effects = np.array([match.old.effect or own for match, own in zip(matches, effects, strict=True)])
    moves, paired = np.array([match.moves() for match in matches]), [m.places is not None for m in matches]
    # The best of many results was partly lucky, and an equally good model would seem to fall from it.
    found, picked_from = [], np.array([match.old.best_of for match in matches])
    # A picture that has gone might be right or wrong now, so each limit assumes the worse for itself.
    for part, tail in enumerate((PASSING_TAIL, PASSING_TAIL, failing_tail / picked_from)):
        moved = (intervals.exact(count / gain_effects, n / gain_effects, tail) for count in moves[:, part].T)
        now = intervals.exact(audit.effective_cells[0][at], audit.effective_cells[1][at], tail)
        apart = intervals.difference(now, intervals.exact(hits / old_effects, n / old_effects, tail))
        found.append(np.where(paired, intervals.net_gain(*moved)[part], apart[part]))
    return np.array(found)


def _same_model(audit: Audit, matches: Sequence[_Match], threshold: float | None) -> bool:
    flips = [match.flips(audit) for match in matches]
    moved = threshold is not None and not np.isclose(threshold, audit.threshold or 0, rtol=1e-3, atol=0)
    allowed = 0 if moved else 1 + sum(len(match.old.right) for match in matches) // _FLIPS_IN
    return None not in flips and sum(filter(None, flips)) <= allowed


def _stand_in(cells: Mapping[Key, Cell], label: str) -> Cell:
    """The worst-served known group of this class, or of any class if this one is new too."""
    known = {key: cell for key, cell in cells.items() if MISSING not in key[0]} or cells
    alike = [cell for key, cell in known.items() if key[1] == label] or known.values()
    return min(alike, key=lambda cell: cell.rate)


def baseline_ruling(
    audit: Audit, now: Baseline, old: Baseline, most: float | None, risk: float, judge_new: bool
) -> Ruling:
    """No group's right answers in any class may fall by more than `most`. `now` is `audit` as a baseline.

    By default any sure fall fails, and a pass rules out `USUAL_DROP`: no pictures can rule out every fall.
    With `judge_new`, a group that the baseline lacks is held to the baseline's worst.
    """
    failing, passing = (0.0, USUAL_DROP) if most is None else (most, most)
    cells, notes = old.in_order_of(now), list[str]()

    def ruled(status: Status, reason: str, figure: Estimate = UNDEFINED) -> Ruling:
        limit = -(failing if status == "failed" else passing) or 0.0
        return Ruling("baseline", "Baseline", status, " ".join([reason, *notes]), figure, limit)

    places = dict(zip(now.cells, map(tuple, np.argwhere(audit.compared_cells)), strict=True))
    matches = [_Match.of(at, cells[key], now.cells[key]) for key, at in places.items() if key in cells]
    gone = [key for key in cells if key not in now.cells and MISSING not in key[0]]
    named = [f"“{' · '.join(group)}” pictures labelled “{label}”" for group, label in gone]
    lost = f"The baseline has {listing(named or [''])}, and now there are none."
    same = _same_model(audit, matches, old.threshold)
    if not matches or (gone and same):
        return ruled("undecided", lost if gone else "No picture is of a group that the baseline has.")
    new = [key for key in places if key not in cells]
    if new:
        judge = "held to its worst-served group" if judge_new else "judged by the other limits alone"
        lacking = listing([cell_name(audit, *places[key]) for key in new], "or")
        notes.append(f"The baseline has no {lacking}, so they are {judge}.")
    others = [_Match(places[k], _stand_in(cells, k[1]), now.cells[k], None, True) for k in new if judge_new]
    if same and not others and not any(match.dilution() for match in matches):
        nothing = Estimate(0.0, 0.0, 0.0, sum(len(match.old.right) for match in matches))
        groups = "the groups that it had" if new else "every group"
        return ruled("passed", f"The model does just as the baseline did in {groups}.", nothing)
    if not same and any(match.places is None for match in matches):
        notes.append("The pictures could not be matched with the baseline's, which makes intervals wider.")
        if any(match.old.ids is not None for match in matches):
            notes.append("They are matched by a column of files or ids, or else by row number.")
    if missing := sum(int((match.places < 0).sum()) for match in matches if match.places is not None):
        notes.append(f"Intervals allow for {counted(missing, 'picture')} of the baseline having gone.")
    paired, matches = len(matches), matches + others
    changes = _changes(audit, matches, min(risk, PASSING_TAIL) / len(matches))
    changes[:, :paired] *= not same
    changes[:2] -= [match.dilution() for match in matches]
    worst, vaguest, surest = (matches[place] for place in changes.argmin(axis=1))
    figure = Estimate.of(tuple(changes.min(axis=1)), len(worst.old.right))
    fall = f"The worst change in right answers is {with_interval(figure, ' points')}"
    if figure.high < -failing:
        beyond = f" of over {100 * failing:g} points" * (failing > 0)
        reason = f"{fall}, surely a fall{beyond} from the baseline: {surest.told(audit)}."
        return ruled("failed", reason, figure)
    if gone:
        return ruled("undecided", lost, figure)
    ruled_out = f"a fall{f' of over {100 * passing:g} points' * (passing > 0)} from the baseline"
    if figure.low < -passing:
        reason = f"{fall}, which does not rule out {ruled_out}: {vaguest.told(audit)}."
        return ruled("undecided", reason, figure)
    return ruled("passed", f"{fall}, which rules out {ruled_out}.", figure)
