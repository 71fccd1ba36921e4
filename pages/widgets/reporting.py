"""The report button, and the sections that the study pages add to the report."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import streamlit as st

from detox_core import Result, Study
from pages.state.kinds import VIEW
from pages.widgets import sticky
from pages.widgets.session import chosen_spec
from pages.widgets.waiting import finished, found

if TYPE_CHECKING:
    from detox_core.present.report import Section

# Given whether people's pictures may be shown.
MakeSection = Callable[[bool], "Section"]


class _Offer(NamedTuple):
    identity: object
    make: MakeSection
    study_key: str
    result: Result | None


def add_to_report(name: str, identity: object, make: MakeSection, result: Result | None = None) -> None:
    """Offer a page's latest finished result to this tab's reports. `identity` changes when that does.

    The offer holds for the current study, and if it tells of a `result`, for that correction alone.
    """
    offer = _Offer(identity, make, chosen_spec().key, result)
    st.session_state.setdefault("report_sections", {})[name] = offer


def _correction(result: Result | None) -> object:
    return result and (result.trial.settings, result.strength)


def _offers(result: Result | None) -> dict[str, _Offer]:
    offers, made = {}, st.session_state.get("report_sections", {})
    for name, offer in made.items():
        if offer.study_key != chosen_spec().key:
            continue
        if offer.result is None or _correction(offer.result) == _correction(result):
            offers[name] = offer
        else:
            st.caption(f"The {name} tell of another correction. To add them, open their page again.")
    return offers


def report_button(study: Study, result: Result | None, key: str, by: tuple[str, ...] | None = None) -> None:
    offered = _offers(result)
    with st.container(horizontal=True, vertical_alignment="center"):
        place = st.container(width=330)
        hint = "With their file names and full paths. Tick it only for readers who may see the data."
        pictures = sticky.flag(st.checkbox, "Include people's pictures", key="with_pictures", help=hint)
        extras = [
            name
            for name in offered
            if sticky.flag(st.checkbox, f"Add {name}", True, key=f"report-with-{name}")
        ]
    chosen = (result.trial, result.strength, result.criterion) if result else None
    wanted = ("report", chosen, by, pictures, *(offered[name].identity for name in extras))
    makers = [offered[name].make for name in extras]

    def write() -> str:
        from detox_core.present.report import report

        extra = [make(pictures) for make in makers]
        return report(study, result, by=by, pictures=pictures or None, extra=extra, by_run=study.by_run())

    with place:
        slot = st.empty()
        if found(VIEW.of(study), wanted) is None:
            hint = "To show to others: one HTML file with the data, model and results on the test pictures."
            if not slot.button("Prepare the report", f"report-{key}", hint, width="stretch"):
                return
        with slot.container():
            if html := finished(VIEW.of(study), wanted, write, slot=f"report-{key}"):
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
