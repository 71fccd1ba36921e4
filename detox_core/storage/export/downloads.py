"""The files that a user can take away, and what each is for."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from detox_core.storage.export import bundle
from detox_core.storage.export.per_image import per_image
from detox_core.storage.export.writing import Subject, program_obstacle, saved_files, saving_obstacle
from detox_core.storage.spreadsheet import csv_bytes


@dataclass(frozen=True)
class Download:
    title: str
    ending: str
    purpose: str
    holds: str
    help: str
    make: Callable[[Subject], bytes]
    obstacle: Callable[[Subject], str | None] = lambda subject: None


def _program(subject: Subject, onnx: bool = False) -> bytes:
    from detox_core.storage.export.program import program_bytes

    return program_bytes(subject, onnx)


DOWNLOADS = (
    Download(
        "the model",
        "zip",
        "To keep and serve",
        "Weights and settings, for Detox or your own code (.zip)",
        "A zip that `detox predict` opens. Where the correction folds into the weights, it also holds them "
        "under your own checkpoint's keys. Its README says how to load them, or why there are none.",
        lambda subject: bundle.zipped(saved_files(subject)),
        saving_obstacle,
    ),
    Download(
        "the PyTorch file",
        "pt2",
        "To run in PyTorch",
        "One file that needs no model code (.pt2)",
        "One file that runs with PyTorch alone (torch.export).",
        _program,
        program_obstacle,
    ),
    Download(
        "the ONNX file",
        "onnx",
        "To run without PyTorch",
        "One file for other engines (.onnx)",
        "One file for ONNX Runtime and other engines.",
        partial(_program, onnx=True),
        partial(program_obstacle, onnx=True),
    ),
    Download(
        "the predictions",
        "csv",
        "To check each picture",
        "Answers before and after, as a spreadsheet (.csv)",
        "Every picture's score and prediction before and after, the test split included (CSV).",
        lambda subject: csv_bytes(per_image(subject)),
    ),
)
