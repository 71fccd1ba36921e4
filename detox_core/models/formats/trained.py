"""A model that the user trained: a checkpoint of a library's architecture or of their own class."""

import contextlib
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch import nn

from detox_core.errors import Caution, DetoxError
from detox_core.models.formats import architectures, own_code, refitting
from detox_core.models.formats.checkpoints import Found, State, find_weights, plain_name
from detox_core.models.formats.loaded_module import Ready
from detox_core.models.network.heads import parts, read_from
from detox_core.models.preprocessing import Preprocessing
from detox_core.spec import Spec, own_class

_USUAL_SIZE = 224


def read_trained(spec: Spec, n_classes: int) -> Ready:
    path = Path(str(spec.model)).expanduser()
    if own_class(spec.arch):
        return inspected(_of_own_class(path, spec, n_classes), spec, n_classes)
    found = _of_library(path, spec)
    arch, notes = found.fit, found.notes
    module, preprocessing = architectures.restore(arch, found.state, spec.image_size)
    text = f"{path.name}, read as {arch}"
    if not spec.arch and (other := architectures.lookalike(arch)):
        text += f" (a guess: the weights also fit {other}, so name that architecture if it is the one)"
    if refitting.assumes_activation(module):
        cause = "The checkpoint's head has hidden layers, and a ReLU is assumed after each."
        remedy = "If it has another activation, give your own class as {arch} FILE.py:NAME."
        notes += (Caution("activation-assumed", cause, remedy),)
    guessed = ("colours",) if architectures.knows_size(arch, found.state) else ("size", "colours")
    return Ready(module, preprocessing, text, arch, notes=notes, guessed=guessed)


def _of_library(path: Path, spec: Spec) -> Found[str]:
    """The network in the checkpoint, or else a named backbone with the head that lies beside it."""
    fit = partial(architectures.identify, arch=spec.arch, image_size=spec.image_size)
    find = partial(find_weights, path, spec.weights_key, architectures.anchors(spec.arch), fit)
    try:
        return find()
    except DetoxError:
        for blank in architectures.blanks(spec.arch) if spec.arch else ():
            with contextlib.suppress(DetoxError):
                found = find(rename=partial(refitting.head_moved_in, blank))
                text = "The head lies beside the backbone, and is assumed to take its usual features."
                remedy = "If it pools them in another way, give your own class as {arch} FILE.py:NAME."
                return replace(found, notes=(*found.notes, Caution("head-beside", text, remedy)))
        raise


def _of_own_class(path: Path, spec: Spec, n_classes: int) -> Ready:
    built = own_code.build(spec, n_classes)
    names = [plain_name(name) for name in built.modules[0].state_dict()]

    def fit(state: State) -> nn.Module:
        misfits = [architectures.mismatches(module, state) for module in built.modules]
        if [] in misfits:
            return built.modules[misfits.index([])]
        raise DetoxError(
            f"The checkpoint does not fit {built.name}: {misfits[0][0]}.",
            "If it was built with other arguments, add a function that builds it, and name that in {arch}.",
        )

    found = find_weights(path, spec.weights_key, names[:1], fit)
    return Ready(
        architectures.filled(found.fit, found.state),
        Preprocessing(_USUAL_SIZE),
        f"{path.name}, read as your own {built.name}",
        config={"code": built.name, "classes": n_classes},
        key=built.key,
        notes=found.notes,
        guessed=("size", "colours"),
    )


def inspected(ready: Ready, spec: Spec, n_classes: int) -> Ready:
    """A user's own module, after one pass that shows whether it takes grey pictures and what it returns."""
    ready = replace(ready, own_code=True)
    module = ready.module.float().cpu().eval()
    read_from(module, None)
    for preprocessing in (ready.preprocessing, replace(ready.preprocessing, grey=True)):
        try:
            with torch.no_grad():
                found = parts(
                    module(torch.zeros(3, preprocessing.shape[0], *ready.preprocessing.under(spec).shape[1:]))
                )
        except Exception:  # A user's forward code can fail in any way. Network says how.
            continue
        return replace(
            ready, preprocessing=preprocessing, notes=ready.notes + _choice(found, spec, n_classes)
        )
    return ready


def _choice(found: dict[str, object], spec: Spec, n_classes: int) -> tuple[Caution, ...]:
    """Of several outputs, one that is not called logits is a guess."""
    if spec.output is not None or len(found) < 2 or "logits" in found:
        return ()
    shapes = {name: list(value.shape[1:]) for name, value in found.items() if isinstance(value, torch.Tensor)}
    fitting = [name for name, shape in shapes.items() if shape in ([n_classes], [1], []) or spec.outputs]
    keys, first = ", ".join(f"{name} (of shape {shape})" for name, shape in shapes.items()), next(iter(found))
    if first not in fitting:
        raise DetoxError("The model returns several things.", "Set {output} to one of: {keys}.", keys=keys)
    text = f"The model returns several things, and “{first}” is used."
    remedy = "{output} chooses from: {keys}."
    return (Caution("output-assumed", text, remedy, keys=keys),) if len(fitting) > 1 else ()
