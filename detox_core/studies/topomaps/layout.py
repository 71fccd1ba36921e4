"""Place a layer's channels on a disc, similar ones together (Krug et al., topographic activation maps)."""

import importlib.util
import threading
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import LinearNDInterpolator
from sklearn.manifold import TSNE
from sklearn.utils.extmath import randomized_svd

from detox_core.base import jobs
from detox_core.errors import DetoxError

PIXELS = 100
_SPREAD_STEPS = 100
_DESCRIPTOR_SIZE = 30
_FEWEST_FOR_NEIGHBOURS = 16
_BLOCK = 16
# Numba's fallback thread pool ends the process if two threads enter it at once.
_umap_lock = threading.Lock()


@dataclass(frozen=True, eq=False)
class Layout:
    """`points` (channels, 2) lie in the unit square."""

    embedding: str
    points: np.ndarray

    def paint(self, values: np.ndarray) -> np.ndarray:
        """Maps (groups, pixels, pixels) of values (groups, channels); NaN outside the disc."""
        axis = np.linspace(0, 1, PIXELS)
        return np.moveaxis(LinearNDInterpolator(self.points, values.T)(*np.meshgrid(axis, axis)), -1, 0)


def embeddings() -> tuple[str, ...]:
    """Those that are installed, the preferred one first."""
    return ("UMAP", "t-SNE", "PCA") if importlib.util.find_spec("umap") else ("t-SNE", "PCA")


def lay_out(descriptors: np.ndarray, embedding: str | None = None, seed: int = 0) -> Layout:
    """`descriptors` has one row per channel."""
    embedding = embedding or embeddings()[0]
    if embedding not in embeddings():
        raise DetoxError(
            f"The layout “{embedding}” is not available. Choose from: {', '.join(embeddings())}. "
            "UMAP comes with the extra. In Detox's folder, run: pip install '.[umap]'"
        )
    if len(descriptors) < 3:
        raise DetoxError(f"A map needs 3 channels, and this layer has {len(descriptors)}. Choose another.")
    if len(descriptors) < _FEWEST_FOR_NEIGHBOURS:
        embedding = "PCA"
    jobs.report(f"Placing the channels with {embedding}", 0, 1)
    rng = np.random.default_rng(seed)
    # Dead channels coincide, and points that coincide would never part.
    start = _unit_square(_embed(descriptors, embedding, seed)) + rng.normal(0, 1e-3, (len(descriptors), 2))
    return Layout(embedding, _unit_square(spread(start)))


def _embed(descriptors: np.ndarray, embedding: str, seed: int) -> np.ndarray:
    centred = descriptors - descriptors.mean(axis=0)
    if not centred.any():
        return np.zeros((len(centred), 2))
    left, sizes, _ = randomized_svd(centred, min(_DESCRIPTOR_SIZE, *centred.shape), random_state=seed)
    reduced = left * sizes / sizes[0]
    if embedding == "UMAP":
        from umap import UMAP

        with jobs.holding(_umap_lock):
            return UMAP(random_state=seed, n_jobs=1).fit_transform(reduced)
    if embedding == "t-SNE":
        # Spreading evens out the fine structure that further iterations would add.
        perplexity = min(30, (len(reduced) - 1) / 3)
        return TSNE(perplexity=perplexity, max_iter=300, angle=0.8, random_state=seed).fit_transform(reduced)
    return reduced[:, :2]


def spread(points: np.ndarray, steps: int = _SPREAD_STEPS) -> np.ndarray:
    """Even the points out: all attract each other weakly, and near ones repel strongly."""
    points = points.astype(np.float32)
    for step, phase in enumerate(np.linspace(-3, 6, steps)):
        jobs.report("Spreading the channels over a disc", step, steps)
        x, y = points.T.copy()
        weighted = np.column_stack([points, np.ones_like(x)])
        sums = np.zeros_like(weighted)
        # Small blocks stay in the processor's cache, and each pair is visited once.
        for first in range(0, len(points), _BLOCK):
            last = first + _BLOCK
            force = _force(x[first:last, None] - x[first:], y[first:last, None] - y[first:])
            sums[first:last] += force @ weighted[first:]
            sums[last:] += force[:, _BLOCK:].T @ weighted[first:last]
        points += float(1 + np.tanh(phase)) / 4 / len(points) * (sums[:, :2] - sums[:, 2:] * points)
    return points.astype(np.float64)


def _force(across: np.ndarray, down: np.ndarray) -> np.ndarray:
    distance = np.maximum(np.sqrt(across * across + down * down), 0.01)
    shifted = 1 + distance
    return 1.5 / (shifted * shifted * shifted) - 15 * np.exp(-0.5 * distance)


def _unit_square(points: np.ndarray) -> np.ndarray:
    return (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-12)
