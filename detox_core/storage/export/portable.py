"""A corrected model that rests on its own module names alone, not on how Detox cuts it into layers."""

import contextlib
import math
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from detox_core.models.network.heads import logits_of


@dataclass(frozen=True)
class Site:
    """A tensor in a forward pass: a module's "input" or "output", or the result of a torch "function".

    `call` counts the earlier calls of that module or function. The module named "" is the model.
    """

    kind: str
    name: str
    call: int = 0


Visitor = Callable[[Site, torch.Tensor], torch.Tensor]
Passing = Callable[[str, str, Any], Any]


class _Functions(TorchFunctionMode):
    def __init__(self, passing: Passing) -> None:
        super().__init__()
        self._passing = passing

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._passing("function", getattr(func, "__name__", ""), func(*args, **(kwargs or {})))


@contextlib.contextmanager
def visiting(model: nn.Module, visit: Visitor, modules: Collection[str], functions: bool) -> Iterator[None]:
    """During one forward pass on this thread, the tensor at each site is replaced by what `visit` returns."""
    thread, busy = threading.get_ident(), False
    calls: Counter[tuple[str, str]] = Counter()

    def passing(kind: str, name: str, value: Any) -> Any:
        nonlocal busy
        if threading.get_ident() != thread or busy or not isinstance(value, torch.Tensor):
            return value
        calls[kind, name] += 1
        busy = True  # The visitor's own torch calls are not the model's.
        value = visit(Site(kind, name, calls[kind, name] - 1), value)
        busy = False
        return value

    def before(name: str, module: nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...]:
        return (passing("input", name, args[0]), *args[1:]) if args else args

    def after(name: str, module: nn.Module, args: Any, output: Any) -> Any:
        return passing("output", name, output if name else logits_of(output))

    with contextlib.ExitStack() as hooks:
        for name in modules:
            module = model.get_submodule(name)
            hooks.enter_context(module.register_forward_pre_hook(partial(before, name)))
            hooks.enter_context(module.register_forward_hook(partial(after, name)))
        if functions:
            hooks.enter_context(_Functions(passing))
        yield


class Portable(nn.Module):
    """Pictures (n, channels, height, width) to class logits (n, classes), before any threshold.

    The outputs of the module `head` go through `class_weight` and `class_bias`. An edit at `site` is
    h − left·right·(h − centre) along `channel_axis`, with its strength already in `left`.
    """

    def __init__(
        self,
        model: nn.Module,
        additions: Mapping[str, torch.Tensor],
        head: str,
        site: Site | None = None,
        channel_axis: int = 1,
    ) -> None:
        super().__init__()
        self.model, self.head, self.site, self.channel_axis = model, head, site, channel_axis
        for name, values in additions.items():
            self.register_buffer(name, values)

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        outputs = []

        def visit(site: Site, h: torch.Tensor) -> torch.Tensor:
            if site == self.site:
                h = self._edited(h)
            if (site.kind, site.name) == ("output", self.head):
                outputs.append(h.clone())
            return h

        in_function = self.site is not None and self.site.kind == "function"
        modules = {self.head} | ({self.site.name} if self.site and not in_function else set())
        with visiting(self.model, visit, modules, in_function):
            self.model(pictures.clone())
        return _rows(outputs[-1]) @ self.get_buffer("class_weight").T + self.get_buffer("class_bias")

    def _edited(self, h: torch.Tensor) -> torch.Tensor:
        left, right, centre = map(self.get_buffer, ("left", "right", "centre"))
        removed = (_rows(h).movedim(self.channel_axis, -1) - centre) @ right.T @ left.T
        return h - removed.movedim(-1, self.channel_axis).reshape(h.shape)


def _rows(h: torch.Tensor) -> torch.Tensor:
    return h.unsqueeze(1) if h.ndim == 1 else h


def probe(shape: Collection[int]) -> torch.Tensor:
    """Three inputs whose logits are saved as a check. Part of the format, so made by formula, not by seed."""
    steps = torch.arange(3 * math.prod(shape), dtype=torch.float64)
    return (torch.sin(0.37 * steps) + torch.sin(steps.sqrt())).float().reshape(3, *shape)


def reproduces(
    model: Callable[[torch.Tensor], torch.Tensor],
    shape: Collection[int],
    logits: torch.Tensor,
    tolerance: float,
) -> bool:
    """Whether the model gives these logits on the probe, to a share of their size."""
    try:
        with torch.no_grad():
            found = model(probe(shape))
    except (RuntimeError, AttributeError, IndexError):
        return False
    allowed = tolerance * logits.abs().max().clamp(min=1)
    return found.shape == logits.shape and bool((found - logits).abs().max() <= allowed)
