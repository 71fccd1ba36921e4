"""Which pictures to show."""

from collections.abc import Sequence

import numpy as np

from detox_core.evaluation.evaluator import Evaluator
from detox_core.result import Result

SHOWN = 6  # pictures side by side


def shuffled(evaluator: Evaluator, rows: np.ndarray) -> np.ndarray:
    return np.random.default_rng(evaluator.spec.seed).permutation(rows)


def taking_turns(rows: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """The rows reordered to give one of each kind, lowest kind first, before a second of any."""
    order = np.argsort(kinds, kind="stable")
    turn = np.arange(len(rows)) - np.searchsorted(kinds[order], kinds[order])
    return rows[order[np.argsort(turn, kind="stable")]]


def cells_of(evaluator: Evaluator, rows: np.ndarray) -> np.ndarray:
    groups = evaluator.grouping().codes[rows] if evaluator.spec.groups else np.zeros_like(rows)
    return groups * len(evaluator.samples.classes) + evaluator.samples.labels[rows]


def sample_rows(evaluator: Evaluator, n: int) -> np.ndarray:
    """Pictures from as many label × group cells as there is room for. Those of the test split come last."""
    rows = shuffled(evaluator, evaluator.rows("all"))
    rows = rows[np.argsort(evaluator.samples.splits[rows] == "test", kind="stable")]
    _, first, cells = np.unique(cells_of(evaluator, rows), return_index=True, return_inverse=True)
    return taking_turns(rows, first[cells])[:n]


def telling_rows(evaluator: Evaluator, split: str, n: int) -> np.ndarray:
    """Half mistakes, from the worst cells first, and half right answers. No correction has a say."""
    rows = shuffled(evaluator, evaluator.rows(split))
    right = evaluator.predictions(rows) == evaluator.samples.labels[rows]
    cells = np.unique(cells_of(evaluator, rows), return_inverse=True)[1]
    # The added right and wrong answer keep a cell of one picture from leading.
    accuracy = (np.bincount(cells, right) + 1) / (np.bincount(cells) + 2)
    rank = np.argsort(np.argsort(accuracy, kind="stable"))[cells]
    weaker = ~right & (accuracy[cells] <= np.median(accuracy))
    mistakes = np.concatenate([taking_turns(rows[part], rank[part]) for part in (weaker, ~right & ~weaker)])
    mistakes = _of_each_class(evaluator, mistakes)[: max(n // 2, n - right.sum())]
    sound = _of_each_class(evaluator, taking_turns(rows[right], rank[right]))
    return np.concatenate([mistakes, sound[: n - len(mistakes)]])


def _of_each_class(evaluator: Evaluator, rows: np.ndarray) -> np.ndarray:
    """So that a rare class, which is often the one that matters, is seen too."""
    _, first, classes = np.unique(evaluator.samples.labels[rows], return_index=True, return_inverse=True)
    return taking_turns(rows, first[classes])


def matching_rows(
    evaluator: Evaluator,
    split: str,
    which: str | tuple[int, int],
    code: int | None,
    results: Sequence[Result],
) -> np.ndarray:
    """Of one group, or with no `code` of everyone. `which` is a (label, original answer) cell, or else

    "all", "fixed" or "broken" by any of the `results`, or "disputed" among them.
    """
    rows = evaluator.rows(split)
    labels, before = evaluator.samples.labels[rows], evaluator.predictions(rows)
    wanted = np.full(len(rows), True) if code is None else evaluator.grouping().codes[rows] == code
    if isinstance(which, tuple):
        wanted &= (labels == which[0]) & (before == which[1])
    elif which != "all":
        answers = [evaluator.decide(result.trial.logits(split, result.strength)) for result in results]
        after = np.array(answers or [before])
        wanted &= {
            "fixed": (before != labels) & (after == labels).any(axis=0),
            "broken": (before == labels) & (after != labels).any(axis=0),
            "disputed": (after != after[0]).any(axis=0),
        }[which]
    rows = shuffled(evaluator, rows[wanted])
    rows = taking_turns(rows, cells_of(evaluator, rows))
    if which == "all" and code is None:
        first = telling_rows(evaluator, split, SHOWN)
        return np.concatenate([first, rows[~np.isin(rows, first)]])
    return rows


def confusion_rows(
    evaluator: Evaluator, split: str, *, by: tuple[str, ...], code: int | None, label: int, predicted: int
) -> np.ndarray:
    """The rows in one cell of a group's confusion table; a `code` of None is everyone's."""
    rows = evaluator.rows(split)
    inside = (evaluator.samples.labels[rows] == label) & (evaluator.predictions(rows) == predicted)
    if code is not None:
        inside &= evaluator.grouping(by).codes[rows] == code
    return rows[inside]
