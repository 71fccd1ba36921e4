"""A model's last linear layer: finding it, and reading classes off its outputs."""

import dataclasses
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from detox_core.base.failures import blaming
from detox_core.base.questions import ask
from detox_core.errors import Choice, DetoxError
from detox_core.models.choice import regression
from detox_core.models.network.cuts import twin
from detox_core.spec import Spec

# What may stand between the last linear layer and a model's output.
FINISHES: dict[str, Callable[[], nn.Module]] = {
    "none": nn.Identity,
    "softmax": partial(nn.Softmax, dim=1),
    "log_softmax": partial(nn.LogSoftmax, dim=1),
    "sigmoid": nn.Sigmoid,
}


def logits_of(output: Any) -> torch.Tensor:
    """The main output, where a model also returns auxiliary ones."""
    if isinstance(output, Mapping):
        return output["logits"] if "logits" in output else next(iter(output.values()))
    if isinstance(output, tuple | list):
        return output.logits if hasattr(output, "logits") else output[0]
    named: Any = getattr(output, "logits", output) if dataclasses.is_dataclass(output) else output
    return named


def parts(output: Any, path: str = "") -> dict[str, Any]:
    """What a model returns, by key or position; nested parts are joined by dots. A lone value is ""."""
    if isinstance(output, tuple) and hasattr(output, "_asdict"):
        output = output._asdict()
    elif dataclasses.is_dataclass(output) and not isinstance(output, Mapping):
        output = vars(output)
    if not isinstance(output, Mapping | tuple | list):
        return {} if output is None else {path: output}
    items = output.items() if isinstance(output, Mapping) else enumerate(output)
    found = (parts(value, f"{path}.{key}" if path else str(key)) for key, value in items)
    return {name: value for part in found for name, value in part.items()}


def chosen_part(widths: Mapping[str, int], spec: Spec, n_classes: int) -> str:
    """Which of the rows that a model returns holds its class scores."""
    if spec.output is not None or "logits" in widths:
        return spec.output or "logits"
    if spec.outputs:
        fitting = [name for name, width in widths.items() if width > max(spec.outputs)]
    else:
        fitting = [name for name, width in widths.items() if width in (1, n_classes)]
    if len(fitting) > 1:
        choices = (Choice(f"Its part '{name}'", {"output": name}) for name in fitting)
        ask("output", "The model returns several things: which holds its class scores?", *choices)
    if not fitting and len(widths) > 1:
        keys = ", ".join(f"{name} (of width {width})" for name, width in widths.items())
        raise DetoxError("The model returns several things.", "Set {output} to one of: {keys}.", keys=keys)
    return next(iter(fitting or widths))


@dataclasses.dataclass(frozen=True)
class Pick:
    """A forward hook that keeps one part of a model's output. Unlike a wrapper, it renames no layer."""

    key: str

    def __call__(self, module: nn.Module, args: Any, output: Any) -> Any:
        found = parts(output)
        if self.key in found:
            return found[self.key]
        if self.key.isdecimal() and int(self.key) < len(found):
            return list(found.values())[int(self.key)]
        if "" in found:
            raise DetoxError(
                "The model returns a single tensor.", "Leave {output} out. {outputs} picks among its columns."
            )
        raise DetoxError(
            f"The model returns nothing called “{self.key}”.",
            "Set {output} to one of: {keys}.",
            keys=", ".join(found),
        )


@dataclasses.dataclass(frozen=True)
class Undo:
    """From what a finish gave back to logits. Also a forward hook."""

    finish: str

    def __call__(self, module: nn.Module, args: Any, output: Any) -> torch.Tensor:
        values = logits_of(output)
        if self.finish == "softmax":
            return values.clamp(min=1e-37).log()
        return values.logit(eps=1e-7) if self.finish == "sigmoid" else values


def read_from(model: nn.Module, output: str | None, undone: str | None = None) -> None:
    """Make the model return one part of its output, or logits in place of probabilities, and only that."""
    for number, hook in list(model._forward_hooks.items()):
        if isinstance(hook, Pick | Undo):
            del model._forward_hooks[number]
    if output is not None:
        model.register_forward_hook(Pick(output))
    if undone:
        model.register_forward_hook(Undo(undone))


class Watching(TorchFunctionMode):
    """On this thread, a torch function's result is replaced by what `watch` gives for its name and result."""

    def __init__(self, watch: Callable[[str, Any], Any]) -> None:
        super().__init__()
        self._watch = watch

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._watch(getattr(func, "__name__", ""), func(*args, **(kwargs or {})))


def final_squashing(model: nn.Module, probe: torch.Tensor) -> str | None:
    """The softmax or sigmoid that ends a model with no linear head, such as one with a cosine head."""
    seen = []

    def watch(name: str, result: Any) -> Any:
        if name.strip("_") in ("softmax", "sigmoid"):
            seen.append((name.strip("_"), result.flatten()))
        return result

    with Watching(watch):
        output = logits_of(model(probe.clone()))
    return seen[-1][0] if seen and agree(seen[-1][1], output.flatten()) else None


def agree(first: torch.Tensor, second: torch.Tensor) -> bool:
    """Equal up to round-off, however large or small the values are."""
    if first.shape != second.shape:
        return False
    return bool((first - second).abs().max() <= 1e-4 * second.abs().max())


def find_head(model: nn.Module, probe: torch.Tensor) -> tuple[str | None, str, torch.Tensor]:
    """The name of the linear layer that gives the output (if any), its finish, and that output."""
    watched = twin(model)
    seen: list[tuple[str, torch.Tensor]] = []
    for name, module in watched.named_modules():
        if isinstance(module, nn.Linear):
            module.register_forward_hook(lambda _, __, out, name=name: seen.append((name, out.clone())))
    cause = f"The model does not run on inputs of {' × '.join(map(str, probe.shape[1:]))}"
    with blaming(cause, "Set {image_size} to the size that it was trained on."):
        output = logits_of(watched(probe.clone()))
    if not isinstance(output, torch.Tensor) or output.ndim not in (1, 2) or len(output) != len(probe):
        raise DetoxError("The model must return one row of class scores per picture. Use a classifier.")
    if not output.isfinite().all():
        raise DetoxError("The model's output is not a number. Its weights are damaged; use an earlier copy.")
    for name, logits in reversed(seen):
        for finish, build in FINISHES.items():
            if logits.ndim == 2 and agree(build()(logits), output.reshape(len(probe), -1)):
                return name, finish, output
    return None, "none", output


def readout(width: int, outputs: tuple[int, ...] | None, n_classes: int, positive: int) -> torch.Tensor:
    """The (width, classes) matrix that picks class logits from a head's outputs.

    A single output is the logit of the positive class, against 0 for the other.
    """
    chosen = tuple(range(width)) if outputs is None else outputs
    if any(not 0 <= output < width for output in chosen) or len(set(chosen)) < len(chosen):
        raise DetoxError(
            f"The model has {width} outputs, from 0 to {width - 1}.", "Choose different ones in {outputs}."
        )
    single = len(chosen) == 1 and n_classes == 2
    if width == 1 and not single:
        raise regression(f"The model has one output for {n_classes} classes, so it gives an amount")
    if len(chosen) != n_classes and not single:
        subject = "The model has" if outputs is None else "You chose"
        raise DetoxError(
            f"{subject} {len(chosen)} outputs, but the target has {n_classes} classes.",
            "If the other outputs serve other tasks, choose one output per class, in the classes' order "
            "({outputs}). If they are classes that were merged or filtered out, that would hide the model's "
            "errors: keep every class, and name the positive one to set it against the rest.",
        )
    matrix = torch.zeros(width, n_classes)
    matrix[list(chosen), [positive] if single else list(range(n_classes))] = 1
    return matrix


class Readout(nn.Module):
    """A head's outputs as class logits."""

    matrix: torch.Tensor

    def __init__(self, matrix: torch.Tensor) -> None:
        super().__init__()
        self.register_buffer("matrix", matrix)

    def forward(self, outputs: torch.Tensor) -> torch.Tensor:
        return outputs @ self.matrix
