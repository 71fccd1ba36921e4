"""The corrected weights in the form that the user's own serving code loads."""

import copy
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import torch as safetensors
from torch import nn

from detox_core.base.text import listing
from detox_core.correction import Correction
from detox_core.errors import DetoxError
from detox_core.evaluation.evaluator import Evaluator
from detox_core.models import learnt
from detox_core.models.choice import model_format, model_kind
from detox_core.models.corrected import Corrected
from detox_core.models.formats import architectures, transformers_models
from detox_core.models.formats.checkpoints import State, plain_name, stored_weights
from detox_core.models.formats.hub_files import at_hand, hub_file
from detox_core.models.formats.loaded_module import GIVEN_KEYS
from detox_core.models.saved_model.bundle import DROP_IN, DROP_IN_FOLDER, Files
from detox_core.models.saved_model.packing import serialised

_PICTURES, _TOLERANCE = 4, 2e-3
_PROCESSORS = ("preprocessor_config.json", "processor_config.json")
_WIDENED = " The changed tensors are float32, since the model's own precision would alter its results."


def drop_in(
    evaluator: Evaluator, correction: Correction, strength: float, record: str = "null"
) -> tuple[Files, str]:
    """The files, which hold the `record` of pictures, and what to do with them. Or an error says why not."""
    model, positive = evaluator.require_model(), evaluator.samples.positive
    if correction.needs_groups:
        raise DetoxError("It needs each picture's group, which weights cannot know.")
    if isinstance(model.network.model, transformers_models.ZeroShot):
        raise DetoxError("A zero-shot model makes its head from the phrases, so it has none to change.")
    pictures = model.store.inputs.tensor(evaluator.rows("all")[:_PICTURES])
    corrected = Corrected(model.network, correction, strength)
    folded, reference = corrected.folded(positive, pictures), corrected.grafted(positive)
    write = _pretrained if str(model.arch).startswith("transformers/") else _state_dict
    for widened in (False, True):
        files, reloaded, use = write(evaluator, folded, widened, record)
        if not reference.difference(reloaded, pictures, _TOLERANCE):
            return files, use + _WIDENED * widened
    raise DetoxError("Loaded again, the file did not predict as the corrected model does.")


def _state_dict(
    evaluator: Evaluator, folded: nn.Module, widened: bool, record: str
) -> tuple[Files, nn.Module, str]:
    model, name = evaluator.require_model(), evaluator.spec.model
    old, new = architectures.tensors(model.network.model), architectures.tensors(folded)
    if len(old) < len(folded.state_dict()):
        raise DetoxError("The model's state dict holds more than tensors, which safetensors cannot store.")
    if name is not None and model_kind(name) == "checkpoint" and not model_format(name):
        theirs, names, source = _in_checkpoint(Path(name).expanduser(), old)
    else:
        theirs, names = _as_passed(model.network.model, old)
        source = (
            f"{model.arch} with {model.network.head.out_features} outputs" if model.arch else "your module"
        )
    state = dict(theirs)
    for key, own in names.items():
        if not new[own].equal(old[own]):
            state[key] = new[own] if widened else new[own].to(theirs[key].dtype)
    content = serialised(state, {learnt.KEY: record})
    written = safetensors.load(content)
    reloaded = architectures.filled(
        copy.deepcopy(folded), {plain_name(own): written[key] for key, own in names.items()}
    )
    use = f"`{DROP_IN}` is the corrected state dict, with the keys of {source}."
    if others := [key for key in theirs if key not in names]:
        use += f" Entries outside the corrected network are copied as they were: {listing(others, 4)}."
    return {DROP_IN: content}, reloaded, use


def _as_passed(module: nn.Module, own: State) -> tuple[State, dict[str, str]]:
    """The module's state dict before it was unwrapped and made float32, and its own name for each key."""
    given = getattr(module, GIVEN_KEYS, None) or {name: value.dtype for name, value in own.items()}
    names = dict(zip(given, own, strict=True))
    return {key: own[name].to(given[key]) for key, name in names.items()}, names


def _in_checkpoint(path: Path, own: State) -> tuple[State, dict[str, str], str]:
    """The state dict that holds the network, the network's name for each of its keys, and where it lies."""
    for home, stored in stored_weights(path).items():
        if names := _places(stored, own):
            return stored, names, f"'{home.rstrip('.')}' in {path.name}" if home else path.name
    raise DetoxError(f"{path.name} has changed since the model was loaded from it.")


def _places(stored: State, own: State) -> dict[str, str]:
    """Found by value, so an averaged copy with the same names is never taken for the audited network."""
    plain, first = {plain_name(key): key for key in stored}, plain_name(next(iter(own)))
    names: dict[str, str] = {}
    for prefix in (key.removesuffix(first) for key in plain if f".{key}".endswith(f".{first}")):
        keys = {name: plain.get(prefix + plain_name(name)) for name in own}
        if all(
            name.endswith("num_batches_tracked")
            if key is None
            else stored[key].to(own[name]).equal(own[name])
            for name, key in keys.items()
        ):
            names |= {key: name for name, key in keys.items() if key is not None}
    return names


def _pretrained(
    evaluator: Evaluator, folded: nn.Module, widened: bool, record: str
) -> tuple[Files, nn.Module, str]:
    model, name = evaluator.require_model(), str(evaluator.spec.model)
    config: Mapping[str, Any] = model.config or {}
    precision = "float32" if widened else config.get("dtype") or config.get("torch_dtype")
    labels = evaluator.samples.classes if model.fitted_head else None
    with tempfile.TemporaryDirectory(prefix="detox-") as place:
        folder = Path(place)
        reloaded = transformers_models.resaved(folded, folder, precision, labels, model.network.input_shape)
        for processor in (file for file in _PROCESSORS if at_hand(name, file)):
            shutil.copyfile(hub_file(name, processor), folder / processor)
        files = {f"{DROP_IN_FOLDER}/{file.name}": file.read_bytes() for file in sorted(folder.iterdir())}
    for weights in [file for file in files if file.endswith(".safetensors")]:
        files[weights] = serialised(safetensors.load(files[weights]), {"format": "pt", learnt.KEY: record})
    use = f"The folder `{DROP_IN_FOLDER}` is the corrected model, for `from_pretrained`."
    if given := [option for option in ("image_size", "mean", "std") if getattr(evaluator.spec, option)]:
        use += f" Its processor is the original's, and lacks this study's {', '.join(given)}."
    return files, reloaded, use
