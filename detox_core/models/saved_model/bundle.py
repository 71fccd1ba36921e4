"""The container of a saved model: a folder or zip with a versioned manifest and checksums."""

import hashlib
import importlib.util
import io
import json
import math
import re
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from detox_core.base.json_types import fits
from detox_core.base.outputs import Output, Place, recover
from detox_core.data import limits
from detox_core.errors import DetoxError

FORMAT, VERSION = "detox-model", 3
MANIFEST, README = "detox.json", "README.md"
WEIGHTS, ADDITIONS = "weights.safetensors", "additions.safetensors"
DROP_IN, DROP_IN_FOLDER = "drop-in.safetensors", "drop-in"
# What Finder, Explorer and Dolphin leave in a folder that was only looked at.
_FILE_MANAGERS = re.compile(r"(^|/)(\.DS_Store|\._[^/]*|Thumbs\.db|desktop\.ini|\.directory)$", re.IGNORECASE)
_MALFORMED = (ValueError, KeyError, TypeError, AttributeError, OverflowError)
_UNREADABLE = (*_MALFORMED, OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)

Files = Mapping[str, bytes]
_Threshold = float | list[float]
_Size = int | list[int] | None
_WHOLE = {
    "classes": list[str],
    "positive": int,
    "white": float | None,
    "groups": dict[str, list[float] | None],
    "thresholds": {"common": _Threshold, "by_group": list[dict]},
    "settings": {"method": str},
}
_OWN_THRESHOLD = {"group": list[str], "threshold": _Threshold}
_POINT = {"bar": float, "threshold": float, "scale": str}
_SCORES = {"column": str, "logits": bool, "reading": list[str] | None, "range": list[float] | None}
_NETWORK_IN_FORMAT_1 = {
    "architecture": str | None,
    "image_size": _Size,
    "input_shape": list[int],
    "preprocessing": dict | None,
    "head": str,
    "edit": dict | None,
    "channel_axis": int,
    "probe_logits": list[list[float]],
}


def _checksum(content: bytes | Mapping[str, Any]) -> str:
    raw = content if isinstance(content, bytes) else json.dumps(content, sort_keys=True).encode()
    return hashlib.sha256(raw).hexdigest()


def sealed(manifest: Mapping[str, Any], tensors: Files, readme: str) -> dict[str, bytes]:
    """Every file of a saved model, by name."""
    files = {README: readme.encode(), **tensors}
    checksums = {name: _checksum(content) for name, content in files.items()}
    whole = {"format": FORMAT, "version": VERSION, **manifest, "files": checksums}
    text = json.dumps(whole | {"checksum": _checksum(whole)}, indent=1, allow_nan=False)
    return {MANIFEST: text.encode(), **files}


def zipped(files: Files) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            # Weights hardly shrink, and take long to try.
            packing = zipfile.ZIP_STORED if name.endswith(".safetensors") else zipfile.ZIP_DEFLATED
            archive.writestr(name, content, packing)
    return buffer.getvalue()


def is_onnx(place: Place) -> bool:
    return Path(place).suffix.lower() == ".onnx"


def lacks_onnx() -> str | None:
    if all(map(importlib.util.find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        return None
    return "An ONNX file needs the extra: run pip install '.[onnx]' in Detox's folder."


def destination(place: Place, inputs: Iterable[Place] = ()) -> Output:
    """A zip or an ONNX file if the name ends so, or else a folder."""
    if is_onnx(place) and (reason := lacks_onnx()):
        raise DetoxError(reason)
    is_folder = Path(place).suffix.lower() not in (".zip", ".onnx")
    return Output(place, "a saved model", inputs, folder=is_folder, intact=_is_intact)


def _is_intact(path: Path) -> bool:
    """Whether each file in it has its checksum in the manifest."""
    try:
        listed = _checked_manifest(json.loads(_read(path, MANIFEST)), path)["files"]
        return all(_checksum(_read(path, name)) == listed[name] for name in _names(path) if name != MANIFEST)
    except _UNREADABLE:
        return False


def write(files: Files, output: Output) -> Path:
    return output.write(files.items() if output.folder else zipped(files))


def _names(path: Path, inside: Iterable[str] = (DROP_IN_FOLDER,)) -> list[str]:
    if path.is_dir():
        names = [entry.name for entry in path.iterdir()]
        for folder in (name for name in inside if (path / name).is_dir()):
            names.remove(folder)
            names += [f"{folder}/{name}" for name in _names(path / folder, ())]
    else:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    return [name for name in names if not _FILE_MANAGERS.search(name)]


def _read(path: Path, name: str) -> bytes:
    if path.is_dir():
        return (path / name).read_bytes()
    with zipfile.ZipFile(path) as archive:
        return archive.read(name)


def read(place: Place) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The manifest and the tensor files, all checked."""
    recover(path := Path(place).expanduser())
    if not path.exists():
        raise DetoxError(f"There is nothing at {path}. Give the folder or zip of a saved model.")
    if path.suffix.lower() in (".onnx", ".pt2"):
        cause = f"{path.name} is a program for your own serving code, and not the folder or zip of an export."
        raise DetoxError(cause, "Give that instead. To audit this file, name it as {model}.")
    reading = "the archive"
    try:
        # Zipping a saved folder by hand puts its files one level down.
        found = [name for name in _names(path) if name.rpartition("/")[2] == MANIFEST]
        if len(found) != 1:
            raise DetoxError(
                f"{path} is not a saved Detox model, which holds one {MANIFEST}. "
                "Give the folder or zip that `detox debias --out` wrote."
            )
        prefix, reading = found[0].removesuffix(MANIFEST), MANIFEST
        manifest = _checked_manifest(json.loads(_read(path, found[0])), path)
        files = {}
        for reading in (name for name in (WEIGHTS, ADDITIONS) if name in manifest["files"]):
            files[reading] = _read(path, prefix + reading)
            if _checksum(files[reading]) != manifest["files"][reading]:
                raise ValueError(reading)
    except _UNREADABLE as error:
        raise damaged(path, reading) from error
    return manifest, files


def damaged(place: Place, part: str = MANIFEST) -> DetoxError:
    return DetoxError(
        f"{place} is damaged or is not a saved Detox model: {part} is missing, unreadable or changed. "
        "Copy it again, or save the model again."
    )


def _checked_manifest(manifest: dict[str, Any], path: Path) -> dict[str, Any]:
    if manifest["format"] != FORMAT:
        raise ValueError(MANIFEST)
    if manifest["version"] > VERSION:
        raise DetoxError(
            f"{path} was saved by a newer Detox, in format {manifest['version']}; this one reads up to "
            f"format {VERSION}. Upgrade Detox."
        )
    if manifest.pop("checksum") != _checksum(manifest):
        raise ValueError(MANIFEST)
    return manifest


def is_sound(manifest: Mapping[str, Any]) -> bool:
    """Whether all that predicting reads is there, and agrees. Another program may have sealed the file."""
    if not (fits(manifest, _WHOLE) and manifest.keys() >= {"target", "network"}):
        return False
    classes, rule, network = len(manifest["classes"]), manifest["thresholds"], manifest["network"]
    if not all(fits(entry, _OWN_THRESHOLD) for entry in rule["by_group"]):
        return False
    thresholds = [rule["common"], *(entry["threshold"] for entry in rule["by_group"])]
    return (
        classes >= 2
        and 0 <= manifest["positive"] < classes
        and fits(manifest["target"], str | None)
        and fits(manifest.get("merges", {}), dict[str, dict[str, str]])
        and ("operating_point" not in manifest or fits(manifest["operating_point"], _POINT))
        and all(len(one) == classes for one in thresholds if isinstance(one, list))
        and all(0 < len(entry["group"]) == len(manifest["groups"]) for entry in rule["by_group"])
        and (_is_scores(manifest.get("scores")) if network is None else _is_network(network, classes))
    )


def _is_scores(scores: Any) -> bool:
    return fits(scores, _SCORES) and len(scores.get("range") or (0, 1)) == 2


def _is_network(network: Any, classes: int) -> bool:
    if not (fits(network, {"input_shape": list[int]}) and "preprocessing" in network):
        return False
    if min(network["input_shape"], default=0) < 1 or math.prod(network["input_shape"]) > limits.MAX_PIXELS:
        return False
    if "program" in network:
        return fits(network, {"program": dict, "preprocessing": dict})
    return fits(network, _NETWORK_IN_FORMAT_1) and {len(row) for row in network["probe_logits"]} == {classes}
