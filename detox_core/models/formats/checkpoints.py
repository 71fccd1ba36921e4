"""Read a checkpoint's weights without running any code from it, and find the network among them."""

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
from detox_core.base.text import listing
from detox_core.errors import Caution, DetoxError, Notice

T = TypeVar("T")
State = Mapping[str, torch.Tensor]

# Where there are several sets of weights, the earliest of these is used.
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
    (weights, fitted), notes = fitting[chosen], []
    if not key and any(_differ(weights, other) for other, _ in fitting.values()):
        text = f"{path.name} holds {len(names)} sets of weights, and '{names[chosen]}' is used."
        others = ", ".join(name for place, name in names.items() if place != chosen)
        notes.append(
            Caution("weights-chosen", text, "For another, give {weights_key} {others}.", others=others)
        )
    unused = {
        (home, name): value
        for home, tensors in homes.items()
        for name, value in tensors.items()
        if not any(home == at and name.startswith(prefix) for at, prefix in fitting)
        and not is_bookkeeping(name)
    }
    notes += _account(unused, chosen[0], names[chosen], key)
    return Found(weights, fitted, tuple(notes))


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


def _account(
    unused: Mapping[tuple[str, str], torch.Tensor], home: str, chosen: str, key: str | None
) -> list[Caution]:
    """A weight matrix in the network's own state dict is most likely a part of the model that was trained."""
    layers = [place for place, value in unused.items() if value.ndim > 1 and place[1].endswith("weight")]
    if not key and (beside := [name for at, name in layers if at == home]):
        raise DetoxError(
            f"Beside the network in '{chosen}', the checkpoint has weights of its own: {listing(beside, 4)}.",
            "If they take part in predictions, give your own class as {arch} FILE.py:NAME. If they do not, "
            "give {weights_key} {chosen}.",
            chosen=chosen,
        )
    left = [
        at + name
        for (at, name), value in unused.items()
        if (at, name) in layers or (at == home and value.ndim)
    ]
    if not left:
        return []
    text = f"The checkpoint also holds {listing(left, 4)}, which the architecture has no place for."
    remedy = "If they take part in predictions, give your own class as {arch} FILE.py:NAME."
    return [Caution("weights-left-out", text, remedy)]


def read_weights(path: Path) -> dict[str, State]:
    """As `stored_weights`, with plain names and in single precision."""
    found: dict[str, State] = {}
    for home, tensors in stored_weights(path).items():
        rename = plain_name if len(set(map(plain_name, tensors))) == len(tensors) else str
        found[home] = {rename(name): t.float() if t.is_floating_point() else t for name, t in tensors.items()}
    return found


def stored_weights(path: Path) -> dict[str, State]:
    """Every state dict, by the keys that lead to it: "" or, say, "ema.state_dict."."""
    if not path.is_file():
        raise DetoxError(f"There is no checkpoint at {path}. Check the path.")
    if found := dict(_state_dicts(_read(path), "")):
        return found
    raise DetoxError(f"{path.name} holds no state dict of weights. {_RE_EXPORT}")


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
        if _is_torchscript(path):
            raise DetoxError(f"{path.name} is a TorchScript program, not weights. {_RE_EXPORT}")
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


def _is_torchscript(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith("/constants.pkl") for name in archive.namelist())
