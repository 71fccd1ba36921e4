"""Ways to write a correction into a model's own weights. Whether one is exact is for the caller to check."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import torch
from torch import nn

from detox_core.models.network.cuts import HEAD, twin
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


def foldings(
    network: Network,
    weights: Mapping[str, torch.Tensor],
    layer: str,
    step: Affine | None,
    shift: torch.Tensor,
) -> Iterator[nn.Module]:
    """Twins of the model with new `weights`, `step` done to a layer's output, and `shift` off the head's."""
    changes = {id(network.parameters[name]): values for name, values in weights.items()}
    at_head = layer == HEAD
    own = {id(tensor): tensor for tensor in (*network.model.parameters(), *network.model.buffers())}
    for edited in [changes] if step is None or at_head else _edited(network, layer, step, changes):
        folded = _with_head(network, step if at_head else None, shift, edited)
        new = {key: torch.empty_like(own[key]).copy_(folded[key]) for key in folded.keys() & own.keys()}
        yield twin(
            network.model,
            {
                key: nn.Parameter(t, False) if isinstance(own[key], nn.Parameter) else t
                for key, t in new.items()
            },
        )
