"""The registry of predictors. A new kind is one entry, and the first that recognises a set-up loads it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from detox_core.data.dataset import load_dataset
from detox_core.data.samples import Samples
from detox_core.data.sources import Source, open_source
from detox_core.errors import DetoxError
from detox_core.models.choice import PROGRAMS, is_published, model_format
from detox_core.models.predictor import Model, Predictor, ScoreColumn
from detox_core.models.remembered import remembered_answer, remembering
from detox_core.spec import Spec


@dataclass(frozen=True)
class Loader:
    """`recognises` must be quick. A loader that `fits_head` has train rows set aside for it."""

    recognises: Callable[[Spec], bool]
    load: Callable[[Samples, str | None], Predictor]  # the second argument is the device
    fits_head: Callable[[Spec, Source | None], bool] = lambda *_: False


def _network(samples: Samples, device: str | None) -> Predictor:
    def load() -> Model:
        from detox_core.models.checkup import load_and_check
        from detox_core.models.loading import load_model

        return load_and_check(samples, partial(load_model, device=device))

    return remembering(samples, device, load)


def _program(samples: Samples, device: str | None) -> Predictor:
    from detox_core.models.checkup import load_and_check
    from detox_core.models.closed import load_program

    return load_and_check(samples, load_program)


def _fits_head(spec: Spec, source: Source | None) -> bool:
    """Whether a published model's own head does not serve the target's classes."""
    source = source or open_source(spec)
    spec = source.complete(spec)
    classes, positive = source.classes(str(spec.target), spec)

    def ask() -> bool:
        from detox_core.models.formats.published import fits_head

        return fits_head(replace(spec, positive=positive), classes)

    return remembered_answer(spec, f"fits a head for {classes} and {positive!r}", ask)


def in_format(*formats: str | None) -> Callable[[Spec], bool]:
    return lambda spec: spec.model is not None and model_format(spec.model) in formats


LOADERS = {
    "scores": Loader(lambda spec: bool(spec.scores), lambda samples, _: ScoreColumn(samples)),
    "program": Loader(in_format(*PROGRAMS), _program),
    "published": Loader(lambda spec: is_published(spec.model), _network, _fits_head),
    "checkpoint": Loader(in_format(None), _network),
}


def _loader(spec: Spec) -> Loader | None:
    return next((loader for loader in LOADERS.values() if loader.recognises(spec)), None)


def needs_train(spec: Spec, source: Source | None = None) -> bool:
    return (loader := _loader(spec)) is not None and loader.fits_head(spec, source)


def load_samples(spec: Spec, source: Source | None = None) -> Samples:
    """The data of `spec`, with rows set aside for a head if its model needs one."""
    source = source or open_source(spec)
    return load_dataset(spec, needs_train=needs_train(spec, source), source=source)


def load_predictor(samples: Samples, device: str | None = None) -> Predictor:
    if (loader := _loader(samples.spec)) is None:
        raise DetoxError("There is nothing to audit yet.", "Give {model}, or a column of its {scores}.")
    return loader.load(samples, device)
