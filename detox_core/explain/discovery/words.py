"""Slices named by phrases. An image-text model scores a sample, and stored activations carry that further."""

from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.linear_model import RidgeCV

from detox_core.base import jobs
from detox_core.data.pictures.images import Pictures
from detox_core.errors import DetoxError
from detox_core.explain.discovery.candidates import (
    MOST_CROWDED,
    WORDS,
    Candidate,
    Scorer,
    linear,
    telling_layers,
)
from detox_core.explain.discovery.clusters import best_cuts, crowding
from detox_core.models.linear import Scaler, solver
from detox_core.models.predictor import Model
from detox_core.spec import Spec

WORDS_MODEL = "google/siglip-base-patch16-224"
PHRASES = (
    "glasses",
    "a hat",
    "a beard",
    "a necktie",
    "jewellery",
    "a ruler",
    "pen marks",
    "text or a watermark",
    "a hand",
    "low light",
    "black and white",
    "the outdoors",
)
SAMPLE = 240
_PLAIN, _WITH = "a photo", "a photo with {}"
_LEAST_CARRIED = 0.2  # of a phrase's variance, on pictures left out of the fit


def phrase_scorer(pictures: Pictures, phrases: Sequence[str], name: str, device: str | None) -> Scorer:
    """How much better each phrase suits a picture than no phrase does, (rows, phrases)."""
    from detox_core.models.activations.store import ActivationStore
    from detox_core.models.formats import published, transformers_models
    from detox_core.models.network.stages import Network
    from detox_core.models.preprocessing import PictureInputs

    jobs.report("Loading the image-text model", 0, 1)
    if not transformers_models.is_zero_shot(config := published.current_config(name)):
        raise DetoxError(f"“{name}” is not an image-text model.", "Give CLIP or SigLIP as {words_model}.")
    texts = [_PLAIN, *map(_WITH.format, phrases)]
    loaded = transformers_models.zero_shot(Spec(model=published.repository_of(name)), config, texts)
    module, preprocessing = loaded.module, loaded.preprocessing
    network = Network(module, preprocessing.shape, n_classes=len(texts), positive=1)
    model = Model(ActivationStore(network, PictureInputs(pictures, preprocessing), device=device), name)

    def score(rows: np.ndarray) -> np.ndarray:
        with jobs.part("Scoring the phrases", 0, 1):
            logits = model.logits(rows)
        return logits[:, 1:] - logits[:, :1]

    return score


def from_words(
    phrases: Sequence[str], scorer: Scorer, model: Model | None, rows: np.ndarray
) -> Iterator[Candidate]:
    """`rows` are in random order. With no activations to carry the scores, every picture is scored."""
    if model is None:
        scorers = {phrase: _column(scorer, place) for place, phrase in enumerate(phrases)}
    else:
        layers, sample = telling_layers(model), rows[:SAMPLE]
        features = np.hstack([model.store.pooled(layer, sample) for layer in layers])
        scaler, wanted = Scaler(features), scorer(sample)
        with solver():
            ridge = RidgeCV(features.shape[1] * np.logspace(-3, 1, 9), alpha_per_target=True)
            ridge.fit(scaler(features), wanted)
        carried = 1 + ridge.best_score_ / np.maximum(wanted.var(axis=0), 1e-12)
        weights, biases = scaler.fold(np.atleast_2d(ridge.coef_), ridge.intercept_)
        scorers = {
            phrase: linear(model, layers, weights[place], biases[place])
            for place, phrase in enumerate(phrases)
            if carried[place] >= _LEAST_CARRIED
        }
    for phrase, raw in scorers.items():
        cut = float(best_cuts((values := raw(rows))[:, None])[0])
        yield Candidate(
            phrase,
            WORDS,
            _above(raw, cut),
            values > cut,
            crowding(values - cut) < MOST_CROWDED,
            detail=phrase,
            opposite=f"not {phrase}",
        )


def _column(scorer: Scorer, place: int) -> Scorer:
    return lambda rows: scorer(rows)[:, place]


def _above(scorer: Scorer, cut: float) -> Scorer:
    return lambda rows: scorer(rows) - cut
