"""A network with a correction applied, built from modules so that gradients pass through."""

import copy
import threading
from typing import Any

import numpy as np
import torch
from torch import nn

from detox_core.correction import OVERFLOW, Correction, Edit, Thresholds, class_offsets
from detox_core.errors import DetoxError
from detox_core.models.activations.store import ActivationStore
from detox_core.models.corrected.folding import foldings
from detox_core.models.network.cuts import HEAD, twin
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


class ChannelEdit(nn.Module):
    """Applies an edit to the channels at every position of a map or sequence of tokens."""

    left: torch.Tensor
    right: torch.Tensor
    centre: torch.Tensor

    def __init__(self, edit: Edit, strength: float, channel_axis: int) -> None:
        super().__init__()
        self.channel_axis = channel_axis
        for name, values in (("left", strength * edit.left), ("right", edit.right), ("centre", edit.centre)):
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32))

    def forward(self, h: torch.Tensor) -> torch.Tensor:
        removed = (h.movedim(self.channel_axis, -1) - self.centre) @ self.right.T @ self.left.T
        return h - removed.movedim(-1, self.channel_axis)


class Shift(nn.Module):
    shift: torch.Tensor

    def __init__(self, shift: torch.Tensor) -> None:
        super().__init__()
        self.register_buffer("shift", shift)

    def forward(self, outputs: torch.Tensor) -> torch.Tensor:
        return outputs - self.shift


class Corrected:
    """Shares the network's tensors wherever the correction leaves them alone."""

    def __init__(self, network: Network, correction: Correction, strength: float) -> None:
        self.network, self.correction, self.strength = network, correction, strength
        own = network.parameters
        self.weights = {
            name: torch.lerp(own[name], torch.tensor(values, dtype=torch.float32), strength)
            for name, values in correction.weights.items()
        }

    def segment(self, start: str | None, stop: str | None) -> nn.Sequential:
        """As `Network.segment`, without thresholds. The edit belongs to the stage that follows it."""
        network, layer, edit = self.network, self.correction.layer, self.correction.edit
        parts = list(network.segment(start, stop, self.weights))
        place = network.position(layer) - network.position(start)
        if edit is not None and layer is not None and 0 <= place < len(parts):
            parts.insert(place, ChannelEdit(edit, self.strength, network.cut(layer).channel_axis))
        return nn.Sequential(*parts)

    def logits(self, store: ActivationStore, rows: np.ndarray) -> np.ndarray:
        """From the stored activations at the corrected layer, without thresholds."""
        return finite(torch.from_numpy(self.outputs(store, rows, None))).numpy()

    def outputs(self, store: ActivationStore, rows: np.ndarray, stop: str | None) -> np.ndarray:
        """As `logits`, but only as far as the layer `stop`."""
        layer = self.correction.layer or HEAD
        tail = self.network.placed(self.segment(layer, stop), store.device)
        with torch.no_grad():
            batches = store.batches(layer, rows, "Running the corrected model")
            return torch.cat([tail(batch) for batch in batches]).double().numpy()

    def classifier(self, positive: int) -> nn.Sequential:
        """Pictures to class logits, with a common threshold applied."""
        rule, n_classes = self.correction.thresholds or Thresholds(0.0), self.network.readout.matrix.shape[1]
        shift = torch.tensor(self.strength * class_offsets(rule.common, positive, n_classes)).float()
        return self.segment(None, None).append(Shift(shift)).eval()

    def _shift(self, positive: int) -> torch.Tensor:
        """What a common threshold takes off the head's outputs."""
        matrix, offsets = self.network.readout.matrix, self.classifier(positive)[-1].get_buffer("shift")
        # A single output stands against a class whose logit stays 0.
        return matrix @ (offsets - offsets[~matrix.any(dim=0)].sum())

    def grafted(self, positive: int) -> Grafted:
        *body, _ = self.segment(None, None)
        return Grafted(self.network, nn.Sequential(*body, Shift(self._shift(positive)))).eval()

    @torch.no_grad()
    def folded(self, positive: int, pictures: torch.Tensor) -> nn.Module:
        """The user's own module with other weights, checked on `pictures`. Or an error says why not."""
        network, layer, edit, step = self.network, self.correction.layer or HEAD, self.correction.edit, None
        if edit is not None:
            removal = torch.from_numpy(self.strength * edit.left @ edit.right).double()
            step = torch.eye(len(removal)) - removal, removal @ torch.tensor(edit.centre).double()
        deep, lacking = step is not None and layer != HEAD, "added_head.bias" in network.parameters
        # Where the algebra is certain, the check need only allow for round-off.
        tolerance, reference, found = 1e-4 if deep or lacking else 1e-3, self.grafted(positive), set()
        for model in map(as_given, foldings(network, self.weights, layer, step, self._shift(positive))):
            if (difference := reference.difference(model, pictures, tolerance)) is None:
                return model
            found.add(difference)
        if "others" in found:
            cause = "In the weights, it would change the model's other outputs too."
        elif lacking:
            cause = "The model does not end in a linear layer with a bias, which could hold it."
        else:
            cause = f"No linear or unpadded convolution layer next to {layer} can hold the edit exactly."
        raise DetoxError(cause + " A correction at the head would fold." * (layer != HEAD and not lacking))

    def replacement(self, positive: int) -> nn.Module:
        """An independent module that takes and returns what the original does, with other outputs kept."""
        probe = torch.randn(3, *self.network.input_shape, generator=torch.Generator().manual_seed(0))
        try:
            return copy.deepcopy(self.folded(positive, probe))
        except DetoxError:
            return copy.deepcopy(self.grafted(positive))


def finite(logits: torch.Tensor) -> torch.Tensor:
    if not logits.isfinite().all():
        raise DetoxError(*OVERFLOW)
    return logits
