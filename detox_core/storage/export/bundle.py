"""The container of a saved model: a folder or zip with a versioned manifest and checksums."""

import hashlib
import importlib.util
import io
import json
import os
import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from detox_core.base import outputs
from detox_core.errors import DetoxError
from detox_core.storage.export.manifest import fits_format_1

FORMAT, VERSION = "detox-model", 2
MANIFEST, README = "detox.json", "README.md"
WEIGHTS, ADDITIONS = "weights.safetensors", "additions.safetensors"
DROP_IN, DROP_IN_FOLDER = "drop-in.safetensors", "drop-in"
_OWN_FILES = {MANIFEST, README, WEIGHTS, ADDITIONS}
# What Finder, Explorer and Dolphin leave in a folder that was only looked at.
_FILE_MANAGERS = re.compile(r"(^|/)(\.DS_Store|\._[^/]*|Thumbs\.db|desktop\.ini|\.directory)$", re.IGNORECASE)
_UNREADABLE = (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)

Files = Mapping[str, bytes]
Place = str | os.PathLike[str]


def _checksum(content: bytes | Mapping[str, Any]) -> str:
    raw = content if isinstance(content, bytes) else json.dumps(content, sort_keys=True).encode()
    return hashlib.sha256(raw).hexdigest()


def sealed(manifest: Mapping[str, Any], tensors: Files, readme: str) -> dict[str, bytes]:
    """Every file of a saved model, by name."""
    checksums = {name: _checksum(content) for name, content in tensors.items()}
    version = 1 if fits_format_1(manifest) else VERSION
    whole = {"format": FORMAT, "version": version, **manifest, "files": checksums}
    text = json.dumps(whole | {"checksum": _checksum(whole)}, indent=1, allow_nan=False)
    return {MANIFEST: text.encode(), README: readme.encode(), **tensors}


def zipped(files: Files) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            # Weights hardly shrink, and take long to try.
            packing = zipfile.ZIP_STORED if name.endswith(".safetensors") else zipfile.ZIP_DEFLATED
            archive.writestr(name, content, packing)
    return buffer.getvalue()


def _is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip"


def is_onnx(place: Place) -> bool:
    return Path(place).suffix.lower() == ".onnx"


def lacks_onnx() -> str | None:
    if all(map(importlib.util.find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        return None
    return "An ONNX file needs the extra: pip install 'detox-dashboard[onnx]'."


def destination(place: Place) -> Path:
    """Where to save. Only an empty folder, or an earlier saved model and nothing else, may be replaced."""
    path = Path(os.path.realpath(os.path.expanduser(place)))  # noqa: PTH111
    if is_onnx(path) and (reason := lacks_onnx()):
        raise DetoxError(reason)
    if path == Path.cwd():
        raise DetoxError("A saved model needs a folder of its own, not the current one. Name a new one.")
    is_folder = not (_is_zip(path) or is_onnx(path))
    return outputs.destination(path, "a saved Detox model alone", _replaceable, folder=is_folder)


def program_destination(place: Place) -> Path:
    return outputs.destination(place, "a program that Detox exported", _is_own_program)


def _is_own_program(path: Path) -> bool:
    try:
        return any(name.endswith((f"/extra/{MANIFEST}", f"extra_files/{MANIFEST}")) for name in _names(path))
    except _UNREADABLE:
        return False


def _replaceable(path: Path) -> bool:
    try:
        if is_onnx(path):
            return f'"format": "{FORMAT}"'.encode() in path.read_bytes()
        if not (names := set(_names(path))):
            return True
        manifest = json.loads(_read(path, MANIFEST))
        if path.is_dir() and DROP_IN_FOLDER in names:
            names.remove(DROP_IN_FOLDER)
            names |= {f"{DROP_IN_FOLDER}/{name}" for name in _names(path / DROP_IN_FOLDER)}
        return manifest["format"] == FORMAT and names <= {*_OWN_FILES, *manifest["files"]}
    except (*_UNREADABLE, TypeError):
        return False


def write(files: Files, place: Place) -> Path:
    """A zip if the name ends in .zip, or else a folder. It appears whole or not at all."""
    with outputs.replacing(path := destination(place)) as fresh:
        if _is_zip(path):
            fresh.write_bytes(zipped(files))
        else:
            fresh.mkdir()
            for name, content in files.items():
                (fresh / name).parent.mkdir(exist_ok=True)
                (fresh / name).write_bytes(content)
    return path


def _names(path: Path) -> list[str]:
    if path.is_dir():
        names = [entry.name for entry in path.iterdir()]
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
    outputs.recover(path := Path(place).expanduser())
    if not path.exists():
        raise DetoxError(f"There is nothing at {path}. Give the folder or zip of a saved model.")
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
    except DetoxError:
        raise
    except (*_UNREADABLE, TypeError, AttributeError, OverflowError) as error:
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
