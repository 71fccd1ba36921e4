"""Layer-wise relevance propagation through a corrected network.

Each step is run with its backward pass replaced by its rule, so autograd carries relevance in place
of gradients and adds it up where branches meet. No module is hooked or changed.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import fx, nn
from torch.nn import functional

from detox_core.errors import DetoxError
from detox_core.explain.saliency.gradcam import About, evidence
from detox_core.models.corrected import ChannelEdit
from detox_core.models.network.heads import Readout
from detox_core.models.network.stages import _Copy

EPSILON = 1e-6
Step = Callable[..., torch.Tensor]
Shares = tuple[torch.Tensor, ...]

_LINEAR = (nn.Linear, nn.AvgPool2d, nn.AdaptiveAvgPool2d, ChannelEdit, Readout)
# Their own gradient already sends each output's relevance to the one input that it came from.
_ROUTING = (nn.MaxPool2d, nn.Flatten, nn.Identity, nn.Dropout, _Copy)


class _Ruled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, step: Step, rule: Callable[..., Shares], *inputs: torch.Tensor) -> torch.Tensor:
        ctx.rule = rule
        ctx.save_for_backward(*inputs)
        return step(*inputs)

    @staticmethod
    def backward(ctx: Any, relevance: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return None, None, *ctx.rule(relevance, *ctx.saved_tensors)


def _epsilon(step: Step, relevance: torch.Tensor, *inputs: torch.Tensor) -> Shares:
    """Each input's share of the output of an affine `step`."""
    leaves = [x.detach().requires_grad_() for x in inputs]
    with torch.enable_grad():
        z = step(*leaves)
    slopes = torch.autograd.grad(z, leaves, relevance / (z + torch.where(z < 0, -EPSILON, EPSILON)))
    return tuple(x * slope for x, slope in zip(inputs, slopes, strict=True))


def _proportional(step: Step, *inputs: torch.Tensor) -> torch.Tensor:
    return _Ruled.apply(step, partial(_epsilon, step), *inputs)


def _convolution(conv: nn.Conv2d, norm: nn.BatchNorm2d | None, x: torch.Tensor) -> torch.Tensor:
    """The z⁺ rule, with the batch-norm that follows merged in."""
    weight, bias = conv.weight, conv.bias
    if norm is not None:
        assert norm.running_mean is not None and norm.running_var is not None
        weight, bias = nn.utils.fuse_conv_bn_weights(
            weight, bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        )
    run = partial(
        functional.conv2d,
        stride=conv.stride,
        padding=conv.padding,
        dilation=conv.dilation,
        groups=conv.groups,
    )

    def helping(x: torch.Tensor) -> torch.Tensor:
        for_it = run(x.clamp(min=0), weight.clamp(min=0), None if bias is None else bias.clamp(min=0))
        return for_it + run(x.clamp(max=0), weight.clamp(max=0)) if (x < 0).any() else for_it

    return _Ruled.apply(lambda x: run(x, weight, bias), partial(_epsilon, helping), x)


def _no_rule(step: object) -> DetoxError:
    return DetoxError(f"LRP has no rule for this model's step “{step}”. Choose another kind of map.")


class _Stage(fx.Interpreter):
    def _module(self, node: fx.Node) -> object:
        return self.fetch_attr(str(node.target)) if node.op == "call_module" else None

    def _merged_norm(self, node: fx.Node) -> nn.BatchNorm2d | None:
        following = self._module(next(iter(node.users))) if len(node.users) == 1 else None
        plain = type(self._module(node)) is nn.Conv2d and type(following) is nn.BatchNorm2d
        return following if plain and isinstance(following, nn.BatchNorm2d) else None

    def run_node(self, n: fx.Node) -> Any:
        args, module = self.fetch_args_kwargs_from_env(n)[0], self._module(n)
        if type(module) is nn.Conv2d and module.padding_mode == "zeros":
            return _convolution(module, self._merged_norm(n), *args)
        if isinstance(module, nn.BatchNorm2d) and self._merged_norm(n.all_input_nodes[0]):
            return args[0]
        if isinstance(module, nn.Module):
            return _run(module, *args)
        if n.target in (operator.add, operator.iadd) and all(torch.is_tensor(arg) for arg in args):
            return _proportional(torch.add, *args)
        if n.op in ("placeholder", "output") or n.target in (torch.flatten, "flatten"):
            return super().run_node(n)
        raise _no_rule(n.name)


def _run(module: nn.Module, h: torch.Tensor) -> torch.Tensor:
    if isinstance(module, fx.GraphModule):
        stage = _Stage(module)
        stage.extra_traceback = False
        return stage.run(h)
    if isinstance(module, nn.Sequential):
        for part in module:
            h = _run(part, h)
        return h
    if isinstance(module, nn.ReLU):
        return _Ruled.apply(torch.relu, lambda relevance, _: (relevance,), h)
    if isinstance(module, _LINEAR):
        return _proportional(module, h)
    if isinstance(module, _ROUTING):
        return module(h)
    raise _no_rule(type(module).__name__)


def lrp(classifier: nn.Module, pictures: torch.Tensor, about: About) -> torch.Tensor:
    """Signed relevance (n, height, width), for a classifier from `Corrected.segment(None, None)`."""
    pictures = pictures.detach().requires_grad_()
    with torch.enable_grad():
        logits = _run(classifier, pictures)
        (weights,) = torch.autograd.grad(evidence(logits, about).sum(), logits)
    (relevance,) = torch.autograd.grad(logits, pictures, weights * logits.detach())
    return relevance.sum(dim=1)
