"""Read a checkpoint's weights without running any code from it, and find the network among them."""

import contextlib
import pickle
import re
import threading
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import torch
from safetensors.torch import load_file

from detox_core.base import jobs
from detox_core.base.questions import ask
from detox_core.base.text import listing
from detox_core.errors import Choice, DetoxError, Notice
from detox_core.models.choice import FOREIGN_SUFFIXES, model_format

T = TypeVar("T")
State = Mapping[str, torch.Tensor]

# Where there are several sets of weights, they are offered in this order.
_WRAPPERS = ("state_dict", "model_state_dict", "model", "net", "weights")
_RE_EXPORT = (
    "In the environment that made it, load the model and run "
    "torch.save(model.state_dict(), 'weights.pt'), then choose that file."
)
# What training scripts save beside the weights. Each is read as an empty stand-in, so none of its code runs.
_PLAIN_VALUES = re.compile(
    r"(numpy|pathlib|argparse|datetime|omegaconf|typing|decimal|uuid)\..*|types\.SimpleNamespace|"
    r"torch\.torch_version\.TorchVersion|builtins\.(list|dict|int|float|range|slice|frozenset)"
)
_PLAIN_DICTS = re.compile(r"collections\.defaultdict|.*\.(AttributeDict|EasyDict|CfgNode)")
# Tensors that served the training, and take no part in a prediction.
_BOOKKEEPING = re.compile(
    r"(criterion\w*|\w*loss\w*|\w*metrics?)\..*|(.*\.)?(n_averaged|total_ops|total_params)"
)
_reading = threading.Lock()


class _StandIn:
    def __init__(self, *values: Any) -> None: ...

    def __setstate__(self, state: Any) -> None: ...


class _DictStandIn:
    def __new__(cls, *values: Any) -> Any:
        return OrderedDict()


@dataclass(frozen=True)
class Found(Generic[T]):
    """A set of weights, and what they `fit`."""

    state: State
    fit: T
    notes: tuple[Notice, ...]


def plain_name(name: str) -> str:
    """Without what DataParallel and torch.compile add."""
    return re.sub(r"(?<![^.])(module|_orig_mod)\.", "", name)


def find_weights(
    path: Path,
    key: str | None,
    anchors: Collection[str],
    fit: Callable[[State], T],
    rename: Callable[[State], State] = dict,
) -> Found[T]:
    """The set of weights that `fit` accepts, under whatever prefix and wrapper, or the one that `key` names.

    `anchors` are names of which such a set holds at least one. `fit` refuses with a DetoxError.
    """
    homes = {home: rename(state) for home, state in read_weights(path).items()}
    places = [
        (home, prefix)
        for home, state in homes.items()
        for prefix in dict.fromkeys(
            name.removesuffix(end) for name in state for end in anchors if f".{name}".endswith(f".{end}")
        )
    ] or [(home, "") for home in homes]
    fitting: dict[tuple[str, str], tuple[State, T]] = {}
    refusals = {}
    # Innermost first, since a second copy of the network may lie inside the first.
    for home, prefix in sorted(places, key=lambda place: -len(place[1])):
        copies = tuple(inner for at, inner in fitting if at == home and inner.startswith(prefix))
        state = {
            name.removeprefix(prefix): value
            for name, value in homes[home].items()
            if name.startswith(prefix) and not name.startswith(copies)
        }
        try:
            fitting[home, prefix] = state, fit(state)
        except DetoxError as error:
            refusals[home, prefix] = len(state), error
    if not fitting:
        raise max(refusals.values(), key=lambda refusal: refusal[0])[1]
    names = {place: "".join(place).rstrip(".") or "top" for place in sorted(fitting, key=_preference)}
    chosen = _chosen(names, key, path)
    weights, fitted = fitting[chosen]
    if not key and any(_differ(weights, other) for other, _ in fitting.values() if other is not weights):
        ask(
            "weights",
            f"{path.name} holds {len(names)} different sets of weights: which is the model that you use?",
            *(Choice(f"The weights in '{name}'", {"weights_key": name}) for name in names.values()),
        )
    unused = (
        (home, name, value.ndim)
        for home, tensors in homes.items()
        for name, value in tensors.items()
        if not any(home == at and name.startswith(prefix) for at, prefix in fitting)
        and not is_bookkeeping(name)
    )
    # A layer anywhere, or any array beside the network, may be a part of the model that was trained.
    suspects = (
        home + name
        for home, name, axes in unused
        if (axes > 1 and name.endswith("weight")) or (home == chosen[0] and axes)
    )
    left = listing(suspects, 4)
    if left and not key:
        ask(
            "weights-left-out",
            f"{path.name} also holds {left}, which only a class of your own could use: do the model's "
            "predictions come from the network alone?",
            Choice(f"Yes, from the network in '{names[chosen]}'", {"weights_key": names[chosen]}),
        )
    text = f"The network in '{names[chosen]}' is used, without {left}."
    return Found(weights, fitted, (Notice("weights-left-out", text),) if left else ())


def is_bookkeeping(name: str) -> bool:
    return bool(_BOOKKEEPING.fullmatch(name))


def _preference(place: tuple[str, str]) -> tuple[int, bool, int, str]:
    name = "".join(place)
    first = name.partition(".")[0]
    return (*_WRAPPERS, first).index(first), "ema" in name.lower(), len(name), name


def _chosen(names: Mapping[tuple[str, str], str], key: str | None, path: Path) -> tuple[str, str]:
    wanted = "" if key is None else plain_name(f"{key.rstrip('.')}.")
    exact = [place for place, name in names.items() if f"{name}." == wanted]
    if matches := exact or [place for place, name in names.items() if f".{wanted}" in f".{name}."]:
        return matches[0]
    raise DetoxError(
        f"{path.name} has no weights under '{key}' that fit the architecture.",
        "Set {weights_key} to one of: {keys}.",
        keys=", ".join(names.values()),
    )


def _differ(first: State, second: State) -> bool:
    return any(name in second and not torch.equal(value, second[name]) for name, value in first.items())


def read_weights(path: Path) -> dict[str, State]:
    """As `stored_weights`, with plain names and in single precision."""
    found: dict[str, State] = {}
    for home, tensors in stored_weights(path).items():
        rename = plain_name if len(set(map(plain_name, tensors))) == len(tensors) else str
        found[home] = {rename(name): t.float() if t.is_floating_point() else t for name, t in tensors.items()}
    return found


def stored_weights(path: Path) -> dict[str, State]:
    """Every state dict, by the keys that lead to it: "" or, say, "ema.state_dict."."""
    _refuse_other_kinds(path)
    if not path.is_file():
        raise DetoxError(f"There is no checkpoint at {path}. Check the path.")
    if found := dict(_state_dicts(_read(path), "")):
        return found
    raise DetoxError(f"{path.name} holds no state dict of weights. {_RE_EXPORT}")


def _start_of(path: Path) -> bytes:
    """Of the file, or of the pickle inside it."""
    with contextlib.suppress(OSError, zipfile.BadZipFile, StopIteration), zipfile.ZipFile(path) as archive:
        return archive.open(next(name for name in archive.namelist() if name.endswith("data.pkl"))).read(64)
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(64)
    return b""


def _refuse_other_kinds(path: Path) -> None:
    start, suffix = _start_of(path), path.suffix.lower()
    maker = "Keras" if start.startswith(b"\x89HDF") else FOREIGN_SUFFIXES.get(suffix)
    if maker := maker or ("TensorFlow" if (path / "saved_model.pb").is_file() else None):
        remedy = "Export it to ONNX, and give that file as {model}. Or audit a column of its {scores}."
        raise DetoxError(f"{path.name} is a {maker} model, which Detox cannot run.", remedy)
    if model_format(str(path)) == "torchscript":
        raise DetoxError(f"{path.name} is a TorchScript program, not weights. {_RE_EXPORT}")
    if start.startswith(b"version https://git-lfs"):
        raise DetoxError(f"{path.name} is only a Git LFS pointer to the weights. Run `git lfs pull`.")
    if suffix in (".csv", ".tsv", ".xlsx", ".parquet", ".jsonl"):
        raise DetoxError(
            f"{path.name} is a table, not a model.", "Give it as {data}, and its column as {scores}."
        )


def _state_dicts(content: Any, home: str, depth: int = 0) -> Iterator[tuple[str, State]]:
    if not isinstance(content, Mapping) or depth > 4:
        return
    named = {name: value for name, value in content.items() if isinstance(name, str)}
    if tensors := {name: value for name, value in named.items() if isinstance(value, torch.Tensor)}:
        yield home, tensors
    for name, value in named.items():
        yield from _state_dicts(value, f"{home}{name}.", depth + 1)


def _read(path: Path) -> Any:
    try:
        if path.suffix.lower() == ".safetensors":
            return load_file(path)
        # torch keeps one list of safe values for the process.
        with jobs.holding(_reading), jobs.hushing():
            return _unpickled(path)
    except DetoxError:
        raise
    except Exception as error:  # A damaged file can fail anywhere in the unpickler.
        raise DetoxError(
            f"{path.name} is not a readable checkpoint: it is damaged or of another kind. "
            "Copy it again, or choose a .pt, .pth, .ckpt or .safetensors file of weights."
        ) from error


def _unpickled(path: Path) -> Any:
    stand_ins: dict[str, Any] = {}
    while True:
        try:
            with torch.serialization.safe_globals([(kind, name) for name, kind in stand_ins.items()]):
                return torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            if (start := _start_of(path)[:2]) in (b"\x80\x04", b"\x80\x05"):
                raise DetoxError(
                    f"{path.name} was saved with pickle protocol {start[1]}, which PyTorch cannot read "
                    f"without running its code. {_RE_EXPORT} Leave `pickle_protocol` out."
                ) from error
            if not (found := re.search(r"GLOBAL (\S+)", str(error))):
                raise
            name = found[1] if "." in found[1] else f"builtins.{found[1]}"
            is_plain = _PLAIN_DICTS.fullmatch(name) or _PLAIN_VALUES.fullmatch(name)
            if name in stand_ins or not is_plain or len(stand_ins) > 40:
                raise DetoxError(
                    f"{path.name} holds a pickled object ({found[1]}), and loading one could run any code. "
                    + _RE_EXPORT
                ) from error
            stand_ins[name] = _DictStandIn if _PLAIN_DICTS.fullmatch(name) else _StandIn
