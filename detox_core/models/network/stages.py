"""A model as a chain of stages that ends in a linear head."""

import hashlib
import logging
from collections.abc import Mapping
from functools import cached_property

import numpy as np
import torch
from torch import nn

from detox_core.base.device import laid_out
from detox_core.errors import DetoxError
from detox_core.models.network import hooking, tracing
from detox_core.models.network.cuts import HEAD, Cut, HeadValues, Outline, measured, twin
from detox_core.models.network.extraction import Body, Placed
from detox_core.models.network.heads import (
    FINISHES,
    Readout,
    Undo,
    agree,
    final_squashing,
    find_head,
    logits_of,
    readout,
)

Weights = Mapping[str, torch.Tensor]


class _Copy(nn.Module):
    """Shields a stored activation from a stage that starts with an in-place operation."""

    def forward(self, h: torch.Tensor) -> torch.Tensor:
        return h.clone()


class _Rows(nn.Module):
    """A model whose output is always (n, width)."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        return logits_of(self.model(pictures)).unsqueeze(1)


class Network(Outline):
    """Takes over `model`, which must be a private copy, and never changes its values.

    With `n_classes` None, every output of the head is a class. `key` joins the weights in its digest.
    """

    def __init__(
        self,
        model: nn.Module,
        input_shape: tuple[int, ...],
        *,
        n_classes: int | None = 2,
        positive: int = 1,
        outputs: tuple[int, ...] | None = None,
        key: str = "",
    ) -> None:
        self.model = model.float().cpu().eval().requires_grad_(False)
        self.input_shape, self._key = input_shape, key
        # Three pictures, so that the batch axis cannot be mistaken for one of two classes.
        self._probe = torch.randn(3, *input_shape, generator=torch.Generator().manual_seed(0))
        with torch.no_grad():
            head_name, self._finish, output = find_head(self.model, self._probe)
            # With no linear head to read logits from, probabilities are turned back into them.
            self.undone = None if head_name else final_squashing(self.model, self._probe)
            if self.undone:
                self.model.register_forward_hook(Undo(self.undone))
                output = self.model(self._probe.clone())
            self._flat_output = output.ndim == 1
            self._layout, output = self._fastest_layout(output)
            self.head, added = _own_head(self.model, head_name, output.numel() // len(output))
            self.cuts, self._stages = self._split(head_name, output.reshape(len(output), -1))
        self.head_name, self.has_linear_head = head_name, head_name is not None
        self.parameters = dict(self.model.named_parameters()) | added
        n_classes = n_classes or max(self.head.out_features, 2)
        self.readout = Readout(readout(self.head.out_features, outputs, n_classes, positive))
        self._tail_names: dict[str, list[str]] = {}

    def _fastest_layout(self, output: torch.Tensor) -> tuple[torch.memory_format, torch.Tensor]:
        """Channels-last is much faster on a CPU, but breaks models that `view` a map.

        Each layout rounds differently, so the cuts are checked against the output in the chosen one.
        """
        try:
            _set_layout(self.model, torch.channels_last)
            fast = self.model(self._probe.contiguous(memory_format=torch.channels_last).clone())
        except RuntimeError:
            _set_layout(self.model, torch.contiguous_format)
            return torch.contiguous_format, output
        return torch.channels_last, logits_of(fast)

    def _split(self, head_name: str | None, expected: torch.Tensor) -> tuple[list[Cut], list[nn.Module]]:
        model = _Rows(self.model) if head_name is None and self._flat_output else self.model
        failure = None
        for split in (tracing.split, hooking.split):
            try:
                cuts, stages = split(model, head_name, self._probe)
                h = self.prepare(self._probe.clone())
                for index, stage in enumerate(stages):
                    version, entering = h._version, h
                    h = stage(entering)
                    if entering._version != version:
                        stages[index] = nn.Sequential(_Copy(), stage)
                if agree(FINISHES[self._finish]()(self.head(h)), expected):
                    return self._measured(cuts, stages), stages
                failure = None
            except Exception as error:  # A user's forward code can fail on a proxy in any way.
                logging.getLogger("detox").debug("%s could not cut the model", split, exc_info=error)
                failure = error
        if failure is not None:
            raise DetoxError(
                f"The model cannot be cut into layers ({failure}).", "Audit a column of its {scores} instead."
            )
        raise DetoxError(
            "The model gives different results each time it sees a picture, so it cannot be audited. "
            "Turn off randomness in its forward code (dropout needs training=self.training)."
        )

    def _measured(self, cuts: list[Cut], stages: list[nn.Module]) -> list[Cut]:
        if len(self.input_shape) != 3:
            return cuts
        h, found = self.prepare((1 + self._probe[:1, :, :1, :1]).repeat(1, 1, *self.input_shape[1:])), []
        for cut, stage in zip(cuts, stages, strict=True):
            h = stage(h)
            found.append(measured(cut, h, self.input_shape))
        return found

    def whole_logits(self, model: nn.Module, pictures: torch.Tensor) -> torch.Tensor:
        """Class logits from `self.model`, or a copy on another device, on pictures of any size."""
        outputs = Undo(self._finish)(model, (), model(self.prepare(pictures)))
        return self.readout(outputs.reshape(len(pictures), -1).cpu())

    @cached_property
    def fingerprint(self) -> str:
        """Its behaviour on the probe, to three digits. It differs between machines only at times."""
        with torch.no_grad():
            return self.whole_logits(self.model, self._probe.clone()).half().numpy().tobytes().hex()

    def prepare(self, h: torch.Tensor) -> torch.Tensor:
        return laid_out(h, self._layout)

    def segment(self, start: str | None, stop: str | None, weights: Weights | None = None) -> nn.Sequential:
        """From the output of `start` (None: the picture) to that of `stop` (None: class logits)."""
        parts = [*self._stages, self.head, self.readout]
        parts = parts[self.position(start) : None if stop is None else self.position(stop)]
        replaced = {id(self.parameters[name]): _parameter(value) for name, value in (weights or {}).items()}
        for place, part in enumerate(parts):
            if any(id(own) in replaced for own in part.parameters()):
                parts[place] = twin(part, replaced)
        return nn.Sequential(*parts)

    def placed(self, segment: nn.Module, device: str | None) -> Placed:
        return Placed(segment, self._layout, device)

    def finish(self) -> nn.Module:
        """From the head's output to what the original model returns."""
        return nn.Sequential(
            FINISHES[self.undone or self._finish](), *([nn.Flatten(0)] if self._flat_output else [])
        )

    @property
    def body(self) -> Body:
        return Body(tuple(self.cuts), nn.ModuleList(self._stages), self._layout)

    def tail_parameters(self, layer: str) -> dict[str, nn.Parameter]:
        """The parameters that act after a layer, by name, in the model's order."""
        if layer not in self._tail_names:
            trial = {name: nn.Parameter(value.data) for name, value in self.parameters.items()}
            with torch.enable_grad():
                h = self.segment(None, layer)(self.prepare(self._probe))
                self.segment(layer, None, trial)(h).sum().backward()
            self._tail_names[layer] = [name for name, value in trial.items() if value.grad is not None]
        return {name: self.parameters[name] for name in self._tail_names[layer]}

    def body_parameters(self, layer: str) -> dict[str, nn.Parameter]:
        """The parameters between a layer and the head."""
        of_head = {id(self.head.weight), id(self.head.bias)}
        tail = {} if layer == HEAD else self.tail_parameters(layer)
        return {name: value for name, value in tail.items() if id(value) not in of_head}

    def head_values(self) -> HeadValues:
        names = {id(value): name for name, value in self.parameters.items()}
        own = {names[id(value)]: value.numpy() for value in (self.head.weight, self.head.bias)}
        return HeadValues(own, self.readout.matrix.numpy())

    def class_head(self) -> tuple[np.ndarray, np.ndarray]:
        pick = self.readout.matrix.T
        return (pick @ self.head.weight).double().numpy(), (pick @ self.head.bias).double().numpy()

    @cached_property
    def body_digest(self) -> str:
        digest = hashlib.sha256(f"{self.cuts}{[str(stage) for stage in self._stages]}{self._key}".encode())
        digest.update("".join(f"{cut.name} {cut.axis}" for cut in self.cuts if cut.axis).encode())
        for stage in self._stages:
            digest.update(getattr(stage, "code", "").encode())
        of_head = {id(self.head.weight), id(self.head.bias)}
        for tensor in self.model.state_dict(keep_vars=True).values():
            if isinstance(tensor, torch.Tensor) and id(tensor) not in of_head:
                digest.update(tensor.contiguous().numpy().data)
        return digest.hexdigest()


def _set_layout(model: nn.Module, layout: torch.memory_format) -> None:
    for module in model.modules():
        if isinstance(module, nn.Conv2d):
            module.weight.data = module.weight.data.contiguous(memory_format=layout)


def _own_head(model: nn.Module, name: str | None, width: int) -> tuple[nn.Linear, dict[str, nn.Parameter]]:
    """A linear layer with a bias that shares the model's head, and the parameters that had to be added."""
    found = model.get_submodule(name) if name is not None else nn.Identity()
    own = {part: getattr(found, part, None) for part in ("weight", "bias")}
    neutral = {"weight": torch.eye(width if name is None else 0), "bias": torch.zeros(width)}
    added = {part: _parameter(neutral[part]) for part, value in own.items() if value is None}
    parameters = own | added
    head = nn.Linear(found.in_features if isinstance(found, nn.Linear) else width, width, device="meta")
    for part, value in parameters.items():
        setattr(head, part, value)
    return head, {f"added_head.{part}": value for part, value in added.items()}


def _parameter(value: torch.Tensor) -> nn.Parameter:
    return value if isinstance(value, nn.Parameter) else nn.Parameter(value, requires_grad=False)
