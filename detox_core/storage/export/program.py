"""One file that runs without Detox or the model's code: torch.export's, or ONNX."""

import io
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import torch
from torch import nn

from detox_core.base import jobs
from detox_core.base.failures import blaming
from detox_core.base.outputs import SEAL
from detox_core.errors import DetoxError
from detox_core.models import consent
from detox_core.models.corrected import Shift
from detox_core.models.formats.programs import open_program
from detox_core.models.saved_model import bundle
from detox_core.models.saved_model.packing import probe, reproduces
from detox_core.models.saved_model.reading import SavedModel, load
from detox_core.spec import own_class
from detox_core.storage.export.writing import Subject, parts, program_obstacle, saved_files

_POLL_SECONDS = 0.2
_INSTEAD = "Use the saved folder."


class _Barred(nn.Module):
    """As `decisions.barred`: the largest logit is then the answer at the operating point."""

    chosen: torch.Tensor

    def __init__(self, positive: int, bar: float, classes: int) -> None:
        super().__init__()
        self.bar = bar
        self.register_buffer("chosen", torch.arange(classes) == positive)

    def forward(self, logits: torch.Tensor) -> torch.Tensor:
        others = logits.masked_fill(self.chosen, -torch.inf)
        rest = others.logsumexp(1, keepdim=True) - others.amax(1, keepdim=True)
        return logits - self.chosen * (rest + self.bar)


def program_bytes(subject: Subject, onnx: bool = False) -> bytes:
    """A .pt2 or ONNX file from a batch of any size to class logits, a common threshold included."""
    evaluator = parts(subject)[0]
    if reason := program_obstacle(subject, onnx):
        raise DetoxError(reason)
    model = evaluator.require_model()
    with tempfile.TemporaryDirectory(prefix="detox-") as folder:
        saved = bundle.write(saved_files(subject, with_drop_in=False), bundle.destination(f"{folder}/model"))
        code = [consent.resolved(str(evaluator.spec.arch))] if own_class(evaluator.spec.arch) else []
        if model.arch is None and not code:  # Another process could not import the user's own module.
            return _exported(load(saved, model.network.model), onnx)
        return _exported_elsewhere(saved, code, onnx)


def _exported_elsewhere(saved: Path, code: Sequence[str] = (), onnx: bool = False) -> bytes:
    """While torch.export runs it changes torch for every thread, so it gets a process of its own."""
    program, log = saved.with_name("model.onnx" if onnx else "model.pt2"), saved.with_name("log")
    command = [sys.executable, "-m", __name__, str(saved), str(program), *code]
    with (
        log.open("wb") as output,
        subprocess.Popen(command, stdout=output, stderr=output, cwd=Path(__file__).parents[3]) as process,
    ):
        try:
            while process.poll() is None:
                jobs.report(f"Building the {'ONNX' if onnx else 'torch.export'} file", 0, 1)
                time.sleep(_POLL_SECONDS)
        finally:
            process.kill()
    if process.returncode:
        lines = log.read_text(errors="replace").strip().splitlines()
        raise DetoxError(lines[-1] if lines else "torch.export was stopped. Free some memory and try again.")
    return program.read_bytes()


def _exported(saved: SavedModel, onnx: bool) -> bytes:
    manifest, buffer = saved.manifest, io.BytesIO()
    shape, shift = manifest["network"]["input_shape"], torch.tensor(saved.common_offsets).float()
    model = nn.Sequential(cast(nn.Module, saved.network), Shift(shift)).eval()
    if point := manifest.get("operating_point"):
        model.append(_Barred(manifest["positive"], point["bar"], len(saved.classes)))
    with blaming("torch.export cannot trace this model", _INSTEAD):
        program = torch.export.export(
            model,
            (probe(shape)[:2].clone(),),
            dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
            strict=False,
        )
        if not onnx:
            torch.export.save(program, buffer, extra_files={"detox.json": json.dumps(manifest)})
    if not reproduces(program.module(), shape, model(probe(shape)), 1e-4):
        raise DetoxError("torch.export changes this model's results.", _INSTEAD)
    return _as_onnx(program, manifest, model(probe(shape))) if onnx else buffer.getvalue()


def _as_onnx(
    program: torch.export.ExportedProgram, manifest: dict[str, Any], expected: torch.Tensor
) -> bytes:
    # An operation may have no counterpart, or the file may pass 2 GB.
    with blaming("ONNX cannot hold this model", _INSTEAD), jobs.hushing():
        converted: Any = torch.onnx.export(
            program, input_names=["pictures"], output_names=["logits"], dynamo=True, verbose=False
        )
        proto = converted.model_proto
        for node in proto.graph.node:  # Their stack traces name this machine's files.
            del node.metadata_props[:]
        proto.metadata_props.add(key=bundle.MANIFEST, value=json.dumps(manifest))
        proto.metadata_props.add(key="seal", value=SEAL)
        content: bytes = proto.SerializeToString()
    with tempfile.TemporaryDirectory(prefix="detox-") as folder:
        (path := Path(folder) / "model.onnx").write_bytes(content)
        run = open_program(path).run
    if not reproduces(lambda batch: run(batch)["logits"], manifest["network"]["input_shape"], expected, 1e-3):
        raise DetoxError("ONNX Runtime changes this model's results.", _INSTEAD)
    return content


if __name__ == "__main__":
    try:
        Path(sys.argv[2]).write_bytes(
            _exported(load(sys.argv[1], *sys.argv[3:4]), bundle.is_onnx(sys.argv[2]))
        )
    except DetoxError as error:
        sys.exit(str(error))
