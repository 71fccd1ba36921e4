"""Which pictures to show."""

import numpy as np

from detox_core.study import Study


def shuffled(study: Study, rows: np.ndarray) -> np.ndarray:
    return np.random.default_rng(study.spec.seed).permutation(rows)


def taking_turns(rows: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """The rows reordered to give one of each kind, lowest kind first, before a second of any."""
    order = np.argsort(kinds, kind="stable")
    turn = np.arange(len(rows)) - np.searchsorted(kinds[order], kinds[order])
    return rows[order[np.argsort(turn, kind="stable")]]


def cells_of(study: Study, rows: np.ndarray) -> np.ndarray:
    return study.grouping().codes[rows] * len(study.dataset.classes) + study.dataset.labels[rows]


def sample_rows(study: Study, n: int) -> np.ndarray:
    """Pictures from as many label × group cells as there is room for."""
    rows = shuffled(study, study.rows("all"))
    _, first, cells = np.unique(cells_of(study, rows), return_index=True, return_inverse=True)
    return taking_turns(rows, first[cells])[:n]


def telling_rows(study: Study, split: str, n: int) -> np.ndarray:
    """Half mistakes, from the worst cells first, and half right answers. No correction has a say."""
    rows = shuffled(study, study.rows(split))
    right = study.predictions(rows) == study.dataset.labels[rows]
    cells = np.unique(cells_of(study, rows), return_inverse=True)[1]
    # The added right and wrong answer keep a cell of one picture from leading.
    accuracy = (np.bincount(cells, right) + 1) / (np.bincount(cells) + 2)
    rank = np.argsort(np.argsort(accuracy, kind="stable"))[cells]
    weaker = ~right & (accuracy[cells] <= np.median(accuracy))
    mistakes = np.concatenate([taking_turns(rows[part], rank[part]) for part in (weaker, ~right & ~weaker)])
    mistakes = mistakes[: max(n // 2, n - right.sum())]
    return np.concatenate([mistakes, taking_turns(rows[right], rank[right])[: n - len(mistakes)]])


def confusion_rows(
    study: Study, split: str, *, by: tuple[str, ...], code: int | None, label: int, predicted: int
) -> np.ndarray:
    """The rows in one cell of a group's confusion table; a `code` of None is everyone's."""
    rows = study.rows(split)
    inside = (study.dataset.labels[rows] == label) & (study.predictions(rows) == predicted)
    if code is not None:
        inside &= study.grouping(by).codes[rows] == code
    return rows[inside]
