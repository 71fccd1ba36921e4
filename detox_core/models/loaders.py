"""The registry of predictors. A new kind is one entry, and the first that recognises a set-up loads it."""

from collections.abc import Callable
from dataclasses import dataclass

from detox_core.base.errors import DetoxError
from detox_core.data.samples import Samples
from detox_core.data.spec import Spec
from detox_core.models.choice import model_kind
from detox_core.models.predictor import Predictor, ScoreColumn


@dataclass(frozen=True)
class Loader:
    """`recognises` must be quick. A loader that `fits_head` has train rows set aside for it."""

    recognises: Callable[[Spec], bool]
    load: Callable[[Samples, str | None], Predictor]  # the second argument is the device
    fits_head: bool = False


def _network(samples: Samples, device: str | None) -> Predictor:
    from detox_core.models.loading import load_model

    return load_model(samples, device)


def _named(*kinds: str) -> Callable[[Spec], bool]:
    return lambda spec: spec.model is not None and model_kind(spec.model) in kinds


LOADERS = {
    "scores": Loader(lambda spec: bool(spec.scores), lambda samples, _: ScoreColumn(samples)),
    "checkpoint": Loader(_named("checkpoint", "demo"), _network),
    "backbone": Loader(_named("backbone"), _network, fits_head=True),
}


def _loader(spec: Spec) -> Loader | None:
    return next((loader for loader in LOADERS.values() if loader.recognises(spec)), None)


def needs_train(spec: Spec) -> bool:
    return (loader := _loader(spec)) is not None and loader.fits_head


def load_predictor(samples: Samples, device: str | None = None) -> Predictor:
    if (loader := _loader(samples.spec)) is None:
        raise DetoxError("There is nothing to audit yet.", "Give {model}, or a column of its {scores}.")
    return loader.load(samples, device)
