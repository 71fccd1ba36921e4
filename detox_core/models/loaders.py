"""From a set-up to its samples, and to the predictor of whatever kind it names. Free of torch."""

from dataclasses import replace
from functools import partial

from detox_core.data.dataset import load_dataset
from detox_core.data.samples import Samples
from detox_core.data.sources import Source, open_source
from detox_core.errors import DetoxError
from detox_core.models.choice import PROGRAMS, is_published, model_format
from detox_core.models.predictor import Model, Predictor, ScoreColumn
from detox_core.models.remembered import remembered_answer, remembering
from detox_core.spec import Spec


def needs_train(spec: Spec, source: Source | None = None) -> bool:
    """Whether the model is a published one whose own head does not serve the target's classes."""
    if spec.scores or not is_published(spec.model):
        return False
    source = source or open_source(spec)
    spec = source.complete(spec)
    classes, positive = source.classes(str(spec.target), spec)

    def ask() -> bool:
        from detox_core.models.formats.published import fits_head

        return fits_head(replace(spec, positive=positive), classes)

    return remembered_answer(spec, f"fits a head for {classes} and {positive!r}", ask)


def load_samples(spec: Spec, source: Source | None = None) -> Samples:
    """The data of `spec`, with rows set aside for a head if its model needs one."""
    source = source or open_source(spec)
    return load_dataset(spec, needs_train=needs_train(spec, source), source=source)


def load_predictor(samples: Samples, device: str | None = None) -> Predictor:
    if samples.spec.scores:
        return ScoreColumn(samples)
    if samples.spec.model is None:
        raise DetoxError("There is nothing to audit yet.", "Give {model}, or a column of its {scores}.")
    if samples.spec.assumes("new-head") and not is_published(samples.spec.model):
        raise DetoxError(
            "Only a model from the hub, or a folder like one, gets a new head.", "Change {assume}."
        )
    if (kind := model_format(samples.spec.model)) == "export":
        from detox_core.models.saved_model.as_model import load_export

        return load_export(samples, device)
    if kind in PROGRAMS:
        from detox_core.models.checkup import load_and_check
        from detox_core.models.closed import load_program

        return load_and_check(samples, load_program)
    return remembering(samples, device, partial(_network, samples, device))


def _network(samples: Samples, device: str | None) -> Model:
    from detox_core.models.checkup import load_and_check
    from detox_core.models.loading import load_model

    return load_and_check(samples, partial(load_model, device=device))
