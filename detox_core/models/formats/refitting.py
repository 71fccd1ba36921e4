"""Give a standard architecture the ends that a checkpoint has: its own head, and one channel or three."""

import re
from collections import OrderedDict

from torch import nn

from detox_core.models.formats.checkpoints import State, is_bookkeeping

STANDARD_CLASSES = 1000
_HEAD_NAME = re.compile(r"(\w+_)?(head|classifier|fc|linear|logits|out|output)(_layer)?")
_PLAIN = (nn.Sequential, nn.Linear, nn.Dropout, nn.ReLU, nn.Identity)


class _AssumedReLU(nn.ReLU):
    """Weights do not say which activation follows a hidden layer."""


def assumes_activation(model: nn.Module) -> bool:
    return any(isinstance(part, _AssumedReLU) for part in model.modules())


def make_grey(model: nn.Module, state: State) -> bool:
    """Whether the checkpoint's first layer takes one channel. If so, the model's now does too."""
    found = [(path, part) for path, part in model.named_modules() if getattr(part, "in_channels", 0) == 3]
    layers = [(f"{path}.weight", part) for path, part in found if isinstance(part, nn.Conv2d)]
    if not layers or any(name not in state or state[name].shape[1:2] != (1,) for name, _ in layers):
        return False
    for _, layer in layers:
        layer.weight, layer.in_channels = nn.Parameter(layer.weight[:, :1].clone()), 1
    return True


def _class_layers(model: nn.Module) -> list[tuple[str, nn.Linear | nn.Conv2d]]:
    return [
        (path, layer)
        for path, layer in model.named_modules()
        if isinstance(layer, nn.Linear | nn.Conv2d) and len(layer.weight) == STANDARD_CLASSES
    ]


def head_moved_in(model: nn.Module, state: State) -> State:
    """With the one head that lies beside each backbone renamed to be the backbone's class layer.

    A backbone with a trained class layer stays as it is, since nothing says which of the two predicts.
    """
    anchor, moved = next(iter(model.state_dict())), dict(state)
    for place, _ in _class_layers(model)[-1:]:
        for backbone in [name.removesuffix(anchor) for name in state if name.endswith(f".{anchor}")]:
            parent, inside = re.sub(r"[^.]*\.$", "", backbone), f"{backbone}{place}."
            beside = [
                name.removeprefix(parent)
                for name in state
                if name.startswith(parent) and not name.startswith(backbone)
            ]
            beside = [name for name in beside if "." in name and not is_bookkeeping(name)]
            heads = {name.partition(".")[0] for name in beside}
            own = [name for name in state if name.startswith(inside)]
            trained = any(state[name].shape[:1] != (STANDARD_CLASSES,) for name in own)
            if trained or len(heads) != 1 or not _HEAD_NAME.fullmatch(heads.pop()):
                continue
            for name in own:
                del moved[name]
            moved |= {inside + name.partition(".")[2]: moved.pop(parent + name) for name in beside}
    return moved


def refit_heads(model: nn.Module, state: State) -> None:
    for path, layer in _class_layers(model):
        if (saved := state.get(f"{path}.weight")) is not None and saved.ndim > 1:
            _resize(layer, len(saved), f"{path}.bias" in state)
        # People replace the last layer, or the whole classifier around it.
        for place in filter(None, (path, path.rpartition(".")[0])):
            own = model.get_submodule(place)
            below = {n.removeprefix(f"{place}."): t for n, t in state.items() if n.startswith(f"{place}.")}
            if _shapes(own.state_dict()) == _shapes(below):
                break
            if (
                all(isinstance(part, _PLAIN) for part in own.modules())
                and (head := _head(own, below)) is not None
            ):
                model.set_submodule(place, head)
                break


def _shapes(state: State) -> dict[str, tuple[int, ...]]:
    return {name: tuple(value.shape) for name, value in state.items()}


def _resize(layer: nn.Linear | nn.Conv2d, width: int, has_bias: bool) -> None:
    layer.weight = nn.Parameter(layer.weight.new_empty(width, *layer.weight.shape[1:]))
    if layer.bias is not None:
        layer.bias = nn.Parameter(layer.bias.new_empty(width)) if has_bias else None
    setattr(layer, "out_features" if isinstance(layer, nn.Linear) else "out_channels", width)


def _head(own: nn.Module, state: State) -> nn.Module | None:
    """A linear layer, or a sequence of them, that holds `state` and takes what `own` does."""
    width = next(part.in_features for part in own.modules() if isinstance(part, nn.Linear))
    names = list(dict.fromkeys(name.rpartition(".")[0] for name in state))
    if numbered := all(name.isdecimal() for name in names):
        names.sort(key=int)
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    before, hidden = "", False
    for name in names:
        start = f"{name}." if name else ""
        if (weight := state.get(f"{start}weight")) is None or "." in name or weight.shape[-1:] != (width,):
            return None
        # A layer with no weights leaves a gap in the numbers. Names leave none, so it comes just in time.
        if hidden and (int(name) > int(before) + 1 if numbered else weight.ndim == 2):
            layers[f"after_{before}"], hidden = _AssumedReLU(), False
        if weight.ndim == 2:
            layers[name] = nn.Linear(width, len(weight), f"{start}bias" in state)
            width, hidden = len(weight), True
        elif weight.ndim == 1:
            layers[name] = nn.BatchNorm1d(width) if f"{start}running_mean" in state else nn.LayerNorm(width)
        else:
            return None
        before = name
    if not before and layers:
        return layers[""]
    return nn.Sequential(layers) if layers and "" not in layers else None
