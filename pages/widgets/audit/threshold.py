"""The Threshold slider. Its value belongs to the tab's study, so every page follows it."""

import streamlit as st

from detox_core import Audit, Study
from detox_core.present import overview
from detox_core.present.markup import audit_glance, frames
from pages.state.kinds import LIVE
from pages.widgets.session import loaded_study, move_threshold
from pages.widgets.slider import send_frames, slider, stage
from pages.widgets.text import notes
from pages.widgets.waiting import started

_HELP = (
    "Scores above this give the positive class (the operating point). Corrections, reports, saved studies "
    "and exports all use it. Choose it on the tuning pictures, not on the test pictures."
)


def _view(study: Study, audit: Audit, criterion: str) -> tuple[object, ...]:
    return study.dataset.spec.key, *study.digests().values(), audit.split, audit.grouping.columns, criterion


def threshold_control(study: Study, audit: Audit) -> None:
    if audit.threshold is None:
        return
    slider("Threshold", audit.curves.thresholds, float(audit.threshold), ".3g", _HELP)
    if study.spec != study.dataset.spec:
        st.button("Reset the threshold", icon=":material/undo:", on_click=move_threshold, args=(None,))


def threshold_note(study: Study) -> None:
    notes([overview.operating_point(study)])


def first_answer(study: Study, audit: Audit, criterion: str) -> None:
    stage("threshold", _view(study, audit, criterion), audit_glance(audit, criterion))


def follow_the_hand(study: Study, audit: Audit, criterion: str) -> None:
    """Call it after the first answer, which the frames must not hold up."""
    if audit.threshold is None:
        return

    def frame(threshold: float) -> str:
        return audit_glance(study.at(threshold).audit(audit.split, by=audit.grouping.columns), criterion)

    view, stops = _view(study, audit, criterion), audit.curves.thresholds
    job = started(LIVE.of(loaded_study()), view, lambda: frames(stops, frame), slot="frames")
    send_frames("threshold", view, job)
