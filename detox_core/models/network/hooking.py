"""Cut a model that cannot be traced.

A stage runs the model on a blank picture, skips the modules before its start, swaps in its own input there,
and breaks off where it ends. A module's output counts as a cut only if that reproduces what follows.
"""

import threading
from collections import Counter
from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import nn

from detox_core.models.network.cuts import Candidate, Cut, choose, has_matrix, twin
from detox_core.models.network.heads import agree, logits_of

_MOST_CANDIDATES = 60
_passing = threading.local()


class _Reached(BaseException):
    """Carries a stage's result out of the model's own forward code."""


def _swap_in(module: nn.Module, args: Any, output: Any) -> torch.Tensor:
    return _passing.value.clone()


def _skipped(shape: torch.Size, *args: Any, **options: Any) -> torch.Tensor:
    # Whole, as the model's own code may change it in place.
    return _passing.value.new_zeros(_passing.value.shape[0], *shape)


def _leave_after(module: nn.Module, args: Any, output: torch.Tensor) -> None:
    raise _Reached(output)


def _leave_before(module: nn.Module, args: Any) -> None:
    raise _Reached(args[0])


class _Stage(nn.Module):
    """From the output of `start` to that of `stop`; with no `stop`, to the input of `head`."""

    def __init__(
        self,
        model: nn.Module,
        start: str | None,
        stop: str | None,
        head: str | None,
        blank: torch.Tensor,
        skip: Mapping[str, torch.Size] | None = None,
    ) -> None:
        super().__init__()
        self.model = twin(model)
        self.blank = None if start is None else blank
        for name, shape in (skip or {}).items():
            self.model.get_submodule(name).forward = partial(_skipped, shape)
        if start is not None:
            self.model.get_submodule(start).register_forward_hook(_swap_in)
        if stop is not None:
            self.model.get_submodule(stop).register_forward_hook(_leave_after)
        elif head is not None:
            self.model.get_submodule(head).register_forward_pre_hook(_leave_before)

    def forward(self, h: torch.Tensor) -> torch.Tensor:
        _passing.value = h
        try:
            # The model may read the batch size off its input, so the blank batch is as large.
            pictures = h if self.blank is None else self.blank.to(h.device).repeat(len(h), 1, 1, 1)
            return logits_of(self.model(pictures))
        except _Reached as reached:
            return reached.args[0]
        finally:
            _passing.value = None


def split(model: nn.Module, head: str | None, probe: torch.Tensor) -> tuple[list[Cut], list[nn.Module]]:
    """Cuts, and the stage that ends at each. The last ends at `head`'s input, or at the model's output."""
    stage = partial(_Stage, model, head=head, blank=torch.zeros_like(probe[:1]))
    expected = stage(None, None)(probe.clone())
    outputs, depth = _module_outputs(model, head, probe)
    shallowest = sorted(outputs, key=lambda name: name.count("."))[:_MOST_CANDIDATES]
    # What does not depend on the picture, such as a position embedding, may be needed again later.
    shapes = {name: value.shape[1:] for name, (value, _) in outputs.items() if (value != value[:1]).any()}
    skips: dict[str | None, dict[str, torch.Size]] = {None: {}}
    candidates: list[Candidate] = []
    # From the last module back, so that each need only be run as far as the next cut.
    following, wanted = None, expected
    for name, (value, before) in reversed(outputs.items()):
        earlier = dict(shapes)
        shapes.pop(name, None)
        if name not in shallowest:
            continue
        try:
            found = stage(name, following, skip=earlier)(value)
        except Exception:  # The model's own code may need more of a skipped module than its shape.
            found, earlier = stage(name, following)(value), {}
        if agree(found, wanted):
            skips[name], following, wanted = earlier, name, value
            candidates.insert(0, Candidate((name,), tuple(value.shape[1:]), before))
    cuts = choose([*candidates, Candidate((), tuple(expected.shape[1:]), depth)])
    ends = [None, *(candidates[index].names[0] for index in list(cuts)[:-1]), None]
    return list(cuts.values()), [stage(start, stop, skip=skips.get(start)) for start, stop in pairwise(ends)]


def _module_outputs(
    model: nn.Module, head: str | None, probe: torch.Tensor
) -> tuple[dict[str, tuple[torch.Tensor, int]], int]:
    """Each once-called module's output and the weight matrices up to it, and the count before the head."""
    watched = _Stage(model, None, None, head, probe)
    outputs: dict[str, tuple[torch.Tensor, int]] = {}
    calls: Counter[str] = Counter()
    depth = 0

    def record(name: str, module: nn.Module, args: Any, output: Any) -> None:
        nonlocal depth
        depth += has_matrix(module)
        calls[name] += 1
        if isinstance(output, torch.Tensor) and 2 <= output.ndim <= 4 and len(output) == len(probe):
            if output.ndim == 3 and output.shape[2] == 1:  # Pooled channels, which would pass for tokens.
                return
            outputs[name] = (output.clone(), depth)

    for name, module in watched.model.named_modules():
        if name:
            module.register_forward_hook(partial(record, name))
    watched(probe.clone())
    return {name: output for name, output in outputs.items() if calls[name] == 1}, depth
