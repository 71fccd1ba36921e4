"""The three kinds of estimator: columns, a checkpoint of the user's, and a head fitted here."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import softmax

from detox_core.data.pictures.images import Pictures
from detox_core.errors import DetoxError
from detox_core.models.choice import model_kind
from detox_core.studies.ages.faces import Faces, Portraits, optional_column
from detox_core.studies.ages.head import FOLDS, cross_fit
from detox_core.studies.ages.settings import DEFAULT_BACKBONE, DEFAULT_IMAGE_SIZE
from detox_core.studies.ages.years import OLDEST, output_ages, read_years

if TYPE_CHECKING:
    from detox_core.models.predictor import Model

NEEDS_REAL = (
    "An age head has to be fitted on real photographs. Give {real}: a table of picture files with a column "
    "`age` (years, or brackets such as 30-39), as UTKFace and FairFace have."
)
# The head reads the layers at these shares of the network's depth, while their channels fit.
_DEPTHS = (0.4, 0.6, 0.8)
_MOST_FEATURES = 2048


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
        notes.append(f"The own error of '{column}' holds only if it was not trained on the real photographs.")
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

    ages = output_ages(spec.brackets) if spec.brackets else None
    labels = [Path(name).name for name in spec.models]
    distinct = len({*labels, *spec.estimates}) == len(labels) + len(spec.estimates)
    found, widths = [], []
    for name, label in zip(spec.models, labels if distinct else spec.models, strict=True):
        is_checkpoint = model_kind(name) == "checkpoint"
        size = DEFAULT_IMAGE_SIZE if spec.image_size is None and name == DEFAULT_BACKBONE else spec.image_size
        model = open_backbone(
            name, _pictures(audited), size, spec.arch if is_checkpoint else None, device=device
        )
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
        features = {"audited": layer_features(model, len(audited))}
        features["features"] = layer_features(_on(model, real), len(real))
        found.append(from_features(label, source, real=real, seed=spec.seed, **features))
    if ages is not None and len(ages) not in widths:
        raise DetoxError(
            f"There are {len(ages)} brackets, but no checkpoint has that many outputs "
            f"({', '.join(map(str, widths)) or 'none was given'}). Name one bracket for each output."
        )
    return found


def layer_features(model: "Model", count: int) -> np.ndarray:
    """Channel means of several middle layers, which tell age better than the last."""
    cuts = model.network.cuts
    chosen = [cuts[place] for place in sorted({round(depth * (len(cuts) - 1)) for depth in _DEPTHS})]
    while len(chosen) > 1 and sum(cut.channels for cut in chosen) > _MOST_FEATURES:
        chosen.pop()
    return np.hstack([model.store.pooled(cut.name, np.arange(count)) for cut in chosen])


def _on(model: "Model", faces: Faces) -> "Model":
    """The same network on other pictures."""
    from detox_core.models.activations.store import ActivationStore
    from detox_core.models.inputs import PictureInputs

    assert model.preprocessing is not None
    inputs = PictureInputs(_pictures(faces), model.preprocessing)
    return replace(model, store=ActivationStore(model.network, inputs, device=model.store.device))


def _pictures(faces: Faces) -> Pictures:
    if faces.pictures is None:
        raise DetoxError("A model needs pictures, and the table has none. Add a column of file names.")
    return faces.pictures


def _from_checkpoint(
    name: str, model: "Model", audited: Portraits, real: Faces | None, ages: np.ndarray | None
) -> Estimator:
    def estimate(own: "Model", count: int) -> np.ndarray:
        logits = own.logits(np.arange(count))
        # A lone output is the second class's logit.
        return logits[:, -1] if ages is None else softmax(logits, axis=1) @ ages

    estimates = estimate(model, len(audited))
    notes = [f"Detox cannot see which ages {name} was trained on. Outside them, distrust it."]
    if real:
        notes.append(f"The own error of {name} holds only if it was not trained on the real photographs.")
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
        notes=tuple(notes),
    )
