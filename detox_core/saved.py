"""A saved study: the whole set-up, and perhaps a correction, as a small JSON file."""

import contextlib
import json
import math
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol, get_type_hints

from detox_core.base.json_types import fits
from detox_core.base.outputs import SEAL, Output, Place, sealed
from detox_core.data import added_attributes
from detox_core.data.files import absolute
from detox_core.data.sources import is_held
from detox_core.errors import DetoxError, Notice
from detox_core.methods.registry import Settings, all_options
from detox_core.models.predictor import Model
from detox_core.spec import Spec
from detox_core.storage import moved_files

FORMAT, VERSION = "detox-study", 3
MAX_BYTES = 100_000_000  # Added attributes name every row.
_KIND = "a saved study"
_REMEDY = "Correct the file, or save the study again."
_PARTS = {
    "format": str,
    "version": int,
    "seal": str,
    "setup": dict,
    "relative_paths": dict[str, str],
    "digests": dict[str, str],
    "correction": dict | None,
    "attributes": dict[str, dict],
}

Chosen = tuple[Settings, float]


class Loaded(Protocol):
    """A study, or its evaluator."""

    spec: Spec
    model: Model | None

    def digests(self) -> dict[str, str]: ...


@dataclass(frozen=True)
class Saved:
    """`settings` is None if no correction was saved. A Study of `spec` warns if its files have changed."""

    spec: Spec
    settings: Settings | None = None
    strength: float = 1.0
    path: Path | None = field(default=None, compare=False)

    @property
    def correction(self) -> dict[str, Any]:
        """As the arguments of `Study.debias`."""
        return self.settings.to_dict() | {"strength": self.strength} if self.settings else {}


def dumps(spec: Spec | Loaded, correction: Chosen | None = None, folder: Place | None = None) -> str:
    """The file's text. Given a Study, it holds the resolved set-up and the digests of data and model.

    `correction` is (settings, strength). The file is taken to lie in `folder`, or else beside the data.
    """
    if is_held((spec if isinstance(spec, Spec) else spec.spec).data):
        raise DetoxError(
            "A saved study names its data by a path, and this data is in memory. Write it to a table, as "
            "with frame.to_csv(), and study that file. A correction can be saved as it is, with Result.save."
        )
    if not isinstance(spec, Spec) and not spec.spec.model and not spec.spec.scores:
        raise DetoxError(
            "A saved study cannot name your own module.",
            "Give its checkpoint as {model}, and its class as {arch} in the form FILE.py:NAME.",
        )
    spec, digests = (spec, {}) if isinstance(spec, Spec) else (spec.spec, spec.digests())
    paths = moved_files.local_paths(spec)
    start = Path(folder).expanduser() if folder else Path(paths.get("data", ".")).parent
    relative = {}
    for name, path in paths.items() if folder or "data" in paths else ():
        with contextlib.suppress(ValueError):  # Another drive has no relative path.
            relative[name] = Path(os.path.relpath(path, start)).as_posix()
    bins = {name: [float(e) for e in edges if math.isfinite(e)] for name, edges in spec.bins.items()}
    setup = moved_files.with_paths(spec, paths).to_dict() | {"bins": bins}
    del setup["saved_digests"]
    content = {
        "format": FORMAT,
        "version": VERSION,
        "seal": SEAL,
        "setup": setup,
        "relative_paths": relative,
        "digests": digests,
        "correction": correction and correction[0].to_dict() | {"strength": float(correction[1])},
    } | ({"attributes": added_attributes.packed(spec)} if spec.added else {})
    return sealed(f"{json.dumps(content, indent=1)}\n".encode(), _KIND).decode()


def loads(text: str | bytes, folder: Place | None = None) -> Saved:
    """Read a saved study. Its files are sought from `folder`, where it lies, and then where they were."""
    content = _content(text)
    _check(content, _PARTS, "The saved study")
    setup, hints = content.get("setup"), get_type_hints(Spec)
    if not setup or "data" not in setup:
        raise DetoxError(f"The saved study does not name its data. {_REMEDY}")
    del hints["saved_digests"], hints["second_hand"]
    _check(setup, hints, "The saved set-up")
    relative, digests = content.get("relative_paths", {}), content.get("digests", {})
    named = (name for name in relative if moved_files.field_of(name) in moved_files.FIELDS)
    _check(relative, dict.fromkeys(named, str), "The list of relative paths")
    _check(digests, dict.fromkeys(("data", "model"), str), "The list of digests")
    spec = Spec.from_dict(setup)
    added_attributes.unpack(content.get("attributes", {}))
    if folder:
        spec = moved_files.relocated(spec, Path(folder), relative, digests)
    if digests:
        spec = replace(spec, saved_digests=digests | {"task": spec.task_key})
    if (correction := content.get("correction")) is None:
        return Saved(spec)
    kinds: dict[str, Any] = {name: type(option.default) for name, option in all_options().items()}
    _check(
        correction, kinds | {"method": str, "layer": str | None, "strength": float}, "The saved correction"
    )
    if (strength := float(correction.pop("strength", 1.0))) < 0:
        raise DetoxError(f"The saved strength is {strength:g}, but must be 0 or more. {_REMEDY}")
    return Saved(spec, Settings(**correction), strength)


def _content(text: str | bytes) -> dict[str, Any]:
    if len(text) > MAX_BYTES:
        raise DetoxError(f"This is over {MAX_BYTES:,} bytes, so it is no saved study. Choose another file.")
    try:
        content = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    except (ValueError, RecursionError) as error:
        where = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise DetoxError(f"This is not a saved study, or it is damaged{where}. {_REMEDY}") from error
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise DetoxError("This is not a saved study. Choose a file from `detox save` or the Setup page.")
    if not fits(version := content.get("version", 0), int) or version < 1:
        raise DetoxError(f"The saved study has no valid version. {_REMEDY}")
    if version > VERSION:
        raise DetoxError(
            f"This study was saved by a newer Detox, in format {version}; this one reads up to "
            f"format {VERSION}. Upgrade Detox."
        )
    return content


def _check(values: dict[str, Any], kinds: dict[str, Any], part: str) -> None:
    for name, value in values.items():
        if name not in kinds:
            raise DetoxError(f"{part} has the unknown entry {name[:80]!a}. {_REMEDY}")
        if not fits(value, kinds[name]):
            kind = kinds[name].__name__ if isinstance(kinds[name], type) else kinds[name]
            raise DetoxError(f"{part} has an invalid '{name}', which must be {kind}. {_REMEDY}")


def read(place: Place) -> Saved:
    path = Path(absolute(place))
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise DetoxError(f"Cannot read the saved study {path}: {error.strerror}. Check the path.") from error
    return replace(loads(text, path.parent), path=path)


def destination(place: Place, spec: Spec, opened_from: Place | None = None) -> Output:
    return Output(place, _KIND, filter(None, [*spec.inputs, opened_from]))


def write(study: Spec | Loaded, place: Place, correction: Chosen | None = None) -> Path:
    opened: Saved | None = getattr(study, "saved", None)
    output = destination(
        place, study if isinstance(study, Spec) else study.spec, opened.path if opened else None
    )
    return output.write(dumps(study, correction, Path(absolute(place)).parent))


def changes_since_saved(spec: Spec, study: Loaded) -> list[Notice]:
    """How the files differ from when `spec` was saved. With an option overridden, it is another study."""
    if spec.saved_digests.get("task") != spec.task_key:
        return []
    text = "The {} differs from the one that this study was saved with, so the figures may too."
    return [
        Notice("changed-since-saved", text.format(name))
        for name, digest in study.digests().items()
        if spec.saved_digests.get(name, digest) != digest
    ]
