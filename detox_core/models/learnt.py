"""The pictures that an export learnt from, which it carries as digests of their content and never judges.

The record is `{"form", "pictures"}`. `pictures` is base64 of the first eight bytes of each digest, sorted.
`form` is "files" or "memory": a picture has another digest once it has been decoded.
"""

import base64
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open

from detox_core.base.failures import blaming
from detox_core.base.questions import Unanswered
from detox_core.data.pictures.images import FilePictures
from detox_core.data.samples import Samples
from detox_core.errors import Choice, Question
from detox_core.models.predictor import Model, Predictor
from detox_core.models.preprocessing import Inputs
from detox_core.models.saved_model.bundle import MANIFEST

KEY = "detox_learnt"  # In a safetensors file's metadata, and as an attribute of a corrected module.
Record = dict[str, str]


def _manifest(path: Path) -> dict[str, Any] | None:
    """What a file or folder says of itself, if Detox exported it."""
    if path.suffix.lower() == ".onnx":
        import onnx

        entries = {
            entry.key: entry.value for entry in onnx.load(path, load_external_data=False).metadata_props
        }
        return json.loads(entries.get(MANIFEST, "null"))
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if name.rpartition("/")[2] == MANIFEST]
            return json.loads(archive.read(names[0])) if names else None
    # The record travels in the weights, also when they are copied into the original's folder.
    for weights in path.glob("model*.safetensors") if path.is_dir() else [path]:
        if weights.suffix.lower() == ".safetensors":
            with safe_open(weights, "numpy") as file:
                if text := (file.metadata() or {}).get(KEY):
                    return {"learnt": json.loads(text)}
    for folder in (path, *path.parents[:2]):  # The export itself, or weights that lie in one.
        if (folder / MANIFEST).is_file():
            manifest = json.loads((folder / MANIFEST).read_bytes())
            if any((folder / name).is_relative_to(path) for name in manifest["files"]):
                return manifest
    return None


def _told(samples: Samples, predictor: Predictor) -> dict[str, Any] | None:
    if not samples.spec.model:
        modules = predictor.network.model.modules() if isinstance(predictor, Model) else ()
        return next(({"learnt": vars(module)[KEY]} for module in modules if KEY in vars(module)), None)
    if not (path := Path(samples.spec.model).expanduser()).exists():
        return None
    with blaming(f"The list of pictures that {path} learnt from is damaged", "Copy it again."):
        if (told := _manifest(path.resolve())) and told.get("learnt"):
            _decoded(told["learnt"])
    return told


def _decoded(record: Record) -> np.ndarray:
    return np.frombuffer(base64.b64decode(record["pictures"], validate=True), ">u8")


def _inputs(predictor: Predictor) -> Inputs | None:
    """Pictures, or else embeddings. None for a column of scores."""
    return predictor.inputs or (predictor.store.inputs if isinstance(predictor, Model) else None)


def _prints(samples: Samples, predictor: Predictor, rows: np.ndarray) -> np.ndarray:
    """A picture is the same one whichever of its values is taken for white."""
    pictures = samples.pictures
    source = pictures.with_white(None) if pictures and pictures.white else _inputs(predictor)
    assert source is not None
    return np.array([int(source.digest(row)[:16], 16) for row in rows], ">u8")


def _form(samples: Samples) -> str:
    pictures = samples.pictures
    return "files" if isinstance(pictures, FilePictures) or (pictures and pictures.drawn) else "memory"


def learnt_rows(samples: Samples, predictor: Predictor) -> np.ndarray:
    """Whether the model is known, or was said, to have learnt from each row."""
    unseen, outside = samples.spec.unseen, samples.splits != "test"
    said = outside & (unseen == "test")
    if (told := _told(samples, predictor)) is None:
        return said
    if record := told.get("learnt"):
        said |= np.isin(_prints(samples, predictor, np.arange(len(samples))), _decoded(record))
        if samples.units is not None and samples.spec.overlap != "keep":  # It knows those people too.
            said |= np.isin(samples.units, samples.units[said])
    if unseen or (record and record.get("form") == _form(samples)):
        return said
    if told.get("digests", {}).get("data") == samples.digest:  # The very same rows, dealt alike.
        return said | outside
    choices = [Choice("It has seen none of these pictures", {"unseen": "all"})]
    if samples.has_named_test:
        evidence = f"{np.count_nonzero(~outside):,} pictures are judged"
        choices.append(Choice("It has not seen the table's test split", {"unseen": "test"}, evidence))
    why = "learnt from pictures in another form" if record else "was exported by an earlier Detox"
    text = (
        f"This corrected model {why}, so Detox cannot recognise them: which of these pictures are new to it?"
    )
    raise Unanswered(Question("learnt-rows", text, choices))


def record(samples: Samples, predictor: Predictor, rows: np.ndarray) -> Record | None:
    """Of `rows`, and of all that the model had learnt from before. None for a column of scores."""
    if _inputs(predictor) is None:
        return None
    earlier = (_told(samples, predictor) or {}).get("learnt") or {"pictures": ""}
    prints = np.union1d(_prints(samples, predictor, rows), _decoded(earlier)).astype(">u8")
    return {"form": _form(samples), "pictures": base64.b64encode(prints.tobytes()).decode()}
