"""What helps a person to name a slice: what goes with it, and the patches that set it apart."""

import math

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter
from sklearn.linear_model import Ridge

from detox_core.evaluation.claims import Claim, supported
from detox_core.evaluation.evaluator import Evaluator
from detox_core.explain.discovery.candidates import COLUMN, MEASURED, WORDS, Candidate
from detox_core.explain.discovery.clusters import agreement
from detox_core.explain.discovery.evidence import Answers
from detox_core.metrics import pairs
from detox_core.metrics.counts import Contrast
from detox_core.models.linear import Scaler

_MOST, _LEAST_TIE = 3, 0.2  # properties, and a correlation
_PLACES, _PATCH = 7 * 7, 0.4  # of the layer that is searched, and of the picture's side


def company(
    one: Candidate, tried: list[Candidate], inside: np.ndarray, checking: Answers
) -> tuple[Claim[tuple[str, float, float]], ...]:
    """Values and properties that are commoner inside: picked on the proposing rows, tested on the others."""
    named = [own for own in tried if own.source in (COLUMN, MEASURED, WORDS) and own.name != one.name]
    named = [own for own in named if not {*own.columns} & {*one.columns}]
    once = slice(None) if checking.units is None else np.unique(checking.units, return_index=True)[1]
    sides, claims = [checking.rows[once][inside[once] == side] for side in (True, False)], []
    if not named or not all(map(len, sides)):
        return ()
    ties = agreement(one.seen, np.column_stack([own.seen for own in named]))
    picked = [named[place] for place in np.argsort(-ties)[:_MOST] if ties[place] >= _LEAST_TIE]
    for own in picked:
        hits, n = np.array([((own.score(rows) > 0).sum(), len(rows)) for rows in sides]).T
        pair = Contrast(own.name, 0, np.arange(2), hits, n, np.ones(2))
        claims.append(Claim((own.name, *(hits / n).tolist()), *pairs.tested([pair], len(picked))[0][1:]))
    return tuple(supported(claims))


def patches(
    evaluator: Evaluator, inside: np.ndarray, known: np.ndarray, rows: np.ndarray, side: int
) -> list[tuple[int, Image.Image]]:
    """From each of `rows`, the patch that is most like that side of the slice, the clearest first.

    What the sides differ in is learnt from the `known` rows within each class, so that it is not the label.
    """
    model = evaluator.model
    cuts = [cut for cut in model.outline.cuts if cut.positions >= _PLACES] if model else []
    if not model or not cuts or not len(rows):
        return []
    from detox_core.explain.saliency.gradcam import as_grid

    cut, labels = cuts[-1], evaluator.samples.labels[known]
    features = model.store.pooled(cut.name, known)
    scaler, classes = Scaler(features), labels[:, None] == np.unique(labels)
    scaled, target = scaler(features), inside[known] * (2.0 * side - 1)
    ridge = Ridge(0.3 * len(known)).fit(np.hstack([scaled, 100 * classes]), target)
    weight = scaler.fold(ridge.coef_[None, : cut.channels], np.zeros(1))[0][0]
    maps = np.einsum("nchw,c->nhw", as_grid(cut, model.store.whole(cut.name, rows)).numpy(), weight)
    maps = gaussian_filter(maps, _PATCH * maps.shape[1] / 4, mode="nearest", axes=(1, 2))
    found = []
    for place in np.argsort(-maps.max(axis=(1, 2)), kind="stable").tolist():
        picture, peak = model.inputs.frame(rows[place]), divmod(maps[place].argmax(), maps.shape[2])
        size, reach = np.array(picture.size), math.ceil(_PATCH * min(picture.size))
        left, top = ((np.add(peak, 0.5) / maps.shape[1:])[::-1] * size - reach / 2).clip(0, size - reach)
        found.append((int(rows[place]), picture.crop((left, top, left + reach, top + reach))))
    return found
