"""A network with a correction applied: as modules, so that gradients pass through, or in its own weights."""

import copy
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from detox_core.correction import Correction, Edit, Thresholds, class_offsets
from detox_core.errors import DetoxError
from detox_core.models.activations.store import ActivationStore
from detox_core.models.network.cuts import HEAD, twin
from detox_core.models.network.heads import Pick, Undo, agree, logits_of, parts, read_from
from detox_core.models.network.stages import Network

Changes = dict[int, torch.Tensor]  # New values, by the `id` of the tensor that they replace.
Affine = tuple[torch.Tensor, torch.Tensor]  # h ↦ matrix·h + constant, on the channels


@dataclass
class _Call:
    """A linear or convolution layer in a forward pass, with the batch norm that takes its output."""

    layer: nn.Linear | nn.Conv2d
    entering: torch.Tensor
    leaving: torch.Tensor
    norm: nn.BatchNorm1d | nn.BatchNorm2d | None = None


def _calls(network: Network) -> list[_Call]:
    watched, calls = twin(network.model), list[_Call]()

    def record(part: nn.Module, args: tuple[torch.Tensor, ...], output: torch.Tensor) -> None:
        if args and isinstance(part, nn.Linear | nn.Conv2d):
            calls.append(_Call(part, args[0], output))
        elif args and isinstance(part, nn.BatchNorm1d | nn.BatchNorm2d) and part.track_running_stats:
            for call in (call for call in calls if call.leaving is args[0]):
                call.norm = part

    for part in watched.modules():
        part.register_forward_hook(record)
    watched(network.prepare(torch.zeros(3, *network.input_shape)))
    return calls


def _now(changes: Changes, tensor: torch.Tensor) -> torch.Tensor:
    return changes.get(id(tensor), tensor).double()


def _added(call: _Call, constant: torch.Tensor, changes: Changes) -> Changes:
    """With a constant added to the layer's output, if it has a place for one."""
    if call.layer.bias is not None:
        return changes | {id(call.layer.bias): _now(changes, call.layer.bias) + constant}
    if call.norm is not None and (mean := call.norm.running_mean) is not None:
        return changes | {id(mean): _now(changes, mean) - constant}
    return changes


def _before(call: _Call, step: Affine, channels_first: bool, changes: Changes) -> Changes:
    """The layer, with `step` done to its input. A linear layer may take a flattened map."""
    (matrix, constant), weight = step, _now(changes, call.layer.weight)
    last = isinstance(call.layer, nn.Linear) and not channels_first
    blocks = weight.reshape(len(weight), *((-1, len(matrix)) if last else (len(matrix), -1)))
    blocks = blocks if last else blocks.mT
    new = blocks @ matrix if last else (blocks @ matrix).mT
    changes = changes | {id(call.layer.weight): new.reshape(weight.shape)}
    return _added(call, (blocks @ constant).sum(dim=1), changes)


def _after(call: _Call, step: Affine, changes: Changes) -> Changes:
    """The layer, with `step` done to its output, or to that of its batch norm."""
    (matrix, constant), weight = step, _now(changes, call.layer.weight)
    scale, zero = torch.ones_like(constant), torch.zeros_like(constant)
    at_zero = zero if call.layer.bias is None else _now(changes, call.layer.bias)
    if (norm := call.norm) is not None and norm.running_mean is not None and norm.running_var is not None:
        gain, offset = (
            (_now(changes, norm.weight), _now(changes, norm.bias)) if norm.affine else (scale, zero)
        )
        scale = gain / (norm.running_var + norm.eps).sqrt()
        at_zero = scale * (at_zero - _now(changes, norm.running_mean)) + offset
    new = (matrix * scale / scale[:, None]) @ weight.flatten(1)
    changes = changes | {id(call.layer.weight): new.reshape(weight.shape)}
    return _added(call, (matrix @ at_zero + constant - at_zero) / scale, changes)


def _edited(network: Network, layer: str, step: Affine, changes: Changes) -> Iterator[Changes]:
    """With the edit in the layers that read the cut, or else in the one that writes it."""
    tail, width = set(map(id, network.tail_parameters(layer).values())), len(step[0])
    calls = _calls(network)
    later = [call for call in calls if id(call.layer.weight) in tail]
    readers = [call for call in later if call.entering is later[0].entering]
    if readers and all(call.layer.weight.shape[1] % width == 0 for call in readers):
        folded = changes
        for call in readers:
            folded = _before(call, step, network.cut(layer).channel_axis == 1, folded)
        yield folded
    earlier = [call for call in calls if id(call.layer.weight) not in tail]
    if earlier and len(earlier[-1].layer.weight) == width:
        yield _after(earlier[-1], step, changes)


def _with_head(network: Network, step: Affine | None, shift: torch.Tensor, changes: Changes) -> Changes:
    """With `step` before the head and `shift` taken off after it, for the target's outputs alone."""
    head, used = network.head, network.readout.matrix.any(dim=1)
    weight, bias = _now(changes, head.weight), _now(changes, head.bias) - shift
    if step is not None:
        weight, bias = weight @ step[0], bias + weight @ step[1]
    weight, bias = weight.where(used[:, None], head.weight), bias.where(used, head.bias)
    if network.has_linear_head:
        return changes | {id(head.weight): weight, id(head.bias): bias}
    if weight.equal(head.weight.double()) and not bias.any():
        return changes
    last = [call for call in _calls(network)[-1:] if len(call.layer.weight) == len(weight)]
    return _after(last[0], (weight, bias), changes) if last else changes


def _foldings(
    network: Network,
    weights: Mapping[str, torch.Tensor],
    layer: str,
    step: Affine | None,
    shift: torch.Tensor,
) -> Iterator[nn.Module]:
    """Twins of the model with new `weights`, `step` done to a layer's output, and `shift` off the head's.

    Whether one is exact is for the caller to check.
    """
    changes = {id(network.parameters[name]): values for name, values in weights.items()}
    at_head = layer == HEAD
    own = {id(tensor): tensor for tensor in (*network.model.parameters(), *network.model.buffers())}
    for edited in [changes] if step is None or at_head else _edited(network, layer, step, changes):
        folded = _with_head(network, step if at_head else None, shift, edited)
        new = {key: copy.deepcopy(own[key]).copy_(folded[key]) for key in folded.keys() & own.keys()}
        yield twin(network.model, new)


def _as_given(model: nn.Module) -> nn.Module:
    """A twin that returns all that the user's model does."""
    model = twin(model)
    read_from(model, None)
    return model


class Grafted(nn.Module):
    """`corrected` gives the head's outputs. The original runs too, only if it returns anything else."""

    used: torch.Tensor

    def __init__(self, network: Network, corrected: nn.Module) -> None:
        super().__init__()
        self.original, self.corrected, self.finish = _as_given(network.model), corrected, network.finish()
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

    def outputs(self, store: ActivationStore, rows: np.ndarray, stop: str | None = None) -> np.ndarray:
        """As `segment`, from the stored activations at the corrected layer."""
        layer = self.correction.layer or HEAD
        tail = self.network.placed(self.segment(layer, stop), store.device)
        with torch.no_grad():
            batches = store.batches(layer, rows, "Running the corrected model")
            return torch.cat([tail(batch) for batch in batches]).double().numpy()

    def _shift(self, positive: int) -> torch.Tensor:
        """What a common threshold takes off the head's outputs."""
        rule, matrix = self.correction.thresholds or Thresholds(0.0), self.network.readout.matrix
        offsets = torch.tensor(self.strength * class_offsets(rule.common, positive, matrix.shape[1])).float()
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
        for model in map(_as_given, _foldings(network, self.weights, layer, step, self._shift(positive))):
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
