"""Downloads of a corrected model, made only when they are asked for."""

from collections.abc import Hashable
from functools import partial

import streamlit as st

from detox_core import Result, Study
from detox_core.base.scheduler import Kind, vacate
from detox_core.storage.export.downloads import DOWNLOADS, Download
from pages.state.kinds import DOWNLOAD
from pages.widgets.waiting import finished, found, this_tab


def takeaway(result: Result | Study, key: str) -> None:
    """Offer a result, or a study's original model. Files are dropped as soon as the result changes."""
    evaluator = result.evaluator if isinstance(result, Result) else result
    settings, strength = (result.trial.settings, result.strength) if isinstance(result, Result) else (None, 0)
    name = f"detox-{settings.method}-{strength:g}" if settings else "detox-original"
    for download, column in zip(DOWNLOADS, st.columns(len(DOWNLOADS)), strict=True):
        with column:
            wanted = (DOWNLOAD.of(evaluator), (settings, strength, download.ending))
            st.markdown(f"**{download.purpose}**")
            _offer(download, result, wanted, f"{key}-{download.ending}", f"{name}.{download.ending}")
            st.caption(download.holds)


def _offer(
    download: Download, subject: Result | Study, wanted: tuple[Kind, Hashable], key: str, file_name: str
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
