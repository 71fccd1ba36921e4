"""A torch.export file, which runs with torch alone."""

import io
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import cast

import torch
from torch import nn

from detox_core.base import jobs
from detox_core.base.errors import DetoxError
from detox_core.data.spec import own_class
from detox_core.models import consent
from detox_core.models.corrected import Shift
from detox_core.storage.export.portable import probe, reproduces
from detox_core.storage.export.reading import SavedModel, load
from detox_core.storage.export.writing import Subject, parts, program_obstacle, save

_POLL_SECONDS = 0.2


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


def program_bytes(subject: Subject) -> bytes:
    """A .pt2 file from a batch of any size to class logits, a common threshold included."""
    evaluator = parts(subject)[0]
    if reason := program_obstacle(subject):
        raise DetoxError(reason)
    model = evaluator.require_model()
    with tempfile.TemporaryDirectory(prefix="detox-") as folder:
        saved = save(subject, Path(folder) / "model")
        code = [consent.resolved(str(evaluator.spec.arch))] if own_class(evaluator.spec.arch) else []
        if model.arch is None and not code:  # Another process could not import the user's own module.
            return _exported(load(saved, model.network.model))
        return _exported_elsewhere(saved, code)


def _exported_elsewhere(saved: Path, code: list[str]) -> bytes:
    """While torch.export runs it changes torch for every thread, so it gets a process of its own."""
    program, log = saved.with_name("model.pt2"), saved.with_name("log")
    command = [sys.executable, "-m", __name__, str(saved), str(program), *code]
    with (
        log.open("wb") as output,
        subprocess.Popen(command, stdout=output, stderr=output, cwd=Path(__file__).parents[3]) as process,
    ):
        try:
            while process.poll() is None:
                jobs.report("Building the torch.export file", 0, 1)
                time.sleep(_POLL_SECONDS)
        finally:
            process.kill()
    if process.returncode:
        lines = log.read_text(errors="replace").strip().splitlines()
        raise DetoxError(lines[-1] if lines else "torch.export was stopped. Free some memory and try again.")
    return program.read_bytes()


def _exported(saved: SavedModel) -> bytes:
    manifest, buffer = saved.manifest, io.BytesIO()
    shape, shift = manifest["network"]["input_shape"], torch.tensor(saved.common_offsets).float()
    model = nn.Sequential(cast(nn.Module, saved.network), Shift(shift)).eval()
    if point := manifest.get("operating_point"):
        model.append(_Barred(manifest["positive"], point["bar"], len(saved.classes)))
    try:
        program = torch.export.export(
            model, (probe(shape)[:2].clone(),), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},)
        )
        torch.export.save(program, buffer, extra_files={"detox.json": json.dumps(manifest)})
    except Exception as error:  # A model's forward code can defeat tracing in any way.
        cause = str(error).strip().partition("\n")[0][:200]
        raise DetoxError(f"torch.export cannot trace this model ({cause}). Use the saved folder.") from error
    if not reproduces(program.module(), shape, model(probe(shape)), 1e-4):
        raise DetoxError("torch.export changes this model's results. Use the saved folder.")
    return buffer.getvalue()


if __name__ == "__main__":
    try:
        Path(sys.argv[2]).write_bytes(_exported(load(sys.argv[1], *sys.argv[3:4])))
    except DetoxError as error:
        sys.exit(str(error))
