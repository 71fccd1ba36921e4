"""Training a private copy of what follows a layer, on stored activations.

This module loads torch, so methods import it inside their `fit`.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import nn
from torch.nn.functional import cross_entropy

from detox_core.base import jobs
from detox_core.base.device import using
from detox_core.correction import Correction
from detox_core.data.pictures.images import Rows
from detox_core.errors import DetoxError
from detox_core.methods.problem import Problem
from detox_core.models.linear import Scaler, balancing_weights
from detox_core.models.network.cuts import HEAD
from detox_core.models.network.stages import Network
from detox_core.models.preprocessing import Inputs

# How far a parameter may travel over a whole run: in its tensor's typical size, and in logits.
_BODY_TRAVEL = 0.3
_HEAD_TRAVEL = 20.0
_FEWEST_STEPS, _MOST_STEPS = 48, 200
_WORK = 2e10  # weights × positions × steps
_HELD_BYTES = 256 << 20


@dataclass(frozen=True, eq=False)
class Batch:
    """`places` index the problem's rows."""

    places: np.ndarray
    activations: torch.Tensor
    labels: torch.Tensor


@dataclass(frozen=True)
class _Mirrored:
    """The same pictures, left for right."""

    inputs: Inputs

    @property
    def recipe(self) -> str:
        return f"{self.inputs.recipe} mirrored"

    def digest(self, row: int) -> str:
        return self.inputs.digest(row)

    def frame(self, row: int) -> Image.Image:
        return ImageOps.mirror(self.inputs.frame(row))

    def tensor(self, rows: Rows) -> torch.Tensor:
        return self.inputs.tensor(rows).flip(-1)


class Tail(nn.Module):
    """Activations at `layer` to class logits, starting out equal to the original. Stays in eval mode.

    The head learns a `change` on standardised features, and every other tensor moves in proportion to
    its own size, so that one learning rate suits any model. With `mirror`, half of each batch is mirrored.
    """

    def __init__(self, problem: Problem, layer: str, *, mirror: bool = False) -> None:
        super().__init__()
        self.problem, self.layer, network = problem, layer, problem.network
        self.cut = network.cut(layer)
        own = {name: nn.Parameter(value.clone()) for name, value in network.body_parameters(layer).items()}
        # A head alone is too small to gain from a GPU.
        self.body = network.placed(network.segment(layer, HEAD, own), problem.store.device if own else "cpu")
        self.body_weights = {name: self.body.own(value) for name, value in own.items()}
        self.scaler = Scaler(problem.features(HEAD))
        self._mean, self._deviation = floats(self.scaler.mean), floats(self.scaler.deviation)
        self._weight, self._bias = map(floats, network.class_head())
        self._unknown = torch.tensor(~problem.known_classes)
        self.change = nn.Parameter(torch.zeros_like(self._weight))
        self.shift = nn.Parameter(torch.zeros_like(self._bias))
        work = self.cut.positions * sum(value.numel() for value in self.body_weights.values())
        self.steps = int(np.clip(_WORK / max(work, 1), _FEWEST_STEPS, _MOST_STEPS))
        self.batch_size = 32 if self.body_weights else 128
        self._stores = [problem.store]
        if mirror and len(network.input_shape) == 3:
            self._stores.append(problem.store.of(_Mirrored(problem.store.inputs)))
        self._held: list[torch.Tensor] = []
        if 4 * len(self._stores) * len(problem.rows) * math.prod(self.cut.shape) <= _HELD_BYTES:
            self._held = [
                torch.cat(list(store.batches(layer, problem.rows, "Reading activations")))
                for store in self._stores
            ]
        self._turn = 0

    def forward(self, activations: torch.Tensor) -> torch.Tensor:
        features = self.body(activations)
        learnt = (features - self._mean) / self._deviation @ self.change.T + self.shift
        # A class with no rows stays out of the contest, where it could only be unlearnt.
        return (features @ self._weight.T + self._bias + learnt).masked_fill(self._unknown, -1e4)

    @property
    def trainable(self) -> list[nn.Parameter]:
        return [*self.body_weights.values(), self.change, self.shift]

    def optimiser(self) -> torch.optim.Adam:
        original, logits = self.problem.network.parameters, self.problem.logits
        # An overconfident model has further to go.
        scale = max(1.0, float((logits - logits.mean(axis=1, keepdims=True)).std()))
        travels = [
            *(_BODY_TRAVEL * float(original[name].square().mean().sqrt()) for name in self.body_weights),
            _HEAD_TRAVEL / self.change.shape[1] * scale,
            _HEAD_TRAVEL / 4 * scale,
        ]
        rates = zip(self.trainable, travels, strict=True)
        return torch.optim.Adam([{"params": [own], "lr": far / self.steps} for own, far in rates], eps=1e-12)

    def batch(self, places: np.ndarray) -> Batch:
        problem = self.problem
        self._turn += 1
        sides = (np.arange(len(places)) + self._turn) % len(self._stores)
        places = places[np.argsort(sides, kind="stable")]
        parts = [
            self._held[side][torch.tensor(own)]
            if self._held
            else self._stores[side].whole(self.layer, problem.rows[own])
            for side, own in enumerate(np.split(places, np.cumsum(np.bincount(sides))[:-1]))
        ]
        activations = problem.network.prepare(torch.cat(parts))
        return Batch(places, activations, torch.tensor(problem.labels[places]).long())

    def batches(self, *, balanced: bool = False) -> Iterator[Batch]:
        """A run's batches. They balance the classes, and within each class the groups if `balanced`."""
        problem, labels, random = self.problem, self.problem.labels, self.problem.random()
        weights = problem.weights() if balanced else balancing_weights(labels)
        order = np.lexsort((random.random(len(labels)), problem.groups * balanced, labels))
        ends = np.cumsum(weights[order]) / weights.sum()
        for done in range(self.steps):
            jobs.report("Training the model", done, self.steps)
            # One draw from each equal slice of the weight keeps every batch balanced, not only the average.
            points = (np.arange(self.batch_size) + random.random(self.batch_size)) / self.batch_size
            yield self.batch(order[np.searchsorted(ends[:-1], points)])

    def logits(self) -> np.ndarray:
        """Class logits of all the problem's rows, as the weights stand."""
        with torch.no_grad():
            batches = self.problem.store.batches(self.layer, self.problem.rows, "Checking the trained model")
            return torch.cat([self(batch) for batch in batches]).double().numpy()

    def correction(self, notes: tuple[str, ...] = ()) -> Correction:
        """A snapshot of the weights as they stand."""
        network = self.problem.network
        learnt = self.scaler.fold(self.change.detach().numpy(), self.shift.detach().numpy())
        weight, bias = (own + part for own, part in zip(network.class_head(), learnt, strict=True))
        with using(self.body.device):
            weights = {name: value.detach().cpu().numpy().copy() for name, value in self.body_weights.items()}
        weights |= network.head_weights(weight, bias)
        if not all(np.isfinite(values).all() for values in weights.values()):
            raise DetoxError("Training overflowed. Choose a later layer, or another method.")
        return Correction(layer=self.layer, weights=weights, notes=notes)


def bypassed(network: Network, layer: str) -> dict[str, np.ndarray]:
    """Weights with which each layer between `layer` and the head hands on its input, as far as it can.

    A convolution adds up its window, so that the padded edges count for less than the picture's centre.
    """
    weights = {}
    for name, value in network.body_parameters(layer).items():
        path, _, role = name.rpartition(".")
        module: Any = network.model.get_submodule(path)
        if getattr(module, "running_var", None) is not None:  # Batch norm undoes its own statistics.
            new = (module.running_var + module.eps).sqrt() if role == "weight" else module.running_mean
        elif role == "weight" and value.ndim > 1:
            groups, window = getattr(module, "groups", 1), value.shape[2:]
            same = torch.eye(len(value) // groups, value.shape[1]).repeat(groups, 1)
            new = same.reshape(same.shape + (1,) * len(window)).expand_as(value) / window.numel() ** 0.5
        else:
            new = {"weight": torch.ones_like(value), "bias": torch.zeros_like(value)}.get(role, value)
        weights[name] = new.numpy().copy()
    return weights


def floats(values: np.ndarray) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.float32)


def train(tail: Tail, loss: Callable[[Batch], torch.Tensor], *, balanced: bool = False) -> None:
    """Minimise `loss` for `tail.steps` steps, with a learning rate that rises briefly and falls to 0."""
    steps, optimiser = tail.steps, tail.optimiser()
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda done: 2 * min((done + 1) / (0.1 * steps), (1 - done / steps) / 0.9)
    )
    with torch.enable_grad():
        for batch in tail.batches(balanced=balanced):
            with using(tail.body.device):
                optimiser.zero_grad()
                loss(batch).backward()
                optimiser.step()
            schedule.step()


def finetuned(problem: Problem, layer: str, *, mirror: bool = False) -> Tail:
    """Trained with the plain loss, on batches that balance the cells."""
    tail = Tail(problem, layer, mirror=mirror)
    train(tail, lambda batch: cross_entropy(tail(batch.activations), batch.labels), balanced=True)
    return tail
