"""A model as it was last loaded, so that work on its stored activations needs no torch."""

import ast
import contextlib
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import astuple, replace
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from detox_core.base import jobs
from detox_core.base.memos import Arrays, Memo
from detox_core.base.paths import ASSETS
from detox_core.data.files import is_settled, stamp
from detox_core.data.samples import Samples
from detox_core.errors import DetoxError, Notice
from detox_core.models.activations.store import ActivationStore, Deferred
from detox_core.models.choice import is_published
from detox_core.models.formats.hub_files import at_hand, refresh
from detox_core.models.network.cuts import Cut, HeadValues
from detox_core.models.predictor import Model
from detox_core.models.preprocessing import PictureInputs, Preprocessing
from detox_core.spec import DEMO, Spec, own_class

if TYPE_CHECKING:
    from detox_core.models.network.stages import Network

_LIBRARIES = ("torch", "torchvision", "timm", "transformers")
_PLAIN_FIELDS = ("description", "arch", "fitted_head", "config", "output", "outputs", "guessed")


class Remembered(Deferred):
    """`load` is called when something first needs the whole network."""

    def __init__(self, facts: dict[str, Any], arrays: Arrays, load: Callable[[], Model]) -> None:
        self.input_shape, self.has_linear_head = facts["input_shape"], facts["has_linear_head"]
        self.cuts = [Cut(*cut) for cut in facts["cuts"]]
        self._facts, self._arrays, self._load = facts, arrays, load
        self._network: Network | None = None
        self._loading = threading.Lock()

    def head_values(self) -> HeadValues:
        own = zip(self._facts["head_names"], (self._arrays["weight"], self._arrays["bias"]), strict=True)
        return HeadValues(dict(own), self._arrays["pick"])

    def class_head(self) -> tuple[np.ndarray, np.ndarray]:
        return self._arrays["class_weight"].copy(), self._arrays["class_bias"].copy()

    @property
    def body_digest(self) -> str:
        return str(self._facts["body_digest"])

    def built(self) -> "Network":
        if self._network is None:
            with jobs.holding(self._loading):
                self._network = self._network or self._checked(self._load())
        return self._network

    def _checked(self, model: Model) -> "Network":
        if model.fitted_head:  # Fitted again, it may differ in its last bits.
            for name, values in model.network.head_values().parameters.items():
                values[...] = self.head_values().parameters[name]
        if model.network.digest != self.digest:
            raise DetoxError("The model has changed since this study was opened. Open the study again.")
        return model.network


def remembering(samples: Samples, device: str | None, load: Callable[[], Model]) -> Model:
    """The model that `load` gives. A process that has torch loads it at once, as it may rewrite the files."""
    if samples.pictures is None or not (key := _model_key(samples.spec)):
        return load()
    rows = (samples.labels, samples.splits.astype("S5"))
    memo = Memo(
        "models",
        key,
        repr((samples.classes, samples.positive)),
        *(np.asarray(values).tobytes() for values in (*rows, () if samples.units is None else samples.units)),
        "".join(map(samples.pictures.digest, range(len(samples)))),
    )
    arrays = memo.read()
    if arrays is None or _has_torch():
        model = load()
        if arrays is None and (arrays := _described(model)):
            memo.write(arrays)
        return model
    facts = ast.literal_eval(str(arrays["facts"]))
    preprocessing = Preprocessing(**facts["preprocessing"])
    inputs = PictureInputs(samples.pictures, preprocessing)
    notes = [Notice(*parts, **values) for parts, values in facts["notes"]]
    return Model(
        ActivationStore(Remembered(facts, arrays, load), inputs, device=device),
        preprocessing=preprocessing,
        notes=tuple(notes),
        **{name: facts[name] for name in _PLAIN_FIELDS},
    )


def _has_torch() -> bool:
    return "torch" in sys.modules


def remembered_answer(spec: Spec, question: str, ask: Callable[[], bool]) -> bool:
    """A yes or no about the model that `spec` names."""
    if not (key := _model_key(spec)):
        return ask()
    if not (arrays := (memo := Memo("models", key, question)).read()):
        memo.write(arrays := {"answer": np.array(ask())})
    return bool(arrays["answer"])


def _model_key(spec: Spec) -> str | None:
    """All that decides how the model is read. None for own code, which can depend on anything."""
    stamps, now = [(str(file.absolute()), stamp(file)) for file in _files(str(spec.model))], time.time_ns()
    if own_class(spec.arch) or not stamps or not all(is_settled(found, now) for _, found in stamps):
        return None
    # Groups reach a model only through the splits.
    return repr((replace(spec, groups=(), saved_digests={}).key, stamps, list(map(_version, _LIBRARIES))))


def _files(name: str) -> list[Path]:
    if name == DEMO:
        return [ASSETS / "demo_model.safetensors"]
    if not is_published(name):
        return [Path(name).expanduser()]
    refresh(name)
    return sorted(config.parent.iterdir()) if (config := at_hand(name, "config.json")) else []


def _version(library: str) -> str | None:
    with contextlib.suppress(metadata.PackageNotFoundError):
        return metadata.version(library)
    return None


def _described(model: Model) -> Arrays | None:
    """None if it holds something that plain text cannot give back."""
    network, (parameters, pick) = model.network, model.network.head_values()
    assert model.preprocessing is not None
    facts = {name: getattr(model, name) for name in _PLAIN_FIELDS} | {
        "preprocessing": model.preprocessing.to_dict(),
        "notes": [note.__getnewargs_ex__() for note in model.notes],
        "input_shape": network.input_shape,
        "has_linear_head": network.has_linear_head,
        "cuts": list(map(astuple, network.cuts)),
        "head_names": list(parameters),
        "body_digest": network.body_digest,
    }
    with contextlib.suppress(ValueError, SyntaxError):
        if ast.literal_eval(repr(facts)) == facts:
            values = (*parameters.values(), pick, *network.class_head(), np.array(repr(facts)))
            return dict(
                zip(("weight", "bias", "pick", "class_weight", "class_bias", "facts"), values, strict=True)
            )
    return None
