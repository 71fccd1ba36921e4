"""Training a tail against a second network: Savani's critic, or Zhang's adversary.

This module loads torch, so methods import it inside their `fit`.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from detox_core.base import jobs
from detox_core.base.device import using
from detox_core.correction import Correction
from detox_core.errors import DetoxError
from detox_core.methods.operating_points import TOLERATED_GAP, BestSoFar
from detox_core.methods.problem import FEWEST_ROWS, Problem
from detox_core.methods.training import Tail, floats
from detox_core.metrics.counts import ODDS, classes_in, rates_of

_STEPS_PER_ROUND = 12
_OPPONENT_STEPS, _WARM_UP_STEPS = 15, 100
_CRITIC_WEIGHT = 20.0
_CRITIC_WIDTH = 32
_ADVERSARY_WEIGHT = 4.0


class Slots:
    """A batch layout in which each slot always holds a picture of the same label × group cell.

    `weights` (rates, groups, slots) average the slots into each group's rates, as they would be in the
    unbalanced data. A rate is `defined` if the group has a large enough cell for it.
    """

    def __init__(self, problem: Problem, criterion: str, batch_size: int) -> None:
        (cells, self.notes), groups, labels = problem.cells(), problem.groups, problem.labels
        self._sizes, self._order = np.bincount(cells), np.argsort(cells, kind="stable")
        self._cells = np.repeat(np.arange(len(self._sizes)), max(1, batch_size // len(self._sizes)))
        self._starts = (np.cumsum(self._sizes) - self._sizes)[self._cells]
        examples, unpooled = self._order[self._starts], problem.n_classes * groups + labels
        sizes = np.bincount(unpooled)[unpooled[examples]]
        members = (groups[examples] == np.arange(groups.max() + 1)[:, None]) * sizes * (sizes >= FEWEST_ROWS)
        rates, n_classes = rates_of(criterion), problem.n_classes
        each_class = n_classes > 2 and criterion == ODDS
        used = (
            np.eye(n_classes) if each_class else [classes_in(r, n_classes, problem.positive) for r in rates]
        )
        weights = np.stack([members * classes[labels[examples]] for classes in used])
        # The class whose probability a row's rate counts: its own for a right answer, or the positive one.
        self.about = (
            labels if each_class or rates == ("accuracy",) else np.full(len(labels), problem.positive)
        )
        comparable = weights.any(axis=2).sum(axis=1) > 1
        if not comparable.any():
            raise DetoxError(
                f"No two groups have {FEWEST_ROWS} pictures each of a class that this criterion compares. "
                "Choose fewer or broader groups, or use more pictures."
            )
        weights = weights[comparable]
        self.weights = floats(weights / weights.sum(axis=2, keepdims=True).clip(1))
        self.defined = self.weights.sum(dim=2) > 0

    def __len__(self) -> int:
        return len(self._cells)

    def draw(self, random: np.random.Generator, *batches: int) -> np.ndarray:
        """Places among the problem's rows, (*batches, slots)."""
        return self._order[
            self._starts + random.integers(self._sizes[self._cells], size=(*batches, len(self)))
        ]

    def hits(self, logits: torch.Tensor, places: np.ndarray | slice = slice(None)) -> torch.Tensor:
        """What the criterion's rates count, as a probability: a positive answer, or a right one."""
        return logits.softmax(dim=1)[torch.arange(len(logits)), torch.tensor(self.about[places])]


class Critic(nn.Module):
    """Estimates from a batch's scores how far each group's rates lie from the mean over groups."""

    def __init__(self, slots: Slots, random: np.random.Generator) -> None:
        super().__init__()
        self.slots = slots
        widths = (len(slots), _CRITIC_WIDTH, slots.defined.numel())
        self.first, self.last = (
            nn.Parameter(floats(random.normal(0, 0.1 / inputs**0.5, (inputs, outputs))))
            for inputs, outputs in pairwise(widths)
        )
        self.optimiser = torch.optim.Adam(self.parameters(), 0.01)

    def forward(self, hits: torch.Tensor) -> torch.Tensor:
        return (torch.tanh((hits - 0.5) @ self.first) @ self.last).unflatten(-1, self.slots.defined.shape)

    def loss(self, hits: torch.Tensor) -> torch.Tensor:
        rates, defined = torch.einsum("rgs,...s->...rg", self.slots.weights, hits), self.slots.defined
        offsets = rates - rates.sum(dim=-1, keepdim=True) / defined.sum(dim=-1, keepdim=True)
        return ((self(hits) - offsets) * defined).square().mean()

    def gap(self, hits: torch.Tensor) -> torch.Tensor:
        estimates = zip(self(hits), self.slots.defined, strict=True)
        return torch.stack([rate[defined].max() - rate[defined].min() for rate, defined in estimates]).max()

    def gradients(
        self, task_loss: torch.Tensor, hits: torch.Tensor, parameters: Sequence[nn.Parameter]
    ) -> Sequence[torch.Tensor]:
        factor = 1 + _CRITIC_WEIGHT * (self.gap(hits) - TOLERATED_GAP).relu()
        return torch.autograd.grad(task_loss * factor, parameters)


class Adversary(nn.Module):
    """Guesses the group from one picture's score, separately among the pictures behind each rate."""

    def __init__(self, slots: Slots, random: np.random.Generator) -> None:
        super().__init__()
        self.slots = slots
        self.slope, self.bias = (nn.Parameter(torch.zeros(*slots.defined.shape, 1)) for _ in range(2))
        self.optimiser = torch.optim.Adam(self.parameters(), 0.05)

    def loss(self, hits: torch.Tensor) -> torch.Tensor:
        """Cross-entropy in which every group counts equally."""
        weights, defined = self.slots.weights, self.slots.defined
        guesses = self.slope * (hits[..., None, None, :] - 0.5) + self.bias
        surprise = -guesses.masked_fill(~defined[..., None], -1e4).log_softmax(dim=-2)
        return (surprise * weights).sum(dim=(-3, -2, -1)).mean() / defined.sum()

    def gradients(
        self, task_loss: torch.Tensor, hits: torch.Tensor, parameters: Sequence[nn.Parameter]
    ) -> Sequence[torch.Tensor]:
        of_task = torch.autograd.grad(task_loss, parameters, retain_graph=True)
        of_adversary = torch.autograd.grad(self.loss(hits), parameters)
        return [opposed(*pair, _ADVERSARY_WEIGHT) for pair in zip(of_task, of_adversary, strict=True)]


def opposed(of_task: torch.Tensor, of_adversary: torch.Tensor, weight: float) -> torch.Tensor:
    """The task's gradient without the part that would help the adversary, plus a push against it."""
    unit = of_adversary / (of_adversary.norm() + 1e-20)
    return of_task - (of_task * unit).sum() * unit - weight * of_adversary


def train_opponent(
    opponent: Critic | Adversary, logits: np.ndarray, steps: int, random: np.random.Generator
) -> None:
    """Learn from a frozen model's logits, which costs no run of the model."""
    known = opponent.slots.hits(floats(logits)).numpy()
    for _ in range(steps):
        opponent.optimiser.zero_grad()
        opponent.loss(floats(known[opponent.slots.draw(random, 16)])).backward()
        opponent.optimiser.step()


def train_against(kind: type[Critic | Adversary], problem: Problem, layer: str, criterion: str) -> Correction:
    """Train the opponent and the tail in turn, and keep the tail's best round."""
    tail, best, random = Tail(problem, layer), BestSoFar(problem, criterion), problem.random()
    slots = Slots(problem, criterion, tail.batch_size)
    opponent, optimiser, logits = kind(slots, random), tail.optimiser(), problem.logits.copy()
    with torch.enable_grad():
        train_opponent(opponent, logits, _WARM_UP_STEPS, random)
        for done in range(tail.steps):
            jobs.report("Training the model", done, tail.steps)
            batch = tail.batch(slots.draw(random))
            with using(tail.body.device):
                outputs = tail(batch.activations)
                hits = slots.hits(outputs, batch.places)
                gradients = opponent.gradients(
                    functional.cross_entropy(outputs, batch.labels), hits, tail.trainable
                )
                for parameter, gradient in zip(tail.trainable, gradients, strict=True):
                    parameter.grad = gradient
                optimiser.step()
            if (tail.steps - done - 1) % _STEPS_PER_ROUND == 0:
                logits = tail.logits()
                best.offer(logits, lambda: tail.correction().weights)
                train_opponent(opponent, logits, _OPPONENT_STEPS, random)
    return best.correction(layer, *slots.notes)
