"""A model that can be run on pictures but not cut into layers, with its logits in the lasting cache."""

import hashlib
import itertools
import json
import threading
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from detox_core.base import jobs
from detox_core.base.cache_space import Space
from detox_core.data.samples import Samples
from detox_core.errors import DetoxError, Notice
from detox_core.models import consent
from detox_core.models.activations.shards import ShardFolder
from detox_core.models.activations.store import PASS_STEP
from detox_core.models.choice import PROGRAMS, model_format, refuse_options
from detox_core.models.formats import output_names
from detox_core.models.formats.programs import Program, open_program
from detox_core.models.loading import check_size, require_pictures, spoken_for
from detox_core.models.network.heads import Pick, chosen_part, parts, readout
from detox_core.models.predictor import Predictor
from detox_core.models.preprocessing import PictureInputs, Preprocessing
from detox_core.spec import Spec

# Raise this when the same key would give other values.
_STORE_VERSION = 1
_ROWS_AT_ONCE = 32
# A traced program may have the size of its example batch built in, without saying so.
_BATCH_SIZES = (8, 1, 2, 4, 16, 32, 3)
_USUAL_SIZE = 224
_ROUNDING = 2e-3


@dataclass(frozen=True)
class Wiring:
    """How pictures go into a program, and how class logits are read off what it returns."""

    batch: int
    channels_last: bool
    output: str | None = None
    scale: str = "logits"  # or "probabilities" that sum to 1, or "chances" that are each a yes or no
    matrix: tuple[tuple[float, ...], ...] = ()  # (outputs, classes)
    bar: tuple[int, float] | None = None  # An export's output, and its built-in threshold, to take out again.

    def to_dict(self) -> dict[str, Any]:
        """Saved studies hold a digest of this, so a new field appears only where it is set."""
        return {name: value for name, value in asdict(self).items() if name != "bar" or value}


def own_threshold_note(point: dict[str, float]) -> Notice:
    text = f"The export's own threshold of {point['threshold']:.6g} is built into its scores."
    return Notice("export-threshold", text, "{threshold} sets another.")


class Wired(nn.Module):
    """A program as a module from pictures (n, channels, height, width) to class logits, on the CPU."""

    def __init__(self, program: Program, wiring: Wiring) -> None:
        super().__init__()
        self.program, self.wiring = program, wiring

    def returned(self, pictures: torch.Tensor) -> Any:
        """For at most one batch, which is filled up with copies of its first picture."""
        spare = pictures[:1].expand(self.wiring.batch - len(pictures), -1, -1, -1)
        batch = torch.cat([pictures, spare])
        batch = batch.movedim(1, 3) if self.wiring.channels_last else batch
        batch = batch if self.program.dtype.is_floating_point else batch.round().clamp(0, 255)
        with torch.no_grad():
            return self.program.run(batch.to(self.program.dtype).contiguous())

    def outputs(self, pictures: torch.Tensor) -> torch.Tensor:
        rows = []
        for part in pictures.split(self.wiring.batch):
            chosen = Pick(self.wiring.output or "")(self, (), self.returned(part))
            rows.append(chosen.reshape(self.wiring.batch, -1)[: len(part)].double())
        return torch.cat(rows)

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        values, matrix = self.outputs(pictures), torch.tensor(self.wiring.matrix).double()
        if self.wiring.bar:
            positive, bar = self.wiring.bar
            others = values[:, torch.arange(values.shape[1]) != positive]
            values[:, positive] += bar + others.logsumexp(1) - others.amax(1)
        if self.wiring.scale != "logits":
            if not _within_one(values):
                cause = "The model's outputs were taken for probabilities, but some lie outside 0 to 1."
                raise DetoxError(cause, "Audit a column of its {scores} instead.")
            one_against_rest = self.wiring.scale == "chances" or matrix.sum() == 1
            values = values.clamp(1e-45, 1 - 1e-8)
            values = values.logit() if one_against_rest else values.log()
        return (values @ matrix).float()


def _within_one(values: torch.Tensor) -> bool:
    return not ((values < 0) | (values > 1 + _ROUNDING)).any()


class ClosedModel(Predictor):
    """`classifier` gives class logits, and `shifts` (rows, classes) are then taken off them."""

    preprocessing: Preprocessing

    def __init__(
        self,
        classifier: Callable[[torch.Tensor], torch.Tensor],
        samples: Samples,
        preprocessing: Preprocessing,
        *,
        key: str,
        description: str,
        kind: str,
        notes: tuple[Notice, ...] = (),
        shifts: np.ndarray | None = None,
        portable: dict[str, Any] | None = None,
    ) -> None:
        self.classifier, self.preprocessing, self.portable = classifier, preprocessing, portable
        self.description, self.notes = description, notes
        self.why_uncut = f"this one is {kind}, which Detox can run but cannot cut into layers"
        self._samples, self._inputs = samples, PictureInputs(require_pictures(samples), preprocessing)
        self._digest, width = hashlib.sha256(key.encode()).hexdigest(), len(samples.classes)
        self.needs_groups = shifts is not None
        self._shifts = np.zeros((len(samples), width)) if shifts is None else shifts
        self._space, self._computing = Space(), threading.Lock()
        name = hashlib.sha256(f"{_STORE_VERSION} {self._digest} {self.inputs.recipe}".encode()).hexdigest()
        self._shards = ShardFolder(self._space.activations / name[:32] / "pooled", (width,))

    @property
    def inputs(self) -> PictureInputs:
        return self._inputs

    @property
    def digest(self) -> str:
        return self._digest

    def logits(self, rows: np.ndarray) -> np.ndarray:
        digests = np.array([self.inputs.digest(row) for row in rows])
        with jobs.holding(self._computing):
            values, missing = self._shards.lookup(digests.tolist())
            for start in range(0, len(missing), _ROWS_AT_ONCE):
                jobs.report(PASS_STEP, start, len(missing))
                places = missing[start : start + _ROWS_AT_ONCE]
                values[places] = self.classifier(self.inputs.tensor(rows[places])).numpy()
                if not np.isfinite(values[places]).all():
                    raise DetoxError("The model overflows on these pictures.", "Check {mean} and {std}.")
                self._shards.put(digests[places].tolist(), values[places])
                self._space.add(len(places) * self._shards.row_bytes)
        return values - self._shifts[rows]

    def logits_under(self, preprocessing: Preprocessing, rows: np.ndarray) -> np.ndarray:
        alike = ClosedModel(
            self.classifier, self._samples, preprocessing, key=self.digest, description="", kind=""
        )
        return alike.logits(rows)


def _ways_in(program: Program, spec: Spec) -> Iterator[tuple[Preprocessing, bool]]:
    """The preprocessings, each with whether channels come last, that what the file says leaves open."""
    if len(program.shape) != 4:
        cause = f"The model's input has {len(program.shape)} axes, and a batch of pictures has four."
        raise DetoxError(cause, "Export it with an input of (pictures, channels, height, width).")
    if recipe := (program.manifest.get("network") or {}).get("preprocessing"):
        yield Preprocessing(**recipe).under(spec), False
        return
    if not program.dtype.is_floating_point and (spec.mean or spec.std):
        cause = "The model takes plain 8-bit pixels, which scaling or normalising would turn nearly black."
        raise DetoxError(cause, "Leave {mean} and {std} out.")
    for channels, last in ((3, False), (3, True), (1, False), (1, True)):
        declared, height, width = (program.shape[axis] for axis in ((3, 1, 2) if last else (1, 2, 3)))
        if declared in (None, channels) and not (channels == 1 and len(set(spec.mean or ())) > 1):
            own = Preprocessing((height or _USUAL_SIZE, width or _USUAL_SIZE), grey=channels == 1)
            if not program.dtype.is_floating_point:
                own = replace(own, mean=(0,), std=(1,), rescale=False)
            yield own.under(spec), last


def _connect(program: Program, spec: Spec) -> tuple[Preprocessing, Wiring, dict[str, int]]:
    """The first way in that gives a row for each picture, and the width of each part that it returns."""
    failures = []
    ways, batches = list(_ways_in(program, spec)), program.shape[:1] if program.shape[0] else _BATCH_SIZES
    for (preprocessing, last), batch in itertools.product(ways, filter(None, batches)):
        wiring = Wiring(batch, last)
        try:
            found = parts(Wired(program, wiring).returned(torch.zeros(1, *preprocessing.shape)))
        except Exception as error:  # A program can fail in any way.
            failures.append(f"{' × '.join(map(str, preprocessing.shape))}: {_last_line(error)}")
            continue
        widths = {
            name: value.numel() // batch
            for name, value in found.items()
            if isinstance(value, torch.Tensor) and value.is_floating_point() and _is_rows(value, batch)
        }
        if widths:
            return preprocessing, wiring, widths
    if failures:
        cause = f"The model does not run on inputs of {failures[0]}"
        raise DetoxError(cause, "Set {image_size} to the size that it was exported for.")
    raise DetoxError(
        "The model does not take grey or colour pictures and return a row of class scores for each.",
        "Give a classifier as {model}.",
    )


def _last_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[-1][:200].rstrip(".") + "."


def _is_rows(value: torch.Tensor, batch: int) -> bool:
    flat = sum(side > 1 for side in value.shape[1:]) <= 1
    return flat and (value.shape[:1] == (batch,) or (batch == 1 and value.ndim <= 1))


def _scale(wired: Wired, pictures: torch.Tensor) -> str:
    """What the outputs are, judged on real pictures and on exaggerated ones, which drive logits far apart."""
    values = wired.outputs(pictures)
    if not values.isfinite().all():
        raise DetoxError("The model's output is not a number.", "Check {mean} and {std}, or export it again.")
    if (wired.outputs(pictures[-1:]) - values[-1:]).abs().max() > 0.05 * values.abs().max():
        raise DetoxError(
            "The model's answer for a picture changes by chance, or with the other pictures in its batch.",
            "It was probably saved in training mode: call eval(), and export it again.",
        )
    values = torch.cat([values, wired.outputs(torch.cat([50 * pictures[:4], -50 * pictures[:4]]))])
    values = values[values.isfinite().all(dim=1)]
    if not _within_one(values):
        return "logits"
    sums_to_one = values.shape[1] > 1 and (values.sum(dim=1) - 1).abs().max() < _ROUNDING
    return "probabilities" if sums_to_one else "chances"


def load_program(samples: Samples) -> ClosedModel:
    """A program runs on the CPU, whatever the study's device."""
    spec, path = samples.spec, Path(str(samples.spec.model)).expanduser().absolute()
    if (kind := str(model_format(str(path)))) != "onnx":
        consent.require(spec, "model")
    check_size(spec.image_size)
    cause = f"{path.name} is {PROGRAMS[kind]}, which holds its own network"
    refuse_options(spec, cause, "arch", "weights_key", "phrases")
    program, notes = open_program(path), list[Notice]()
    preprocessing, wiring, widths = _connect(program, spec)
    wiring = replace(wiring, output=chosen_part(widths, spec, len(samples.classes)))
    if len(widths) > 1:
        notes.append(Notice("output-read", f"Of what the model returns, “{wiring.output}” is used."))
    rows = np.argsort(samples.splits == "test", kind="stable")[:8]
    pictures = PictureInputs(require_pictures(samples), preprocessing).tensor(rows)
    width = Wired(program, wiring).outputs(pictures[:1]).shape[1]
    outputs, names = spec.outputs, program.manifest.get("classes")
    if names:
        head = output_names.required(names, samples.classes, spec)
        outputs, notes = head.outputs, [*notes, *head.notes]
    matrix = readout(width, outputs, len(samples.classes), spoken_for(samples)).tolist()
    if (scale := "logits" if names else _scale(Wired(program, wiring), pictures)) != "logits":
        text = "The model's outputs never leave 0 to 1, so they are read as probabilities."
        notes.append(Notice("outputs-are-probabilities", text))
    if (point := program.manifest.get("operating_point")) and spec.has_operating_point:
        wiring = replace(wiring, bar=(program.manifest["positive"], point["bar"]))
    elif point:
        notes.append(own_threshold_note(point))
    wiring, digest = replace(wiring, scale=scale, matrix=tuple(map(tuple, matrix))), program.digest()
    model = ClosedModel(
        Wired(program, wiring),
        samples,
        preprocessing,
        key=json.dumps([digest, wiring.to_dict()]),
        description=f"{path.name}, {PROGRAMS[kind]}",
        kind=PROGRAMS[kind],
        notes=tuple(notes),
        portable={"path": str(path), "format": kind, "digest": digest, "wiring": wiring.to_dict()},
    )
    if not program.manifest:
        model.outputs = outputs or tuple(range(width))
        left_open = {"size": None in program.shape[1:], "colours": program.dtype.is_floating_point}
        model.guessed = tuple(name for name, is_open in left_open.items() if is_open)
    return model


def reopen(portable: dict[str, Any], given: Any) -> Wired:
    """The program of a saved rule. Unless it is `given`, only an ONNX file is looked for where it was."""
    name, is_path = Path(portable["path"].replace("\\", "/")).name, isinstance(given, str | Path)
    if not is_path and not (model_format(portable["path"]) == "onnx" and Path(portable["path"]).is_file()):
        raise DetoxError(
            f"This rule goes with the program {name}, which is not stored with it and runs only when you "
            "name it. Pass it with --model FILE, or from Python as detox_core.load(path, FILE).",
            code="code-not-named",
        )
    program = open_program(Path(given if is_path else portable["path"]).expanduser())
    if program.digest() != portable["digest"]:
        raise DetoxError(
            f"{program.files[0]} is not the {name} that this rule was fitted for. Pass that file with "
            "--model FILE, or fit the rule again."
        )
    return Wired(program, Wiring(**portable["wiring"]))
