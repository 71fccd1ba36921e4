"""A model that the user trained: a checkpoint of a library's architecture or of their own class."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from detox_core.base.questions import Unanswered, ask
from detox_core.errors import Choice, DetoxError, Question
from detox_core.models.choice import assuming
from detox_core.models.formats import architectures, own_code, refitting
from detox_core.models.formats.checkpoints import Found, State, find_weights, plain_name
from detox_core.models.formats.loaded_module import LoadedModule
from detox_core.models.network.heads import chosen_part, parts, read_from
from detox_core.models.preprocessing import Preprocessing
from detox_core.spec import Spec, own_class

_USUAL_SIZE = 224


def read_trained(spec: Spec, n_classes: int) -> LoadedModule:
    path = Path(str(spec.model)).expanduser()
    if own_class(spec.arch):
        return inspected(_of_own_class(path, spec, n_classes), spec, n_classes)
    found, questions = _of_library(path, spec), []
    arch = found.fit
    module, preprocessing = architectures.restore(arch, found.state, spec.image_size)
    if not spec.arch and (twin := architectures.twin_of(arch)):
        text = f"The weights in {path.name} fit two architectures: which was it trained as?"
        choices = [Choice(name, {"arch": name}) for name in (arch, twin)]
        questions.append(Question("architecture", text, choices))
    if refitting.assumes_activation(module) and not spec.assumes("relu"):
        text = (
            f"The head in {path.name} has hidden layers, and any activation but a ReLU needs a class of "
            "your own: is it a ReLU?"
        )
        questions.append(Question("activation", text, [Choice("Yes, a ReLU", assuming(spec, "relu"))]))
    if questions:
        raise Unanswered(*questions)
    guessed = ("usual-colours",) + ("size",) * (not architectures.knows_size(arch, found.state))
    return LoadedModule(
        module, preprocessing, f"{path.name}, read as {arch}", arch, notes=found.notes, guessed=guessed
    )


def _of_library(path: Path, spec: Spec) -> Found[str]:
    """The network in the checkpoint, or else a named backbone with the head that lies beside it."""
    fit = partial(architectures.identify, arch=spec.arch, image_size=spec.image_size)
    find = partial(find_weights, path, spec.weights_key, architectures.anchors(spec.arch), fit)
    try:
        return find()
    except DetoxError as error:
        failure = error
    for blank in architectures.blanks(spec.arch) if spec.arch else ():
        try:
            found = find(rename=partial(refitting.head_moved_in, blank))
        except DetoxError as error:
            failure = error if error.questions else failure
            continue
        if not spec.assumes("usual-features"):
            ask(
                "head-beside",
                f"The head in {path.name} lies beside the backbone, and any other input needs a class of "
                "your own: does it take the backbone's usual pooled features?",
                Choice("Yes, the usual features", assuming(spec, "usual-features")),
            )
        return found
    raise failure


def _of_own_class(path: Path, spec: Spec, n_classes: int) -> LoadedModule:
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
    return LoadedModule(
        architectures.filled(found.fit, found.state),
        Preprocessing(_USUAL_SIZE),
        f"{path.name}, read as your own {built.name}",
        config={"code": built.name, "classes": n_classes},
        key=built.key,
        notes=found.notes,
        guessed=("size", "colours"),
    )


def inspected(loaded: LoadedModule, spec: Spec, n_classes: int) -> LoadedModule:
    """A user's own module, after one pass that shows whether it takes grey pictures and what it returns."""
    loaded = replace(loaded, own_code=True)
    size = loaded.preprocessing.under(spec).shape[1:]
    for own in (loaded.preprocessing, replace(loaded.preprocessing, grey=True)):
        if found := returned(loaded.module, (own.shape[0], *size)):
            return replace(loaded, preprocessing=own, output=part_with_scores(found, spec, n_classes))
    return loaded


def returned(module: nn.Module, shape: tuple[int, ...]) -> dict[str, Any]:
    """Nothing if it does not run. Network says why."""
    read_from(module.float().cpu().eval(), None)
    with contextlib.suppress(Exception), torch.no_grad():  # A user's forward code can fail in any way.
        return parts(module(torch.zeros(3, *shape)))
    return {}


def part_with_scores(found: Mapping[str, Any], spec: Spec, n_classes: int) -> str | None:
    """None where it is the part that is read anyway."""
    rows = {name: part for name, part in found.items() if torch.is_tensor(part) and part.ndim in (1, 2)}
    if spec.output is not None or len(found) < 2 or not rows:
        return spec.output
    chosen = chosen_part({name: part[0].numel() for name, part in rows.items()}, spec, n_classes)
    return None if chosen in ("logits", next(iter(found))) and "." not in chosen else chosen
