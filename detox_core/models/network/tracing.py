"""Cut a model into stages with torch.fx."""

import hashlib
import threading
from collections import defaultdict
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch import fx, nn

from detox_core.models.network.cuts import Candidate, Cut, choose, has_matrix
from detox_core.models.network.heads import logits_of

_ROOT = "model"
_LIBRARIES = ("torch", "torchvision", "timm", "_operator", "builtins", "math")
_OF_EVERY_MODULE = vars(nn.Module()).keys()
_tracing = threading.Lock()


class _OneInput(nn.Module):
    """Keeps a model's optional arguments at their defaults while it is traced."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        return logits_of(self.model(pictures))


class _Tracer(fx.Tracer):
    """Notes where modules end. fx patches nn.Module for all threads, so others are waved through."""

    def __init__(self) -> None:
        super().__init__()
        self.ends: dict[fx.Node, list[str]] = defaultdict(list)
        self._thread = threading.get_ident()

    def call_module(self, m: nn.Module, forward: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if threading.get_ident() != self._thread:
            return forward(*args, **kwargs)
        result = super().call_module(m, forward, args, kwargs)
        if isinstance(result, fx.Proxy) and (path := self.path_of_module(m)) != _ROOT:
            self.ends[result.node].append(path.removeprefix(f"{_ROOT}."))
        return result

    def getattr(self, attr: str, attr_val: Any, parameter_proxy_cache: dict[str, Any]) -> Any:
        if threading.get_ident() != self._thread:
            return attr_val
        return super().getattr(attr, attr_val, parameter_proxy_cache)


class _Shapes(fx.Interpreter):
    def __init__(self, root: nn.Module, graph: fx.Graph) -> None:
        super().__init__(root, graph=graph)
        self.shapes: dict[fx.Node, tuple[int, ...]] = {}

    def run_node(self, n: fx.Node) -> Any:
        value = super().run_node(n)
        if isinstance(value, torch.Tensor) and value.is_floating_point():
            self.shapes[n] = tuple(value.shape)
        return value


def split(model: nn.Module, head: str | None, probe: torch.Tensor) -> tuple[list[Cut], list[nn.Module]]:
    """Cuts, and the stage that ends at each. The last ends at `head`'s input, or at the model's output."""
    root, tracer = _OneInput(model), _Tracer()
    with _tracing:
        graph = tracer.trace(root)
    shapes = _Shapes(root, graph)
    shapes.run(probe.clone())
    nodes = list(graph.nodes)
    final = next(node for node in reversed(nodes) if head is None or node.target == f"{_ROOT}.{head}")
    end = final.all_input_nodes[0]
    nodes = _needed(nodes[: nodes.index(end) + 1], end)

    places, candidates, depth = [], [], 0
    for place, alone in enumerate(_carries_everything(nodes)):
        node = nodes[place]
        depth += _uses_matrix(root, node, shapes.shapes)
        shape = shapes.shapes.get(node, ())
        if alone and 2 <= len(shape) <= 4 and shape[0] == len(probe):
            places.append(place)
            candidates.append(Candidate(tuple(tracer.ends[node]), shape[1:], depth))
    cuts = choose(candidates)
    bounds = [0, *(places[index] for index in cuts)]
    stages = [_stage(root, nodes[start : stop + 1]) for start, stop in pairwise(bounds)]
    return list(cuts.values()), stages


def _needed(nodes: list[fx.Node], end: fx.Node) -> list[fx.Node]:
    """Drop side branches, such as auxiliary heads and shape checks."""
    needed = {nodes[0], end}
    for node in reversed(nodes):
        if node in needed:
            needed.update(node.all_input_nodes)
    return [node for node in nodes if node in needed]


def _carries_everything(nodes: list[fx.Node]) -> list[bool]:
    """For each node, whether nothing before it is used after it."""
    place = {node: index for index, node in enumerate(nodes)}
    alone, furthest_use = [], 0
    for index, node in enumerate(nodes):
        alone.append(furthest_use <= index)
        furthest_use = max([furthest_use, *(place.get(user, 0) for user in node.users)])
    return alone


def _uses_matrix(root: nn.Module, node: fx.Node, shapes: dict[fx.Node, tuple[int, ...]]) -> bool:
    if node.op == "call_module":
        return any(has_matrix(part) for part in root.get_submodule(str(node.target)).modules())
    return node.op == "get_attr" and len(shapes.get(node, ())) > 1


def _stage(root: nn.Module, nodes: list[fx.Node]) -> nn.Module:
    """A module from the first node's value to the last one's."""
    graph = fx.Graph()
    copies = {nodes[0]: graph.placeholder("h")}
    for node in nodes[1:]:
        copies[node] = graph.node_copy(node, copies.__getitem__)
        copies[node].meta, copies[node].type = {}, None
    graph.output(copies[nodes[-1]])
    return fx.GraphModule(root, graph).eval()


def traced_key(stages: nn.Module) -> str | None:
    """A digest of all that the traced body computes with. None if any of the user's code would still run."""
    digest = hashlib.sha256()
    for name, part in stages.named_modules():
        if part._forward_hooks or part._forward_pre_hooks:
            return None
        values: dict[str, object] = {**part._parameters, **part._buffers}
        if isinstance(part, fx.GraphModule):
            called = [node.target for node in part.graph.nodes if node.op == "call_function"]
            if not all(_is_library(function) for function in called):
                return None
        elif _is_library(type(part)) or type(part).__module__.startswith(f"{__package__}.stages"):
            values |= {key: value for key, value in vars(part).items() if key not in _OF_EVERY_MODULE}
        else:
            return None
        for key, value in values.items():
            if callable(value) and not _is_library(value):
                return None
            digest.update(f"{name} {key} {getattr(value, '__qualname__', '')}".encode())
            if isinstance(value, torch.Tensor):
                digest.update(value.contiguous().numpy().tobytes())
            elif not callable(value):
                digest.update(repr(value).encode())
    return digest.hexdigest()


def _is_library(value: object) -> bool:
    return str(getattr(value, "__module__", "")).partition(".")[0] in _LIBRARIES
