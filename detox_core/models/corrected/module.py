"""A network with a correction applied, built from modules so that gradients pass through."""

import copy

import numpy as np
import torch
from torch import nn

from detox_core.correction import OVERFLOW, Correction, Edit, Thresholds, class_offsets
from detox_core.errors import DetoxError
from detox_core.models.activations.store import ActivationStore
from detox_core.models.corrected.folding import foldings
from detox_core.models.corrected.grafting import Grafted, as_given
from detox_core.models.network.cuts import HEAD
from detox_core.models.network.stages import Network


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
