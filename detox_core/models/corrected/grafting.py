"""A model's own inputs and outputs, around corrected values for the target's outputs alone."""

import threading
from typing import Any

import torch
from torch import nn

from detox_core.models.network.cuts import twin
from detox_core.models.network.heads import Pick, Undo, agree, logits_of, parts, read_from
from detox_core.models.network.stages import Network


def as_given(model: nn.Module) -> nn.Module:
    """A twin that returns all that the user's model does."""
    model = twin(model)
    read_from(model, None)
    return model


class Grafted(nn.Module):
    """`corrected` gives the head's outputs. The original runs too, only if it returns anything else."""

    used: torch.Tensor

    def __init__(self, network: Network, corrected: nn.Module) -> None:
        super().__init__()
        self.original, self.corrected, self.finish = as_given(network.model), corrected, network.finish()
        self.register_buffer("used", network.readout.matrix.any(dim=1))
        self._head, self._undo = network.head_name, Undo(network.undone or "none")
        self._pick = next(
            (hook for hook in network.model._forward_hooks.values() if type(hook) is Pick), None
        )
        with torch.no_grad():
            returned = self.original(torch.zeros(3, *network.input_shape))
        self._alone = isinstance(returned, torch.Tensor) and bool(self.used.all())

    def forward(self, *args: Any, **options: Any) -> Any:
        pictures = next(value for value in (*args, *options.values()) if isinstance(value, torch.Tensor))
        if self._alone and len(args) + len(options) == 1:
            return self.finish(self.corrected(pictures))
        outputs, thread = self.corrected(pictures.clone()), threading.get_ident()
        if self._head is None:
            returned = self.original(*args, **options)
            kept = self._outputs(returned)
            self._main(returned).copy_(self.finish(outputs.where(self.used, kept)))
            return returned

        def graft(module: nn.Module, args: Any, own: torch.Tensor) -> torch.Tensor:
            return outputs.where(self.used, own) if threading.get_ident() == thread else own

        with self.original.get_submodule(self._head).register_forward_hook(graft):
            return self.original(*args, **options)

    def _main(self, returned: Any) -> torch.Tensor:
        return logits_of(self._pick(self, (), returned) if self._pick else returned)

    def _outputs(self, returned: Any) -> torch.Tensor:
        main = self._main(returned)
        return self._undo(self, (), main.clone()).reshape(len(main), -1)

    def _watched(self, model: nn.Module, pictures: torch.Tensor) -> tuple[Any, torch.Tensor, torch.Tensor]:
        """What a model returns, and its head's input and output, which no softmax has flattened yet."""
        if self._head is None:
            returned = model(pictures.clone())
            return returned, self._outputs(returned), self._outputs(returned)
        seen: list[torch.Tensor] = []
        head = model.get_submodule(self._head)
        with head.register_forward_hook(lambda _, args, output: seen.extend([args[0], output.clone()])):
            return model(pictures.clone()), seen[-2], seen[-1]

    @torch.no_grad()
    def difference(self, model: nn.Module, pictures: torch.Tensor, tolerance: float) -> str | None:
        """Where `model` departs from this one: in the "target" or in the "others". Features may differ."""
        returned, features, found = self._watched(model, pictures)
        wanted = self.corrected(pictures.clone())
        allowed = tolerance * wanted[:, self.used].abs().max().clamp(min=1)
        if not (found - wanted)[:, self.used].abs().max() <= allowed:
            return "target"
        if not self.used.all():
            kept = self._watched(self.original, pictures)[2]
            if not agree(found[:, ~self.used], kept[:, ~self.used]):
                return "others"
        rest = {
            name: part
            for name, part in parts(returned).items()
            if isinstance(part, torch.Tensor)
            and part is not self._main(returned)
            and not agree(part, features)
        }
        own = parts(self(pictures.clone())) if rest else {}
        same = (torch.allclose(part, own[name], tolerance, float(allowed)) for name, part in rest.items())
        return None if all(same) else "others"
