"""From a corrected network to tensor files and their description, and back.

What is stored rests on the model's own module names alone, and not on how Detox cuts it into layers.
"""

import contextlib
import math
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from itertools import chain
from typing import Any

import torch
from safetensors import torch as safetensors
from torch import nn

from detox_core.base.failures import blaming
from detox_core.correction import Correction, Edit, finite
from detox_core.errors import DetoxError
from detox_core.models.corrected import ChannelEdit, Corrected
from detox_core.models.formats import architectures, own_code, transformers_models
from detox_core.models.formats.loaded_module import private_copy
from detox_core.models.network.cuts import HEAD, twin
from detox_core.models.network.heads import Watching, agree, logits_of, read_from
from detox_core.models.network.stages import Network
from detox_core.models.predictor import Model
from detox_core.models.saved_model.bundle import ADDITIONS, WEIGHTS, Files
from detox_core.spec import Size, Spec

# Looser when loading, as another processor rounds differently.
_SAVING_TOLERANCE, _LOADING_TOLERANCE = 1e-4, 2e-3
# Ends each key. Without its edit the network may be the biased one, so serving code must not load it.
_OWN = ":detox"


@dataclass(frozen=True)
class Site:
    """A tensor in a forward pass: a module's "input" or "output", or the result of a torch "function".

    `call` counts the earlier calls of that module or function. The module named "" is the model.
    """

    kind: str
    name: str
    call: int = 0


Visitor = Callable[[Site, torch.Tensor], torch.Tensor]


@contextlib.contextmanager
def visiting(model: nn.Module, visit: Visitor, modules: Collection[str], functions: bool) -> Iterator[None]:
    """During one forward pass on this thread, the tensor at each site is replaced by what `visit` returns."""
    thread, busy = threading.get_ident(), False
    calls: Counter[tuple[str, str]] = Counter()

    def passing(kind: str, name: str, value: Any) -> Any:
        nonlocal busy
        if threading.get_ident() != thread or busy or not isinstance(value, torch.Tensor):
            return value
        calls[kind, name] += 1
        busy = True  # The visitor's own torch calls are not the model's.
        value = visit(Site(kind, name, calls[kind, name] - 1), value)
        busy = False
        return value

    def before(name: str, module: nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...]:
        return (passing("input", name, args[0]), *args[1:]) if args else args

    def after(name: str, module: nn.Module, args: Any, output: Any) -> Any:
        return passing("output", name, output if name else logits_of(output))

    with contextlib.ExitStack() as hooks:
        for name in modules:
            module = model.get_submodule(name)
            hooks.enter_context(module.register_forward_pre_hook(partial(before, name)))
            hooks.enter_context(module.register_forward_hook(partial(after, name)))
        if functions:
            hooks.enter_context(Watching(partial(passing, "function")))
        yield


class Portable(nn.Module):
    """Pictures (n, channels, height, width) to class logits (n, classes), before any threshold.

    The outputs of the module `head` go through `class_weight` and `class_bias`. An edit at `site` is
    given by `left`, `right` and `centre`, with its strength already in `left`.
    """

    def __init__(
        self,
        model: nn.Module,
        additions: Mapping[str, torch.Tensor],
        head: str,
        site: Site | None = None,
        channel_axis: int = 1,
    ) -> None:
        super().__init__()
        self.model, self.head, self.site, self.channel_axis = model, head, site, channel_axis
        for name in ("class_weight", "class_bias"):
            self.register_buffer(name, additions[name])
        edit = [additions[name].numpy() for name in ("left", "right", "centre") if name in additions]
        self.edit = ChannelEdit(Edit(*edit), 1.0, channel_axis) if edit else nn.Identity()

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        outputs = []

        def visit(site: Site, h: torch.Tensor) -> torch.Tensor:
            if site == self.site:
                h = self.edit(_rows(h)).reshape(h.shape)
            if (site.kind, site.name) == ("output", self.head):
                outputs.append(h.clone())
            return h

        in_function = self.site is not None and self.site.kind == "function"
        modules = {self.head} | ({self.site.name} if self.site and not in_function else set())
        with visiting(self.model, visit, modules, in_function):
            self.model(pictures.clone())
        return _rows(outputs[-1]) @ self.get_buffer("class_weight").T + self.get_buffer("class_bias")


def _rows(h: torch.Tensor) -> torch.Tensor:
    return h.unsqueeze(1) if h.ndim == 1 else h


def probe(shape: Collection[int]) -> torch.Tensor:
    """Three inputs whose logits are saved as a check. Part of the format, so made by formula, not by seed."""
    steps = torch.arange(3 * math.prod(shape), dtype=torch.float64)
    return (torch.sin(0.37 * steps) + torch.sin(steps.sqrt())).float().reshape(3, *shape)


def reproduces(
    model: Callable[[torch.Tensor], torch.Tensor],
    shape: Collection[int],
    logits: torch.Tensor,
    tolerance: float,
) -> bool:
    """Whether the model gives these logits on the probe, to a share of their size."""
    try:
        with torch.no_grad():
            found = model(probe(shape))
    except (RuntimeError, AttributeError, IndexError):
        return False
    allowed = tolerance * logits.abs().max().clamp(min=1)
    return found.shape == logits.shape and bool((found - logits).abs().max() <= allowed)


def pack(
    model: Model, correction: Correction, strength: float, image_size: Size | None
) -> tuple[dict[str, Any], Files]:
    """The manifest's account of the network, and the files. They are reloaded once, as a check."""
    network = model.network
    corrected = Corrected(network, correction, strength)
    with torch.no_grad():
        expected = corrected.segment(None, None)(network.prepare(probe(network.input_shape)))
    probe_logits, portable = finite(expected.numpy()).tolist(), _portable(corrected, expected)
    description = {
        "architecture": model.arch,
        "image_size": image_size,
        "input_shape": list(network.input_shape),
        "preprocessing": model.preprocessing.to_dict() if model.preprocessing else None,
        "head": portable.head,
        "edit": asdict(portable.site) if portable.site else None,
        "channel_axis": portable.channel_axis,
        "probe_logits": probe_logits,
    }
    later = {"config": model.config, "output": model.output}
    description |= {name: value for name, value in (later | {"undone": network.undone}).items() if value}
    files = {
        WEIGHTS: serialised({key + _OWN: value for key, value in portable.model.state_dict().items()}),
        ADDITIONS: serialised(
            dict(chain(portable.named_buffers(recurse=False), portable.edit.named_buffers()))
        ),
    }
    if model.arch is not None:
        try:
            unpack(description, files, None)
        except DetoxError as error:
            raise DetoxError(
                f"This model differs from the standard {model.arch}, so a saved copy would not open. "
                "Use `Result.model` from Python instead."
            ) from error
    return description, files


def serialised(tensors: Mapping[str, torch.Tensor], metadata: dict[str, str] | None = None) -> bytes:
    # Cloned, because safetensors refuses tied weights.
    cloned = {name: values.detach().contiguous().clone() for name, values in tensors.items()}
    return safetensors.save(cloned, metadata)


def _portable(corrected: Corrected, expected: torch.Tensor) -> Portable:
    network, correction = corrected.network, corrected.correction
    values = network.parameters | corrected.weights
    replaced = {id(network.parameters[n]): nn.Parameter(values[n], False) for n in correction.weights}
    module = twin(network.model, replaced)
    linear = (item for item in network.model.named_modules() if isinstance(item[1], nn.Linear))
    head = next((name for name, part in linear if part.weight is network.head.weight), "")
    pick = network.readout.matrix.T
    additions = {
        "class_weight": pick @ values["added_head.weight"] if "added_head.weight" in values else pick,
        "class_bias": pick @ values.get("added_head.bias", torch.zeros(pick.shape[1])),
    }
    sites: list[Site | None] = [None]
    axis = 1
    if correction.edit is not None and correction.layer is not None:
        axis = network.cut(correction.layer).channel_axis
        additions |= dict(ChannelEdit(correction.edit, corrected.strength, axis).named_buffers())
        at_head = Site("input", head) if head else Site("output", "")
        sites = [at_head] if correction.layer == HEAD else [*_sites(network, correction.layer)]
    for site in sites:
        portable = Portable(module, additions, head, site, axis)
        if reproduces(portable, network.input_shape, expected, _SAVING_TOLERANCE):
            return portable
    raise DetoxError(
        "A saved copy would not predict as this corrected model does, so none was written.",
        "Choose another {layer}, or use `Result.model` from Python.",
    )


def _sites(network: Network, layer: str) -> list[Site]:
    """Where the model's own forward pass holds a layer's output; those least likely to be renamed first."""
    pictures, module = network.prepare(probe(network.input_shape)), twin(network.model)
    found: list[Site] = []

    def visit(site: Site, h: torch.Tensor) -> torch.Tensor:
        if h.is_floating_point() and agree(h, wanted):
            found.append(site)
        return h

    with torch.no_grad():
        wanted = network.segment(None, layer)(pictures.clone())
        with visiting(module, visit, dict(module.named_modules()), functions=True):
            module(pictures)
    return sorted(found, key=lambda site: (("output", "input", "function").index(site.kind), len(site.name)))


def unpack(description: Mapping[str, Any], files: Files, module: nn.Module | str | None) -> Portable:
    """The saved network. A given `module`, or its FILE.py:NAME, supplies only the code."""
    state = {key.removesuffix(_OWN): value for key, value in safetensors.load(files[WEIGHTS]).items()}
    arch = description["architecture"]
    config = description.get("config", {}) if arch is None else {}
    if isinstance(module, str):
        built = own_code.build(Spec(arch=module), config.get("classes", 2)).modules
        module = min(built, key=lambda module: len(architectures.mismatches(module, state)))
    if module is not None:
        module = _filled(module, state)
    elif arch is None:
        raise DetoxError(
            "This model was saved from your own module, whose code is not stored. "
            f"Name it with --arch {config.get('code', 'FILE.py:NAME')}, or open it from Python with "
            "detox_core.load(path, module).",
            code="code-not-named",
        )
    else:
        library = transformers_models if arch.startswith("transformers/") else architectures
        module = library.rebuild(description, state)
    read_from(module, description.get("output"), description.get("undone"))
    site = Site(**description["edit"]) if description["edit"] else None
    additions = safetensors.load(files[ADDITIONS])
    portable = Portable(module, additions, description["head"], site, description["channel_axis"])
    portable.eval().requires_grad_(False)
    expected = torch.tensor(description["probe_logits"])
    if not reproduces(portable, description["input_shape"], expected, _LOADING_TOLERANCE):
        raise DetoxError(
            "The weights fit, but the model's code gives other results than when it was saved. Pass the "
            "module that it was saved from, or install the library versions that its detox.json lists."
        )
    return portable


def _filled(module: nn.Module, state: Mapping[str, torch.Tensor]) -> nn.Module:
    # A lone layer, the head on embeddings, was saved within a chain.
    module = private_copy(nn.Sequential(module) if isinstance(module, nn.Linear) else module).float().cpu()
    for weight in module.parameters():  # torch.export.save expects the usual memory layout.
        weight.data = weight.data.contiguous()
    remedy = "Pass one of the class and size that they were saved from."
    with blaming("The saved weights do not fit this module", remedy):
        module.load_state_dict(state)
    return module
