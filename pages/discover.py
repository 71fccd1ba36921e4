"""Find groups that nobody labelled, on which the model fails."""

import streamlit as st

from detox_core.present import discovery as told
from detox_core.present.markup import picture_strip
from pages.state.kinds import LONG
from pages.widgets.audit.threshold import threshold_note
from pages.widgets.discover.cards import card, next_steps
from pages.widgets.discover.choosing import added_attributes, offer_hidden_necktie, phrases_control
from pages.widgets.download import csv_button
from pages.widgets.figures import show_table
from pages.widgets.frame import begin
from pages.widgets.session import current_study
from pages.widgets.text import notes, plain, warnings
from pages.widgets.waiting import required

begin(
    "Discover", "Looks for kinds of picture on which the model fails (slice discovery). It needs no groups."
)
study = current_study()
with st.sidebar:
    phrases = phrases_control(study)
offer_hidden_necktie(study)
added_attributes(study)
next_steps(study)

with st.container():
    found = required(LONG.of(study), ("discover", phrases), lambda: study.discover(phrases), slot="discover")
warnings(found.warnings)
st.info(plain(told.verdict(found)), icon=":material/search:")
for finding in found.confirmed:
    card(study, finding)

notes([told.method(found), *found.notes])
threshold_note(study)
if doubtful := [finding for finding in found.slices if not finding.confirmed]:
    with st.expander(f"Proposed, but not confirmed ({len(doubtful)})"):
        st.caption("These stood out on the first rows, and may be chance.")
        show_table(told.slices_table(doubtful))
if len(found.mistakes):
    with st.expander("The most confident mistakes"):
        st.caption(
            "The model is surest of these answers, and the labels disagree. Point at a picture for its file."
        )
        if study.dataset.pictures is not None:
            st.html(picture_strip(study, found.mistakes, found.answers))
        st.dataframe(found.mistakes_table().rename(columns=str.capitalize), hide_index=True)
if found.slices:
    csv_button("Download every row's slices", found.table, "slices.csv")
if study.dataset.pictures is not None and study.dataset.pictures.drawn:
    st.caption("These portraits are drawn by a program and show no real people.")
