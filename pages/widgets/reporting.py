"""The report button, and the sections that the study pages add to the report."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import streamlit as st

from detox_core.result import Result
from detox_core.study import Study
from pages.widgets.waiting import finished

if TYPE_CHECKING:
    from detox_core.report.blocks import Section

# Given whether people's pictures may be shown.
MakeSection = Callable[[bool], "Section"]


def add_to_report(name: str, identity: object, make: MakeSection) -> None:
    """Offer a page's latest finished result to this tab's reports. `identity` changes when that does."""
    st.session_state.setdefault("report_sections", {})[name] = (identity, make)


def report_button(study: Study, result: Result | None, key: str, by: tuple[str, ...] | None = None) -> None:
    offered: dict[str, tuple[object, MakeSection]] = st.session_state.get("report_sections", {})
    with st.container(horizontal=True, vertical_alignment="center"):
        place = st.container(width=330)
        hint = "Only charts and figures remain, so the report can go to people who may not see the data."
        pictures = not st.checkbox(
            "Leave out people's pictures", key="no_pictures", help=hint, persist_state="session"
        )
        extras = [
            name
            for name in offered
            if st.checkbox(f"Add {name}", True, key=f"report-with-{name}", persist_state="session")
        ]
    chosen = (result.trial, result.strength, result.criterion) if result else None
    wanted = ("report", chosen, by, pictures, *(offered[name][0] for name in extras))
    makers = [offered[name][1] for name in extras]

    def write() -> str:
        from detox_core.report import report

        return report(study, result, by=by, pictures=pictures, extra=[make(pictures) for make in makers])

    with place:
        slot = st.empty()
        if study.jobs.find(wanted) is None:
            hint = "One HTML file with the data, the model and the results on the test pictures."
            if not slot.button("Prepare the report", f"report-{key}", hint, width="stretch"):
                return
        with slot.container():
            if html := finished(study.jobs, wanted, write):
                st.download_button(
                    "Download the report",
                    lambda: html,
                    "detox-report.html",
                    "text/html",
                    key=f"download-report-{key}",
                    on_click="ignore",
                    type="primary",
                    icon=":material/download:",
                    width="stretch",
                )
