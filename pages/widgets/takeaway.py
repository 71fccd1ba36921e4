"""Downloads of a corrected model, made only when they are asked for."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial

import streamlit as st

from detox_core.base.scheduler import Kind, vacate
from detox_core.result import Result
from detox_core.storage.export import bundle
from detox_core.storage.export.per_image import per_image
from detox_core.storage.export.writing import Subject, parts, program_obstacle, saved_files, saving_obstacle
from detox_core.storage.spreadsheet import csv_bytes
from pages.state.kinds import DOWNLOAD
from pages.widgets.waiting import finished, found, this_tab


@dataclass(frozen=True)
class _Download:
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


_DOWNLOADS = (
    _Download(
        "the model",
        "zip",
        "To keep and serve",
        "Weights and settings, for Detox or your own code (.zip)",
        "A zip that `detox predict` opens. Where the correction folds into the weights, it also holds them "
        "under your own checkpoint's keys. Its README says how to load them, or why there are none.",
        lambda subject: bundle.zipped(saved_files(subject)),
        saving_obstacle,
    ),
    _Download(
        "the PyTorch file",
        "pt2",
        "To run in PyTorch",
        "One file that needs no model code (.pt2)",
        "One file that runs with PyTorch alone (torch.export).",
        _program,
        program_obstacle,
    ),
    _Download(
        "the ONNX file",
        "onnx",
        "To run without PyTorch",
        "One file for other engines (.onnx)",
        "One file for ONNX Runtime and other engines.",
        partial(_program, onnx=True),
        partial(program_obstacle, onnx=True),
    ),
    _Download(
        "the predictions",
        "csv",
        "To check each picture",
        "Answers before and after, as a spreadsheet (.csv)",
        "Every picture's score and prediction before and after, the test split included (CSV).",
        lambda subject: csv_bytes(per_image(subject)),
    ),
)


def takeaway(result: Subject, key: str) -> None:
    """Offer a result, or a study's original model. Files are dropped as soon as the result changes."""
    evaluator, _, strength = parts(result)
    settings = result.trial.settings if isinstance(result, Result) else None
    name = f"detox-{settings.method}-{strength:g}" if settings else "detox-original"
    for download, column in zip(_DOWNLOADS, st.columns(len(_DOWNLOADS)), strict=True):
        with column:
            wanted = (DOWNLOAD.of(evaluator), (settings, strength, download.ending))
            st.markdown(f"**{download.purpose}**")
            _offer(download, result, wanted, f"{key}-{download.ending}", f"{name}.{download.ending}")
            st.caption(download.holds)


def _offer(
    download: _Download, subject: Subject, wanted: tuple[Kind, Hashable], key: str, file_name: str
) -> None:
    work, place, slot = partial(download.make, subject), st.empty(), f"takeaway-{key}"
    if found(*wanted) is None:
        vacate(this_tab(), slot)
        obstacle = download.obstacle(subject)
        label, explanation = f"Prepare {download.title}", obstacle or download.help
        if not place.button(label, f"prepare-{key}", explanation, disabled=bool(obstacle), width="stretch"):
            return
    with place.container():
        if (content := finished(*wanted, work, slot=slot)) is not None:
            st.download_button(
                f"Download {download.title}",
                lambda: content,  # Not hashed and copied again on every rerun.
                file_name,
                mime="text/csv" if download.ending == "csv" else "application/octet-stream",
                key=f"download-{key}",
                help=download.help,
                on_click="ignore",
                type="primary",
                icon=":material/download:",
                width="stretch",
            )
