"""How the model does for each group: one answer, and the details a click away."""

import streamlit as st

from detox_core.present import overview, readable
from pages.widgets import sticky
from pages.widgets.audit import views as audit_views
from pages.widgets.audit.answers import current_audit
from pages.widgets.audit.threshold import first_answer, follow_the_hand, threshold_control
from pages.widgets.controls import criterion_control, slice_control
from pages.widgets.figures import let_the_browser_paint
from pages.widgets.frame import begin
from pages.widgets.session import grouped_study
from pages.widgets.text import notes, plain, warnings

begin("Audit", "How the original model does for each group, and whether the differences could be chance.")
study = grouped_study()
with st.sidebar:
    by = slice_control(study)
    criterion = criterion_control(study)
    split = sticky.one(
        st.selectbox,
        "Pictures",
        list(readable.SPLIT_NAMES),
        study.default_split,
        format_func=lambda name: readable.SPLIT_NAMES[name].capitalize(),
        key=sticky.of_study("split", study.dataset.spec),
    )

audit = current_audit(study, split, by, criterion)
with st.sidebar:
    threshold_control(study, audit)
first_answer(study, audit, criterion)
with st.container(key="at-rest"):
    warnings(audit.warnings)
    views = audit_views.offered(study, audit)
    let_the_browser_paint()
    for explanation in audit.explanations(criterion):
        st.markdown(plain(explanation))
    shown = f"{audit.n:,} {readable.SPLIT_NAMES[split]}, by {' × '.join(by)}."
    notes([" ".join([shown, *readable.class_view(audit, criterion), overview.operating_point(study)])])
    # Not tabs: those would all compute, seen or not.
    view = sticky.one(
        st.segmented_control, "Details", list(views), label_visibility="collapsed", key="details"
    )
    follow_the_hand(study, audit, criterion)
    views[view](audit_views.Shown(study, split, audit, criterion))
