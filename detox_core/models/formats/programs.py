"""Closed programs: torch.export, TorchScript and ONNX files, which can be run but not cut into layers."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from detox_core.base import jobs
from detox_core.base.failures import blaming
from detox_core.errors import DetoxError
from detox_core.models.choice import PROGRAMS, model_format

_ONNX_TYPES = {
    "float": torch.float32,
    "float16": torch.float16,
    "double": torch.float64,
    "uint8": torch.uint8,
}
_TRAINING_FLAGS = ("train", "training")


@dataclass(frozen=True)
class Program:
    """`shape` is that of its input, with None where the file does not say. `manifest` is Detox's own."""

    run: Callable[[torch.Tensor], Any]
    files: tuple[Path, ...]
    shape: tuple[int | None, ...] = (None,) * 4
    dtype: torch.dtype = torch.float32
    manifest: dict[str, Any] = field(default_factory=dict)

    def digest(self) -> str:
        digest = hashlib.sha256()
        for path in self.files:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()


def open_program(path: Path) -> Program:
    """This runs the code in a TorchScript or torch.export file, so the caller needs the user's consent."""
    kind = model_format(str(path))
    if not path.is_file() or kind not in PROGRAMS:
        raise DetoxError(f"There is no program file {path}.", "Check the path in {model}.")
    jobs.report("Loading the model", 0, 1)
    remedy = "Copy it again with any files that belong to it, or use the library version that wrote it."
    with blaming(f"{path.name} cannot be read as {PROGRAMS[kind]}", remedy), jobs.hushing():
        return {"onnx": _onnx, "pt2": _exported, "torchscript": _scripted}[kind](path)


def _only(inputs: Sequence[Any], path: Path) -> Any:
    if len(inputs) != 1:
        raise DetoxError(
            f"{path.name} takes {len(inputs)} inputs, and Detox has only pictures to give it.",
            "Export it with the pictures as its one input, or audit a column of its {scores}.",
        )
    return inputs[0]


def _scripted(path: Path) -> Program:
    module = torch.jit.load(path, map_location="cpu").eval()
    kinds = (weight.dtype for weight in module.parameters() if weight.is_floating_point())
    return Program(module, (path,), dtype=next(kinds, torch.float32))


def _exported(path: Path) -> Program:
    from torch.export.passes import move_to_device_pass

    extra = {"detox.json": ""}
    with path.open("rb") as file:
        program = move_to_device_pass(torch.export.load(file, extra_files=extra), "cpu")
    for node in program.graph.nodes:
        names = [
            argument.name for argument in getattr(getattr(node.target, "_schema", None), "arguments", ())
        ]
        given = dict(zip(names, node.args, strict=False)) | dict(node.kwargs)
        # A normalisation with no running mean, as in weight standardisation, has the flag in either mode.
        depends_on_mode = given.get("p") or given.get("running_mean") is not None
        if depends_on_mode and any(given.get(flag) is True for flag in _TRAINING_FLAGS):
            raise DetoxError(
                f"{path.name} was exported in training mode.", "Call eval(), and export it again."
            )
    name = _only(program.graph_signature.user_inputs, path)
    example = next(node for node in program.graph.nodes if node.name == name).meta["val"]
    module, inputs = program.module(), program.call_spec.in_spec
    keywords = list(inputs.unflatten([None] * inputs.num_leaves)[1])
    return Program(
        (lambda batch: module(**{keywords[0]: batch})) if keywords else module,
        (path,),
        tuple(side if isinstance(side, int) else None for side in example.shape),
        example.dtype,
        json.loads(extra["detox.json"] or "{}"),
    )


def _onnx(path: Path) -> Program:
    # Its official builds report their use to Microsoft, unless this is set before they load.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        import onnx
        import onnxruntime
    except ImportError as error:
        remedy = "It comes with the extra: in Detox's folder, run pip install '.[onnx]'."
        raise DetoxError(f"{path.name} needs ONNX Runtime.", remedy) from error
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
    session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    given = _only(session.get_inputs(), path)
    names = [output.name for output in session.get_outputs()]

    def run(batch: torch.Tensor) -> dict[str, torch.Tensor]:
        outputs = zip(names, session.run(None, {given.name: batch.numpy()}), strict=True)
        return {name: torch.from_numpy(value) for name, value in outputs if _is_numeric(value)}

    graph = onnx.load(path, load_external_data=False).graph
    tensors = [*graph.initializer, *(attribute.t for node in graph.node for attribute in node.attribute)]
    beside = {entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"}
    if (dtype := _ONNX_TYPES.get(given.type.removeprefix("tensor(").removesuffix(")"))) is None:
        raise DetoxError(f"{path.name} takes a {given.type}.", "Export it with a float or uint8 input.")
    shape = tuple(side if isinstance(side, int) and side > 0 else None for side in given.shape or [None] * 4)
    manifest = json.loads(session.get_modelmeta().custom_metadata_map.get("detox.json", "{}"))
    return Program(run, (path, *(path.parent / name for name in sorted(beside))), shape, dtype, manifest)


def _is_numeric(value: Any) -> bool:
    return getattr(getattr(value, "dtype", None), "kind", "O") in "fiu"
