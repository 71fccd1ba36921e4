"""Fill the activation store ahead of a study."""

import math

from detox_core.base import cache_space
from detox_core.base.errors import DetoxError
from detox_core.data.images import Pictures
from detox_core.data.intake import Intake
from detox_core.data.samples import load_dataset, load_pictures
from detox_core.data.sources import open_source
from detox_core.data.spec import Spec
from detox_core.models.choice import model_kind
from detox_core.models.loading import Model, open_backbone
from detox_core.models.store import Engine


def pictures_and_model(spec: Spec, device: str | None = None) -> tuple[Pictures, Intake, Model]:
    """A study's pictures, or with no task all of them. No head is fitted, since that would need the pass."""
    pictures: Pictures | None
    n_classes = 2
    if spec.scores:
        raise DetoxError("A column of scores needs no pass over pictures. Give a model instead.")
    if spec.target or (not spec.model and open_source(spec.data).found.task):
        dataset = load_dataset(
            spec, needs_train=bool(spec.model) and model_kind(str(spec.model)) == "backbone"
        )
        spec, pictures, intake = dataset.spec, dataset.pictures, dataset.intake
        n_classes = len(dataset.classes)  # An untraceable model's key includes its head's shape.
    elif spec.groups:
        from detox_core.studies.representations.probes.reading import read_people

        people = read_people(spec)
        pictures, intake = people.pictures, people.intake
    elif spec != Spec(data=spec.data, model=spec.model, arch=spec.arch, image_size=spec.image_size):
        raise DetoxError("Options that choose rows or columns belong to a study. Give --target or --groups.")
    else:
        _, pictures, _, intake = load_pictures(spec.data)
    if spec.model is None:
        raise DetoxError("There is no model to run. Give a checkpoint, or a hub name.")
    if pictures is None:
        raise DetoxError("A model needs pictures, and the table has none. Name the column of file names.")
    return (
        pictures,
        intake,
        open_backbone(spec.model, pictures, spec.image_size, spec.arch, n_classes, device=device),
    )


def embed_pictures(model: Model, count: int, engine: Engine | None = None) -> int:
    """Store the pooled features of the model's `count` pictures, and return how many were new."""
    needed, cap = count * model.store.bytes_per_picture, cache_space.cap()
    # Eviction frees a tenth of the cap, so a fuller shelf could lose its own first shards.
    if needed > 0.9 * cap:
        raise DetoxError(
            f"These activations take {cache_space.megabytes(needed)}, too much for a cache of "
            f"{cache_space.megabytes(cap)}. Set DETOX_CACHE_MB to {math.ceil(needed / 0.9 / 2**20)} or more."
        )
    return model.store.fill(range(count), engine)
