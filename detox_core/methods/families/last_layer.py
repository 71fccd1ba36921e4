"""Retraining the head: on what it finds hard (AFR), or on cell-balanced samples (DFR)."""

import numpy as np
from scipy.special import softmax

from detox_core.base import jobs
from detox_core.correction import Correction
from detox_core.data.splits import deal
from detox_core.errors import Notice
from detox_core.methods.problem import Problem
from detox_core.methods.registry import FLOOR, Method, Option, Settings

_C = 0.01
_BLIND = Notice(
    "learnt-without-groups",
    "This method never sees the groups, and makes a model that was fair less accurate. Trust it only where "
    "labelled or confirmed groups show a gain.",
)
GAMMA = Option(
    name="gamma",
    default=2.0,
    title="Stress on mistakes",
    help="How much more a picture counts the less sure the original is of its true class (γ). At 0 only the "
    "classes are balanced.",
    bounds=(0, 20),
)
_REGULARISATIONS = (1.0, 0.7, 0.3, 0.1, 0.07, 0.03, 0.01)
_REFITS = 20
_FEWEST_PER_CLASS = 40


def afr_weights(logits: np.ndarray, labels: np.ndarray, gamma: float) -> np.ndarray:
    """exp(−γ · the true class's probability), scaled to mean 1 and to the same total in each class."""
    weights = np.exp(-gamma * softmax(logits, axis=1)[np.arange(len(labels)), labels])
    weights /= np.bincount(labels, weights)[labels]
    return weights / weights.mean()


def _with_head(problem: Problem, layer: str, head: tuple, features: np.ndarray, *notes: str) -> Correction:
    whole = problem.completed(np.column_stack(head), features)
    weights = problem.outline.head_weights(whole[:, :-1], whole[:, -1])
    return Correction(layer=layer, weights=weights, notes=notes)


def _fit_afr(problem: Problem, layer: str, settings: Settings) -> Correction:
    from detox_core.models.linear import Scaler, logistic

    scaler = Scaler(features := problem.features(layer))
    weights = afr_weights(problem.logits, problem.labels, settings.gamma)
    head = scaler.fold(*logistic(scaler(features), problem.labels, weights, _C))
    return _with_head(problem, layer, head, features, _BLIND)


AFR = Method(
    name="afr",
    title="Retrain the last layer on its mistakes",
    kind="head",
    description="Needs no groups. Teaches the last layer again, with more weight on the pictures that the "
    "original gets wrong or is unsure of, since those are often the ones that a shortcut fails.",
    source="AFR: Qiu, Potapczynski, Izmailov and Wilson, 2023",
    departures="Classes are balanced after the weighting, not before. The head is drawn towards zero on "
    "standardised features, not towards the original's, and nothing is tuned on groups but the strength.",
    fit=_fit_afr,
    options=(GAMMA,),
    learns_from_groups=False,
)


def balanced_sample(cells: np.ndarray, labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """As many rows of each cell as the smallest has, or more where that would leave next to nothing."""
    codes, sizes = np.unique(cells, return_counts=True)
    size = max(sizes.min(), -(-_FEWEST_PER_CLASS * len(np.unique(labels)) // len(codes)))
    return np.concatenate([random.permutation(np.flatnonzero(cells == code))[:size] for code in codes])


def _sparse_head(
    features: np.ndarray, labels: np.ndarray, cells: np.ndarray, c: float
) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.linear_model import LogisticRegression

    from detox_core.models.linear import cell_weights, per_class, solver

    weights, classes = cell_weights(cells, labels), np.unique(labels)
    with solver():
        fits = [
            LogisticRegression(C=c, l1_ratio=1, solver="liblinear", random_state=0).fit(
                features, labels == label, sample_weight=weights
            )
            for label in (classes[1:] if len(classes) == 2 else classes)
        ]
    return per_class(
        np.concatenate([fit.coef_ for fit in fits]), np.concatenate([f.intercept_ for f in fits])
    )


def _fit_dfr(problem: Problem, layer: str, settings: Settings) -> Correction:
    from detox_core.models.linear import Scaler

    random, labels, (cells, notes) = problem.random(), problem.labels, problem.cells()
    scaler = Scaler(raw := problem.features(layer))
    features = scaler(raw)

    def fitted(rows: np.ndarray, c: float) -> tuple[np.ndarray, np.ndarray]:
        return _sparse_head(features[rows], labels[rows], cells[rows], c)

    judging = deal(cells, {"learn": 0.5, "judge": 0.5}, problem.seed) == "judge"
    sample = np.flatnonzero(~judging)[balanced_sample(cells[~judging], labels[~judging], random)]

    def worst_cell_accuracy(c: float) -> float:
        weight, bias = fitted(sample, c)
        right = np.unique(labels[sample])[(features @ weight.T + bias).argmax(axis=1)] == labels
        return min(right[judging & (cells == cell)].mean() for cell in np.unique(cells[judging]))

    best = max(_REGULARISATIONS, key=worst_cell_accuracy)
    heads = []
    for refit in range(_REFITS):
        jobs.report("Retraining the head", refit, _REFITS)
        heads.append(fitted(balanced_sample(cells, labels, random), best))
    mean = scaler.fold(*(np.mean(part, axis=0) for part in zip(*heads, strict=True)))
    return _with_head(problem, layer, mean, raw, *notes)


DFR = Method(
    name="dfr",
    title="Retrain the last layer on balanced groups",
    kind="head",
    description="Keeps what the model sees, and teaches its last layer again from samples in which every "
    "group has equally many pictures of every class.",
    source="DFR: Kirichenko, Izmailov and Wilson, 2023",
    departures="Features are standardised on the pictures that it learns from. Tiny cells are pooled and "
    "empty ones skipped; a sample holds about 40 pictures a class or more, weighted to balance.",
    fit=_fit_dfr,
    options=(FLOOR,),
)
