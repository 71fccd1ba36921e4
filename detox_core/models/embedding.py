"""Fill the activation store ahead of a study."""

import math

from detox_core.base import cache_space
from detox_core.data.dataset import read_samples
from detox_core.data.intake import Intake
from detox_core.data.pictures.images import Pictures
from detox_core.data.sources import OPENING, open_source
from detox_core.errors import DetoxError
from detox_core.models.activations.store import Engine
from detox_core.models.loaders import load_samples
from detox_core.models.loading import Model, opened, read_model, require_pictures
from detox_core.spec import MODEL_OPTIONS, Spec


def pictures_and_model(spec: Spec, device: str | None = None) -> tuple[Pictures, Intake, Model]:
    """A study's pictures, or with no task all of them. No head is fitted, since that would need the pass."""
    if spec.scores:
        raise DetoxError("A column of scores needs no pass over pictures.", "Give {model} instead.")
    of_model = {name: getattr(spec, name) for name in ("model", "arch", "image_size", *MODEL_OPTIONS)}
    reading = {name: getattr(spec, name) for name in ("data", "images_folder", "white", *OPENING)}
    plain = Spec(**reading, **of_model)
    if spec.target or (not spec.model and open_source(spec).found.task):
        samples = load_samples(spec)
    elif spec.groups or spec == plain:
        samples = read_samples(spec)
    else:
        raise DetoxError(
            "Options that choose rows or columns belong to a study.", "Give {target} or {groups}."
        )
    if (spec := samples.spec).model is None:
        raise DetoxError("There is no model to run.", "Give {model} a checkpoint, or a hub name.")
    pictures = require_pictures(samples)
    # An untraceable model's key includes its head's shape.
    n_classes = len(samples.classes) if samples.task else 2
    loaded = read_model(spec, n_classes, samples.classes if samples.task else ())
    return pictures, samples.intake, opened(loaded, spec, pictures, device, n_classes=None)


def embed_pictures(model: Model, count: int, engine: Engine | None = None) -> int:
    """Store the pooled features of the model's `count` pictures, and return how many were new."""
    needed, cap = count * model.store.bytes_per_picture, cache_space.cap()
    # Eviction frees a tenth of the cap, so a fuller folder could lose its own first shards.
    if needed > 0.9 * cap:
        raise DetoxError(
            f"These activations take {cache_space.megabytes(needed)}, too much for a cache of "
            f"{cache_space.megabytes(cap)}. Set DETOX_CACHE_MB to {math.ceil(needed / 0.9 / 2**20)} or more."
        )
    return model.store.fill(range(count), engine)
