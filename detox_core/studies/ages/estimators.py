"""The three kinds of estimator: columns, a checkpoint of the user's, and a ridge head fitted here."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import softmax
from sklearn.metrics import pairwise_distances_argmin_min

from detox_core.base import jobs
from detox_core.errors import DetoxError
from detox_core.models.choice import model_kind
from detox_core.studies.ages.faces import (
    DEFAULT_BACKBONE,
    DEFAULT_IMAGE_SIZE,
    OLDEST,
    Faces,
    Portraits,
    optional_column,
    output_ages,
    read_years,
)

if TYPE_CHECKING:
    from detox_core.models.predictor import Model
NEEDS_REAL = (
    "An age head has to be fitted on real photographs. Give {real}: a table of picture files with a column "
    "`age` (years, or brackets such as 30-39), as UTKFace and FairFace have."
)
_UNSEEN = "The own error of {} holds only if it was not trained on the real photographs."
# The head reads the layers at these shares of the network's depth, while their channels fit.
_DEPTHS = (0.4, 0.6, 0.8)
_MOST_FEATURES = 2048
FOLDS = 5
FEWEST_TO_FIT = 50
# The cosine of standardised features above which two pictures may be copies of one.
# A mere lookalike loses nothing but the averaging over heads.
_COPY_ABOVE = 0.9
PENALTIES = np.logspace(-3, 1.5, 19)  # times the number of features


@dataclass(frozen=True, kw_only=True, eq=False)
class Estimator:
    name: str
    description: str
    estimates: np.ndarray  # one for each audited row; NaN where there is none
    held_out: np.ndarray | None = None  # the same for the real photographs
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if np.isnan(self.estimates).all():
            raise DetoxError(
                f"'{self.name}' gives no age from 0 to {OLDEST} for any picture. Choose estimates in years."
            )
        if self.held_out is not None and np.isnan(self.held_out).all():
            object.__setattr__(self, "held_out", None)


def from_column(column: str, audited: Portraits, real: Faces | None) -> Estimator:
    estimates, brackets = read_years(audited.table[column])
    own = optional_column(column, list(real.table)) if real else None
    notes = [f"'{column}' holds brackets, which were read as their middles."] if brackets else []
    if own:
        notes.append(_UNSEEN.format(column))
    return Estimator(
        name=column,
        description=f"the column '{column}'",
        estimates=estimates,
        held_out=read_years(real.table[own])[0] if real and own else None,
        notes=tuple(notes),
    )


def from_features(
    name: str, source: str, *, audited: np.ndarray, features: np.ndarray, real: Faces, seed: int
) -> Estimator:
    """A head fitted on the `features` of the real photographs."""
    held_out, estimates = cross_fit(
        real=features, ages=real.ages, audited=audited, units=real.units, seed=seed
    )
    return Estimator(
        name=name,
        description=f"an age head on {source}, cross-fitted in {FOLDS} folds on {len(real):,} pictures",
        estimates=estimates,
        held_out=held_out,
    )


def from_models(audited: Portraits, real: Faces | None, device: str | None = None) -> list[Estimator]:
    """A checkpoint with one output, or with one for each bracket, is used as it is. Others get a head."""
    if not (spec := audited.age_spec).models:
        return []
    from detox_core.models.loading import open_backbone

    if audited.pictures is None:
        raise DetoxError("A model needs pictures, and the table has none. Add a column of file names.")
    ages = output_ages(spec.brackets) if spec.brackets else None
    labels = [Path(name).name for name in spec.models]
    distinct = len({*labels, *spec.estimates}) == len(labels) + len(spec.estimates)
    found, widths, pictures = [], [], audited.pictures.take(np.flatnonzero(audited.pictured))
    for name, label in zip(spec.models, labels if distinct else spec.models, strict=True):
        is_checkpoint = model_kind(name) == "checkpoint"
        size = DEFAULT_IMAGE_SIZE if spec.image_size is None and name == DEFAULT_BACKBONE else spec.image_size
        model = open_backbone(name, pictures, size, spec.arch if is_checkpoint else None, device=device)
        width = model.network.head.out_features
        widths += [width] if is_checkpoint else []
        if is_checkpoint and (width == 1 or (ages is not None and width == len(ages))):
            found.append(_from_checkpoint(label, model, audited, real, None if width == 1 else ages))
            continue
        if real is None:
            raise DetoxError(
                f"{label} has {width:,} outputs. If they are age brackets, name one for each.",
                "Give them in order with {brackets}, as 0-9,10-19,... Otherwise it can serve as a backbone. "
                + NEEDS_REAL,
            )
        source = f"the layers of {label}, not its {width:,} outputs" if is_checkpoint else name
        source += f", at {model.network.input_shape[-1]} px"
        features = {"audited": layer_features(model, len(pictures))}
        features["features"] = layer_features(_on(model, real), len(real))
        found.append(from_features(label, source, real=real, seed=spec.seed, **features))
    if ages is not None and len(ages) not in widths:
        raise DetoxError(
            f"There are {len(ages)} brackets, but no checkpoint has that many outputs "
            f"({', '.join(map(str, widths)) or 'none was given'}). Name one bracket for each output."
        )
    spread = np.where(audited.pictured, audited.pictured.cumsum() - 1, -1)
    return [replace(own, estimates=np.append(own.estimates, np.nan)[spread]) for own in found]


def layer_features(model: "Model", count: int) -> np.ndarray:
    """Channel means of several middle layers, which tell age better than the last."""
    cuts = model.network.cuts
    chosen = [cuts[place] for place in sorted({round(depth * (len(cuts) - 1)) for depth in _DEPTHS})]
    while len(chosen) > 1 and sum(cut.channels for cut in chosen) > _MOST_FEATURES:
        chosen.pop()
    return np.hstack([model.store.pooled(cut.name, np.arange(count)) for cut in chosen])


def _on(model: "Model", faces: Faces) -> "Model":
    """The same network on other pictures."""
    inputs: Any = model.inputs
    return replace(model, store=model.store.of(replace(inputs, pictures=faces.pictures)))


def _from_checkpoint(
    name: str, model: "Model", audited: Portraits, real: Faces | None, ages: np.ndarray | None
) -> Estimator:
    def estimate(own: "Model", count: int) -> np.ndarray:
        logits = own.logits(np.arange(count))
        # A lone output is the second class's logit.
        return logits[:, -1] if ages is None else softmax(logits, axis=1) @ ages

    estimates = estimate(model, audited.pictured.sum())
    if ages is None and np.abs(estimates).max() < 5:
        raise DetoxError(
            f"The output of {name} lies between {estimates.min():.2f} and {estimates.max():.2f}, so it is "
            "not in years. Scale its last layer to years, or give its estimates as a column."
        )
    reading = "an age in years" if ages is None else f"the expected age over {len(ages)} brackets"
    return Estimator(
        name=name,
        description=f"{model.description}, giving {reading}",
        estimates=estimates,
        held_out=estimate(_on(model, real), len(real)) if real else None,
        notes=(_UNSEEN.format(name),) if real else (),
    )


def cross_fit(
    *, real: np.ndarray, ages: np.ndarray, audited: np.ndarray, units: np.ndarray | None, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Held-out estimates of the real rows, and estimates of the audited rows.

    Each of five heads leaves out a fifth of the real rows. An audited picture gets their mean, which has the
    same line as the held-out estimates; a copy of a real picture gets the one head that left it out.
    """
    _, unit = np.unique(np.arange(len(ages)) if units is None else units, return_inverse=True)
    if unit.max() + 1 < FEWEST_TO_FIT or np.ptp(ages) == 0:
        raise DetoxError(
            f"An age head needs at least {FEWEST_TO_FIT} different real photographs, of different ages. "
            f"There are {unit.max() + 1}, aged {ages.min():g} to {ages.max():g}. Give a larger real table."
        )
    fold = (np.random.default_rng(seed).permutation(unit.max() + 1) % FOLDS)[unit]
    centre, scale = real.mean(axis=0), real.std(axis=0)
    # A channel that is all but dead on real photographs must not explode on generated ones.
    scale = np.maximum(scale, 0.05 * scale.mean() + 1e-12)
    real, audited = (real - centre) / scale, (audited - centre) / scale

    held_out, by_head = np.empty(len(real)), np.empty((FOLDS, len(audited)))
    for left_out in range(FOLDS):
        jobs.report("Fitting the age head", left_out, FOLDS)
        weight, bias = ridge(real[fold != left_out], ages[fold != left_out])
        held_out[fold == left_out] = real[fold == left_out] @ weight + bias
        by_head[left_out] = audited @ weight + bias
    # By features, which also find a copy that was saved again.
    original, distance = pairwise_distances_argmin_min(audited, real, metric="cosine")
    copies = np.flatnonzero(1 - distance > _COPY_ABOVE)
    estimates = by_head.mean(axis=0)
    estimates[copies] = by_head[fold[original[copies]], copies]
    return held_out, estimates


def ridge(features: np.ndarray, ages: np.ndarray) -> tuple[np.ndarray, float]:
    """Weights and bias, at the penalty with the least leave-one-out error.

    The same as scikit-learn's RidgeCV, which takes five times as long.
    """
    centre = features.mean(axis=0, dtype=float)
    x, y = features - centre, ages - ages.mean()
    if tall := len(x) > x.shape[1]:
        squares, axes = np.linalg.eigh(x.T @ x)
        scores = x @ axes
    else:
        squares, axes = np.linalg.eigh(x @ x.T)
        scores = axes * np.sqrt(np.maximum(squares, 0))
    shrunk = 1 / (squares[:, None] + PENALTIES * x.shape[1])
    along = scores.T @ y
    leverage = scores**2 @ shrunk + 1 / len(x)
    left_out = (y[:, None] - scores @ (shrunk * along[:, None])) / (1 - leverage)
    best = shrunk[:, (left_out**2).sum(axis=0).argmin()]
    weight = axes @ (best * along) if tall else x.T @ (axes @ (best * (axes.T @ y)))
    return weight, float(ages.mean() - centre @ weight)
