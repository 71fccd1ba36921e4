"""The Threshold slider. Its value belongs to the tab's study, so every page follows it."""

import streamlit as st

from detox_core.evaluation.audit import Audit
from detox_core.study import Study
from pages.widgets.session import move_threshold


def threshold_control(study: Study, audit: Audit) -> None:
    if audit.threshold is None:
        return
    low, high, step = audit.curves.thresholds
    key, now = f"threshold-{study.dataset.spec.key[:4]}", float(audit.threshold)
    st.session_state[key] = now
    st.slider(
        "Threshold",
        min(low, now),
        max(high, now),
        step=step,
        format="%.3g",
        help="Scores above this give the positive class (the operating point). Corrections, reports, saved "
        "studies and exports all use it. Choose it on the tuning pictures, not on the test pictures.",
        key=key,
        on_change=lambda: move_threshold(round(st.session_state[key], 10)),
    )
    if study.spec != study.dataset.spec:
        st.button("Reset the threshold", icon=":material/undo:", on_click=move_threshold, args=(None,))
